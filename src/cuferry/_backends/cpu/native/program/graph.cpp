#include "graph.h"

namespace cuferry::cpu {

using NodeOwners = Handles<cudaGraphNode_t, std::weak_ptr<Graph>>;

std::shared_ptr<Graph> Graph::create() {
    auto graph = std::make_shared<Graph>();
    graph->handle = Graphs::add(graph);
    return graph;
}

std::shared_ptr<Graph> Graph::holding(cudaGraphNode_t node) {
    auto owner = NodeOwners::find(node);
    return owner ? owner->lock() : nullptr;
}

Graph::~Graph() {
    for (const auto& [node, contents] : nodes) NodeOwners::remove(node);
}

std::shared_ptr<Graph> Graph::clone() const {
    std::shared_ptr<Graph> copy = create();
    std::map<cudaGraphNode_t, cudaGraphNode_t> copies;
    for (const auto& [node, contents] : nodes) {
        auto* child = dynamic_cast<const ChildGraph*>(contents.operation.get());
        copies[node] =
            copy->add(child ? std::make_shared<ChildGraph>(*child->graph) : contents.operation,
                      contents.dependencies);
        copy->nodes[copies[node]].original = node;
    }
    for (auto& [node, contents] : copy->nodes) {
        for (cudaGraphNode_t& before : contents.dependencies) before = copies[before];
    }
    return copy;
}

cudaGraphNode_t Graph::add(OperationPointer operation, Nodes dependencies) {
    cudaGraphNode_t node =
        NodeOwners::add(std::make_shared<std::weak_ptr<Graph>>(weak_from_this()));
    nodes[node] = {std::move(operation), std::move(dependencies)};
    return node;
}

void Graph::remove(cudaGraphNode_t node) {
    NodeOwners::remove(node);
    nodes.erase(node);
    for (auto& [other, contents] : nodes) {
        Nodes& list = contents.dependencies;
        list.erase(std::remove(list.begin(), list.end(), node), list.end());
    }
}

bool Graph::has_all(const cudaGraphNode_t* handles, Size count) const {
    if (!handles) return count == 0;
    return std::all_of(handles, handles + count, [&](auto node) { return nodes.count(node); });
}

}  // namespace cuferry::cpu
