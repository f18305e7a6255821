// What happens when a checked program starts, crashes and ends.
#include <signal.h>
#include <unistd.h>

#include "allocation.h"
#include "host_heap.h"
#include "queue.h"

namespace cuferry::cpu {
namespace {

pid_t first_process;

// A crash in host code that no check foresaw.
void on_crash(int number, siginfo_t* info, void*) {
    Address address = address_of(info->si_addr);
    if (info->si_code <= 0) return signal(number, SIG_DFL), void(raise(number));
    HostHeap::stop();
    if (number != SIGSEGV && number != SIGBUS) {
        fail(mistake("crash").text("detail", format("the host crashes: %s", strsignal(number))));
    }
    if (address < null_page && info->si_code != SI_KERNEL) {
        fail(mistake("null-pointer").text("action", "uses").number("address", address));
    }
    if (main_stack().distance(address) < 1 << 20) {
        fail(mistake("stack-overflow")
                 .text("detail", format("the host needs more than its %zu KiB of stack",
                                        (main_stack().size + (64 << 10)) >> 17 << 7))
                 .text("remedy", "Keep large arrays on the heap, and check that recursion ends."));
    }
    fail(mistake("crash").text("detail", "the host crashes on a pointer that leads nowhere"));
}

void catch_crashes() {
    static char spare_stack[256 << 10];
    stack_t stack{spare_stack, 0, sizeof spare_stack};
    sigaltstack(&stack, nullptr);
    struct sigaction handler = {};
    handler.sa_sigaction = on_crash;
    handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP})
        sigaction(number, &handler, nullptr);
}

// One for each place that allocated.
std::vector<Record> leaks() {
    struct Leak {
        Size bytes, count;
        const Allocation* first;
    };
    std::map<std::vector<Address>, Leak> found;
    LockedMemory memory;
    for (const auto& [start, allocation] : memory->all()) {
        if (!is_allocated(allocation)) continue;
        Origin origin = allocation.origin ? *allocation.origin : Origin{};
        Leak& leak = found[{origin.frames, origin.frames + origin.count}];
        leak = {leak.bytes + allocation.bytes.size, leak.count + 1, &allocation};
    }
    std::vector<Record> records;
    for (const auto& [frames, leak] : found) {
        Record& record = records.emplace_back();
        record.text("kind", "leak").numbers("trace", frames.data(), frames.size());
        record.number("size", leak.bytes).number("count", leak.count);
        record.record("memory", leak.first->describe(0));
    }
    return records;
}

// It is registered before the program's own destructors, so it runs after them.
void finish(int, void*) {
    if (getpid() != first_process || checking() == Checking::off) return;
    std::fflush(nullptr);
    fail_if_deferred();
    warn_of_lost_output();
    warn_of_all(leaks());
}

}  // namespace

// `loader.c` calls these.
extern "C" {

void cuferry_start(const char* const* report_command) {
    if (first_process) return;
    first_process = getpid();
    std::vector<std::string> command;
    while (*report_command) command.push_back(*report_command++);
    report_through(std::move(command));
    Memory::instance().quarantine_bytes = 1 << 30;
    catch_crashes();
    on_exit(finish, nullptr);
    if (checking() != Checking::off) HostHeap::start();
}

[[noreturn]] void cuferry_missing(const char* function) {
    print_all_output();
    fail(mistake("unsupported").text("call", function));
}

// The containers call this in host code.
[[noreturn]] void cuferry_index_fault(Size index, Size size) {
    std::string detail = format("index %ld is outside a container of size %lu", index, size);
    fail(mistake("out-of-bounds").text("detail", detail));
}
}

}  // namespace cuferry::cpu
