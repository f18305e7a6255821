#include <tuple>
#include <utility>

#include "expressions.h"

namespace cuferry::cpu::ptx {

Type type_named(Text name) {
    constexpr Type types[] = {
        {Type::predicate, 1, "pred"}, {Type::bits, 8, "b8"},        {Type::bits, 16, "b16"},
        {Type::bits, 32, "b32"},      {Type::bits, 64, "b64"},      {Type::bits, 128, "b128"},
        {Type::unsigned_, 8, "u8"},   {Type::unsigned_, 16, "u16"}, {Type::unsigned_, 32, "u32"},
        {Type::unsigned_, 64, "u64"}, {Type::signed_, 8, "s8"},     {Type::signed_, 16, "s16"},
        {Type::signed_, 32, "s32"},   {Type::signed_, 64, "s64"},   {Type::real, 16, "f16"},
        {Type::real, 32, "f32"},      {Type::real, 64, "f64"},      {Type::real, 32, "f16x2"},
        {Type::real, 16, "bf16"},     {Type::real, 32, "bf16x2"},   {Type::real, 32, "tf32"},
        {Type::real, 16, "e4m3x2"},   {Type::real, 16, "e5m2x2"},
    };
    for (const Type& type : types) {
        if (type.name == name) return type;
    }
    return {};
}

namespace {

constexpr Size largest_variable = Size(1) << 40;

bool is_space(Text name) {
    return name == "reg" || name == "param" || name == "local" || name == "shared" ||
           name == "global" || name == "const";
}

class Parser : Expressions {
public:
    using Expressions::Expressions;

    void unit(Unit& unit) {
        if (!accept_directive("version")) fail("expected `.version`");
        number();
        while (!done()) {
            Linkage linkage = this->linkage();
            if (is_space(peek_directive())) {
                declarations(unit.variables, linkage);
            } else if (peek_directive() == "entry" || peek_directive() == "func") {
                unit.functions.push_back(function(linkage));
            } else {
                setting(unit);
            }
        }
    }

    Body body() {
        expect('{');
        body_.scopes.emplace_back();
        for (int depth = 1; depth;) {
            if (accept('{')) {
                limit_depth(++depth);
                body_.scopes.push_back({scope_});
                scope_ = body_.scopes.size() - 1;
            } else if (accept('}')) {
                depth--, scope_ = body_.scopes[scope_].parent;
            } else if (accept_directive("loc")) {
                location();
            } else if (accept_directive("pragma")) {
                pragma();
            } else if (peek() == '.') {
                Size first = body_.variables.size();
                declarations(body_.variables, linkage());
                for (Size i = first; i < body_.variables.size(); i++) {
                    declare_elements(body_.variables[i]);
                    body_.scopes[scope_].variables[body_.variables[i].name] = &body_.variables[i];
                }
            } else if (!accept(';')) {
                statement();
            }
        }
        return std::move(body_);
    }

    const Location* latest_location() const {
        return location_ < 0 ? nullptr : &body_.locations[location_];
    }

private:
    Linkage linkage() {
        if (accept_directive("visible")) return Linkage::visible;
        if (accept_directive("weak") || accept_directive("common")) return Linkage::weak;
        return accept_directive("extern") ? Linkage::external : Linkage::internal;
    }

    void setting(Unit& unit) {
        if (accept_directive("target")) {
            do {
                Text name = word();
                if (name.substr(0, 3) != "sm_") continue;
                std::from_chars(name.data() + 3, name.data() + name.size(), unit.target);
            } while (accept(','));
        } else if (accept_directive("address_size")) {
            if (integer() != 64) fail("expected an address size of 64 before this");
        } else if (accept_directive("file")) {
            unsigned number = integer(~0u);
            unit.files[number] = unescaped(string());
            while (accept(',')) integer();
        } else if (accept_directive("section")) {
            word(), braces();
        } else if (accept_directive("pragma")) {
            pragma();
        } else if (accept_directive("alias")) {
            Function& alias = unit.functions.emplace_back();
            alias.name = word(), expect(','), alias.alias = word(), expect(';');
            alias.linkage = Linkage::weak;
        } else {
            fail("expected a variable or a function");
        }
    }

    // Compilers write a path's unusual bytes as C does.
    static std::string unescaped(Text text) {
        std::string plain;
        for (Size at = 0; at < text.size();) {
            char c = text[at++];
            if (c == '\\' && at < text.size()) {
                Size end = std::min({text.find_first_not_of("01234567", at), at + 3, text.size()});
                if (end == at) {
                    Size named = Text("bfnrt").find(c = text[at++]);
                    if (named != Text::npos) c = "\b\f\n\r\t"[named];
                } else {
                    for (c = 0; at < end; at++) c = c * 8 + (text[at] - '0');
                }
            }
            plain += c;
        }
        return plain;
    }

    void pragma() {
        do {
            constexpr Text mask = "used_bytes_mask ";
            if (Text text = string(); text.substr(0, mask.size()) == mask) {
                used_bytes_ = Tokens(text, text.substr(mask.size())).integer();
            }
        } while (accept(','));
        expect(';');
    }

    // What the names of one declaration have in common.
    Variable qualifiers(Linkage linkage) {
        Variable variable;
        if (!is_space(peek_directive())) fail("expected a state space");
        variable.space = directive();
        variable.linkage = linkage;
        Size alignment = 0;
        bool of_target = false;  // what follows `.ptr` describes what it points to
        while (peek() == '.') {
            Text name = directive();
            if (Type type = type_named(name)) {
                variable.type = type;
            } else if (name == "align") {
                Size given = integer(1 << 24);
                if (count_bits(given) != 1) fail("expected a power of two before this");
                if (!of_target) alignment = given;
            } else if (name == "v2" || name == "v4" || name == "v8") {
                variable.vector = name[1] - '0';
            } else if (name == "attribute") {
                expect('('), variable.managed = directive() == "managed", skip_past(')');
            } else if (name == "ptr" || (of_target && is_space(name))) {
                of_target = true;
            } else {
                fail("expected a type before this");
            }
        }
        if (!variable.type) fail("expected a type");
        variable.size = variable.type.bytes() * variable.vector;
        variable.alignment = alignment ? alignment : variable.size;
        return variable;
    }

    Variable declarator(Variable variable) {
        variable.name = word();
        if (accept('<')) variable.numbered = integer(~0u), expect('>');
        while (accept('[')) {
            Word count = peek() == ']' ? 0 : constant().value;
            if (count && variable.size > largest_variable / count) {
                fail("expected a variable of at most 1 TiB");
            }
            variable.size *= count;
            expect(']');
        }
        if (accept('=')) {
            initialiser(variable, 0);
            if (variable.size == 0) variable.size = variable.initial.size();
            if (variable.initial.size() > variable.size) fail("expected fewer values before this");
        }
        return variable;
    }

    void declarations(std::deque<Variable>& variables, Linkage linkage) {
        Variable common = qualifiers(linkage);
        do variables.push_back(declarator(common));
        while (accept(','));
        expect(';');
    }

    void initialiser(Variable& variable, int depth) {
        limit_depth(depth);
        if (accept('{')) {
            while (!accept('}')) {
                initialiser(variable, depth + 1);
                if (peek() != '}') expect(',');
            }
            return;
        }
        unsigned size = variable.type.bytes();
        if (size > 8) fail("expected a type of at most 64 bits for an initialiser");
        Word value = 0;
        if (at_name()) {
            reference(variable, 0, size);
        } else if (Operand found = constant(); found.value && accept('(')) {
            reference(variable, lowest(found.value) / 8, 1);  // a mask that picks one byte
            expect(')');
        } else if (variable.type.name == "f32" && found.kind == Operand::real64) {
            value = bit_cast<u32>(float(bit_cast<double>(found.value)));
        } else {
            value = found.value;
        }
        variable.initial.append(reinterpret_cast<const char*>(&value), size);
    }

    void reference(Variable& variable, unsigned first, unsigned size) {
        Text name = word();
        if (name == "generic" && accept('(')) name = word(), expect(')');
        Word addend = peek() == '+' || peek() == '-' ? constant().value : 0;
        variable.references.push_back({variable.initial.size(), name, addend, first, size});
    }

    std::vector<Variable> parameters() {
        std::vector<Variable> found;
        if (!accept('(') || accept(')')) return found;
        do found.push_back(declarator(qualifiers(Linkage::internal)));
        while (accept(','));
        return expect(')'), found;
    }

    Index extent() {
        unsigned sizes[3] = {1, 1, 1}, count = 0;
        do sizes[count++] = integer(1 << 20);
        while (count < 3 && accept(','));
        return {sizes[0], sizes[1], sizes[2]};
    }

    Function function(Linkage linkage) {
        Function function;
        function.linkage = linkage;
        function.is_kernel = directive() == "entry";
        if (accept_directive("attribute")) skip_past(')'), accept(')');
        function.results = parameters();
        function.name = word();
        function.parameters = parameters();
        while (peek() == '.') {
            Text name = directive();
            if (name == "pragma") {
                pragma();
            } else if (at_number()) {
                Index given = extent();
                if (name == "reqntid") function.required_block = given;
                if (name == "reqnctapercluster") function.required_cluster = given;
                if (name == "maxntid" || name == "reqntid") {
                    function.max_threads = std::min<Word>(given.count(), most_threads);
                }
            }
        }
        if (!accept(';')) function.body = braces();
        return function;
    }

    // An inlined line names its caller by position, which means the latest line given there.
    void location() {
        auto position = [&] {
            unsigned file = integer(~0u), line = integer(~0u), column = integer(~0u);
            return std::tuple(file, line, column);
        };
        auto own = position();
        int caller = -1;
        while (accept(',')) {
            if (word() == "inlined_at") {
                auto found = latest_.find(position());
                if (found != latest_.end()) caller = found->second;
            } else if (word(), accept('+')) {
                integer();
            }
        }
        auto [file, line, column] = own;
        if (line == 0 && location_ >= 0) return;  // code that belongs to several lines
        body_.locations.push_back({file, line, column, caller});
        latest_[own] = location_ = body_.locations.size() - 1;
    }

    void statement() {
        Statement& statement = body_.statements.emplace_back();
        statement.scope = scope_, statement.location = location_;
        if (accept('@')) statement.guard_negated = accept('!'), statement.guard = word();
        Text name = word();
        if (accept(':')) {
            statement.label = name;
            body_.scopes[scope_].labels[name] = body_.statements.size() - 1;
            if (accept_directive("callprototype") || accept_directive("calltargets"))
                skip_past(';');
            if (!accept_directive("branchtargets")) return;
        } else {
            statement.spelling = name;
            statement.used_bytes = std::exchange(used_bytes_, 0);
        }
        statement.operands = operands(';', 0);
    }

    std::vector<Operand> operands(char end, int depth) {
        limit_depth(depth);
        std::vector<Operand> found;
        if (accept(end)) return found;
        do {
            found.push_back(operand(depth));
            if (accept('|'))
                found.back() = {Operand::pair, false, {}, 0, {found.back(), operand(depth)}};
        } while (accept(','));
        return expect(end), found;
    }

    Operand operand(int depth) {
        if (accept('[')) return {Operand::address, false, {}, 0, operands(']', depth + 1)};
        if (accept('{')) return {Operand::vector, false, {}, 0, operands('}', depth + 1)};
        Expressions ahead = *this;
        if (ahead.accept('(') &&
            ((ahead.at_name() && ahead.peek() != '.') || ahead.peek() == ')')) {
            return expect('('), Operand{Operand::list, false, {}, 0, operands(')', depth + 1)};
        }
        ahead = *this;
        bool negated = ahead.accept('!') || ahead.accept('-');
        if (!ahead.at_name()) return constant();
        if (negated) accept(peek());
        Text name = word();
        if (auto elements = vector_register(name)) return *elements;
        return {Operand::named, negated, name,
                peek() == '+' || peek() == '-' ? constant().value : 0};
    }

    // A register that is a vector is taken as one for each element.
    void declare_elements(const Variable& whole) {
        if (whole.space != "reg" || whole.vector == 1 || whole.vector > 4 || whole.numbered) return;
        for (unsigned i = 0; i < whole.vector; i++) {
            Variable& element = body_.variables.emplace_back(whole);
            element.name =
                body_.element_names.emplace_back(std::string(whole.name) + '.' + "xyzw"[i]);
            element.vector = 1;
            vectors_[&whole].push_back({Operand::named, false, element.name});
        }
    }

    // The whole of such a register, or the element that the name picks.
    std::optional<Operand> vector_register(Text name) const {
        Text stem = name.substr(0, name.find('.'));
        for (unsigned scope = scope_; !vectors_.empty(); scope = body_.scopes[scope].parent) {
            const auto& variables = body_.scopes[scope].variables;
            auto found = variables.find(stem);
            if (found == variables.end() && scope) continue;
            if (found == variables.end() || !vectors_.count(found->second)) break;
            const std::vector<Operand>& parts = vectors_.at(found->second);
            if (stem == name) return Operand{Operand::vector, false, {}, 0, parts};
            Size which = Text("xyzwrgba").find(name.back());
            if (which == Text::npos || which % 4 >= parts.size()) break;
            return parts[which % 4];
        }
        return {};
    }

    std::map<const Variable*, std::vector<Operand>> vectors_;
    Body body_;
    unsigned scope_ = 0;
    int location_ = -1;
    Word used_bytes_ = 0;
    std::map<std::tuple<unsigned, unsigned, unsigned>, int> latest_;
};

}  // namespace

std::unique_ptr<Unit> parse(std::string text) {
    if (text.size() > most_bytes) {
        throw BadPtx(format("the PTX has %zu bytes, and the limit is %zu MiB for each source file",
                            text.size(), most_bytes >> 20));
    }
    auto unit = std::make_unique<Unit>();
    unit->text = std::move(text);
    while (!unit->text.empty() && !unit->text.back()) unit->text.pop_back();
    Parser(unit->text, unit->text).unit(*unit);
    return unit;
}

Body parse_body(const Unit& unit, const Function& function) {
    Parser parser(unit.text, function.body);
    try {
        return parser.body();
    } catch (const BadPtx& error) {
        const Location* at = parser.latest_location();
        if (!at || !unit.files.count(at->file)) throw;
        throw BadPtx(format("%s, in the code for %s:%u", error.what(),
                            unit.files.at(at->file).c_str(), at->line));
    }
}

}  // namespace cuferry::cpu::ptx
