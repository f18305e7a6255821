// Work as data: the operations that streams and graphs are given, and graphs of them.
#pragma once

#include "api.h"
#include "queue.h"

namespace cuferry::cpu {

// It never changes, so graphs and their instances share it. This class is the empty one.
struct Operation : std::enable_shared_from_this<Operation> {
    explicit Operation(cudaGraphNodeType type = cudaGraphNodeTypeEmpty) : type(type) {}
    virtual ~Operation() = default;

    virtual cudaError_t start(Stream&) const { return cudaSuccess; }

    const cudaGraphNodeType type;
};

using OperationPointer = std::shared_ptr<const Operation>;
using Nodes = std::vector<cudaGraphNode_t>;

// What launches, nodes and streams have been told, though little of it changes a result.
using LaunchAttributes = std::map<cudaLaunchAttributeID, cudaLaunchAttributeValue>;

// Guards all graphs, captures, streams and events. It is never held while work is done.
struct LockedGraphs {
    std::lock_guard<std::recursive_mutex> lock{lasting<std::recursive_mutex>()};
};

class Graph : public std::enable_shared_from_this<Graph> {
public:
    struct Node {
        OperationPointer operation;
        Nodes dependencies;
        cudaGraphNode_t original = nullptr;  // of which it is a clone
    };

    // It lasts until its handle is removed.
    static std::shared_ptr<Graph> create();
    // Null if there is no such node.
    static std::shared_ptr<Graph> holding(cudaGraphNode_t node);
    ~Graph();
    std::shared_ptr<Graph> clone() const;

    cudaGraphNode_t add(OperationPointer operation, Nodes dependencies);
    void remove(cudaGraphNode_t node);
    bool has_all(const cudaGraphNode_t* handles, Size count) const;

    cudaGraph_t handle = nullptr;
    std::map<cudaGraphNode_t, Node> nodes;  // in the order in which they were added
};

using Graphs = Handles<cudaGraph_t, Graph>;

// It has a clone of its own, and does nothing until it is made a `Plan`.
struct ChildGraph : Operation {
    explicit ChildGraph(const Graph& given)
        : Operation(cudaGraphNodeTypeGraph), graph(given.clone()) {}
    ~ChildGraph() override { Graphs::remove(graph->handle); }

    const std::shared_ptr<Graph> graph;
};

}  // namespace cuferry::cpu
