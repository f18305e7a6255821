"""`cuferry layout` draws structs as the compiler lays them out."""

from pathlib import Path

import pytest

from cuferry._cli.main import main

SOURCE = Path(__file__).with_name("layouts.cu")


@pytest.fixture
def layout(capsys):
    def run(*arguments, status=0):
        assert main(["layout", *map(str, arguments)]) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_members_and_padding_are_drawn_where_they_lie(layout):
    assert layout(SOURCE, "Cell").splitlines() == [
        "struct Cell: 24 bytes, aligned to 8, 11 bytes of padding (46%)",
        "  offset  size  0       8       16",
        "       0     4  ####                      unsigned int count",
        "       4     4      ....                  padding",
        "       8     8          ########          unsigned long* neighbours",
        "      16     1                  #         char kind",
        "      17     7                   .......  padding",
        "  In the order neighbours, count, kind, it would take 16 bytes.",
    ]


def test_a_large_struct_is_scaled_and_brings_what_it_embeds(layout):
    assert layout(SOURCE, "Wide").splitlines() == [
        "struct Wide: 256 bytes, aligned to 8, 4 bytes of padding (2%)",
        "  offset  size  0       64      128     192       (8 bytes a column)",
        "       0     4  #                                 Bits bits",
        "       4     4  .                                 padding",
        "       8   240   ##############################   double samples[30]",
        "     248     8                                 #  Cell* cell",
        "",
        "struct Bits: 4 bytes, aligned to 4, 2 bytes of padding (50%)",
        "  offset    size  0",
        "     0:0  3 bits  #     unsigned int low : 3",
        "     0:3  9 bits  ##    unsigned int high : 9",
        "     1:4  4 bits   .    padding",
        "       2       2    ..  padding",
    ]


def test_a_whole_file_lists_types_kernels_and_globals(layout):
    output = layout(SOURCE)
    for expected in [
        "struct Cell: 24 bytes",
        "struct Word: 4 bytes, aligned to 4, no padding",
        "0     4  ####  unsigned char bytes[4] (in a union)",
        "struct Shape: 16 bytes, aligned to 8, 4 bytes of padding (25%)",
        "0     8  ########          virtual table",
        "enum ns::Colour : short\n  red = 0\n  green = 5",
        "Kernels\n  add_up(const Cell* cells, int n, ns::Colour colour)",
        "Globals\n  __constant__ float table[2][3]: 24 bytes",
    ]:
        assert expected in output


def test_a_template_is_instantiated_on_request(layout):
    assert ": 16 bytes, aligned to 8, 7 bytes of padding" in layout(SOURCE, "ns::Pair<char,double>")


def test_macros_and_headers(layout, tmp_path):
    (tmp_path / "main.h").write_bytes(b"\xef\xbb\xbf#include <layouts.cu>\r\n")
    output = layout(tmp_path / "main.h", "Wide", "-I", SOURCE.parent, "-DSAMPLES=1000000")
    assert output.startswith("struct Wide: 8,000,016 bytes")
    assert max(map(len, output.splitlines())) <= 100


def test_an_empty_file_says_so(layout, tmp_path):
    (tmp_path / "empty.cu").touch()
    assert "has no structs, kernels or globals" in layout(tmp_path / "empty.cu")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([SOURCE, "Cel"], "no struct or enum `Cel`. Did you mean `Cell`?"),
        ([SOURCE, "Cell; int x"], "no struct or enum `Cell; int x`"),
        ([SOURCE.parent], "is not a file"),
        (["absent.cu"], "absent.cu is not a file"),
        ([SOURCE, "-D", "SAMPLES=unknown"], "layouts.cu(17)"),
        ([SOURCE, "--arch", "90"], "such as sm_90"),
    ],
)
def test_a_mistake_gets_a_message(layout, arguments, message):
    assert message in layout(*arguments, status=2)


def test_variants_maps_and_tuples_are_drawn(layout, tmp_path):
    source = tmp_path / "row.cu"
    source.write_text(
        "struct Row { cf::variant<int, double> v; cf::map<int, float> m; cf::tuple<char, int> t; };"
    )
    lines = [" ".join(line.split()) for line in layout(source, "Row").splitlines()]
    assert lines[0] == "struct Row: 40 bytes, aligned to 8, no padding"
    assert lines[2] == f"0 16 {'#' * 16} cf::variant<int, double> v"
    assert lines[3] == f"16 16 {'#' * 16} cf::map<int, float> m"
    assert "struct cf::tuple<char, int>: 8 bytes, aligned to 4, 3 bytes of padding (38%)" in lines
