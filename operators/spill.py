"""A partial's counts of values, set aside so that a checkpoint does not write them again."""

from collections.abc import Hashable

from sp.context import StepContext
from sp.operators.partials import Bag, Bags, Partial, count_in

#: A partial in a slot has fewer values than this.
_MOST_KEPT = 256


class Spill:
    """In place of the values, a partial's first bag has `(part number,): size`.

    No value is a tuple, and such partials merge like any others. A new part takes in those that are
    not much larger, so there are few, and values that repeat take no more room.
    """

    def __init__(self, ctx: StepContext, has_values: bool = True) -> None:
        """A window of rows has no values in its bags, so nothing is set aside."""
        self._has_values = has_values
        self._notes, self._parts = ctx.notes, ctx.buffers("spilt")

    def shed(self, key: Hashable, partial: Partial) -> Partial:
        """What to keep in a slot. `partial` is used up."""
        small, bags = partial
        if not (bags and self._has_values) or sum(map(len, bags)) < _MOST_KEPT:
            return partial
        parts = _take_parts(bags[0])
        for part in sorted(parts, key=parts.__getitem__):
            if parts[part] <= 2 * sum(map(len, bags)):
                bags = self._with_part(key, bags, part, remove=True)
                del parts[part]
        number = self._notes["spilt"] = self._notes.get("spilt", 0) + 1
        self._parts.put(key, number, bags)
        parts[number,] = sum(map(len, bags))
        return small, (parts, *({} for _ in bags[1:]))

    def whole(self, key: Hashable, partial: Partial, remove: bool) -> Partial:
        """With all of its values again. With `remove`, `partial` is used up."""
        small, bags = partial
        if not (bags and "spilt" in self._notes and tuple in map(type, bags[0])):
            return partial
        bags = (dict(bags[0]), *bags[1:])
        for part in sorted(_take_parts(bags[0]), reverse=True):
            bags = self._with_part(key, bags, part, remove)
        return small, bags

    def _with_part(self, key: Hashable, bags: Bags, part: tuple[int], remove: bool) -> Bags:
        older: Bags = self._parts.get(key, *part)
        for bag, newer in zip(older, bags, strict=False):  # An older part may have fewer.
            count_in(bag, newer, 1)
        if remove:
            self._parts.delete(key, *part)
        return older


def _take_parts(bag: Bag) -> Bag:
    return {part: bag.pop(part) for part in [each for each in bag if type(each) is tuple]}
