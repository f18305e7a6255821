// The runtime API: launches.
#include "launches.h"

#include "../code/code.h"
#include "allocation.h"
#include "host_heap.h"
#include "kernels.h"
#include "registration.h"
#include "streams.h"

namespace cuferry::cpu {
namespace {

// What <<<...>>> says.
struct Configuration {
    Index grid, block;
    Size shared_bytes;
    cudaStream_t stream;
};

// A stack, since a launch's arguments may come from functions that launch.
thread_local Configuration configurations[16];
thread_local unsigned configured = 0;

Index index_of(dim3 size) { return {size.x, size.y, size.z}; }

bool divides(Index part, Index whole) {
    return part.count() && !(whole.x % part.x || whole.y % part.y || whole.z % part.z);
}

Record names_shadow(const HostShadow& shadow, Address address, const Work& work) {
    Record record;
    record.text("kind", "device-symbol-on-host").text("action", "names").number("address", address);
    return record.trace("trace", work.origin).record("memory", shadow.describe());
}

// Only the trap shows it, since a kernel may synchronise its grid in just some of its launches.
bool is_refused_grid_sync(const Kernel& kernel, const Record& fault) {
    auto says = [facts = fault.json()](const char* text) { return facts.find(text) != facts.npos; };
    return kernel.needs().synchronises_grid && says("\"trap\"") && says("cooperative_groups");
}

Record needs_cooperative_launch(const Work& work) {
    return Record()
        .text("kind", "bad-launch")
        .text("detail", "`" + work.name + "` synchronises its grid, but its launch is a plain one")
        .text("remedy", "Launch it with cudaLaunchCooperativeKernel.")
        .trace("trace", work.origin);
}

Progress progress_of_launches() {
    static const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
    return blocking && *blocking == '1' ? Progress::finished : Progress::enqueued;
}

cudaError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, Size shared_bytes,
                   cudaStream_t stream, const LaunchAttributes& attributes = {}) {
    auto launch = std::make_shared<KernelLaunch>();
    unsigned shared = std::min<Size>(shared_bytes, ~0u);
    cudaError_t error =
        launch->prepare({const_cast<void*>(function), grid, block, shared, arguments}, attributes);
    if (!error && (error = submit(stream, launch))) {
        launch->objection =
            error == cudaErrorInvalidResourceHandle
                ? "a stream that does not exist"
                : format("a stream that cannot take it: %s", cudaGetErrorString(error));
    }
    if (!launch->objection.empty()) {
        std::string detail = "`" + launch->kernel->signature.name +
                             "` never runs: it is launched with " + launch->objection;
        defer_failure(mistake("bad-launch").text("detail", detail));
    }
    return error;
}

}  // namespace

cudaError_t KernelLaunch::object(std::string reason, cudaError_t error) {
    objection = std::move(reason);
    return refuse(error);
}

// CUDA 13 gives `cudaErrorInvalidValue` for a bad grid or block.
cudaError_t KernelLaunch::check_shape() {
    const Signature& signature = kernel->signature;
    Index grid = index_of(parameters.gridDim), block = index_of(parameters.blockDim);
    if (std::string reason = objection_to_shape(signature, grid, block); !reason.empty())
        return object(std::move(reason));
    Index cluster = signature.required_cluster.value_or(Index{1, 1, 1});
    if (auto given = attributes.find(cudaLaunchAttributeClusterDimension);
        given != attributes.end()) {
        auto size = given->second.clusterDim;
        if (size.x || size.y || size.z) cluster = {size.x, size.y, size.z};
    }
    cluster_blocks_ = cluster.count();
    if (!divides(cluster, grid)) {
        return object("a grid of " + to_text(grid) + ", which clusters of " + to_text(cluster) +
                          " do not divide",
                      cudaErrorInvalidClusterSize);
    }
    Word resident =
        processor_count * resident_blocks(*kernel, block.count(), parameters.sharedMemBytes);
    if (!cooperative_ || grid.count() <= resident) return cudaSuccess;
    return object(format("%lu blocks that cooperate, and the device holds %lu of them at once",
                         grid.count(), resident),
                  cudaErrorCooperativeLaunchTooLarge);
}

cudaError_t KernelLaunch::check_shared_memory() {
    Size dynamic = parameters.sharedMemBytes, fixed = needs_of(*kernel).shared_bytes;
    Size most = most_dynamic_shared(*kernel);
    if (dynamic <= most) return cudaSuccess;
    const char* unless = " unless cudaFuncSetAttribute asks for more";
    if (!fixed)
        return object(format("%zu bytes of dynamic shared memory, and a GPU allows %zu%s", dynamic,
                             most, unless));
    return object(format(
        "%zu bytes of dynamic shared memory beside %zu of static, and a GPU allows %zu in all%s",
        dynamic, fixed, most + fixed, unless));
}

cudaError_t KernelLaunch::copy_arguments() {
    const Signature& signature = kernel->signature;
    if (!parameters.kernelParams && !signature.parameters.empty()) return object("no arguments");
    bytes_.resize(signature.parameter_bytes + 1);
    for (Range place : signature.parameters) {
        const void* given = parameters.kernelParams[arguments_.size()];
        check_host_use(given, place.size, false, "cudaLaunchKernel");
        arguments_.push_back(std::memcpy(&bytes_[place.start], given, place.size));
        // The padding of a larger one may hold anything.
        if (place.size != sizeof(Address) || checking() == Checking::off) continue;
        Address value;
        std::memcpy(&value, given, sizeof value);
        if (auto shadow = symbol_behind(value)) fail(names_shadow(*shadow, value, work_));
    }
    parameters.kernelParams = arguments_.data();
    return cudaSuccess;
}

cudaError_t KernelLaunch::prepare(const cudaKernelNodeParams& given,
                                  const LaunchAttributes& options) {
    kernel = find_kernel(given.func);
    if (!kernel) return refuse(cudaErrorInvalidDeviceFunction);
    parameters = given, attributes = options;
    auto cooperative = attributes.find(cudaLaunchAttributeCooperative);
    cooperative_ = cooperative != attributes.end() && cooperative->second.cooperative;
    work_ = new_work(Work::kernel, kernel->signature.name);
    work_.has_fences = (needs_of(*kernel), kernel->code().has_fences);
    return check_shared_memory() ?: check_shape() ?: copy_arguments();
}

Effects KernelLaunch::run(Size stack_bytes) const {
    Launch launch{kernel, bytes_.data(), index_of(parameters.gridDim),
                  index_of(parameters.blockDim), parameters.sharedMemBytes};
    launch.checked = checking() != Checking::off;
    launch.cooperative = cooperative_;
    launch.stack_limit = stack_bytes, launch.cluster_blocks = cluster_blocks_;
    launch.footprint = wanted_footprint();
    launch.run_parallel = run_on_own_pool;
    std::atomic<Address> stray{0};
    launch.describe_host_memory = [&](Address address) {
        return describe_host_memory(stray = address);
    };
    Outcome outcome = (HostHeap::Pause(), execute(launch));
    if (outcome.fault || (checking() == Checking::strict && !outcome.findings.empty())) {
        print_all_output();
        std::fwrite(outcome.output.data(), 1, outcome.output.size(), stdout);
    }
    for (Finding& finding : outcome.findings)
        finding.record.trace("launch", work_.origin), report(finding);
    if (outcome.fault) {
        if (!cooperative_ && is_refused_grid_sync(*kernel, *outcome.fault))
            fail(needs_cooperative_launch(work_));
        if (auto shadow = symbol_behind(stray)) fail(names_shadow(*shadow, stray, work_));
        fail(outcome.fault->trace("launch", work_.origin));
    }
    bool signals = signals_host(*kernel, outcome.touches);
    return {std::move(outcome.touches), std::move(outcome.output), signals};
}

cudaError_t KernelLaunch::start(Stream& stream) const {
    Job job = [this, alive = shared_from_this(), stack = stack_limit()] { return run(stack); };
    return enqueue(stream, work_, std::move(job), progress_of_launches()), cudaSuccess;
}

extern "C" {
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
    configurations[configured++ % std::size(configurations)] = {index_of(grid), index_of(block),
                                                                shared_bytes, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(Index* grid, Index* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
    if (!configured)
        fail(mistake("bad-launch").text("detail", "a kernel is called without <<<...>>>"));
    const Configuration& given = configurations[--configured % std::size(configurations)];
    *grid = given.grid, *block = given.block, *shared_bytes = given.shared_bytes,
    *stream = given.stream;
    return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
    return launch(kernel, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    return launch(function, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, size_t shared_bytes,
                                        cudaStream_t stream) {
    LaunchAttributes attributes;
    attributes[cudaLaunchAttributeCooperative].cooperative = 1;
    return launch(function, grid, block, arguments, shared_bytes, stream, attributes);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
    if (!config || (config->numAttrs && !config->attrs)) return refuse(cudaErrorInvalidValue);
    LaunchAttributes attributes;
    for (unsigned i = 0; i < config->numAttrs; i++)
        attributes[config->attrs[i].id] = config->attrs[i].val;
    cudaError_t error = launch(function, config->gridDim, config->blockDim, arguments,
                               config->dynamicSmemBytes, config->stream, attributes);
    // Both may be signalled before the kernel ends, but need not be.
    for (auto& [which, value] : attributes) {
        if (which == cudaLaunchAttributeProgrammaticEvent) {
            error = error ?: cudaEventRecord(value.programmaticEvent.event, config->stream);
        } else if (which == cudaLaunchAttributeLaunchCompletionEvent) {
            error = error ?: cudaEventRecord(value.launchCompletionEvent.event, config->stream);
        }
    }
    return error;
}
}

}  // namespace cuferry::cpu
