// The facts of a mistake, as JSON. Python finds the source lines and chooses the words.
#pragma once

#include <unwind.h>

#include <string>
#include <string_view>
#include <vector>

#include "basics.h"

namespace cuferry::cpu {

// The host's calls in progress, innermost first, each as an address within its instruction.
template <int depth>
struct Trace {
    Address frames[depth];
    int count = 0;

    void capture() {
        count = 0;
        _Unwind_Backtrace(
            [](_Unwind_Context* context, void* self) {
                auto& trace = *static_cast<Trace*>(self);
                int interrupted = 0;
                Address next = _Unwind_GetIPInfo(context, &interrupted);
                if (next) trace.frames[trace.count++] = interrupted ? next : next - 1;
                return trace.count < depth ? _URC_NO_REASON : _URC_END_OF_STACK;
            },
            this);
    }
};

class Record {
public:
    Record& text(const char* key, std::string_view value) {
        std::string quoted = "\"";
        for (char c : value) {
            char escape[8];
            std::snprintf(escape, sizeof escape, "\\u%04x", c);
            bool plain = static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\';
            plain ? quoted += c : quoted += escape;
        }
        return add(key, quoted + '"');
    }

    template <class Integer>
    Record& number(const char* key, Integer value) {
        return add(key, std::to_string(value));
    }

    template <class Integer>
    Record& numbers(const char* key, const Integer* values, int count) {
        std::string list;
        for (int i = 0; i < count; i++) list += (i ? "," : "") + std::to_string(values[i]);
        return add(key, "[" + list + "]");
    }

    Record& index(const char* key, Index value) {
        unsigned values[] = {value.x, value.y, value.z};
        return numbers(key, values, 3);
    }

    template <int depth>
    Record& trace(const char* key, const Trace<depth>& value) {
        return numbers(key, value.frames, value.count);
    }

    Record& record(const char* key, const Record& value) { return add(key, value.json()); }

    Record& records(const char* key, const std::vector<Record>& values) {
        std::string list;
        for (const Record& value : values) list += (list.empty() ? "" : ",") + value.json();
        return add(key, "[" + list + "]");
    }

    std::string json() const { return "{" + members_ + "}"; }

private:
    Record& add(const char* key, const std::string& value) {
        members_ += (members_.empty() ? "\"" : ",\"") + std::string(key) + "\":" + value;
        return *this;
    }

    std::string members_;
};

}  // namespace cuferry::cpu
