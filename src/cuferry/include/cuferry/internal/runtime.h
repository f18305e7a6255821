// Every use of the CUDA runtime but allocation: copies, their lanes, and virtual tables.
#pragma once

#include <cuda_runtime.h>

#include <cstdlib>

#include "image.h"
#include "pipeline.h"

namespace cf::internal {

[[gnu::noinline]] inline void check(cudaError_t code, const char* call) {
    if (code == cudaSuccess) return;
    cudaGetLastError();  // or the check after the next launch would report it again
    fail("%s failed: %s (%s).", call, cudaGetErrorString(code), cudaGetErrorName(code));
}

#define CUFERRY_CUDA(call, ...) ::cf::internal::check(call(__VA_ARGS__), #call)

class CurrentDevice {
public:
    explicit CurrentDevice(int wanted) : wanted_(wanted) {
        CUFERRY_CUDA(cudaGetDevice, &before_);
        if (before_ != wanted_) CUFERRY_CUDA(cudaSetDevice, wanted_);
    }
    CurrentDevice(const CurrentDevice&) = delete;
    ~CurrentDevice() {
        if (before_ != wanted_) cudaSetDevice(before_);
    }

private:
    int wanted_, before_ = 0;
};

// The pipeline's calls.
struct Runtime {
    using Status = cuferry::Status;
    int device;

    template <class Body>
    Status inside(Body body) const {
        Status status;
        int current = device;
        cudaGetDevice(&current);
        if (current == device || status.note(cudaSetDevice(device), "cudaSetDevice")) body(status);
        return status;
    }
    bool start_sending(Status& status, cuferry::Address to, const char* from, size_t bytes,
                       void* stream) const {
        return copy(status, reinterpret_cast<void*>(to), from, bytes, cudaMemcpyHostToDevice,
                    stream);
    }
    bool start_receiving(Status& status, char* to, cuferry::Address from, size_t bytes,
                         void* stream) const {
        return copy(status, to, reinterpret_cast<void*>(from), bytes, cudaMemcpyDeviceToHost,
                    stream);
    }
    bool record_event(Status& status, void* event, void* stream) const {
        cudaError_t code = cudaEventRecord(cudaEvent_t(event), cudaStream_t(stream));
        return status.note(code, "cudaEventRecord");
    }
    bool await_event(Status& status, void* event) const {
        return status.note(cudaEventSynchronize(cudaEvent_t(event)), "cudaEventSynchronize");
    }
    bool await_stream(Status& status, void* stream) const {
        return status.note(cudaStreamSynchronize(cudaStream_t(stream)), "cudaStreamSynchronize");
    }

private:
    static bool copy(Status& status, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                     void* stream) {
        cudaError_t code = cudaMemcpyAsync(to, from, bytes, kind, cudaStream_t(stream));
        return status.note(code, "cudaMemcpyAsync");
    }
};

using Transfer = cuferry::Transfer<Runtime, Table>;

// What is kept for a CUDA context until the program ends.
class Context {
public:
    // cudaDeviceReset frees all of it unseen, but gives the default stream a new id.
    [[gnu::cold]] static Context& current() {
        unsigned long long id;
        int device;
        CUFERRY_CUDA(cudaGetDevice, &device);
        CUFERRY_CUDA(cudaStreamGetId, cudaStreamLegacy, &id);
        Lock lock(mutex());
        for (Context* each = newest(); each; each = each->older_) {
            if (each->id_ == id && each->runtime_.device == device) return *each;
        }
        if (!newest()) std::atexit(free_all);
        return *(newest() = new Context(id, device, newest()));
    }

    [[gnu::cold]] void run(Transfer& transfer) {
        AtExit loan{[&] { give_back(transfer.lanes); }};
        int workers = transfer.workers_wanted(copy_workers);
        borrow(transfer.lanes, transfer.lanes_wanted(workers));
        transfer.driver = &runtime_;
        run_parallel(transfer.cut(workers), Transfer::work, &transfer);
        check(cudaError_t(transfer.status.code), transfer.status.call);
    }

    // Adds a class's pointers to its virtual tables, with the host's from one of its objects.
    [[gnu::cold]] void add_tables(const Type& type, const char* object, cudaStream_t stream,
                                  Table<TablePointer>& out) {
        size_t first = out.size();
        {
            Lock lock(mutex());
            for (const TablePointer& each : tables_) {
                if (each.type == &type) out.push_back(each);
            }
        }
        if (out.size() > first) return;
        construct_one(type, object, stream, out);
        Lock lock(mutex());
        tables_.truncate(tables_.grow(out.size() - first));  // so that all are added, or none
        for (size_t i = first; i < out.size(); i++) tables_.push_back(out[i]);
    }

private:
    Context(unsigned long long id, int device, Context* older)
        : id_(id), runtime_{device}, older_(older) {
        idle_.truncate(idle_.grow(cuferry::kMostLanes));  // so that giving back cannot fail
    }

    static Mutex& mutex() {
        static Mutex only;
        return only;
    }
    static Context*& newest() {
        static Context* list = nullptr;
        return list;
    }

    // So that no tool reports the lanes as the program's leak.
    [[gnu::cold]] static void free_all() {
        for (Context* each = newest(); each; each = each->older_) {
            unsigned long long id = 0;
            if (each->idle_.empty() || cudaSetDevice(each->runtime_.device) ||
                cudaStreamGetId(cudaStreamLegacy, &id) || id != each->id_) {
                continue;
            }
            for (const cuferry::Lane& lane : each->idle_) free_lane(lane);
            each->idle_.truncate(0);
        }
    }

    [[gnu::cold]] static void free_lane(const cuferry::Lane& lane) {
        if (lane.chunks[0]) cudaFreeHost(lane.chunks[0]);
        if (lane.stream) cudaStreamDestroy(cudaStream_t(lane.stream));
        for (void* event : lane.crossed) {
            if (event) cudaEventDestroy(cudaEvent_t(event));
        }
    }

    [[gnu::cold]] static cuferry::Lane new_lane() {
        cuferry::Lane lane{};
        try {
            for (void*& crossed : lane.crossed) {
                cudaEvent_t event;
                CUFERRY_CUDA(cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
                crossed = event;
            }
            void* chunks;
            CUFERRY_CUDA(cudaHostAlloc, &chunks, 2 * cuferry::kChunkBytes, cudaHostAllocDefault);
            lane.chunks[0] = static_cast<char*>(chunks);
            lane.chunks[1] = lane.chunks[0] + cuferry::kChunkBytes;
        } catch (...) {
            free_lane(lane);
            throw;
        }
        return lane;
    }

    [[gnu::cold]] void borrow(Table<cuferry::Lane>& lanes, size_t wanted) {
        lanes.truncate(lanes.grow(wanted));
        {
            Lock lock(mutex());
            for (; lanes.size() < wanted && !idle_.empty(); idle_.pop_back()) {
                lanes.push_back(idle_.back());
            }
        }
        try {
            while (lanes.size() < wanted) lanes.push_back(new_lane());
        } catch (const error&) {
            if (lanes.empty()) throw;  // fewer do the same work
        }
        // Only now, since streams that are many share hardware queues, and then wait for each
        // other.
        if (lanes[0].stream) return;
        cudaStream_t stream;
        CUFERRY_CUDA(cudaStreamCreateWithFlags, &stream, cudaStreamNonBlocking);
        lanes[0].stream = stream;
    }

    [[gnu::cold]] void give_back(Table<cuferry::Lane>& lanes) {
        {
            Lock lock(mutex());
            for (; !lanes.empty() && idle_.size() < cuferry::kMostLanes; lanes.pop_back()) {
                idle_.push_back(lanes.back());
            }
        }
        for (const cuferry::Lane& lane : lanes) free_lane(lane);
    }

    // The runtime cannot look a table up, so a kernel moves an object of zeros. The words that it
    // sets outside the members are the pointers, one for each base that has a table.
    [[gnu::cold]] static void construct_one(const Type& type, const char* host, cudaStream_t stream,
                                            Table<TablePointer>& found) {
        if (!type.constructor) {
            fail("`%s` has virtual functions, so it needs a move, copy or default constructor.",
                 Name(*type.id).text);
        }
        size_t size = type.size.device;
        Table<size_t> words(size / sizeof size);
        char *object, *zeros;
        CUFERRY_CUDA(cudaMalloc, &object, 2 * size);
        AtExit release{[&] { cudaFree(object); }};
        zeros = object + size;
        void* arguments[] = {&object, &zeros};
        CUFERRY_CUDA(cudaMemsetAsync, object, 0, 2 * size, stream);
        CUFERRY_CUDA(cudaLaunchKernel, type.constructor, dim3(1), dim3(1), arguments, 0, stream);
        CUFERRY_CUDA(cudaMemcpyAsync, words.begin(), object, size, cudaMemcpyDeviceToHost, stream);
        CUFERRY_CUDA(cudaStreamSynchronize, stream);
        auto ignore = [&](size_t start, size_t bytes) {
            for (size_t at = start; at < start + bytes; at++) words[at / sizeof at] = 0;
        };
        for (auto& part : type.parts) ignore(part.offset.host, part.count * part.type->size.host);
        for (auto& value : type.values) ignore(value.offset.host, value.size);
        size_t before = found.size();
        for (size_t i = 0; i < words.size(); i++) {
            if (words[i])
                found.push_back({&type, i * sizeof i, words[i], load<size_t>(host + i * sizeof i)});
        }
        if (found.size() == before) {
            fail("Device code cannot construct `%s`. Mark its constructor __host__ __device__.",
                 Name(*type.id).text);
        }
    }

    unsigned long long id_;
    Runtime runtime_;
    Context* older_;
    Table<cuferry::Lane> idle_;
    Table<TablePointer> tables_;
};

inline void send(Image& image, char* device) {
    Transfer transfer;
    transfer.device = cuferry::Address(device), transfer.nbytes = image.layout.bytes;
    transfer.fill = Image::fill, transfer.source = &image;
    image.list_verbatim(transfer.verbatim);
    Context::current().run(transfer);
}

// To `out`, or else to `drain`. The work that writes it must be done.
[[gnu::noinline]] inline void receive(const char* device, size_t size, char* out,
                                      cuferry::Drain drain = nullptr, void* sink = nullptr) {
    if (!size) return;
    Transfer transfer;
    transfer.device = cuferry::Address(device), transfer.nbytes = size;
    transfer.out = out, transfer.drain = drain, transfer.sink = sink;
    Context::current().run(transfer);
}

}  // namespace cf::internal
