"""Random structs, with C++ that fills and tours them for programs/random_cases.cuh."""

import random
from typing import NamedTuple

NUMBERS = ["unsigned char", "short", "int", "unsigned long"]
RAW = ["number", "fixed", "counted", "counted", "single", "single", "text", "embedded"]
STANDARD = ["vector", "string", "optional", "unique", "shared", "deque", "map"]


class Member(NamedTuple):
    declaration: str
    making: str
    touring: str
    length: str = ""


def member(kind, name, target, is_raw):
    """`target` is a number or a struct, and `is_raw` says that it needs no twin."""
    m, n = f"x.{name}", f"x.{name}_size"
    fill = "[&](auto& each) { make(each, maker); }"
    point = f"maker.point<{target}>(count, {str(is_raw).lower()}, {fill})"
    fill_all = f"for (auto& each : {m}) make(each, maker);"
    offer_each = f"for (auto& each : {m}) maker.offer(&each, 1);"
    tour_all = f"for (auto& each : {m}) visit(each, tour, depth - 1);"
    tour_one = f"tour.note(bool({m})); if ({m}) visit(*{m}, tour, depth - 1);"
    fill_one = f"maker.offer(&*{m}, 1), make(*{m}, maker);"
    return {
        "number": Member(
            f"{target} {name};",
            f"maker.offer(&{m}, 1), make({m}, maker);",
            f"visit({m}, tour, depth);",
        ),
        "fixed": Member(f"{target} {name}[2];", f"maker.offer({m}, 2); {fill_all}", tour_all),
        "counted": Member(
            f"{target}* {name}; short {name}_size;",
            f"{{ int count = maker.size(); {m} = {point}; {n} = count; }}",
            f"for (int i = 0; i < {n}; i++) visit({m}[i], tour, depth - 1);",
            f"{name}={name}_size",
        ),
        "single": Member(f"{target}* {name};", f"{{ int count = 1; {m} = {point}; }}", tour_one),
        "text": Member(
            f"char* {name};", f"{m} = maker.text();", f"for (char* c = {m}; *c; c++) tour.meet(*c);"
        ),
        "vector": Member(
            f"std::vector<{target}> {name};",
            f"{m}.resize(maker.size()); maker.offer({m}.data(), {m}.size()); {fill_all}",
            tour_all,
        ),
        "deque": Member(
            f"std::deque<{target}> {name};",
            f"{m}.resize(maker.size()); {offer_each} {fill_all}",
            tour_all,
        ),
        "map": Member(
            f"std::map<int, {target}> {name};",
            f"for (int i = maker.size(); i--;) maker.offer(&{m}[i], 1), make({m}[i], maker);",
            f"for (auto& [key, each] : {m}) tour.note(key), visit(each, tour, depth - 1);",
        ),
        "string": Member(
            f"std::string {name};", f"{m} = maker.text();", f"for (char& c : {m}) tour.meet(c);"
        ),
        "optional": Member(
            f"std::optional<{target}> {name};",
            f"if (maker.size()) {m}.emplace(), {fill_one}",
            tour_one,
        ),
        "unique": Member(
            f"std::unique_ptr<{target}> {name};",
            f"if (maker.size()) {m}.reset(new {target}()), {fill_one}",
            tour_one,
        ),
        "shared": Member(
            f"std::shared_ptr<{target}> {name};",
            f"if (maker.size()) {m}.reset(new {target}()), {fill_one}",
            tour_one,
        ),
    }["number" if kind == "embedded" else kind]


def write(folder, seed, count=6):
    """Writes random.h and random_functions.h. Returns the options of `cuferry generate`."""
    rng = random.Random(seed)
    names = [f"R{number}" for number in range(count)]
    raw = names[: count // 2]  # these reach only each other, and so need no twins
    structs = {}
    unused = {True: [], False: []}
    for number, name in enumerate(names):
        structs[name] = members = []
        for position in range(5):
            kinds = unused[name in raw]  # each kind comes once before any comes twice
            if not kinds:
                pool = RAW if name in raw else RAW + STANDARD
                kinds += rng.sample(pool, len(pool))
            kind = kinds.pop()
            reachable = raw if name in raw else names
            is_inside = kind in ("fixed", "embedded", "optional", "deque", "map")
            targets = names[:number] if is_inside else reachable
            wants_struct = kind == "single" or (kind != "number" and rng.random() < 0.7)
            target = rng.choice(targets if wants_struct and targets else NUMBERS)
            members.append(member(kind, f"m{position}", target, target not in names[count // 2 :]))

    def lines(part, name):
        return "".join(f"    {getattr(each, part)}\n" for each in structs[name])

    headers = ["deque", "map", "memory", "optional", "string", "vector"]
    (folder / "random.h").write_text(
        "#pragma once\n"
        + "".join(f"#include <{header}>\n" for header in headers)
        + f"#define RANDOM_STRUCTS {', '.join(names)}\n"
        + "".join(f"struct {name};\n" for name in names)
        + "".join(f"struct {name} {{\n{lines('declaration', name)}}};\n" for name in names)
    )
    text = "template <class T> void make(T& x, Maker& maker) { x = maker.below(100); }\n"
    makers = {name: f"inline void make({name}& x, Maker& maker)" for name in names}
    text += "".join(f"{heading};\n" for heading in makers.values())
    text += "".join(f"{makers[name]} {{\n{lines('making', name)}}}\n" for name in names)
    for side, mark, form in (
        ("host", "", "{}"),
        ("device", "__device__ __noinline__ ", "cf::on_device<{}>"),
    ):
        tours = {n: f"{mark}void visit({form.format(n)}& x, Tour& tour, int depth)" for n in names}
        text += f"namespace {side} {{\n"
        text += f"template <class T> {mark}void visit(T& x, Tour& tour, int) {{ tour.meet(x); }}\n"
        text += "".join(f"{heading};\n" for heading in tours.values())
        for name in names:
            text += f"{tours[name]} {{\n    if (depth < 0) return;\n{lines('touring', name)}}}\n"
        text += "}\n"
    (folder / "random_functions.h").write_text(text)
    lengths = [f"--length={n}.{m.length}" for n in names for m in structs[n] if m.length]
    return [*(f"--type={name}" for name in names), *lengths]
