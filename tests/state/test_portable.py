"""Values come back equal and of the same type; equal keys are one key."""

import dataclasses
import enum
import math
import os
import random
import uuid
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import msgpack
import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sp
from sp import portable
from sp.portable import pack, pack_all, unpack
from sp.storage import keys
from tests.support import counter, output, python, script, served

NEW_YORK = ZoneInfo("America/New_York")
Point = namedtuple("Point", "x y")


class Side(enum.Enum):
    BUY = 1


class Level(enum.IntEnum):
    ONE = 1


@dataclasses.dataclass(frozen=True, slots=True)
class Pair:
    left: object
    right: object


class Trade(msgspec.Struct):
    sizes: tuple


VALUES = [
    *(None, True, 0, -(2**63), 2**64, -(10**40), 1.5, -0.0, math.inf, "é", "\udc80", b"\xc1"),
    *((), (1, (2, [3])), [], {1}, frozenset({(1, 2)}), range(1, 9, 2), bytearray(b"x"), 1j),
    *({1: "a", (1, 2): {None: b""}, 2**70: 0}, deque([1, (2,)], maxlen=3), Counter("aab")),
    *(OrderedDict(b=1, a=2), defaultdict(list, a=[1]), Decimal("1.10"), Fraction(1, 3)),
    *(date(1, 1, 1), time(1, 2, 3, 4, UTC), timedelta(-1, 2, 3), uuid.UUID(int=5)),
    *(datetime.min, datetime.max.replace(tzinfo=UTC), datetime(2013, 11, 3, 1, 30, fold=1)),
    *([datetime(2020, 1, 1, 0, 0, 0, 1), 2], {"at": datetime(2020, 1, 1, tzinfo=UTC), "n": 1}),
    datetime(2020, 1, 1, tzinfo=timezone(timedelta(0), "Z")),
    *(datetime(2020, 1, 1), datetime(2013, 11, 3, 1, 30, tzinfo=NEW_YORK, fold=1)),
    *(datetime(2020, 1, 1, tzinfo=timezone(timedelta(hours=2), "X")), Point(1, (2,))),
    *(Side.BUY, Level.ONE, Pair(1, {2}), Trade((1,))),
    *(np.float32(1.5), np.datetime64(1, "ns"), np.arange(6, dtype="u1").reshape(2, 3)),
    *(np.array([(1,), "a"], dtype=object), pd.Timestamp(1, tz=NEW_YORK), pl.Series("s", [1])),
]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_as_it_was(value):
    for wrapped in (value, [value], {"k": (value,)}):
        back = unpack(pack(wrapped))
        assert (type(back), repr(back)) == (type(wrapped), repr(wrapped))
        assert pack_all([wrapped, (wrapped,)]) == [pack(wrapped), pack((wrapped,))]


@pytest.mark.parametrize("seed", range(5))
def test_random_nestings_come_back(seed):
    rng = random.Random(seed)

    def nest(depth):
        if depth == 0 or rng.random() < 0.2:
            return VALUES[rng.randrange(len(VALUES))]
        items = [nest(depth - 1) for _ in range(rng.randrange(4))]
        return rng.choice([list, tuple, deque, lambda items: dict(enumerate(items))])(items)

    for value in (nest(4) for _ in range(100)):
        assert repr(unpack(pack(value))) == repr(value)


def test_tables_come_back():
    table = pl.DataFrame({"a": [1, None], "b": [[Decimal("1.5")], None]})
    assert unpack(pack(table)).equals(table)
    for arrow in (table.to_arrow(), table.to_arrow().to_batches()[0], pa.table({})):
        assert unpack(pack(arrow)).equals(arrow)
    frame = pd.DataFrame(
        {
            "text": ["a", None],
            "mixed": [1, (2,)],
            "nullable": pd.array([1, None], "Int64"),
            "kind": pd.Categorical(["x", None], ordered=True),
            "when": pd.to_datetime([1, None], utc=True),
            7: [1.5, np.nan],
        }
    )
    for variant in (frame, frame.set_index(["text", 7]), frame.iloc[:0], pd.DataFrame()):
        pd.testing.assert_frame_equal(unpack(pack(variant)), variant)


class Text(str):
    pass


def loop():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "named"),
    [
        ([object()], "object"),
        ({"k": Text()}, "Text"),
        (memoryview(b""), "memoryview"),
        (defaultdict(lambda: 0), "defaultdict"),
        ([msgpack.ExtType(0, b""), 1], "ExtType"),
        (loop(), "contains itself"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_come_back_changed_is_refused(value, named):
    with pytest.raises(sp.StateError, match=named):
        pack(value)


@pytest.mark.parametrize("base", ["dataclass", "Struct"])
def test_a_class_may_gain_fields_between_processes(base):
    app = """
        import dataclasses, msgspec
        def define():
            {header}
                count: int = 0
                {more}
            return Tally
        Tally = define()
        def tally(state, _):
            state.count += 1
            return state, repr(state).rpartition(".")[2]
        sp.run(sp.read.from_iterable(range({n})) | sp.scan(tally, state=Tally())
               | sp.write.to_console(), checkpoint="state")
    """
    header = {
        "dataclass": "@dataclasses.dataclass\n            class Tally:",
        "Struct": "class Tally(msgspec.Struct):",
    }[base]
    python(script(app.format(header=header, more="", n=1)))
    result = python(script(app.format(header=header, more="tag: str = 'new'", n=2)))
    assert result.stdout == "Tally(count=2, tag='new')\n"


EQUAL_KEYS = [
    [1, 1.0, True, Decimal("1.00"), np.int8(1), np.float32(1), Fraction(1), Level.ONE, 1 + 0j],
    [0.5, Decimal("0.5"), Fraction(1, 2)],
    [Decimal("0.1"), Decimal("0.10"), Fraction(1, 10)],
    [0.1],
    [0, -0.0, False],
    [2**70, float(2**70)],
    [math.nan, float("nan"), np.float64("nan")],
    ["a", Text("a"), np.str_("a")],
    [b"a"],
    [None, None],
    [""],
    ["1"],
    [(1, "a"), (1.0, "a"), Point(True, "a")],
    [frozenset("abc"), frozenset("cba")],
    [Pair(1, 2), Pair(1.0, 2)],
    [Side.BUY],
    [datetime(2020, 1, 1, 5, tzinfo=UTC), datetime(2020, 1, 1, tzinfo=NEW_YORK)],
    [datetime(2020, 1, 1, 5), pd.Timestamp(2020, 1, 1, 5), np.datetime64("2020-01-01T05", "ns")],
    [sp.FineTime(datetime(1970, 1, 1), 1), pd.Timestamp(1), np.datetime64(1, "ns")],
    [date(2020, 1, 1)],
    [time(0, 30), time(0, 30, fold=1)],
    [time(0, 30, tzinfo=UTC), time(1, 30, tzinfo=timezone(timedelta(hours=1)))],
    [time(0, tzinfo=timezone(timedelta(hours=1))), time(1, tzinfo=timezone(timedelta(hours=2)))],
    [range(0), range(2, 1)],
    [range(0, 3, 2), range(0, 4, 2)],
    [range(1), range(0, 1, 5)],
    [1j, complex(-0.0, 1)],
    [Fraction(10**400 + 1, 2), Decimal(f"5{'0' * 399}.5")],
]


@pytest.mark.parametrize("restarts", [False, True])
def test_equal_keys_are_one_key(restarts):
    run = served(counter(), checkpoint="state")
    source = sp.read.from_callback("in", pickle=True)
    for turn in range(max(map(len, EQUAL_KEYS))):
        if restarts or turn == 0:
            run.stop()
            run = sp.run(source | counter() | sp.write.to_caller(), checkpoint="state")
        keys = [equal[turn] for equal in EQUAL_KEYS if turn < len(equal)]
        assert [seen for _, seen in run.publish("in", keys)] == [turn + 1] * len(keys)


def test_null_keys_do_not_vanish():
    assert dict(output(counter(), ["a", None, "", "a"])) == {"a": 2, "": 1, None: 1}


@pytest.mark.parametrize(
    "key", [[1], object(), (1, {}), Decimal("1e999999999")], ids=lambda key: type(key).__name__
)
def test_a_bad_key_fails_its_record_and_not_the_checkpoint(key):
    run = served(counter())
    with pytest.raises((sp.StateError, TypeError)):
        run.publish("in", [key, "a"])
    run.checkpoint()
    assert run.variables["out"] == [("a", 1)]


def test_addresses_do_not_depend_on_the_process():
    code = "from sp.storage.keys import address as a; print(a(b'', ('k', frozenset('abc'))).hex())"
    printed = {
        python("-c", code, env=os.environ | {"PYTHONHASHSEED": seed}).stdout for seed in "123"
    }
    assert len(printed) == 1
    assert printed != {""}


class Price(msgspec.Struct):
    cents: int

    def __post_init__(self):
        self.cents *= 100


@pytest.mark.parametrize("value", [Price(1), pd.Timedelta(5)], ids=type)
def test_a_value_is_not_built_twice_or_rounded(value):
    assert portable.unpack(portable.pack(value)) == value


def test_a_key_is_not_read_as_another_class_of_its_name():
    def unhashable():
        return msgspec.defstruct("Lot", ["number"], module="a")

    def wider():
        return msgspec.defstruct("Lot", ["number", "size"], module="b", frozen=True)

    others = [unhashable(), wider()]
    key = msgspec.defstruct("Lot", ["number"], module="c", frozen=True)(7)
    others += [unhashable(), wider()]
    assert keys.decode(keys.encode(key)) == key
