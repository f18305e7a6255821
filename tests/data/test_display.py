"""`reshape`, and what `str` and a notebook show."""

from dataclasses import dataclass

import numpy as np
import pytest
from module.support import fetch, raises
from numpy.typing import NDArray

import cuferry as cf


@dataclass
class Track:
    name: str
    hits: NDArray[np.float32]
    charge: np.int8 | None = None


@dataclass
class Link:
    value: int
    next: "Link | None" = None


@pytest.mark.parametrize("shape", [(4, 6), ((2, -1, 3),), (-1,), ([24, 1],)])
def test_reshape_shares_the_elements(device, shape):
    values = np.arange(24).reshape(2, 12)
    array = cf.upload(values)
    reshaped = array.reshape(*shape)
    assert fetch(reshaped) == values.reshape(*shape).tolist()
    reshaped.update(7)
    assert fetch(array) == np.full((2, 12), 7).tolist()


def test_rows_with_pointers_can_be_reshaped(device):
    words = cf.upload(list("abcdef"))
    assert fetch(words[2:].reshape(2, 2)) == [["c", "d"], ["e", "f"]]
    assert words[:1].reshape(()).download() == "a"
    assert words.reshape(3, 2).nbytes == words.nbytes


@pytest.mark.parametrize(
    ("shape", "mention"),
    [((5,), "cannot take"), ((0, -1), "cannot take"), ((-1, -1), "one may be"), ((1.5,), "counts")],
)
def test_a_shape_that_does_not_fit_is_refused(device, shape, mention):
    with raises(cf.ArgumentError, mention):
        cf.zeros(6, np.int32).reshape(*shape)


def test_strided_elements_are_not_reshaped(device):
    with raises(cf.ArgumentError, "contiguous", "compact"):
        cf.zeros(6, np.int32)[::2].reshape(3, 1)


def test_str_shows_both_ends_of_each_axis(device):
    array = cf.upload(np.arange(2000).reshape(100, 20))
    first, *rows = str(array).splitlines()
    assert first == repr(array)
    assert rows[0] == " 0  [0, 1, 2, ..., 17, 18, 19]"
    assert [row.split()[0] for row in rows] == [*"01234", "...", "95", "96", "97", "98", "99"]
    assert str(array[3, 4]) == f"{array[3, 4]}" == "64"
    assert str(array[:0]) == repr(array[:0])


def test_str_shows_structs_text_and_what_is_missing(device):
    tracks = cf.upload([Track("a<b", np.float32([0.1]), 1), Track("é" * 99, np.zeros(0))])
    assert str(tracks).splitlines()[1:] == [
        "0  Track(name='a<b', hits=[0.1], charge=1)",
        f"1  Track(name='{'é' * 30}'..., hits=[], charge=None)",
    ]
    assert str(tracks[0]["name"]) == "'a<b'"
    page = tracks._repr_html_()
    assert "<th>name</th><th>hits</th><th>charge</th>" in page
    assert "<td>&#x27;a&lt;b&#x27;</td><td>[0.1]</td><td>1</td>" in page


def test_a_cycle_is_cut_short(device):
    link = Link(1)
    link.next = link
    assert str(cf.upload(link)) == "Link(value=1, next=" * 4 + "Link(...)" + ")" * 4
    assert str(cf.upload(Link(2))) == "Link(value=2, next=None)"


def test_a_vector_shows_what_it_holds(device):
    vector = cf.Vector(np.int32)
    vector.extend([5, 6])
    assert str(vector).splitlines() == [repr(vector), "0  5", "1  6"]


def test_only_what_is_shown_is_fetched(device, monkeypatch):
    tracks = cf.upload([Track("t", np.zeros(10_000, np.float32))] * 200)
    backend, sizes = type(tracks._selection.arena.backend), []
    read = backend.read

    def counted(self, address, out, *more):
        sizes.append(out.nbytes)
        read(self, address, out, *more)

    monkeypatch.setattr(backend, "read", counted)
    repr(tracks)
    assert not sizes
    str(tracks), tracks._repr_html_()
    assert 0 < sum(sizes) < 2000
