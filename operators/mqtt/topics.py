"""Topic filters to read, and the topics that records are written to."""

import re
from collections.abc import Callable
from itertools import combinations
from string import Formatter
from typing import Any

from sp.batches import get_field
from sp.errors import DataError, PipelineError
from sp.operators.message import Message

_NONCHARACTERS = "".join(
    chr(plane << 16 | last) for plane in range(17) for last in (0xFFFE, 0xFFFF)
)
#: A broker may close the connection on any of these.
_UNFIT = re.compile(f"[\0-\x1f\x7f-\x9f\ud800-\udfff\ufdd0-\ufdef{_NONCHARACTERS}]")
_FILTER = re.compile(r"(?:(?:\+|[^+#/]*)/)*(?:[+#]|[^+#/]*)")
_SHARE = re.compile(r"^\$share/[^/]+/")


def topic_filters(topic: Any) -> list[str]:
    given = topic if isinstance(topic, list | tuple | set) and topic else [topic]
    for each in given:
        if not (_is_text(each) and _FILTER.fullmatch(each)):
            raise PipelineError(
                f"{each!r} is not an MQTT topic filter, which is text in which '+' stands for a "
                "whole level, and '#' for all the last ones"
            )
    filters = sorted(set(given))
    for one, other in combinations(filters, 2):
        if overlap(unshared(one), unshared(other)):
            raise PipelineError(
                f"the filters {one!r} and {other!r} overlap, and the broker may send a message "
                "once for each; keep one that covers both, or give each its own from_mqtt"
            )
    return filters


def unshared(topic_filter: str) -> str:
    return _SHARE.sub("", topic_filter)


def in_own_group(topic_filter: str, suffix: str) -> str:
    """So that staging takes none of production's share.

    >>> in_own_group("$share/workers/a/+", "@staging"), in_own_group("a/+", "@staging")
    ('$share/workers@staging/a/+', 'a/+')
    """
    return _SHARE.sub(lambda share: f"{share[0][:-1]}{suffix}/", topic_filter)


def overlap(one: str, other: str) -> bool:
    """Whether any topic matches both.

    >>> overlap("a/+/c", "a/b/#"), overlap("a/+", "a"), overlap("#", "$SYS/#")
    (True, False, False)
    """
    if one.startswith("$") != other.startswith("$"):
        return False
    left, right = one.split("/"), other.split("/")
    for levels in zip(left, right, strict=False):
        if "#" in levels:
            return True
        if "+" not in levels and levels[0] != levels[1]:
            return False
    return left[len(right) :] + right[len(left) :] in ([], ["#"])


def topic_maker(topic: str | Callable[[Any], str]) -> Callable[[Any], str]:
    """A function from a record to a topic that is fit to publish to. It raises if there is none."""
    if callable(topic):
        return lambda record: _checked(topic(record))
    try:
        pieces = list(Formatter().parse(topic))
        if any(spec or conversion or field == "" for _, field, spec, conversion in pieces):
            raise ValueError("braces may only hold a field's name")
        reserved = topic.startswith("$")
        sample = _checked("".join(text + ("x" if f else "") for text, f, *_ in pieces), reserved)
    except (TypeError, ValueError) as error:
        raise PipelineError(
            f'the topic must be text such as "alerts/{{room}}", or a function: {error}'
        ) from None
    if not any(field for _, field, *_ in pieces):
        return lambda record: sample
    if len(pieces) == 1 and not pieces[0][0]:
        return lambda record: _checked(_field(record, topic[1:-1]))
    return lambda record: _checked(
        "".join(text + (_level(record, field) if field else "") for text, field, *_ in pieces),
        reserved,
    )


def _field(record: Any, field: str) -> Any:
    record = record.value if isinstance(record, Message) else record
    try:
        return get_field(record, field)
    except (LookupError, AttributeError, TypeError):
        raise DataError(f"this {type(record).__name__} record has no field {field!r}") from None


def _level(record: Any, field: str) -> str:
    value = _field(record, field)
    if type(value) is int:
        return str(value)
    if isinstance(value, str) and value and "/" not in value:
        return value
    raise DataError(
        f"{field}={value!r:.100} cannot be a level of a topic, which takes a whole number, or text "
        "without '/'"
    )


def _checked(topic: Any, reserved: bool = False) -> str:
    if not _is_text(topic) or "+" in topic or "#" in topic:
        raise DataError(
            f"{topic!r:.100} is not an MQTT topic, which is 1 to 65,535 bytes of text without '+', "
            "'#' or control characters"
        )
    if topic.startswith("$") and not reserved:
        raise DataError(f"the topic {topic!r:.100} starts with '$', and so belongs to the broker")
    return str.__str__(topic)


def _is_text(topic: object) -> bool:
    return isinstance(topic, str) and not _UNFIT.search(topic) and 0 < len(topic.encode()) < 65536
