// Reads PTX a token at a time: words, numbers and strings.
#pragma once

#include <algorithm>
#include <charconv>
#include <locale>
#include <sstream>

#include "syntax.h"

namespace cuferry::cpu::ptx {

class Tokens {
public:
    // `part` lies within `whole`, whose lines messages count.
    Tokens(Text whole, Text part) : whole_(whole), at_(part.data()), end_(at_ + part.size()) {
        skip();
    }

    [[noreturn]] void fail(const std::string& problem) const {
        long line = 1 + std::count(whole_.data(), at_, '\n');
        std::string found(Text(at_, std::min<Size>(end_ - at_, 20)));
        found.erase(std::min(found.size(), found.find('\n')));
        for (char& c : found) c = c >= ' ' && c <= '~' ? c : '?';
        throw BadPtx(format("line %ld of the PTX is damaged: %s, but %s", line, problem.c_str(),
                            done() ? "it ends there" : ("found `" + found + "`").c_str()));
    }

    bool done() const { return at_ == end_; }
    char peek() const { return done() ? 0 : *at_; }
    bool at_number() const {
        const char* digit = at_ + (peek() == '.');
        return digit < end_ && *digit >= '0' && *digit <= '9';
    }
    bool at(Text text) const { return Text(at_, end_ - at_).substr(0, text.size()) == text; }
    bool at_word() const { return in_word(peek()) && !at_number(); }

    bool accept(char c) { return peek() == c && advance(1); }

    bool accept(Text text) { return at(text) && advance(text.size()); }

    void expect(char c) {
        if (!accept(c)) fail(format("expected `%c`", c));
    }

    // With its dots, as in `ld.global.L1::no_allocate.u32` and `%tid.x`.
    Text word() {
        if (!at_word()) fail("expected a name");
        const char* end = at_;
        while (end < end_) {
            bool joined = end + 1 < end_ && end[0] == ':' && end[1] == ':';
            if (!joined && !in_word(*end)) break;
            end += 1 + joined;
        }
        return take(end);
    }

    // The name after a dot, up to the next dot. Empty if no dot comes next.
    Text peek_directive() const {
        if (peek() != '.') return {};
        const char* end = at_ + 1;
        while (end < end_ && in_word(*end) && *end != '.') end++;
        return {at_ + 1, Size(end - at_ - 1)};
    }

    Text directive() {
        Text name = peek_directive();
        if (name.empty()) fail("expected a directive");
        return advance(name.size() + 1), name;
    }

    bool accept_directive(Text name) {
        return peek_directive() == name && advance(name.size() + 1);
    }

    Text string() {
        if (peek() != '"') fail("expected a string");
        const char* end = at_ + 1;
        while (end < end_ && *end != '"') end += *end == '\\' && end + 1 < end_ ? 2 : 1;
        if (end == end_) fail("expected the string to end");
        Text quoted = take(end + 1);
        return quoted.substr(1, quoted.size() - 2);
    }

    // From one brace to its partner.
    Text braces() {
        if (peek() != '{') fail("expected `{`");
        const char* start = at_;
        for (Size depth = 0; at_ < end_;) {
            if (char c = *at_; c == '"') {
                string();
            } else if (c == '/') {
                const char* slash = at_;
                if (skip(); at_ == slash) at_++;
            } else if (at_++, depth += (c == '{') - (c == '}'); depth == 0) {
                Text text(start, at_ - start);
                return skip(), text;
            }
        }
        fail("expected `}`");
    }

    void skip_past(char c) {
        at_ = std::find(at_, end_, c);
        expect(c);
    }

    Word integer(Word most = ~Word(0)) {
        Operand found = number();
        if (found.kind != Operand::integer || found.value > most) {
            fail(format("expected an integer of at most %lu before this", most));
        }
        return found.value;
    }

    Operand number() {
        if (!at_number()) fail("expected a number");
        const char* end = at_;
        auto in_exponent = [&] { return (*end == '-' || *end == '+') && (end[-1] | 32) == 'e'; };
        char prefix = *at_ == '0' && at_ + 1 < end_ ? at_[1] | 32 : 0;
        bool decimal = prefix != 'x' && prefix != 'f' && prefix != 'd' && prefix != 'b';
        while (end < end_ && (in_word(*end) || (decimal && in_exponent()))) end++;
        Text text(at_, end - at_);
        Operand found{prefix == 'f'   ? Operand::real32
                      : prefix == 'd' ? Operand::real64
                                      : Operand::integer};
        if (decimal && text.find_first_of(".eE") != Text::npos) {
            std::istringstream stream{std::string(text)};
            stream.imbue(std::locale::classic());
            double real;
            if (!(stream >> real) || !stream.eof()) fail("expected a number");
            found.kind = Operand::real64, found.value = bit_cast<Word>(real);
        } else {
            const char* last = end - (text.back() == 'U');
            int base = decimal ? (*at_ == '0' ? 8 : 10) : prefix == 'b' ? 2 : 16;
            auto [stop, error] = std::from_chars(at_ + (decimal ? 0 : 2), last, found.value, base);
            if (stop != last || error != std::errc()) fail("expected a number");
            found.is_unsigned = last != end || s64(found.value) < 0;
        }
        return take(end), found;
    }

    void limit_depth(int depth) const {
        if (depth > 64) fail("expected at most 64 levels of brackets");
    }

private:
    static bool in_word(char c) {
        return ((c | 32) >= 'a' && (c | 32) <= 'z') || (c >= '0' && c <= '9') || c == '_' ||
               c == '$' || c == '%' || c == '.';
    }

    Text take(const char* end) {
        Text text(at_, end - at_);
        return advance(text.size()), text;
    }

    bool advance(Size count) { return at_ += count, skip(), true; }

    // Past spaces and comments.
    void skip() {
        while (at_ < end_) {
            Text rest(at_, end_ - at_);
            if (*at_ == ' ' || (*at_ >= '\t' && *at_ <= '\r')) {
                at_++;
            } else if (*at_ != '/' || rest.size() < 2) {
                return;
            } else if (rest[1] == '/') {
                at_ += std::min(rest.find('\n'), rest.size());
            } else if (rest[1] == '*') {
                Size end = rest.find("*/", 2);
                if (end == Text::npos) fail("expected the comment to end");
                at_ += end + 2;
            } else {
                return;
            }
        }
    }

    Text whole_;
    const char *at_, *end_;
};

}  // namespace cuferry::cpu::ptx
