// Runs blocks on one system thread: in a plain loop until a thread has to wait, then in turns.
#pragma once

#include <signal.h>

#include <chrono>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include "block.h"

namespace cuferry::cpu {

constexpr Size most_shared_bytes = 227 << 10;

struct Launch {
    const Kernel* kernel;
    const void* arguments;
    Index grid, extent;
    Size shared_bytes;
    Stamp stamp = 0;
    Word workers = 1;
    Size static_shared_room = ~Size(0);
    std::atomic<Size> static_shared_needed{0};  // set once that is more
    std::atomic<Word> claimed{0};
    // Earlier blocks still run after a fault, so the one reported does not depend on timing.
    std::atomic<Word> failed_block{~Word(0)};
    std::atomic<bool> published{false};
    std::atomic<unsigned> reliefs{0};  // threads that were started in place of waiting workers

    std::mutex mutex;
    Record fault;
    std::map<Word, std::string> output;  // what each block printed

    Word blocks() const { return Word(grid.x) * grid.y * grid.z; }
    bool failed() const { return failed_block != ~Word(0); }

    void fail(Word block, Record record) {
        std::lock_guard<std::mutex> lock(mutex);
        if (block > failed_block) return;
        failed_block = block;
        fault = std::move(record);
    }
};

// A kind of mistake, with advice if that for the kind does not fit.
struct FaultKind {
    const char *kind, *remedy;

    FaultKind(const char* kind, const char* remedy = "") : kind(kind), remedy(remedy) {}
};

// Plain data, since a signal handler fills it.
struct Fault {
    const char* kind = nullptr;
    const char* action = "";
    Address address = 0;
    Size size = 0;
    Address previous = 0;  // what the same instruction last used without fault
    char detail[512] = {};
    const char* remedy = "";
    Index thread{};
    bool thread_known = false;
    Trace<48> trace;
};

// What one instruction was last allowed to use.
struct CheckedRange {
    Range range;
    Stamp* stamps;
};

struct SharedVariable {
    Range bytes, reserved;
    std::string name;
    mutable bool was_read = false;  // in this launch

    // Its margin starts with its own address, until an unloaded library's storage is used again.
    Address& seal() const { return *reinterpret_cast<Address*>(reserved.start); }
};

class Worker;
// The worker whose kernel code this system thread is in.
[[gnu::tls_model("initial-exec")]] inline thread_local Worker* running = nullptr;

Record describe_fault(Worker& worker);

// Gives the calling thread somewhere to handle the overflow of its stack.
class SignalStack {
public:
    SignalStack() {
        stack_t ours{pages_.data(), 0, pages_.range.size};
        sigaltstack(&ours, nullptr);
        sigset_t faults;
        sigemptyset(&faults);
        for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) sigaddset(&faults, number);
        pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
    }
    ~SignalStack() {
        stack_t now, none{nullptr, SS_DISABLE, 0};
        if (sigaltstack(nullptr, &now) == 0 && now.ss_sp == pages_.data()) {
            sigaltstack(&none, nullptr);
        }
    }

private:
    GuardedPages pages_{128 << 10};
};

class Worker {
public:
    static constexpr Size range_cache_size = 512;
    // Checked accesses between pauses, which keep a thread that polls memory from starving others.
    static constexpr unsigned time_slice = 1 << 20;

    KernelStack stack{[] { running->enter(); }};
    Launch* launch = nullptr;
    unsigned slice_left = time_slice, spins = 0;
    CheckedRange range_cache[range_cache_size] = {};
    GuardedPages dynamic_shared{256 << 10};
    std::map<Address, SharedVariable> static_shared;
    Size static_shared_read = 0;  // the bytes of the variables that this launch has read
    Range thread_storage;         // of the kernel's library: threadIdx and its like
    Fault fault;

    static Worker& of_this_thread() {
        static thread_local std::unique_ptr<Worker> worker;
        if (!worker) worker = std::make_unique<Worker>();
        return *worker;
    }

    // Runs the blocks from `next` up to `end`, and then any that are unclaimed.
    void run(Launch& work, Word next = 0, Word end = 0) {
        launch = &work;
        next_ = next, end_ = end;
        if (next_ != end_) find_block(next_ - 1);
        pauses_after_failure_ = 0;
        fault.kind = nullptr;
        slice_left = time_slice;
        if (work.kernel->checked) forget_accesses();
        assignment_.grid = work.grid;
        assignment_.extent = work.extent;
        assignment_.progress = &assignment_.block.x;
        running = this;
        try {
            do {
                in_turns_ = stopped_ = false;
                transfer(scheduler_, stack.start);
            } while (in_turns_ && !stopped_ && take_turns());
        } catch (const std::bad_alloc&) {
            fault = {"out-of-memory"};
        }
        running = nullptr;
        if (fault.kind) work.fail(block_number(), describe_fault(*this));
        for (std::thread& relief : std::exchange(reliefs_, {})) relief.join();
    }

    void forget_accesses() {
        std::fill(std::begin(range_cache), std::end(range_cache), CheckedRange{});
        thread_storage = {};
        static_shared_read = 0;
        for (auto& [start, variable] : static_shared) variable.was_read = false;
    }

    Index block_index() const { return assignment_.block; }
    Word block_number() const { return next_ - 1; }

    // The rest is called from kernel code.

    // A GPU lets whole warps meet at different barriers, and programs count on that.
    Votes barrier(bool vote, unsigned line) {
        unsigned id = own_id(), &earlier = block_.warp_of(id).barrier_line;
        if (line && earlier && line != earlier) {
            fail({"barrier",
                  "Move __syncthreads() out of any branch or loop that threads take differently."},
                 "this __syncthreads() waits for lanes of the same warp that wait at the one on "
                 "line %u",
                 earlier);
        }
        if (line) earlier = line;
        block_.barrier(id, vote);
        wait();
        return block_.votes;
    }

    Word exchange(unsigned mask, Word value, Combine combine, unsigned argument) {
        unsigned id = own_id();
        if (!(mask & Block::bit(id))) {
            fail("barrier", "lane %u calls a warp function with the mask 0x%08x, which omits it",
                 id % warp_size, mask);
        }
        block_.exchange(id, mask, value, combine, argument);
        wait();
        if (stuck_) fail_stuck(id);
        return block_.threads[id].result;
    }

    unsigned pause(unsigned site) {
        // What this thread waits for may never come, if another has failed.
        if (launch->failed() && ++pauses_after_failure_ > 4096) stop();
        unsigned id = own_id();
        block_.pause(id, site);
        wait();
        return block_.threads[id].result;
    }

    // A pause by a thread that may be waiting for another's write.
    unsigned poll(unsigned site) {
        polls_++;
        return pause(site);
    }

    // The runtime must not run out of stack while it holds a lock.
    void need_stack() {
        if (stack.nearly_full()) fail_at("stack-overflow", "", 0, 0);
    }

    template <class... Values>
    [[noreturn]] void fail(FaultKind cause, const char* format, Values... values) {
        fault = {cause.kind};
        fault.remedy = cause.remedy;
        std::snprintf(fault.detail, sizeof fault.detail, format, values...);
        abandon(true);
    }

    // A null `kind` is left for describe_fault to work out from the address.
    [[noreturn]] void fail_at(const char* kind, const char* action, Address address, Size size,
                              Address previous = 0) {
        fault = {kind ? kind : "", action, address, size, previous};
        abandon(launch->kernel->checked || in_turns_);
    }

    [[noreturn]] void stop() {
        stopped_ = true;
        leave_for(scheduler_);
    }

private:
    [[noreturn]] void abandon(bool thread_known) {
        fault.thread = launch->kernel->current_thread();
        fault.thread_known = thread_known;
        fault.trace.capture();
        stop();
    }

    [[noreturn]] void fail_stuck(unsigned id) {
        stuck_ = false;
        const Warp& warp = block_.warp_of(id);
        unsigned mask = block_.threads[id].mask, absent = mask & warp.at_barrier;
        if (!absent)
            fail("barrier", "the lanes of the mask 0x%08x wait with different masks", mask);
        fail("barrier",
             "a warp function waits for the lanes 0x%08x of its mask 0x%08x, which wait at "
             "__syncthreads()",
             absent, mask);
    }

    // The bottom of the kernel stack.
    [[noreturn]] void enter() {
        if (in_turns_) {
            Index thread = block_.threads[current_].index;
            assignment_.first = thread;
            assignment_.last = {thread.x + 1, thread.y + 1, thread.z + 1};
            launch->kernel->run(launch->arguments, assignment_);
        } else {
            assignment_.first = {0, 0, 0};
            assignment_.last = launch->extent;
            while (!in_turns_ && claim_blocks())
                launch->kernel->run(launch->arguments, assignment_);
        }
        returned_ = true;
        leave_for(scheduler_);
    }

    bool claim_blocks() {
        Index grid = launch->grid, &block = assignment_.block;
        if (next_ == end_) {
            // Shares shrink as the work runs out, so that the workers finish together.
            Word total = launch->blocks(), left = total - std::min(total, launch->claimed.load());
            Word share = std::max<Word>(1, left / (launch->workers * 4));
            next_ = launch->claimed.fetch_add(share);
            if (next_ >= total) return false;
            end_ = std::min(next_ + share, total);
            find_block(next_);
            pauses_after_failure_ = 0;
        } else if (++block.x == grid.x) {
            block.x = 0;
            if (++block.y == grid.y) block = {0, 0, block.z + 1};
        }
        Word most = launch->kernel->any_order ? widest_sweep : 1;
        assignment_.blocks = std::min<Word>({most, end_ - next_, grid.x - block.x});
        Word first = std::exchange(next_, next_ + assignment_.blocks);
        return first < launch->failed_block.load(std::memory_order_relaxed);
    }

    void find_block(Word number) {
        Index grid = launch->grid;
        assignment_.block = {unsigned(number % grid.x), unsigned(number / grid.x % grid.y),
                             unsigned(number / grid.x / grid.y)};
    }

    // A block that keeps polling may be waiting for one that has not started, as it would have on
    // a GPU. So a new thread takes over the blocks that are left.
    void relieve() {
        bool all_started = next_ == end_ && launch->claimed >= launch->blocks();
        if (all_started || ++launch->reliefs > most_reliefs) return;
        try {
            reliefs_.emplace_back([work = launch, next = next_, end = end_] {
                try {
                    of_this_thread().run(*work, next, end);
                } catch (const std::bad_alloc&) {
                    work->fail(next, Record().text("kind", "out-of-memory"));
                }
            });
            end_ = next_;
        } catch (const std::system_error&) {
            // At the process's thread limit, this worker keeps its blocks.
        }
    }

    unsigned own_id() {
        if (!in_turns_) {
            Index thread = launch->kernel->current_thread(), extent = launch->extent;
            current_ = (thread.z * extent.y + thread.y) * extent.x + thread.x;
            block_.begin(extent, current_);
            in_turns_ = true;
        }
        return current_;
    }

    void wait() {
        Thread& thread = block_.threads[current_];
        returned_ = false;
        transfer(thread.context, scheduler_);
        launch->kernel->resume(thread.index);
    }

    // Runs the rest of a block whose current thread has just begun to wait. False after a fault.
    bool take_turns() {
        using Clock = std::chrono::steady_clock;
        auto deadline = Clock::now() + patience;
        polls_ = 0;
        put_aside();
        while (!block_.finished()) {
            if (polls_ >= 1024) {
                polls_ = 0;
                if (Clock::now() > deadline) deadline = Clock::time_point::max(), relieve();
                if (launch->reliefs) std::this_thread::yield();
            }
            bool moved = false;
            for (unsigned w = 0; w < block_.warps.size(); w++) {
                if (!block_.warps[w].ready) block_.unpause(w);
                for (Warp& warp = block_.warps[w]; warp.ready; moved = true) {
                    if (!give_turn(w * warp_size + lowest(warp.ready))) return false;
                }
            }
            stuck_ = !moved;
            if (stuck_) return give_turn(block_.stuck_thread());
        }
        return true;
    }

    bool give_turn(unsigned id) {
        Warp& warp = block_.warp_of(id);
        Thread& thread = block_.threads[current_ = id];
        bool started = !(warp.unstarted & Block::bit(id));
        warp.ready &= ~Block::bit(id);
        warp.unstarted &= ~Block::bit(id);
        if (started) stack.restore(thread.context.low, thread.stack);
        transfer(scheduler_, (started ? thread.context : stack.start));
        if (!stopped_) put_aside();
        return !stopped_;
    }

    void put_aside() {
        Thread& thread = block_.threads[current_];
        returned_ ? block_.exit(current_) : stack.save(thread.context.low, thread.stack);
    }

    static constexpr std::chrono::milliseconds patience{10};
    static constexpr unsigned most_reliefs = 256, widest_sweep = 128;

    SignalStack signal_stack_;
    Block block_;
    Assignment assignment_{};
    Context scheduler_;
    Word next_ = 0, end_ = 0;  // the blocks that this worker has claimed
    std::vector<std::thread> reliefs_;
    unsigned current_ = 0, pauses_after_failure_ = 0, polls_ = 0;
    bool in_turns_ = false, returned_ = false, stopped_ = false, stuck_ = false;
};

}  // namespace cuferry::cpu
