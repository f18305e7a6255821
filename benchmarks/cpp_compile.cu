// One small program in three forms, whose compiles cpp_host.py times.
#include <vector>

#if defined(INCLUDES) || defined(USES)
#include <cuferry/cuferry.h>
#endif

struct Row {
    unsigned count;
    long* values;
};

__global__ void bump(Row* rows) { rows[threadIdx.x].values[0]++; }

#ifdef USES
template struct cf::describe<Row, 16, cf::member<&Row::count>,
                             cf::member<&Row::values, cf::length<&Row::count>>>;

void bump_all(std::vector<Row>& rows) {
    cf::array<Row> there = cf::upload(rows);
    bump<<<1, there.size()>>>(there.data());
    there.download(rows);
}
#else
void bump_all(std::vector<Row>& rows) {
    std::vector<Row> staged = rows;
    for (Row& row : staged) {
        long* host = row.values;
        cudaMalloc(&row.values, row.count * sizeof(long));
        cudaMemcpy(row.values, host, row.count * sizeof(long), cudaMemcpyDefault);
    }
    Row* there;
    cudaMalloc(&there, rows.size() * sizeof(Row));
    cudaMemcpy(there, staged.data(), rows.size() * sizeof(Row), cudaMemcpyDefault);
    bump<<<1, rows.size()>>>(there);
    for (size_t i = 0; i < rows.size(); i++) {
        cudaMemcpy(rows[i].values, staged[i].values, rows[i].count * sizeof(long),
                   cudaMemcpyDefault);
        cudaFree(staged[i].values);
    }
    cudaFree(there);
}
#endif
