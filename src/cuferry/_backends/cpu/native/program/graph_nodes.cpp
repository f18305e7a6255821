// The runtime API: each kind of node in a graph.
#include "copies.h"
#include "launches.h"
#include "plan.h"
#include "pools.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

// An operation, or why there is none.
struct Made {
    Made(cudaError_t error) : error(refuse(error)) {}
    template <class T>
    Made(std::shared_ptr<T> operation, cudaError_t error = cudaSuccess)
        : error(error), operation(std::move(operation)) {}

    cudaError_t error;
    OperationPointer operation;
};

// Null unless the node is of this kind.
template <class T = Operation>
std::shared_ptr<const T> operation_of(cudaGraphNode_t node) {
    LockedGraphs lock;
    auto graph = Graph::holding(node);
    return graph ? std::dynamic_pointer_cast<const T>(graph->nodes[node].operation) : nullptr;
}

Made kernel_node(const cudaKernelNodeParams* given, const LaunchAttributes& attributes) {
    if (!given) return cudaErrorInvalidValue;
    auto launch = std::make_shared<KernelLaunch>();
    return {launch, launch->prepare(*given, attributes)};
}

// It keeps the attributes of the node that it replaces, if any.
Made kernel_node(const cudaKernelNodeParams* given, cudaGraphNode_t replaced) {
    auto old = operation_of<KernelLaunch>(replaced);
    return kernel_node(given, old ? old->attributes : LaunchAttributes());
}

Made copy_node(const cudaMemcpy3DParms& given, const char* call = __builtin_FUNCTION()) {
    auto copy = std::make_shared<Copy>(call, Call::asynchronous);
    return {copy, copy->prepare(given)};
}

Made symbol_node(const void* symbol, const void* other, bool to_symbol, Size count, Size offset,
                 cudaMemcpyKind kind, const char* call = __builtin_FUNCTION()) {
    char* variable = symbol_address(symbol, offset, call);
    if (!variable) return cudaErrorInvalidSymbol;
    return copy_node(to_symbol ? linear_copy(variable, other, count, kind)
                               : linear_copy(const_cast<void*>(other), variable, count, kind),
                     call);
}

Made fill_node(const cudaMemsetParams& given, const char* call = __builtin_FUNCTION()) {
    auto fill = std::make_shared<Fill>(call, Call::asynchronous);
    return {fill, fill->prepare(given)};
}

Made host_node(const cudaHostNodeParams& given) {
    return {std::make_shared<HostFunction>(given), require(given.fn)};
}

Made event_node(cudaGraphNodeType type, cudaEvent_t event) {
    return {std::make_shared<EventOperation>(type, event), require(Events::find(event) != nullptr)};
}

Made child_node(cudaGraph_t handle) {
    LockedGraphs lock;
    auto graph = Graphs::find(handle);
    return graph ? Made(std::make_shared<ChildGraph>(*graph)) : cudaErrorInvalidValue;
}

Made allocation_node(const cudaMemAllocNodeParams& given, void** address,
                     const char* call = __builtin_FUNCTION()) {
    auto allocation = std::make_shared<GraphAllocation>(call);
    cudaError_t error = allocation->prepare(given);
    return *address = allocation->parameters.dptr, Made(allocation, error);
}

Made free_node(void* pointer, const char* call = __builtin_FUNCTION()) {
    return {std::make_shared<Free>(call, pointer), require(pointer)};
}

Made any_node(cudaGraphNodeParams* given, cudaGraphNode_t replaced,
              const char* call = __builtin_FUNCTION()) {
    if (!given) return cudaErrorInvalidValue;
    switch (int(given->type)) {
        case cudaGraphNodeTypeKernel: {
            const auto& k = given->kernel;
            cudaKernelNodeParams plain{k.func,           k.gridDim,      k.blockDim,
                                       k.sharedMemBytes, k.kernelParams, k.extra};
            return kernel_node(&plain, replaced);
        }
        case cudaGraphNodeTypeMemcpy:
            return copy_node(given->memcpy.copyParams, call);
        case cudaGraphNodeTypeMemset: {
            const auto& m = given->memset;
            return fill_node({m.dst, m.pitch, m.value, m.elementSize, m.width, m.height}, call);
        }
        case cudaGraphNodeTypeHost:
            return host_node({given->host.fn, given->host.userData});
        case cudaGraphNodeTypeGraph:
            return child_node(given->graph.graph);
        case cudaGraphNodeTypeEmpty:
            return std::make_shared<Operation>();
        case cudaGraphNodeTypeWaitEvent:
            return event_node(given->type, given->eventWait.event);
        case cudaGraphNodeTypeEventRecord:
            return event_node(given->type, given->eventRecord.event);
        case cudaGraphNodeTypeMemAlloc: {
            auto& a = given->alloc;
            return allocation_node({a.poolProps, a.accessDescs, a.accessDescCount, a.bytesize},
                                   &a.dptr, call);
        }
        case cudaGraphNodeTypeMemFree:
            return free_node(given->free.dptr, call);
    }
    return cudaErrorNotSupported;
}

cudaError_t add(cudaGraphNode_t* result, cudaGraph_t handle, const cudaGraphNode_t* before,
                Size count, const Made& made, const char* call = __builtin_FUNCTION()) {
    LockedGraphs lock;
    auto graph = Graphs::find(handle);
    return made.error ?: require(result && graph && graph->has_all(before, count))
        ?: give(result, graph->add(made.operation, {before, before + count}), call);
}

cudaError_t replace(OperationPointer* old, OperationPointer fresh) {
    return require(old && fresh && (*old)->type == fresh->type) ?: (*old = fresh, cudaSuccess);
}

cudaError_t set(cudaGraphNode_t node, const Made& made) {
    LockedGraphs lock;
    auto graph = Graph::holding(node);
    return made.error ?: replace(graph ? &graph->nodes[node].operation : nullptr, made.operation);
}

cudaError_t set(cudaGraphExec_t instance, cudaGraphNode_t node, const Made& made) {
    LockedGraphs lock;
    Plan::Step* step = find_step(instance, node);
    return made.error ?: replace(step ? &step->operation : nullptr, Plan::planned(made.operation));
}

}  // namespace

#define NEW_NODE \
    cudaGraphNode_t *result, cudaGraph_t graph, const cudaGraphNode_t *before, size_t count

// Most kinds have three functions with the same parameters: to add a node, to change it, and to
// change it in an instance.
#define NODE_FUNCTIONS(kind, adding, setting, make, ...)                                   \
    cudaError_t cudaGraphAdd##kind##Node##adding(NEW_NODE, __VA_ARGS__) {                  \
        [[maybe_unused]] cudaGraphNode_t node = nullptr;                                   \
        return add(result, graph, before, count, make);                                    \
    }                                                                                      \
    cudaError_t cudaGraph##kind##NodeSet##setting(cudaGraphNode_t node, __VA_ARGS__) {     \
        return set(node, make);                                                            \
    }                                                                                      \
    cudaError_t cudaGraphExec##kind##NodeSet##setting(cudaGraphExec_t instance,            \
                                                      cudaGraphNode_t node, __VA_ARGS__) { \
        return set(instance, node, make);                                                  \
    }

#define NODE_QUERY(name, Kind, member, Result)                                   \
    cudaError_t cudaGraph##name(cudaGraphNode_t node, Result* result) {          \
        auto operation = operation_of<Kind>(node);                               \
        return require(operation != nullptr) ?: give(result, operation->member); \
    }

extern "C" {
// clang-format off
NODE_FUNCTIONS(Kernel, , Params, kernel_node(given, node), const cudaKernelNodeParams* given)
NODE_FUNCTIONS(Memcpy, , Params, given ? copy_node(*given) : cudaErrorInvalidValue,
               const cudaMemcpy3DParms* given)
NODE_FUNCTIONS(Memcpy, 1D, Params1D, copy_node(linear_copy(target, source, size, kind)),
               void* target, const void* source, size_t size, cudaMemcpyKind kind)
NODE_FUNCTIONS(Memcpy, ToSymbol, ParamsToSymbol, symbol_node(symbol, from, true, size, at, kind),
               const void* symbol, const void* from, size_t size, size_t at, cudaMemcpyKind kind)
NODE_FUNCTIONS(Memcpy, FromSymbol, ParamsFromSymbol, symbol_node(symbol, to, false, size, at, kind),
               void* to, const void* symbol, size_t size, size_t at, cudaMemcpyKind kind)
NODE_FUNCTIONS(Memset, , Params, given ? fill_node(*given) : cudaErrorInvalidValue,
               const cudaMemsetParams* given)
NODE_FUNCTIONS(Host, , Params, given ? host_node(*given) : cudaErrorInvalidValue,
               const cudaHostNodeParams* given)
NODE_FUNCTIONS(EventRecord, , Event, event_node(cudaGraphNodeTypeEventRecord, event),
               cudaEvent_t event)
NODE_FUNCTIONS(EventWait, , Event, event_node(cudaGraphNodeTypeWaitEvent, event), cudaEvent_t event)

NODE_QUERY(NodeGetType, Operation, type, cudaGraphNodeType)
NODE_QUERY(KernelNodeGetParams, KernelLaunch, parameters, cudaKernelNodeParams)
NODE_QUERY(MemcpyNodeGetParams, Copy, parameters, cudaMemcpy3DParms)
NODE_QUERY(MemsetNodeGetParams, Fill, parameters, cudaMemsetParams)
NODE_QUERY(HostNodeGetParams, HostFunction, call, cudaHostNodeParams)
NODE_QUERY(EventRecordNodeGetEvent, EventOperation, event, cudaEvent_t)
NODE_QUERY(EventWaitNodeGetEvent, EventOperation, event, cudaEvent_t)
NODE_QUERY(ChildGraphNodeGetGraph, ChildGraph, graph->handle, cudaGraph_t)
NODE_QUERY(MemAllocNodeGetParams, GraphAllocation, parameters, cudaMemAllocNodeParams)
// clang-format on

cudaError_t cudaGraphAddEmptyNode(NEW_NODE) {
    return add(result, graph, before, count, std::make_shared<Operation>());
}

cudaError_t cudaGraphAddChildGraphNode(NEW_NODE, cudaGraph_t child) {
    return add(result, graph, before, count, child_node(child));
}

cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t instance, cudaGraphNode_t node,
                                                 cudaGraph_t child) {
    return set(instance, node, child_node(child));
}

cudaError_t cudaGraphAddMemAllocNode(NEW_NODE, cudaMemAllocNodeParams* given) {
    return require(given)
               ?: add(result, graph, before, count, allocation_node(*given, &given->dptr));
}

cudaError_t cudaGraphAddMemFreeNode(NEW_NODE, void* pointer) {
    return add(result, graph, before, count, free_node(pointer));
}

cudaError_t cudaGraphMemFreeNodeGetParams(cudaGraphNode_t node, void* result) {
    auto free = operation_of<Free>(node);
    return require(free != nullptr) ?: give(static_cast<void**>(result), free->pointer);
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t* result, cudaGraph_t graph,
                             const cudaGraphNode_t* before, const cudaGraphEdgeData*, size_t count,
                             cudaGraphNodeParams* given) {
    return add(result, graph, before, count, any_node(given, nullptr));
}

cudaError_t cudaGraphNodeSetParams(cudaGraphNode_t node, cudaGraphNodeParams* given) {
    return set(node, any_node(given, node));
}

cudaError_t cudaGraphExecNodeSetParams(cudaGraphExec_t instance, cudaGraphNode_t node,
                                       cudaGraphNodeParams* given) {
    return set(instance, node, any_node(given, node));
}

cudaError_t cudaGraphKernelNodeGetAttribute(cudaGraphNode_t node, cudaKernelNodeAttrID which,
                                            cudaKernelNodeAttrValue* value) {
    auto launch = operation_of<KernelLaunch>(node);
    return require(launch != nullptr) ?: give(value, LaunchAttributes(launch->attributes)[which]);
}

cudaError_t cudaGraphKernelNodeSetAttribute(cudaGraphNode_t node, cudaKernelNodeAttrID which,
                                            const cudaKernelNodeAttrValue* value) {
    auto launch = operation_of<KernelLaunch>(node);
    if (!launch || !value) return refuse(cudaErrorInvalidValue);
    LaunchAttributes attributes = launch->attributes;
    attributes[which] = *value;
    return set(node, kernel_node(&launch->parameters, attributes));
}

cudaError_t cudaGraphKernelNodeCopyAttributes(cudaGraphNode_t target, cudaGraphNode_t source) {
    auto to = operation_of<KernelLaunch>(target), from = operation_of<KernelLaunch>(source);
    return require(to && from) ?: set(target, kernel_node(&to->parameters, from->attributes));
}
}

}  // namespace cuferry::cpu
