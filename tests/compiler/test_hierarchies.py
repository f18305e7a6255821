"""Expected offsets follow from the Itanium C++ ABI."""

import io

import pytest
from elftools.elf.elffile import ELFFile

from cuferry._compiler import build, nvcc
from cuferry._compiler.model import Recipe


@pytest.fixture(scope="module")
def recipe(sources, compiler):
    return Recipe((str(sources / "hierarchy.cu"),), compiler=compiler)


@pytest.fixture(scope="module")
def reflection(recipe):
    return build.reflect(recipe, "sm_90")


def ancestors(struct):
    return {ancestor.struct.name: ancestor.offset for ancestor in struct.ancestors}


def test_bases_at_any_distance_have_their_offsets(reflection):
    coin = reflection.types["Coin"]
    assert ancestors(coin) == {"Named": 0, "Circle": 16, "Shape": 16, "Weight": 32}
    assert coin.tables == (0, 16)
    assert set(coin.bases) == {"Named", "Circle", "Shape", "Weight"}


def test_a_virtual_base_is_listed_once(reflection):
    diamond = reflection.types["Diamond"]
    assert ancestors(diamond) == {"Left": 0, "Right": 16, "Named": 32, "Top": 48}
    offsets = {field.name: field.offset for field in diamond.fields}
    assert offsets == {"left": 8, "right": 24, "tag": 40, "own": 44, "top": 56}
    assert diamond.tables == (0, 16, 32, 48)


def test_derived_classes_are_found_though_nothing_uses_them(reflection):
    shape = reflection.types["Shape"]
    assert shape.abstract
    names = {"Circle", "Coin", "Hidden", "ns::Fixed<short>", "ns::Fixed<char>"}
    assert {struct.name for struct in shape.derived} == names
    assert not any(struct.abstract for struct in shape.derived)


def test_a_class_whose_functions_are_only_declared_has_no_table(reflection):
    tabled = {table.struct.name for table in reflection.tables}
    assert {"Circle", "Coin", "Diamond", "Named", "Hidden", "ns::Fixed<short>"} <= tabled
    assert not {"Elsewhere", "Further", "Shape", "Left"} & tabled


def test_a_function_pointer_lists_the_functions_of_its_type(reflection):
    found = {f.layout.name: f.layout.logical[1:] for f in reflection.types["Callbacks"].fields}
    assert found == {
        "float (*)(float)": ("Maths::half", "cube", "negate", "square"),
        "double (*)(double)": ("square",),
        "void (*)(const Weight&, Callbacks*)": (),
    }


def test_the_cubin_holds_what_the_driver_will_be_asked_for(recipe, reflection):
    elf = ELFFile(io.BytesIO(build.cubin(recipe, reflection, "sm_90")))
    symbols = {symbol.name: symbol for symbol in elf.get_section_by_name(".symtab").iter_symbols()}
    for each in (*reflection.tables, *reflection.functions):
        symbol = symbols[each.variable.symbol]
        assert symbol["st_size"] == each.variable.layout.size
        assert elf.get_section(symbol["st_shndx"]).name.startswith(".nv.global")
    for table in reflection.tables:  # each point follows the distance back to the whole object
        symbol = symbols[table.variable.symbol]
        data = elf.get_section(symbol["st_shndx"]).data()[symbol["st_value"] :]
        before = [int.from_bytes(data[p - 16 : p - 8], "little", signed=True) for p in table.points]
        assert before == [-offset for offset in table.struct.tables]


def test_classes_of_the_host_cost_no_compile(sources, needs_nvcc, monkeypatch):
    units, compile_unit = [], nvcc.Nvcc.debug_cubin
    monkeypatch.setattr(
        nvcc.Nvcc, "debug_cubin", lambda self, unit: units.append(unit) or compile_unit(self, unit)
    )
    reflection = build.reflect(
        Recipe((str(sources / "host_classes.cu"),), compiler="nvcc"), "sm_90"
    )
    assert [table.struct.name for table in reflection.tables] == ["Circle"]
    assert not reflection.functions
    assert len(units) <= 3
