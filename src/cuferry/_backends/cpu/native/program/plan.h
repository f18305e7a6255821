// A graph in the form that is launched.
#pragma once

#include "graph.h"

namespace cuferry::cpu {

struct Plan : Operation {
    struct Step {
        cudaGraphNode_t node;
        OperationPointer operation;
        std::vector<Size> dependencies;  // earlier steps
        Size branch = 0;                 // the steps of one follow each other, as in a stream
        bool enabled = true;
    };

    // Null if the graph has a cycle.
    static std::shared_ptr<Plan> of(const Graph& graph);
    // What stands for a node's operation in a plan.
    static OperationPointer planned(OperationPointer operation);

    Plan() : Operation(cudaGraphNodeTypeGraph) {}
    cudaError_t start(Stream& stream) const override;

    std::vector<Step> steps;
    std::map<cudaGraphNode_t, Size> numbers;  // of the steps
    Size branches = 1;
};

// The step of an instance that was made of `node`, or null. Needs LockedGraphs.
Plan::Step* find_step(cudaGraphExec_t instance, cudaGraphNode_t node);

}  // namespace cuferry::cpu
