// The runtime API: the many forms of cudaMemcpy and cudaMemset, and device variables.
#include "arrays.h"
#include "copies.h"
#include "registration.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

// The function that the program called, and the stream of an asynchronous one.
struct Caller {
    Caller(const char* name = __builtin_FUNCTION()) : name(name), call(Call::synchronous) {}
    Caller(cudaStream_t stream, const char* name = __builtin_FUNCTION())
        : name(name), call(Call::asynchronous), stream(stream) {}

    cudaError_t copy(const cudaMemcpy3DParms& given) const {
        auto copy = std::make_shared<Copy>(name, call);
        return copy->prepare(given) ?: submit(stream, copy, call == Call::asynchronous);
    }

    cudaError_t fill(cudaPitchedPtr target, int value, cudaExtent extent) const {
        auto fill = std::make_shared<Fill>(name, call);
        fill->prepare({target.ptr, target.pitch, u8(value), 1, extent.width, extent.height});
        fill->target.slice_pitch = target.pitch * target.ysize;
        fill->target.extent.depth = extent.depth;
        return submit(stream, fill, call == Call::asynchronous);
    }

    const char* name;
    Call call;
    cudaStream_t stream = nullptr;
};

// One end of a 2-D copy, with `x` in bytes.
struct Rows {
    Rows(const void* start, Size pitch) : pointer{const_cast<void*>(start), pitch} {}
    Rows(cudaArray_const_t array, Size x, Size y)
        : array(const_cast<cudaArray_t>(array)), is_array(true), at{x, y} {}

    cudaPitchedPtr pointer{};
    cudaArray_t array = nullptr;
    bool is_array = false;
    cudaPos at{};
};

cudaError_t copy_rows(Caller caller, Rows to, Rows from, Size width, Size height,
                      cudaMemcpyKind kind) {
    Size element = 1;
    for (Rows* end : {&to, &from}) {
        if (!end->is_array) continue;
        auto array = Arrays::find(end->array);
        if (!array) return refuse(cudaErrorInvalidResourceHandle);
        element = array->element;
        if (width % element || end->at.x % element) return refuse(cudaErrorInvalidValue);
        end->at.x /= element;
    }
    return caller.copy({from.array,
                        from.at,
                        from.pointer,
                        to.array,
                        to.at,
                        to.pointer,
                        {width / element, height, 1},
                        kind});
}

// The older copies take an array's rows as one run of bytes.
cudaError_t copy_run(Caller caller, Rows to, Rows from, Size count, cudaMemcpyKind kind) {
    for (Rows* end : {&to, &from}) {
        if (!end->is_array) continue;
        auto array = Arrays::find(end->array);
        if (!array) return refuse(cudaErrorInvalidResourceHandle);
        end->pointer.ptr =
            static_cast<char*>(array->rows.ptr) + end->at.y * array->rows.pitch + end->at.x;
    }
    return caller.copy(linear_copy(to.pointer.ptr, from.pointer.ptr, count, kind));
}

cudaError_t copy_peers(Caller caller, const cudaMemcpy3DPeerParms* p) {
    return require(p) ?: check_device(p->srcDevice | p->dstDevice)
        ?: caller.copy({p->srcArray, p->srcPos, p->srcPtr, p->dstArray, p->dstPos, p->dstPtr, p->extent, cudaMemcpyDefault});
}

cudaError_t copy_to_symbol(Caller caller, const void* symbol, const void* source, Size count,
                           Size offset, cudaMemcpyKind kind) {
    char* target = symbol_address(symbol, offset, caller.name);
    return target ? caller.copy(linear_copy(target, source, count, kind)) : cudaErrorInvalidSymbol;
}

cudaError_t copy_from_symbol(Caller caller, void* target, const void* symbol, Size count,
                             Size offset, cudaMemcpyKind kind) {
    char* source = symbol_address(symbol, offset, caller.name);
    return source ? caller.copy(linear_copy(target, source, count, kind)) : cudaErrorInvalidSymbol;
}

}  // namespace

extern "C" {
cudaError_t cudaMemcpy(void* target, const void* source, size_t count, cudaMemcpyKind kind) {
    return Caller().copy(linear_copy(target, source, count, kind));
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return Caller(stream).copy(linear_copy(target, source, count, kind));
}

cudaError_t cudaMemcpyPeer(void* target, int to, const void* source, int from, size_t count) {
    return check_device(to | from)
               ?: Caller().copy(linear_copy(target, source, count, cudaMemcpyDeviceToDevice));
}

cudaError_t cudaMemcpyPeerAsync(void* target, int to, const void* source, int from, size_t count,
                                cudaStream_t stream) {
    return check_device(to | from)
               ?: Caller(stream).copy(linear_copy(target, source, count, cudaMemcpyDeviceToDevice));
}

cudaError_t cudaMemcpyBatchAsync(void* const* targets, const void* const* sources,
                                 const size_t* counts, size_t copies, cudaMemcpyAttributes*,
                                 size_t*, size_t, cudaStream_t stream) {
    cudaError_t error = require(targets && sources && counts);
    for (Size i = 0; i < copies && !error; i++) {
        error =
            Caller(stream).copy(linear_copy(targets[i], sources[i], counts[i], cudaMemcpyDefault));
    }
    return error;
}

cudaError_t cudaMemcpy2D(void* target, size_t target_pitch, const void* source, size_t source_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
    return copy_rows(Caller(), {target, target_pitch}, {source, source_pitch}, width, height, kind);
}

cudaError_t cudaMemcpy2DAsync(void* target, size_t target_pitch, const void* source,
                              size_t source_pitch, size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy_rows(Caller(stream), {target, target_pitch}, {source, source_pitch}, width, height,
                     kind);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* given) {
    return require(given) ?: Caller().copy(*given);
}

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* given, cudaStream_t stream) {
    return require(given) ?: Caller(stream).copy(*given);
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* given) {
    return copy_peers(Caller(), given);
}

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* given, cudaStream_t stream) {
    return copy_peers(Caller(stream), given);
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t target, size_t x, size_t y, const void* source,
                                size_t pitch, size_t width, size_t height, cudaMemcpyKind kind) {
    return copy_rows(Caller(), {target, x, y}, {source, pitch}, width, height, kind);
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t target, size_t x, size_t y, const void* source,
                                     size_t pitch, size_t width, size_t height, cudaMemcpyKind kind,
                                     cudaStream_t stream) {
    return copy_rows(Caller(stream), {target, x, y}, {source, pitch}, width, height, kind);
}

cudaError_t cudaMemcpy2DFromArray(void* target, size_t pitch, cudaArray_const_t source, size_t x,
                                  size_t y, size_t width, size_t height, cudaMemcpyKind kind) {
    return copy_rows(Caller(), {target, pitch}, {source, x, y}, width, height, kind);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* target, size_t pitch, cudaArray_const_t source,
                                       size_t x, size_t y, size_t width, size_t height,
                                       cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_rows(Caller(stream), {target, pitch}, {source, x, y}, width, height, kind);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t target, size_t to_x, size_t to_y,
                                     cudaArray_const_t source, size_t x, size_t y, size_t width,
                                     size_t height, cudaMemcpyKind kind) {
    return copy_rows(Caller(), {target, to_x, to_y}, {source, x, y}, width, height, kind);
}

cudaError_t cudaMemcpyToArray(cudaArray_t target, size_t x, size_t y, const void* source,
                              size_t count, cudaMemcpyKind kind) {
    return copy_run(Caller(), {target, x, y}, {source, 0}, count, kind);
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t target, size_t x, size_t y, const void* source,
                                   size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_run(Caller(stream), {target, x, y}, {source, 0}, count, kind);
}

cudaError_t cudaMemcpyFromArray(void* target, cudaArray_const_t source, size_t x, size_t y,
                                size_t count, cudaMemcpyKind kind) {
    return copy_run(Caller(), {target, 0}, {source, x, y}, count, kind);
}

cudaError_t cudaMemcpyFromArrayAsync(void* target, cudaArray_const_t source, size_t x, size_t y,
                                     size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_run(Caller(stream), {target, 0}, {source, x, y}, count, kind);
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t target, size_t to_x, size_t to_y,
                                   cudaArray_const_t source, size_t x, size_t y, size_t count,
                                   cudaMemcpyKind kind) {
    return copy_run(Caller(), {target, to_x, to_y}, {source, x, y}, count, kind);
}

cudaError_t cudaMemset(void* target, int value, size_t count) {
    return Caller().fill({target}, value, {count, 1, 1});
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t count, cudaStream_t stream) {
    return Caller(stream).fill({target}, value, {count, 1, 1});
}

cudaError_t cudaMemset2D(void* target, size_t pitch, int value, size_t width, size_t height) {
    return Caller().fill({target, pitch}, value, {width, height, 1});
}

cudaError_t cudaMemset2DAsync(void* target, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return Caller(stream).fill({target, pitch}, value, {width, height, 1});
}

cudaError_t cudaMemset3D(cudaPitchedPtr target, int value, cudaExtent extent) {
    return Caller().fill(target, value, extent);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr target, int value, cudaExtent extent,
                              cudaStream_t stream) {
    return Caller(stream).fill(target, value, extent);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* source, size_t count, size_t offset,
                               cudaMemcpyKind kind) {
    return copy_to_symbol(Caller(), symbol, source, count, offset, kind);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* source, size_t count,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_to_symbol(Caller(stream), symbol, source, count, offset, kind);
}

cudaError_t cudaMemcpyFromSymbol(void* target, const void* symbol, size_t count, size_t offset,
                                 cudaMemcpyKind kind) {
    return copy_from_symbol(Caller(), target, symbol, count, offset, kind);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* target, const void* symbol, size_t count, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_from_symbol(Caller(stream), target, symbol, count, offset, kind);
}

cudaError_t cudaGetSymbolAddress(void** target, const void* symbol) {
    Range bytes = find_symbol(symbol);
    return require(bytes.start, cudaErrorInvalidSymbol)
               ?: give(target, reinterpret_cast<void*>(bytes.start));
}

cudaError_t cudaGetSymbolSize(size_t* target, const void* symbol) {
    Range bytes = find_symbol(symbol);
    return require(bytes.start, cudaErrorInvalidSymbol) ?: give(target, bytes.size);
}
}

}  // namespace cuferry::cpu
