// The runtime API: whole graphs, and their edges.
#include "launches.h"

namespace cuferry::cpu {
namespace {

template <class Use>
cudaError_t with_graph(cudaGraph_t handle, Use use) {
    LockedGraphs lock;
    auto graph = Graphs::find(handle);
    return graph ? use(*graph) : refuse(cudaErrorInvalidValue);
}

template <class Use>
cudaError_t with_graph_of(cudaGraphNode_t node, Use use) {
    LockedGraphs lock;
    auto graph = Graph::holding(node);
    return graph ? use(*graph) : refuse(cudaErrorInvalidValue);
}

// With no array it gives only the count. Every edge is of the plain kind.
cudaError_t give_list(const Nodes& list, cudaGraphNode_t* nodes, cudaGraphEdgeData* edges,
                      size_t* count, const char* call) {
    if (!count) return refuse(cudaErrorInvalidValue);
    for (Size i = 0; nodes && i < *count; i++) {
        give(nodes + i, i < list.size() ? list[i] : nullptr, call);
        if (edges) give(edges + i, cudaGraphEdgeData{}, call);
    }
    return give(count, nodes ? std::min(*count, list.size()) : list.size(), call);
}

template <class Condition>
Nodes nodes_where(const Graph& graph, Condition condition) {
    Nodes found;
    for (const auto& [node, contents] : graph.nodes) {
        if (condition(contents)) found.push_back(node);
    }
    return found;
}

bool follows(const Graph::Node& node, cudaGraphNode_t before) {
    return std::count(node.dependencies.begin(), node.dependencies.end(), before);
}

cudaError_t change_edges(cudaGraph_t handle, const cudaGraphNode_t* from, const cudaGraphNode_t* to,
                         Size count, bool add) {
    return with_graph(handle, [&](Graph& graph) {
        if (!graph.has_all(from, count) || !graph.has_all(to, count))
            return refuse(cudaErrorInvalidValue);
        for (Size i = 0; i < count; i++) {
            if (from[i] == to[i] || follows(graph.nodes[to[i]], from[i]) == add)
                return refuse(cudaErrorInvalidValue);
        }
        for (Size i = 0; i < count; i++) {
            Nodes& list = graph.nodes[to[i]].dependencies;
            list.erase(std::remove(list.begin(), list.end(), from[i]), list.end());
            if (add) list.push_back(from[i]);
        }
        return cudaSuccess;
    });
}

std::string label_of(const Operation& operation) {
    if (auto* launch = dynamic_cast<const KernelLaunch*>(&operation))
        return launch->kernel->signature.name;
    const std::map<cudaGraphNodeType, const char*> names{
        {cudaGraphNodeTypeMemcpy, "MEMCPY"},
        {cudaGraphNodeTypeMemset, "MEMSET"},
        {cudaGraphNodeTypeHost, "HOST"},
        {cudaGraphNodeTypeGraph, "GRAPH"},
        {cudaGraphNodeTypeEmpty, "EMPTY"},
        {cudaGraphNodeTypeWaitEvent, "EVENT_WAIT"},
        {cudaGraphNodeTypeEventRecord, "EVENT_RECORD"},
        {cudaGraphNodeTypeMemAlloc, "MEM_ALLOC"},
        {cudaGraphNodeTypeMemFree, "MEM_FREE"}};
    return names.at(operation.type);
}

}  // namespace

extern "C" {
cudaError_t cudaGraphCreate(cudaGraph_t* result, unsigned) {
    return require(result) ?: give(result, Graph::create()->handle);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    return require(Graphs::remove(graph) != nullptr);
}

cudaError_t cudaGraphClone(cudaGraph_t* result, cudaGraph_t original) {
    return require(result) ?: with_graph(original, [&](Graph& graph) {
        return give(result, graph.clone()->handle, "cudaGraphClone");
    });
}

cudaError_t cudaGraphNodeFindInClone(cudaGraphNode_t* result, cudaGraphNode_t original,
                                     cudaGraph_t clone) {
    return with_graph(clone, [&, call = __func__](Graph& graph) {
        Nodes found = nodes_where(graph, [&](auto& node) { return node.original == original; });
        return require(original && !found.empty()) ?: give(result, found[0], call);
    });
}

cudaError_t cudaGraphDestroyNode(cudaGraphNode_t node) {
    return with_graph_of(node, [&](Graph& graph) { return graph.remove(node), cudaSuccess; });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, size_t* count) {
    return with_graph(handle, [&, call = __func__](Graph& graph) {
        return give_list(nodes_where(graph, [](auto&) { return true; }), nodes, nullptr, count,
                         call);
    });
}

cudaError_t cudaGraphGetRootNodes(cudaGraph_t handle, cudaGraphNode_t* nodes, size_t* count) {
    return with_graph(handle, [&, call = __func__](Graph& graph) {
        Nodes roots = nodes_where(graph, [](auto& node) { return node.dependencies.empty(); });
        return give_list(roots, nodes, nullptr, count, call);
    });
}

cudaError_t cudaGraphGetEdges(cudaGraph_t handle, cudaGraphNode_t* from, cudaGraphNode_t* to,
                              cudaGraphEdgeData* edges, size_t* count) {
    return require(count && !from == !to) ?: with_graph(handle, [&, call = __func__](Graph& graph) {
        Nodes starts, ends;
        for (const auto& [node, contents] : graph.nodes) {
            for (auto before : contents.dependencies)
                starts.push_back(before), ends.push_back(node);
        }
        Size room = *count;
        return give_list(starts, from, edges, &room, call)
                   ?: give_list(ends, to, nullptr, count, call);
    });
}

cudaError_t cudaGraphNodeGetDependencies(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                         cudaGraphEdgeData* edges, size_t* count) {
    return with_graph_of(node, [&, call = __func__](Graph& graph) {
        return give_list(graph.nodes[node].dependencies, nodes, edges, count, call);
    });
}

cudaError_t cudaGraphNodeGetDependentNodes(cudaGraphNode_t node, cudaGraphNode_t* nodes,
                                           cudaGraphEdgeData* edges, size_t* count) {
    return with_graph_of(node, [&, call = __func__](Graph& graph) {
        Nodes after = nodes_where(graph, [&](auto& other) { return follows(other, node); });
        return give_list(after, nodes, edges, count, call);
    });
}

cudaError_t cudaGraphAddDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                     const cudaGraphNode_t* to, const cudaGraphEdgeData*,
                                     size_t count) {
    return change_edges(graph, from, to, count, true);
}

cudaError_t cudaGraphRemoveDependencies(cudaGraph_t graph, const cudaGraphNode_t* from,
                                        const cudaGraphNode_t* to, const cudaGraphEdgeData*,
                                        size_t count) {
    return change_edges(graph, from, to, count, false);
}

cudaError_t cudaGraphDebugDotPrint(cudaGraph_t handle, const char* path, unsigned) {
    return require(path) ?: with_graph(handle, [&](Graph& graph) {
        std::FILE* file = std::fopen(path, "w");
        if (!file) return refuse(cudaErrorOperatingSystem);
        std::fputs("digraph dot {\n", file);
        for (const auto& [node, contents] : graph.nodes) {
            std::fprintf(file, "\"%p\" [label=\"%s\"];\n", node,
                         label_of(*contents.operation).c_str());
            for (auto before : contents.dependencies)
                std::fprintf(file, "\"%p\" -> \"%p\";\n", before, node);
        }
        std::fputs("}\n", file);
        return require(std::fclose(file) == 0, cudaErrorOperatingSystem);
    });
}
}

}  // namespace cuferry::cpu
