"""`cuferry generate`. The headers that the library's cases include are its reference files."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from cuferry._cli.main import main
from cuferry._compiler.nvcc import Nvcc

PROGRAMS = Path(__file__).with_name("programs")
REFERENCES = sorted(PROGRAMS.glob("*.ferry.h"))


@pytest.mark.parametrize("reference", REFERENCES, ids=lambda path: path.name)
def test_the_output_is_the_reference(reference, tmp_path):
    expected = reference.read_text()
    options = shlex.split(" ".join(re.findall(r"(?m)^//   (.*)", expected)))
    (tmp_path / "my work").mkdir()
    header = shutil.copy(PROGRAMS / reference.name.replace(".ferry", ""), tmp_path / "my work")
    output = tmp_path / "my work" / reference.name
    assert main(["generate", header, *options, "-o", str(output)]) == 0
    assert output.read_text() == expected


@pytest.fixture(scope="module")
def cubins():
    return {}


@pytest.fixture
def generate(capfd, monkeypatch, tmp_path, cubins):
    """Gives the status, and the file or else the message. Equal compiles are shared."""
    compile_unit = Nvcc.debug_cubin

    def shared(nvcc, unit):
        if unit not in cubins:
            cubins[unit] = compile_unit(nvcc, unit), nvcc.library_dirs
        cubin, nvcc_dirs = cubins[unit]
        nvcc.library_dirs.update(nvcc_dirs)
        return cubin

    monkeypatch.setattr(Nvcc, "debug_cubin", shared)

    def run(options):
        output = tmp_path / "out.h"
        output.write_text("earlier")
        header = str(PROGRAMS / "refused.h")
        status = main(["generate", header, *shlex.split(options), "-o", str(output)])
        assert status == 0 or output.read_text() == "earlier"
        return status, capfd.readouterr().err or output.read_text()

    return run


def test_every_member_that_needs_an_option_is_named(generate):
    types = "Row Jagged Either Handle Precise Diamond Path Mapped"
    status, message = generate(f"--type {types.replace(' ', ' --type ')} --length Jagged.rows=size")
    assert status == 2
    for line in [
        "`Row.values` is a pointer with no length. Add --length Row.values=COUNT, or --shallow",
        "`Jagged.rows` holds pointers with no length. Add --length 'Jagged.rows[i]=COUNT'",
        "`Either.row` is in a union.* Add --shallow Either.row",
        "`Handle.address` leads to `void`.* Add --shallow Handle.address",
        "`Handle.callback` leads to a function.* Add --shallow Handle.callback",
        "`Handle.action` has the type `std::function`.* Add --shallow Handle.action",
        "`Handle.hidden` leads to `Hidden`, which is declared but not defined",
        "`Precise.value` cannot be copied: a GPU has no `long double`",
        "`Diamond` has the virtual base `Base`",
        "`Path` has `std::vector` as a base instead of a member",
        "`Mapped.values` is a pointer with no length",
    ]:
        assert re.search(line.replace("[", r"\["), message), message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--length Row.values=sise", "Row has no member `sise`"),
        ("--length Row.values=weight", "a length must be an integer, and `weight` is not"),
        ("--length 'Row.values=size; exit(1)'", "integer arithmetic"),
        ("--length 'Row.values=size ** 2'", "integer arithmetic"),
        ("--length Row.value=size", "Row has no member `value`"),
        ("--length Rwo.values=size", "no --type reaches a struct `Rwo`"),
        ("--length Row.values", "takes the form Struct.pointer=EXPRESSION"),
        ("--length Row.values=size --shallow Row.values", "are for one pointer"),
        ("--length Row.values=size --length Row.size=2", "there is no pointer there"),
        ("--type 'Row>; int x'", "must be a C++ name"),
        ("--type Rows", "no struct `Rows` is defined"),
        ("--type Growing --length Row.values=size", "virtual functions could not use"),
    ],
)
def test_a_bad_option_is_explained_and_nothing_is_written(generate, options, words):
    status, message = generate(f"--type Row {options}")
    assert status == 2
    assert words in message


def test_typedefs_keywords_and_inherited_pointers_take_lengths(generate):
    lengths = "--length Old.list=in --length 'Counted.values=size * columns'"
    status, text = generate(
        f"--type Old --type Counted --type Either {lengths} --shallow Either.row"
    )
    assert status == 0
    assert "cf::length<&Old::in>" in text
    assert "cf::times<cf::length<&Row::size>, cf::length<&Counted::columns>>" in text
    assert "describe<Row," not in text


def test_a_struct_may_share_its_name_with_a_variable(generate):
    status, text = generate("--type limits")
    assert status == 0
    assert "cf::describe<struct limits, 4," in text


def test_an_option_for_a_template_serves_the_instances_that_have_none(generate):
    lengths = "--length List.items=size --length 'List<int>.items=capacity'"
    status, text = generate(f"--type 'List<List<int>>' {lengths}")
    assert status == 0
    assert re.findall(r"cf::length<&(.*?::\w+)>", text) == [
        "List<List<int>>::size",
        "List<int>::capacity",
    ]


def test_scopes_may_be_left_out_of_a_name_that_stays_clear(generate):
    options = "--type app::Scene --length Row.values=size --length app::Row.values=width "
    options += "--length 'Grid<Cell>.all=cells' --length Grid::Cell.ids=count"
    status, text = generate(f"{options} --length left::Cell.ids=size")
    assert status == 0
    assert sorted(re.findall(r"cf::length<&(.*?::\w+)>[>,]", text)) == [
        "Row::size",
        "app::Grid<app::left::Cell>::Cell::count",
        "app::Grid<app::left::Cell>::cells",
        "app::Row::width",
        "app::left::Cell::size",
    ]
    status, message = generate(f"{options} --length Cell.ids=size")
    assert status == 2
    assert "`Cell` may be `app::Grid::Cell` or `app::left::Cell`. Name one." in message
