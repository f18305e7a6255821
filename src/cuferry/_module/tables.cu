// Fills a table of pointers within a graph, from words that lie `stride` bytes apart.
// By memcpy, since members of a packed struct need not be aligned.
__global__ void fill_table(char* table, const char* source, long long stride, long long count) {
    long long i = blockIdx.x * (long long)blockDim.x + threadIdx.x;
    if (i < count) memcpy(table + 8 * i, source + stride * i, 8);
}
