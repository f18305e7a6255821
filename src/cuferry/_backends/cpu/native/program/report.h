// How a checked program tells of its mistakes.
#pragma once

#include "../engine.h"

namespace cuferry::cpu {

// For state that must outlive the program's own static objects, whose destructors call CUDA.
template <class T>
T& lasting() {
    static T* object = new T;
    return *object;
}

// What CUFERRY_CHECK asks for.
enum class Checking { off, on, strict };
Checking checking();

// The start of a record of something that the calling thread does.
inline Record mistake(const char* kind) {
    Trace<48> trace;
    trace.capture();
    return Record().text("kind", kind).trace("trace", trace);
}

// The command that reads a report's facts and writes it.
void report_through(std::vector<std::string> command);

// None of these may be called with Memory's mutex held.

// Ends the program with status 1.
[[noreturn]] void fail(const Record& record);
void warn(Record record);
void warn_of_all(std::vector<Record> records);
// Once for each key: a warning, or under `strict` an error. A finding of a kernel needs `kernel`
// and `launch` in its record, as a fault does.
void report(const Finding& finding);

// A launch that was refused is a mistake only if its thread never asks for the last error.
void defer_failure(const Record& record);
void cancel_deferred_failure();
void fail_if_deferred();

}  // namespace cuferry::cpu
