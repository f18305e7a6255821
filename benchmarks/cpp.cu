// The C++ library beside code written by hand, for rows that each own an array from `new`.
//
//     cpp ROWS...
//
// For each size it prints a line for each route: rows, work, route and median seconds. With
// -DHOST_ONLY it times only packing and unpacking, in ordinary memory, and needs no GPU.
#include <cuferry/cuferry.h>
#include <omp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <random>

using Value = unsigned long;

struct Row {
    unsigned count;
    Value* values;
};

template struct cf::describe<Row, 16, cf::member<&Row::count>,
                             cf::member<&Row::values, cf::length<&Row::count>>>;

static void require(bool condition, const char* otherwise) {
    if (condition) return;
    std::fprintf(stderr, "%s\n", otherwise);
    std::exit(1);
}

using Step = std::function<void()>;

// `before` and `after` are not timed.
static double median(size_t rows, Step before, Step work, Step after) {
    std::vector<double> times;
    for (int run = -2; run < (rows < 100000 ? 51 : 11); run++) {
        before();
        auto start = std::chrono::steady_clock::now();
        work();
        std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        if (run >= 0) times.push_back(time.count());
        after();
    }
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

struct Workload {
    std::vector<Row> rows;
    size_t values = 0;

    // Allocating in a random order gives the heap of a program that has run for a while.
    Workload(size_t count, bool is_shuffled) : rows(count) {
        std::mt19937 random(0);
        std::vector<size_t> order(count);
        std::iota(order.begin(), order.end(), 0);
        for (Row& row : rows) values += row.count = random() % 65;
        if (is_shuffled) std::shuffle(order.begin(), order.end(), random);
        for (size_t i : order) rows[i].values = new Value[rows[i].count];
        for (size_t i = 0; i < count; i++)
            std::iota(rows[i].values, rows[i].values + rows[i].count, i);
    }  // The rows are never freed, so that the next workload's lie in the order that it chooses.

    size_t row_bytes() const { return rows.size() * sizeof(Row); }
    size_t bytes() const { return row_bytes() + values * sizeof(Value); }

    void spoil() {
        for (Row& row : rows) std::fill_n(row.values, std::min(row.count, 1u), ~Value(0));
    }

    // `shift` takes the pointers in `copy` to where their values can be read.
    void verify(const Row* copy, std::ptrdiff_t shift = 0) const {
        for (size_t i = 0; i < rows.size(); i++) {
            auto* first = reinterpret_cast<Value*>(std::uintptr_t(copy[i].values) + shift);
            require(copy[i].count == rows[i].count, "a count is wrong");
            for (unsigned k = 0; k < rows[i].count; k++)
                require(first[k] == i + k, "a value is wrong");
        }
    }

    // Where the values of each piece of rows start, and where the last ends.
    std::vector<size_t> starts(size_t piece) const {
        std::vector<size_t> found((rows.size() + piece - 1) / piece + 1);
#pragma omp parallel for if (found.size() > 2)
        for (size_t p = 0; p < found.size() - 1; p++) {
            size_t total = 0, last = std::min((p + 1) * piece, rows.size());
            for (size_t i = p * piece; i < last; i++) total += rows[i].count;
            found[p + 1] = total;
        }
        std::partial_sum(found.begin(), found.end(), found.begin());
        return found;
    }

    void flatten(size_t first, size_t last, size_t at, Row* headers, Value* pool,
                 Value* there) const {
        for (size_t i = first; i < std::min(last, rows.size()); at += rows[i++].count) {
            headers[i] = {rows[i].count, there + at};
            std::memcpy(pool + at, rows[i].values, rows[i].count * sizeof(Value));
        }
    }

    void scatter(size_t first, size_t last, size_t at, const Row* headers, const Value* pool) {
        for (size_t i = first; i < std::min(last, rows.size()); at += rows[i++].count) {
            rows[i].count = headers[i].count;
            std::memcpy(rows[i].values, pool + at, rows[i].count * sizeof(Value));
        }
    }

    Row* rows_in(char* base) const { return reinterpret_cast<Row*>(base); }
    Value* values_in(char* base) const { return reinterpret_cast<Value*>(base + row_bytes()); }
};

static std::string suffix;

static void report(const Workload& work, const char* name, const char* route, double seconds) {
    std::printf("%zu\t%s%s\t%s\t%g\n", work.rows.size(), name, suffix.c_str(), route, seconds);
}

static double best_of_pieces(std::function<double(size_t)> time) {
    return std::min({time(1024), time(4096), time(16384)});
}

#ifdef HOST_ONLY

// The library's steps, with ordinary memory in the device's place.
template <class Host>
static void time_library(const Workload& work, Host& host, char* out, const char* shape,
                         Step verify_packed, Step spoil, Step verify_host) {
    using namespace cf::internal;
    TypeOf type = getter<element_of<Host>>;
    Features features(type());
    Root root = root_of(type, host);
    std::unique_ptr<Layout> layout;
    auto time = [&](const char* name, Step step) {
        double seconds = median(work.rows.size(), Readable::forget, step, [] {});
        report(work, (name + std::string(shape)).c_str(), "cuferry", seconds);
    };
    time("pack", [&] {
        layout.reset(new Layout);
        Image image(root.link, root.slot, features, *layout);
        image.base = std::uintptr_t(out);
        image.fill_all(out);
    });
    verify_packed(), spoil();
    time("unpack", [&] {
        DeviceData there(*layout, features, out, true);
        read_in_place(there, root);
    });
    verify_host();
}

// All routes use one buffer whose pages exist.
static void run(Workload& work) {
    size_t count = work.rows.size();
    std::vector<char> buffer(work.bytes() + 256);
    char* out = buffer.data();
    Row* headers = work.rows_in(out);
    Value* pool = work.values_in(out);
    Step nothing = [] {}, verify_host = [&] { work.verify(work.rows.data()); };
    time_library(
        work, work.rows, out, "", [&] { work.verify(headers); }, [&] { work.spoil(); },
        verify_host);

    for (bool packs : {true, false}) {
        auto time = [&](size_t piece) {
            packs ? std::fill(buffer.begin(), buffer.end(), 0) : work.spoil();
            double seconds = median(
                count, nothing,
                [&] {
                    std::vector<size_t> starts = work.starts(piece);
#pragma omp parallel for schedule(dynamic) if (starts.size() > 2)
                    for (size_t p = 0; p < starts.size() - 1; p++) {
                        if (packs)
                            work.flatten(p * piece, (p + 1) * piece, starts[p], headers, pool,
                                         pool);
                        if (!packs)
                            work.scatter(p * piece, (p + 1) * piece, starts[p], headers, pool);
                    }
                },
                nothing);
            return work.verify(packs ? headers : work.rows.data()), seconds;
        };
        report(work, packs ? "pack" : "unpack", "one thread", time(count));
        report(work, packs ? "pack" : "unpack", "threads", best_of_pieces(time));
    }
    if (!suffix.empty()) return;

    std::vector<std::vector<Value>> vectors;
    for (const Row& row : work.rows) vectors.emplace_back(row.values, row.values + row.count);
    auto* spans = reinterpret_cast<cf::span<Value>*>(out);
    auto spoil = [&] {
        for (auto& each : vectors) std::fill(each.begin(), each.end(), 0);
    };
    auto verify = [&](auto* all) {
        for (size_t i = 0; i < count; i++) {
            const Row& row = work.rows[i];
            require(std::equal(all[i].begin(), all[i].end(), row.values, row.values + row.count),
                    "a vector is wrong");
        }
    };
    time_library(
        work, vectors, out, " vectors", [&] { verify(spans); }, spoil,
        [&] { verify(vectors.data()); });
    report(work, "pack vectors", "one thread",
           median(
               count, nothing,
               [&] {
                   size_t total = 0;
                   for (auto& each : vectors) total += each.size();
                   require(total == work.values, "a size is wrong");
                   for (size_t i = 0, at = 0; i < count; at += vectors[i++].size()) {
                       spans[i] = {pool + at, vectors[i].size()};
                       std::copy(vectors[i].begin(), vectors[i].end(), pool + at);
                   }
               },
               nothing));
    spoil();
    report(work, "unpack vectors", "one thread",
           median(
               count, nothing,
               [&] {
                   for (size_t i = 0; i < count; i++)
                       vectors[i].assign(spans[i].begin(), spans[i].end());
               },
               nothing));
    verify(vectors.data());
}

#else

static void check(cudaError_t status) {
    require(status == cudaSuccess, cudaGetErrorString(status));
}

static void copy(void* to, const void* from, size_t bytes) {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault));
}

// Every upload allocates its device memory, and none is timed freeing it. The threaded peer keeps
// its pinned buffer and events.
static void run(Workload& work) {
    size_t count = work.rows.size(), bytes = work.bytes(), pool_bytes = bytes - work.row_bytes();
    char *pinned, *device = nullptr, *second = nullptr;
    check(cudaMallocHost(&pinned, bytes));
    auto nothing = [] {};
    auto wait = [] { check(cudaStreamSynchronize(0)); };
    auto free_all = [&] { cudaFree(device), cudaFree(second), device = second = nullptr; };
    auto verify_device = [&](char* pool) {
        std::memset(pinned, 0, bytes);
        copy(pinned, device, work.row_bytes()), copy(work.values_in(pinned), pool, pool_bytes),
            wait();
        work.verify(work.rows_in(pinned), reinterpret_cast<char*>(work.values_in(pinned)) - pool);
    };
    auto time_download = [&](Step step) {
        work.spoil();
        double seconds = median(count, nothing, step, nothing);
        return work.verify(work.rows.data()), seconds;
    };

    cf::array<Row> there;
    report(work, "upload", "cuferry",
           median(
               count, [&] { there = {}; }, [&] { there = cf::upload(work.rows); }, nothing));
    report(work, "download", "cuferry", time_download([&] { there.download(work.rows); }));
    there = {};

    // A cudaMalloc and a cudaMemcpy each for rows and values, with no buffer kept.
    report(
        work, "upload", "one thread",
        median(
            count, free_all,
            [&] {
                size_t total = work.starts(count).back();
                std::unique_ptr<Row[]> headers(new Row[count]);
                std::unique_ptr<Value[]> pool(new Value[total]);
                check(cudaMalloc(&device, work.row_bytes()));
                check(cudaMalloc(&second, total * sizeof(Value)));
                work.flatten(0, count, 0, headers.get(), pool.get(),
                             reinterpret_cast<Value*>(second));
                check(cudaMemcpy(device, headers.get(), work.row_bytes(), cudaMemcpyHostToDevice));
                check(
                    cudaMemcpy(second, pool.get(), total * sizeof(Value), cudaMemcpyHostToDevice));
                wait();
            },
            nothing));
    verify_device(second);
    report(work, "download", "one thread", time_download([&] {
               std::unique_ptr<Row[]> headers(new Row[count]);
               std::unique_ptr<Value[]> pool(new Value[work.values]);
               check(cudaMemcpy(headers.get(), device, work.row_bytes(), cudaMemcpyDeviceToHost));
               check(cudaMemcpy(pool.get(), second, pool_bytes, cudaMemcpyDeviceToHost));
               work.scatter(0, count, 0, headers.get(), pool.get());
           }));

    // Each piece crosses the bus as soon as a thread has filled it, and is emptied as it arrives.
    auto send = [&](size_t piece) {
        std::vector<size_t> starts = work.starts(piece);
        check(cudaMalloc(&device, bytes));
        Value *pool = work.values_in(pinned), *target = work.values_in(device);
        bool is_whole = starts.size() == 2;
#pragma omp parallel for schedule(dynamic) if (!is_whole)
        for (size_t p = 0; p < starts.size() - 1; p++) {
            work.flatten(p * piece, (p + 1) * piece, starts[p], work.rows_in(pinned), pool, target);
            size_t size = (starts[p + 1] - starts[p]) * sizeof(Value);
            if (!is_whole) copy(target + starts[p], pool + starts[p], size);
        }
        copy(device, pinned, is_whole ? bytes : work.row_bytes()), wait();
    };
    std::vector<cudaEvent_t> arrived(count / 1024 + 1);
    for (auto& event : arrived) check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    auto receive = [&](size_t piece) {
        std::vector<size_t> starts = work.starts(piece);
        Value *pool = work.values_in(pinned), *source = work.values_in(device);
        bool is_whole = starts.size() == 2;
        copy(pinned, device, is_whole ? bytes : work.row_bytes());
#pragma omp parallel for schedule(dynamic) if (!is_whole)
        for (size_t p = 0; p < starts.size() - 1; p++) {
            size_t size = (starts[p + 1] - starts[p]) * sizeof(Value);
            if (!is_whole) copy(pool + starts[p], source + starts[p], size);
            check(cudaEventRecord(arrived[p]));
            check(cudaEventSynchronize(arrived[p]));
            work.scatter(p * piece, (p + 1) * piece, starts[p], work.rows_in(pinned), pool);
        }
    };
    const char* tuned = "threads and pinned buffers";
    report(work, "upload", tuned, best_of_pieces([&](size_t piece) {
               double seconds = median(
                   count, free_all, [&] { send(piece); }, nothing);
               return verify_device(reinterpret_cast<char*>(work.values_in(device))), seconds;
           }));
    report(work, "download", tuned,
           best_of_pieces([&](size_t piece) { return time_download([&] { receive(piece); }); }));

    // The bus itself: the same bytes, already flat and pinned, and no allocation.
    report(work, "download", "pinned copy",
           median(
               count, nothing, [&] { copy(pinned, device, bytes), wait(); }, nothing));
    report(work, "upload", "pinned copy",
           median(
               count, nothing, [&] { copy(device, pinned, bytes), wait(); }, nothing));

    for (cudaEvent_t event : arrived) cudaEventDestroy(event);
    free_all();
    cudaFreeHost(pinned);
}

#endif

int main(int count, char** sizes) {
    if (const char* threads = std::getenv("CUFERRY_THREADS"))
        omp_set_num_threads(std::atoi(threads));
    static std::vector<Workload> kept;
    for (bool is_shuffled : {false, true}) {
        suffix = is_shuffled ? ", rows allocated in random order" : "";
        for (int i = 1; i < count; i++) run(kept.emplace_back(std::atol(sizes[i]), is_shuffled));
    }
}
