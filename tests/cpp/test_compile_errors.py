"""A misuse, or a struct that has changed, is one readable static_assert."""

import re
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")


def errors_of(compilers, source, *options):
    command = [*compilers["cuda"], *options, "-c", source, "-o", source.with_suffix(".o")]
    done = subprocess.run(command, capture_output=True, text=True)
    return re.split(r"(?m)^(?=\S+\(\d+\): error)", done.stderr)[1:]


def test_each_misuse_is_one_short_message(compilers, tmp_path):
    text = (PROGRAMS / "misuses.cu").read_text()
    (tmp_path / "misuses.cu").write_text(text)
    errors = errors_of(compilers, tmp_path / "misuses.cu", "-std=c++20")
    expected = re.findall("// says: (.*)", text)
    assert len(errors) == len(expected), "".join(errors)
    for words in set(expected):
        first_lines = [error.partition("\n")[0] for error in errors]
        found = [line for line in first_lines if "static assertion" in line and words in line]
        assert len(found) == expected.count(words)
    assert max(error.count("\n") for error in errors) <= 16


def test_a_description_stops_compiling_when_its_struct_changes(compilers, tmp_path):
    changes = {
        "same": "unsigned count; long* neighbours; double total;",
        "longer": "unsigned count; long* neighbours; double total, more;",
        "reordered": "unsigned count; double total; long* neighbours;",
        "wider": "unsigned long count; long* neighbours; double total;",
        "in_padding": "unsigned count, more; long* neighbours; double total;",
        "pointer": "unsigned count; long* neighbours; double* total;",
    }
    generated = (PROGRAMS / "raw.ferry.h").read_text()
    description = re.search(r"template struct cf::describe<Cell,[^;]*;", generated)[0]
    text = "#include <cuferry/describe.h>\n"
    for name, members in changes.items():
        text += f"struct Cell {{ {members} }};\n{description}\n".replace("Cell", name)
    (tmp_path / "changed.cu").write_text(text)
    errors = errors_of(compilers, tmp_path / "changed.cu")
    assert [re.search(r"T=(\w+)", error)[1] for error in errors] == list(changes)[1:]
    assert all("cuferry generate" in error.partition("\n")[0] for error in errors)
