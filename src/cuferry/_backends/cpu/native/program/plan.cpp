// The runtime API: instances of graphs.
#include "plan.h"

#include <set>

#include "streams.h"

namespace cuferry::cpu {
namespace {

struct Instance {
    std::shared_ptr<Plan> plan;
    unsigned long long flags;
    StreamClock last_launch;
};

using Instances = Handles<cudaGraphExec_t, Instance>;

// The launches of one instance follow each other, whatever their streams.
struct InstanceLaunch : Operation {
    explicit InstanceLaunch(Instance& instance) : instance(instance) {}

    cudaError_t start(Stream& stream) const override {
        order_after(stream, (LockedGraphs(), StreamClock(instance.last_launch)));
        cudaError_t error = instance.plan->start(stream);
        LockedGraphs lock;
        return instance.last_launch = position_of(stream), error;
    }

    Instance& instance;
};

cudaGraphExecUpdateResultInfo compare(const Plan& old, const Plan& fresh) {
    if (old.steps.size() != fresh.steps.size()) return {cudaGraphExecUpdateErrorTopologyChanged};
    for (Size i = 0; i < old.steps.size(); i++) {
        const Plan::Step &before = old.steps[i], &after = fresh.steps[i];
        if (before.dependencies != after.dependencies)
            return {cudaGraphExecUpdateErrorTopologyChanged, after.node};
        if (before.operation->type != after.operation->type)
            return {cudaGraphExecUpdateErrorNodeTypeChanged, after.node};
    }
    return {cudaGraphExecUpdateSuccess};
}

}  // namespace

OperationPointer Plan::planned(OperationPointer operation) {
    auto* child = dynamic_cast<const ChildGraph*>(operation.get());
    return child ? of(*child->graph) : operation;
}

std::shared_ptr<Plan> Plan::of(const Graph& graph) {
    std::map<cudaGraphNode_t, Nodes> dependents;
    std::map<cudaGraphNode_t, Size> awaited;
    std::set<cudaGraphNode_t> ready;  // the oldest runs first, so a capture keeps the calls' order
    for (const auto& [node, contents] : graph.nodes) {
        for (cudaGraphNode_t before : contents.dependencies) dependents[before].push_back(node);
        if (!(awaited[node] = contents.dependencies.size())) ready.insert(node);
    }
    auto plan = std::make_shared<Plan>();
    std::vector<Size> ends;  // the last step of each branch
    while (!ready.empty()) {
        cudaGraphNode_t node = ready.extract(ready.begin()).value();
        Step step{node, planned(graph.nodes.at(node).operation), {}, ends.size()};
        if (!step.operation) return nullptr;
        for (cudaGraphNode_t before : graph.nodes.at(node).dependencies) {
            Size number = plan->numbers[before], branch = plan->steps[number].branch;
            step.dependencies.push_back(number);
            if (ends[branch] == number) step.branch = std::min(step.branch, branch);
        }
        ends.resize(std::max(ends.size(), step.branch + 1));
        plan->numbers[node] = ends[step.branch] = plan->steps.size();
        plan->steps.push_back(std::move(step));
        for (cudaGraphNode_t after : dependents[node]) {
            if (--awaited[after] == 0) ready.insert(after);
        }
    }
    plan->branches = std::max<Size>(ends.size(), 1);
    if (plan->branches > 1) expect_concurrent_work();
    return plan->steps.size() == graph.nodes.size() ? plan : nullptr;
}

cudaError_t Plan::start(Stream& stream) const {
    std::deque<Stream> others;
    for (Size i = 1; i < branches; i++)
        order_after(others.emplace_back(Stream::non_blocking), position_of(stream));
    std::vector<StreamClock> after(others.empty() ? 0 : steps.size());
    cudaError_t error = cudaSuccess;
    for (Size i = 0; i < steps.size() && !error; i++) {
        const Step& step = steps[i];
        Stream& branch = step.branch ? others[step.branch - 1] : stream;
        for (Size before : step.dependencies) {
            if (steps[before].branch != step.branch) order_after(branch, after[before]);
        }
        if (step.enabled) error = step.operation->start(branch);
        if (!others.empty()) after[i] = position_of(branch);
    }
    for (Stream& other : others) order_after(stream, position_of(other));
    return error;
}

Plan::Step* find_step(cudaGraphExec_t handle, cudaGraphNode_t node) {
    auto instance = Instances::find(handle);
    if (!instance || !instance->plan->numbers.count(node)) return nullptr;
    return &instance->plan->steps[instance->plan->numbers[node]];
}

extern "C" {
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* result, cudaGraph_t handle,
                                 unsigned long long flags) {
    LockedGraphs lock;
    auto graph = Graphs::find(handle);
    auto plan = graph ? Plan::of(*graph) : nullptr;
    return require(plan && result)
               ?: give(result, Instances::add(std::make_shared<Instance>(Instance{plan, flags})));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* result, cudaGraph_t graph,
                                          unsigned long long flags) {
    return cudaGraphInstantiate(result, graph, flags);
}

cudaError_t cudaGraphInstantiateWithParams(cudaGraphExec_t* result, cudaGraph_t graph,
                                           cudaGraphInstantiateParams* given) {
    if (!given) return refuse(cudaErrorInvalidValue);
    cudaError_t error = cudaGraphInstantiate(result, graph, given->flags);
    given->errNode_out = nullptr;
    given->result_out = error ? cudaGraphInstantiateError : cudaGraphInstantiateSuccess;
    return error;
}

cudaError_t cudaGraphExecGetFlags(cudaGraphExec_t handle, unsigned long long* flags) {
    auto instance = Instances::find(handle);
    return require(instance != nullptr) ?: give(flags, instance->flags);
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t handle) {
    return require(Instances::remove(handle) != nullptr);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t handle, cudaStream_t stream) {
    return require(Instances::find(handle) != nullptr) ?: check_stream(stream);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t stream) {
    auto instance = Instances::find(handle);
    if (!instance) return refuse(cudaErrorInvalidValue);
    if (is_capturing(stream)) return submit(stream, std::make_shared<Plan>(*instance->plan));
    return submit(stream, std::make_shared<InstanceLaunch>(*instance), false);
}

cudaError_t cudaGraphExecUpdate(cudaGraphExec_t handle, cudaGraph_t from,
                                cudaGraphExecUpdateResultInfo* result) {
    LockedGraphs lock;
    auto instance = Instances::find(handle);
    auto graph = Graphs::find(from);
    auto fresh = graph ? Plan::of(*graph) : nullptr;
    if (!instance || !fresh) {
        return give(result, cudaGraphExecUpdateResultInfo{cudaGraphExecUpdateError})
                   ?: refuse(cudaErrorInvalidValue);
    }
    cudaGraphExecUpdateResultInfo found = compare(*instance->plan, *fresh);
    if (cudaError_t error =
            give(result, found) ?: require(!found.result, cudaErrorGraphExecUpdateFailure))
        return error;
    for (Size i = 0; i < fresh->steps.size(); i++)
        instance->plan->steps[i].operation = fresh->steps[i].operation;
    return cudaSuccess;
}

cudaError_t cudaGraphNodeSetEnabled(cudaGraphExec_t instance, cudaGraphNode_t node,
                                    unsigned enabled) {
    LockedGraphs lock;
    Plan::Step* step = find_step(instance, node);
    return require(step) ?: (step->enabled = enabled, cudaSuccess);
}

cudaError_t cudaGraphNodeGetEnabled(cudaGraphExec_t instance, cudaGraphNode_t node,
                                    unsigned* enabled) {
    LockedGraphs lock;
    Plan::Step* step = find_step(instance, node);
    return require(step) ?: give(enabled, step->enabled);
}
}

}  // namespace cuferry::cpu
