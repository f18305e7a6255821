// An upload as a C++ programmer tunes it by hand. All buffers are allocated beforehand. Threads
// fill pinned memory in pieces, and each piece crosses the bus as soon as it is full.
//
// Each line of standard input has the lengths of a workload's rows. For each, it prints the median
// seconds from flat columns and from a vector for each row, with the best size of piece.
#include <cuda_runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <numeric>
#include <sstream>
#include <vector>

using Value = unsigned long;

struct Row {
    unsigned count;
    Value* values;
};

static void require(bool condition, const char* otherwise) {
    if (condition) return;
    std::cerr << otherwise << '\n';
    std::exit(1);
}

static void check(cudaError_t status) {
    require(status == cudaSuccess, cudaGetErrorString(status));
}

struct Workload {
    std::vector<std::vector<Value>> vectors;
    std::vector<Value> values;
    std::vector<size_t> offsets{0};
    char *pinned, *device;  // the values, then the rows

    explicit Workload(const std::string& line) {
        std::istringstream counts(line);
        for (size_t count; counts >> count; offsets.push_back(offsets.back() + count)) {
            auto& row = vectors.emplace_back(count);
            std::iota(row.begin(), row.end(), offsets.back());
            values.insert(values.end(), row.begin(), row.end());
        }
        check(cudaMallocHost(&pinned, bytes()));
        check(cudaMalloc(&device, bytes()));
    }

    ~Workload() {
        check(cudaFreeHost(pinned));
        check(cudaFree(device));
    }

    size_t bytes() const { return values.size() * sizeof(Value) + vectors.size() * sizeof(Row); }
    Value* values_in(char* base) const { return reinterpret_cast<Value*>(base); }
    Row* rows_in(char* base) const {
        return reinterpret_cast<Row*>(values_in(base) + values.size());
    }

    void send(const void* start, const void* stop) const {
        auto first = static_cast<const char*>(start);
        size_t size = static_cast<const char*>(stop) - first;
        check(cudaMemcpyAsync(device + (first - pinned), first, size, cudaMemcpyHostToDevice));
    }

    void fill(bool from_vectors, size_t first, size_t last, size_t at) const {
        Value* out = values_in(pinned);
        if (!from_vectors) std::copy(values.data() + at, values.data() + offsets[last], out + at);
        for (size_t i = first; i < last; i++) {
            unsigned count = from_vectors ? vectors[i].size() : offsets[i + 1] - offsets[i];
            if (from_vectors) std::copy_n(vectors[i].data(), count, out + at);
            rows_in(pinned)[i] = {count, values_in(device) + at};
            at += count;
        }
    }

    void upload(bool from_vectors, size_t piece) const {
        size_t count = vectors.size(), pieces = (count + piece - 1) / piece;
        if (pieces == 1) {
            fill(from_vectors, 0, count, 0);
            send(pinned, pinned + bytes());
            return check(cudaStreamSynchronize(0));
        }
        std::vector<size_t> starts(pieces + 1);
#pragma omp parallel for
        for (size_t p = 0; p < pieces; p++) {
            size_t first = p * piece, last = std::min(first + piece, count), total = 0;
            for (size_t i = first; from_vectors && i < last; i++) total += vectors[i].size();
            starts[p + 1] = from_vectors ? total : offsets[last] - offsets[first];
        }
        std::partial_sum(starts.begin(), starts.end(), starts.begin());
#pragma omp parallel for schedule(dynamic)
        for (size_t p = 0; p < pieces; p++) {
            fill(from_vectors, p * piece, std::min((p + 1) * piece, count), starts[p]);
            send(values_in(pinned) + starts[p], values_in(pinned) + starts[p + 1]);
        }
        send(rows_in(pinned), rows_in(pinned) + count);
        check(cudaStreamSynchronize(0));
    }

    void verify() const {
        std::fill_n(pinned, bytes(), 0);
        check(cudaMemcpy(pinned, device, bytes(), cudaMemcpyDeviceToHost));
        for (size_t i = 0; i < vectors.size(); i++) {
            Row row = rows_in(pinned)[i];
            const Value* first = values_in(pinned) + (row.values - values_in(device));
            require(std::equal(vectors[i].begin(), vectors[i].end(), first, first + row.count),
                    "a row arrived wrong");
        }
    }

    double median_time(bool from_vectors, size_t piece) const {
        check(cudaMemset(device, 0, bytes()));
        upload(from_vectors, piece);
        std::vector<double> times(vectors.size() < 100000 ? 101 : 15);
        for (double& time : times) {
            auto start = std::chrono::steady_clock::now();
            upload(from_vectors, piece);
            time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
        }
        verify();
        std::sort(times.begin(), times.end());
        return times[times.size() / 2];
    }
};

int main() {
    for (std::string line; std::getline(std::cin, line);) {
        Workload work(line);
        for (bool from_vectors : {false, true}) {
            double best = 1e9;
            for (size_t piece : {1024, 4096, 16384}) {
                best = std::min(best, work.median_time(from_vectors, piece));
            }
            std::cout << best << (from_vectors ? '\n' : ' ');
        }
    }
}
