import json
import math
import sys
from collections import OrderedDict, namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from types import ModuleType
from zoneinfo import ZoneInfo

import attrs
import pendulum
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tradewind.model.values import MAX_DEPTH, UnsupportedValueError, decode, encode, split, to_plain

texts = st.text(st.characters(), max_size=8) | st.sampled_from(["__tw__", "value", "tuple", "\x00", "\ud83d\ude00"])
hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    texts,
    st.dates(),
    st.times(),
    st.datetimes(timezones=st.none() | st.just(UTC)),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
)
values = st.recursive(
    hashable | st.sets(hashable, max_size=3) | st.frozensets(hashable, max_size=3),
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(texts | hashable, inner),
    max_leaves=10,
)
plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=10,
)
unhurried = settings(deadline=None, database=None)


@unhurried
@given(values)
def test_a_value_comes_back_equal_and_of_the_same_types(value):
    text = encode(value)
    assert decode(text) == value
    assert type(decode(text)) is type(value)
    assert encode(decode(text)) == text


@unhurried
@given(values | st.floats())
def test_the_text_and_the_plain_form_are_strict_json(value):
    text = encode(value)
    assert b"\x00" not in text.encode()
    json.loads(text, parse_constant=pytest.fail)
    json.dumps(to_plain(text), allow_nan=False, ensure_ascii=False).encode()


@unhurried
@given(plain_values)
def test_plain_json_is_written_as_it_is(value):
    assert json.loads(encode(value)) == to_plain(encode(value)) == value


@unhurried
@given(st.lists(values, max_size=3) | st.tuples(values, values) | st.dictionaries(hashable, values, max_size=3))
def test_split_gives_the_items(value):
    expected = list(value.items() if isinstance(value, dict) else value)
    assert [decode(item) for item in split(encode(value))] == expected


@pytest.mark.parametrize("value", ["abc", 3, None, {1}, date(2024, 1, 1)])
def test_split_refuses_what_has_no_items(value):
    with pytest.raises(UnsupportedValueError, match="list, a tuple or a dict"):
        split(encode(value))


@pytest.mark.parametrize(
    "value",
    [
        float("nan"),
        [float("-inf"), -0.0, 1.0],
        2**64 + 1,
        -(10**2000),
        Decimal("1.50"),
        Path("/data/a"),
        {"__tw__": "tuple", "value": [1]},
        datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=ZoneInfo("America/New_York")),
        pendulum.datetime(2024, 1, 2, 3, tz="Europe/Berlin"),
        pendulum.naive(2024, 1, 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values_come_back_exactly(value):
    assert repr(decode(encode(value))) == repr(value)


def test_an_integer_too_long_to_print_survives():
    assert decode(encode([10**5000])) == [10**5000]


def test_xcoms_change_as_each_dialect_changes_them():
    nested = {"k": [(1,), {"z": None}], 1: "a"}
    assert decode(encode(nested, 2)) == {"k": [[1], {"z": None}], "1": "a"}
    assert decode(encode(nested, 3)) == {"k": [(1,), {"z": None}], "1": "a"}
    assert decode(encode((1, (2, 3)), 2)) == (1, (2, 3))


def test_keys_that_would_collide_as_strings_are_kept_apart():
    assert decode(encode({1: "a", "1": "b"}, 2)) == {1: "a", "1": "b"}


def test_subclasses_and_enums_arrive_as_their_base_values():
    colour = Enum("Colour", {"RED": "red"})
    value = [colour.RED, OrderedDict(a=1), namedtuple("Pair", "a b")(1, 2), range(2), pendulum.duration(hours=1)]
    assert decode(encode(value)) == ["red", {"a": 1}, (1, 2), [0, 1], timedelta(hours=1)]


@pytest.mark.parametrize(("value", "message"), [(b"raw", "base64"), ({"a": [object()]}, "type object")])
def test_unsupported_values_are_refused_by_name(value, message):
    with pytest.raises(UnsupportedValueError, match=message):
        encode(value)


def test_nesting_is_limited():
    value = 1
    for _ in range(MAX_DEPTH):
        value = {1: value}
    assert decode(encode(value)) == value
    with pytest.raises(UnsupportedValueError, match="100 levels"):
        encode([value])


def test_a_value_that_contains_itself_is_refused():
    value = []
    value.append(value)
    with pytest.raises(UnsupportedValueError, match="contains itself"):
        encode(value)


@dataclass(frozen=True)
class Point:
    x: int
    at: date
    label: str = field(init=False, default="")


@attrs.define
class Price:
    _cents: int = attrs.field(converter=lambda euros: euros * 100)


class Wrapped:
    __version__ = 2

    def __init__(self, content):
        self.content = content

    def serialize(self):
        return {"content": self.content}

    @staticmethod
    def deserialize(data, version):
        return Wrapped((data["content"], version))


@pytest.fixture
def models(monkeypatch):
    module = ModuleType("models")
    for cls in (Point, Price, Wrapped):
        monkeypatch.setattr(cls, "__module__", "models")
        setattr(module, cls.__name__, cls)
    monkeypatch.setitem(sys.modules, "models", module)
    return module


def test_objects_arrive_whole_where_classes_are_asked_for(models):
    point = Point(1, date(2024, 1, 1))
    object.__setattr__(point, "label", "later")
    assert decode(encode([{point}, Price(3)]), classes=True) == [{point}, Price(3)]
    assert decode(encode(Wrapped("a")), classes=True).content == ("a", 2)


def test_no_class_is_built_unless_asked_for(models):
    text = encode({Point(1, date(2024, 1, 1))})
    assert list(decode(text)) == [{"x": 1, "at": date(2024, 1, 1), "label": ""}]
    assert to_plain(text) == [{"x": 1, "at": "2024-01-01", "label": ""}]


@pytest.mark.parametrize(("module", "name"), [("this", "Point"), ("pathlib", "Path"), ("os", "getcwd")])
def test_only_an_imported_class_of_the_stated_kind_is_built(module, name):
    text = json.dumps({"__tw__": "dataclass", "value": [module, name, 0, {}]})
    with pytest.raises(UnsupportedValueError, match="no such class"):
        decode(text, classes=True)
    assert "this" not in sys.modules


def test_nan_is_shown_as_text():
    assert to_plain(encode({"a": (math.nan, timedelta(seconds=90))})) == {"a": ["NaN", 90]}
