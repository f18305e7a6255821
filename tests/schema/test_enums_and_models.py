"""Any enum, and the structs of attrs, pydantic and TypedDict."""

import enum
import pickle
from typing import NotRequired, TypedDict

import attr
import attrs
import numpy as np
import pyarrow as pa
import pydantic
import pytest
from module.support import raises

import cuferry as cf


class Suit(enum.Enum):
    CLUBS = "c"
    HEARTS = ("h", 2)
    ALIAS = "c"
    SPADES = 7


class Level(enum.Enum):
    LOW = -5
    HIGH = 2**40


class Word(enum.StrEnum):
    YES = "y"
    NO = "n"


class Access(enum.Flag):
    READ = 1
    WRITE = 4


@attrs.frozen(cache_hash=True)
class Card:
    suit: Suit
    _rank: int


@attr.s
class OldStyle:
    size = attr.ib(type=float)


class Account(pydantic.BaseModel, frozen=True):
    name: str = pydantic.Field(alias="Name", min_length=1)
    limits: dict[str, float] = {}
    parent: "Account | None" = None
    _notes: list = pydantic.PrivateAttr(default_factory=list)


class Named(TypedDict):
    name: str


class Person(Named):
    keys: NotRequired[list[int]]
    pal: "Person | None"


def test_members_are_numbered_in_order_unless_their_values_are_integers():
    header = " ".join(cf.declare(Suit, Level).split())
    assert "enum class Suit : int { CLUBS = 0, HEARTS = 1, ALIAS = 0, SPADES = 2, };" in header
    assert f"enum class Level : long long {{ LOW = -5, HIGH = {2**40}, }};" in header


@pytest.mark.parametrize(
    ("members", "numbers"),
    [
        ([Suit.SPADES, Suit.CLUBS, Suit.HEARTS], [2, 0, 1]),
        ([Level.HIGH, Level.LOW], [2**40, -5]),
        ([Word.NO, Word.YES], [1, 0]),
        ([Access.READ | Access.WRITE, Access(0)], [5, 0]),
    ],
)
def test_an_enum_comes_back_as_its_members(device, members, numbers):
    array = pickle.loads(pickle.dumps(cf.upload(members)))
    assert array.to_numpy().tolist() == numbers
    assert all(a is b for a, b in zip(array.download(), members, strict=True))
    assert cf.upload(members[0]).download() is members[0]
    assert (array[0] == members[0], array[0] == members[1]) == (True, False)
    array.update(members[1])
    assert array.download() == [members[1]] * len(members)


def test_an_enum_takes_its_values_and_nothing_else(device):
    for given in (["n", "y"], np.array(["n", "y"]), pa.array(["n", "YES"]).dictionary_encode()):
        assert cf.upload(given, Word).download() == [Word.NO, Word.YES]
    for wrong in ("maybe", Suit.CLUBS, Level.LOW, [1]):
        with raises(cf.DataError, "[1]", "member of Word"):
            cf.upload([Word.NO, wrong], Word)
    with raises(cf.DataError, "'maybe'"):
        cf.upload(pa.array(["maybe"]), Word)


def test_a_kernel_uses_them_all(device):
    source = """__global__ void play(Card& card, Account& account, Person& person, Suit suit) {
        card.suit = suit;
        *account.parent->limits.find("day") *= card._rank;
        person.pal->keys[0] = account.name == "a";
    }"""
    module = cf.Module(source, types=[Card, Account, Person])
    account = Account(Name="a", parent=Account(Name="b", limits={"day": 1.5}))
    arrays = cf.upload(Card(Suit.CLUBS, 4)), cf.upload(account)
    arrays += (cf.upload({"pal": {"keys": [0]}}, Person),)
    module.play[1, 1](*arrays, Suit.SPADES)
    card, account, back = (array.download() for array in arrays)
    assert {card} == {Card(Suit.SPADES, 4)}
    assert account.parent.limits == {"day": 6}
    assert back["pal"] == {"name": "", "keys": [1], "pal": None}


def test_attrs_may_state_a_type_without_an_annotation(device):
    assert cf.upload([OldStyle(1.5)]).download() == [OldStyle(1.5)]


def test_a_model_is_whole_after_a_download(device):
    account = Account(Name="a", limits={}, parent=Account(Name="b", limits={"x": 1}, parent=None))
    back = pickle.loads(pickle.dumps(cf.upload(account))).download()
    assert back == account
    assert back.model_dump() == account.model_dump()
    assert back._notes == []
    assert back.model_copy(update={"name": "c"}).name == "c"


def test_a_typed_dict_keeps_its_links_and_gains_omitted_keys(host_visible_memory):
    person = {"name": "a"}
    person["pal"] = person
    array = pickle.loads(pickle.dumps(cf.upload([person], Person, memory=host_visible_memory)))
    array.view()[0]["name"] = "b"
    (back,) = array.download()
    assert (type(back), back["name"], back["keys"]) == (dict, "b", [])
    assert back["pal"] is back
    with raises(cf.DataError, "[0]", "no field `nome`"):
        cf.upload([{"nome": "a"}], Person)
