// The frame of the kernels that forms.py generates.
using Word = unsigned long long;

#define BEGIN(name, row_count)                                      \
    __global__ void name(Word* out, const Word* in, int spacing) {  \
        constexpr int rows = row_count;                             \
        int thread = blockIdx.x * blockDim.x + threadIdx.x;         \
        if (thread % spacing) return;                               \
        out += thread / spacing, in += thread / spacing * 4;        \
        Word result;

#define FORM(number, table, text)                                         \
    asm(text                                                              \
        : "=l"(result)                                                    \
        : "l"(in[table * rows * 4]), "l"(in[table * rows * 4 + 1]),       \
          "l"(in[table * rows * 4 + 2]), "l"(in[table * rows * 4 + 3]));  \
    out[number * rows] = result;

#define END }
