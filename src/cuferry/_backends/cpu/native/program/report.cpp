// A report's facts go as JSON to a new Python process, which writes it: see `_cli/reports.py`.
#include "report.h"

#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

namespace cuferry::cpu {
namespace {

struct Reporter {
    std::mutex writing;
    std::vector<std::string> command;

    std::mutex mutex;
    std::set<std::string> reported;
    std::optional<std::pair<Record, pthread_t>> deferred;
};

// Where the executable and each library lie.
std::vector<Record> loaded_files() {
    std::vector<Record> files;
    dl_iterate_phdr(
        [](dl_phdr_info* file, size_t, void* files) {
            Range whole{~Address(0), 0};
            Address end = 0;
            for (int i = 0; i < file->dlpi_phnum; i++) {
                const auto& part = file->dlpi_phdr[i];
                if (part.p_type != PT_LOAD) continue;
                whole.start = std::min<Address>(whole.start, file->dlpi_addr + part.p_vaddr);
                end = std::max<Address>(end, file->dlpi_addr + part.p_vaddr + part.p_memsz);
            }
            Record record;
            record.text("path",
                        *file->dlpi_name ? file->dlpi_name : format("/proc/%d/exe", getpid()));
            record.number("base", file->dlpi_addr).number("start", whole.start).number("end", end);
            return static_cast<std::vector<Record>*>(files)->push_back(record), 0;
        },
        &files);
    return files;
}

// The calls that made the program's live allocations, one of which may explain a bad pointer.
std::vector<Record> allocation_sites() {
    std::vector<Record> sites;
    std::set<std::vector<Address>> traces;
    LockedMemory memory;
    for (const auto& [start, allocation] : memory->all()) {
        const Origin* origin = allocation.origin.get();
        if (!origin || allocation.freed || traces.size() == 256) continue;
        if (!traces.emplace(origin->frames, origin->frames + origin->count).second) continue;
        sites.push_back(Record().trace("trace", *origin).number("holder", allocation.holder));
    }
    return sites;
}

bool run_with_input(std::vector<std::string> command, const std::string& input) {
    std::vector<char*> words;
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);
    int file = memfd_create("report", MFD_CLOEXEC);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    pid_t child;
    bool started = words[0] &&
                   pwrite(file, input.data(), input.size(), 0) == ssize_t(input.size()) &&
                   posix_spawn(&child, words[0], &actions, nullptr, words.data(), environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(file);
    int status = 0;
    while (started && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    return started && status == 0;
}

void write_reports(const std::vector<Record>& faults, const std::vector<Record>& sites = {}) {
    int programs_errno = errno;
    Record facts;
    facts.text("program", program_invocation_short_name).records("faults", faults);
    facts.records("files", loaded_files()).records("allocations", sites);
    if (!run_with_input(lasting<Reporter>().command, facts.json())) {
        for (const Record& fault : faults) {
            dprintf(STDERR_FILENO, "cuferry: Python did not start, so this report is raw: %s\n",
                    fault.json().c_str());
        }
    }
    errno = programs_errno;
}

}  // namespace

Checking checking() {
    static Checking chosen = [] {
        std::string_view value = std::getenv("CUFERRY_CHECK") ?: "";
        if (value == "0") return Checking::off;
        if (value == "1" || value.empty()) return Checking::on;
        if (value == "strict") return Checking::strict;
        dprintf(STDERR_FILENO, "cuferry: CUFERRY_CHECK is `%s`. Set it to 0, 1 or strict.\n",
                value.data());
        _exit(2);
    }();
    return chosen;
}

void report_through(std::vector<std::string> command) {
    lasting<Reporter>().command = std::move(command);
}

void fail(const Record& record) {
    Reporter& reporter = lasting<Reporter>();
    reporter.writing.lock();
    reporter.mutex.lock();
    std::fflush(nullptr);
    // A launch that never ran is the likely cause of what follows it.
    write_reports({reporter.deferred ? reporter.deferred->first : record}, allocation_sites());
    _exit(1);
}

void warn(Record record) { warn_of_all({std::move(record)}); }

void warn_of_all(std::vector<Record> records) {
    for (Record& record : records) record.number("warning", 1);
    std::lock_guard<std::mutex> lock(lasting<Reporter>().writing);
    if (!records.empty()) write_reports(records);
}

void report(const Finding& finding) {
    Reporter& reporter = lasting<Reporter>();
    if (std::lock_guard lock(reporter.mutex); !reporter.reported.insert(finding.key).second) return;
    bool is_mistake = finding.record.json().find(R"("kind":"unchecked")") == std::string::npos;
    if (is_mistake && checking() == Checking::strict) fail(finding.record);
    warn(finding.record);
}

void defer_failure(const Record& record) {
    Reporter& reporter = lasting<Reporter>();
    std::lock_guard<std::mutex> lock(reporter.mutex);
    if (!reporter.deferred && checking() != Checking::off) {
        reporter.deferred.emplace(record, pthread_self());
    }
}

void cancel_deferred_failure() {
    Reporter& reporter = lasting<Reporter>();
    std::lock_guard<std::mutex> lock(reporter.mutex);
    if (reporter.deferred && reporter.deferred->second == pthread_self()) reporter.deferred.reset();
}

void fail_if_deferred() {
    Reporter& reporter = lasting<Reporter>();
    if (std::lock_guard lock(reporter.mutex); !reporter.deferred) return;
    fail({});
}

}  // namespace cuferry::cpu
