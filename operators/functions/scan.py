"""`scan`: state for each key, one record at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Unpack

from sp import batches
from sp.context import ABSENT, OWN, Metadata, without_records
from sp.operators.functions import keys
from sp.operators.functions.base import Function, FunctionStep, Options
from sp.sharing import Feed, Sharing


class Scan(FunctionStep):
    kind = "scan"
    keeps_order = True
    plain_params = state_params = ("state", "data")
    extra_params = ("state",)

    def __init__(self, function: Function, key: keys.Key | None, options: Options) -> None:
        super().__init__(function, options)
        self.key = key
        self._shape = {} if key is None else {"key": keys.describe(key)}

    def shape(self) -> Mapping[str, Any]:
        return self._shape

    def sharing(self, feed: Feed) -> Sharing | str:
        if self.key is None:
            return super().sharing(feed)
        if "operator" in self.params:
            return "its function can reach the state of every key"
        return Sharing("row", keys.named(self.key), keeps_places=True)

    def row_keys(self, data: Any, md: Metadata) -> Sequence[Hashable]:
        assert self.key is not None
        rows = batches.records(data)
        if (found := keys.at_once(self.key, rows)) is not None:
            return found
        key_of = keys.getter(self.key, rows)
        try:
            return [key_of(row) for row in rows]
        except Exception:
            return [_key_or_own(key_of, row) for row in rows]

    def on_batch(self, data: Any, md: Metadata) -> None:
        rows = batches.records(data)
        found = repeat(md.get("key", OWN)) if self.key is None else keys.at_once(self.key, rows)
        key_of = None if found or self.key is None else keys.getter(self.key, rows)
        call = self.for_batch(md, "state", "data")
        outputs: list[Any] = []
        #: The places of the rows that give nothing.
        silent: list[int] = []
        remaining, failed = zip(rows, found or rows, strict=False), 0
        while True:
            try:
                self._fold(remaining, key_of, call, outputs, silent)
                break
            except Exception as error:
                failed += 1
                silent.append(len(outputs) + len(silent))
                self.ctx.fail(error, data, md, silent[-1])
        self.slots.note_growth()
        self.ctx.counts.filtered += len(silent) - failed
        if outputs:
            md = without_records(md, len(rows), set(silent))
            self.emit(batches.shaped_like(data, outputs), md)

    def _fold(
        self,
        rows: Iterator[tuple[Any, Any]],
        key_of: Callable[[Any], Any] | None,
        call: Function,
        outputs: list[Any],
        silent: list[int],
    ) -> None:
        """The hot loop, which works on the cache's own dict. Rows come with keys, or `key_of`."""
        slots, absent, atoms, snapshot = self.slots, ABSENT, batches.ATOMS, batches.snapshot
        touched, claim, expires = slots.touched, slots.claim, self.ttl is not None
        settled = slots.settled.get
        for row, key in rows:
            if key_of is not None:
                key = key_of(row)
            state = touched.get(key, absent)
            if state is absent and (key in touched or (state := settled(key, absent)) is absent):
                key, state = claim(key)
            try:
                result = call(state, row)
                if type(result) is not tuple or len(result) != 2:
                    raise TypeError(f"{self.subject} must return (state, output), not {result!r}")
            except Exception:
                slots.release(key)
                raise
            state, output = result
            touched[key] = absent if state is None else state
            if expires:
                slots.stamp(key)
            if output is None:
                silent.append(len(outputs) + len(silent))
                continue
            if type(state) is tuple:
                try:
                    hash(state)  # Nothing in a tuple that can be hashed can change.
                except TypeError:
                    output = snapshot(output)
            elif type(state) not in atoms:
                output = snapshot(output)
            outputs.append(output)


def _key_or_own(key_of: Callable[[Any], Any], row: Any) -> Any:
    try:
        return key_of(row)
    except Exception:
        return OWN


def scan(function: Function, key: keys.Key | None = None, **options: Unpack[Options]) -> Scan:
    """Call `function(state, record)` for each record; it returns `(state, output)`.

    Each key has its own state, which starts from `state=`. Without `key=`, the batch's key is used.
    A state of `None` is deleted, and an output of `None` is not emitted.

    >>> def count(seen, word):
    ...     return seen + 1, (word, seen + 1)
    >>> counts = sp.read.from_iterable("aba") | sp.scan(count, key=str, state=0)
    >>> sp.run(counts | sp.write.to_variable("out")).variables["out"]
    [('a', 1), ('b', 1), ('a', 2)]
    """
    return Scan(function, key, options)
