"""What a topic will not take, as far as its settings tell."""

import time
from collections.abc import Mapping
from typing import Any

from sp.operators.kafka.client import Outgoing
from sp.operators.kafka.outgoing import rows
from sp.operators.message import Message

#: The broker's default, for users who may not read a topic's settings.
DEFAULT_MAX_BYTES = 1_048_588
#: At most what the wire format adds to a message that is alone in its batch, and to each header.
MESSAGE_OVERHEAD, HEADER_OVERHEAD = 100, 10
_FOR_EVER = 2**63 - 1


class Limits:
    def __init__(self, topic: str, settings: Mapping[str, str], options: Mapping[str, Any]) -> None:
        self._topic = topic
        self.batch_bytes = int(settings.get("max.message.bytes", DEFAULT_MAX_BYTES))
        # With compression a larger message may fit, so the client's option has the last word.
        self._message_bytes = int(options.get("message.max.bytes", self.batch_bytes))
        self._needs_key = "compact" in settings.get("cleanup.policy", "")
        kept = settings if settings.get("message.timestamp.type") == "CreateTime" else {}
        self._before = int(kept.get("message.timestamp.before.max.ms", _FOR_EVER))
        self._after = int(kept.get("message.timestamp.after.max.ms", _FOR_EVER))

    def objections(self, messages: Outgoing) -> dict[int, str]:
        """The index of each message that would be refused, and why."""
        if self._plainly_fit(messages):
            return {}
        now = time.time_ns() // 10**6
        reasons = (self._objection(message, now) for message in rows(messages))
        return {index: reason for index, reason in enumerate(reasons) if reason}

    def _plainly_fit(self, messages: Outgoing) -> bool:
        values, keys, headers, timestamps = messages
        if headers or timestamps or (self._needs_key and (not keys or None in keys)):
            return False
        return _longest(values) + _longest(keys or []) + MESSAGE_OVERHEAD <= self._message_bytes

    def _objection(self, message: Message, now: int) -> str | None:
        size = MESSAGE_OVERHEAD + len(message.value or b"") + len(message.key or b"")
        for name, value in message.headers:
            size += HEADER_OVERHEAD + len(name.encode()) + len(value or b"")
        if size > self._message_bytes:
            return (
                f"a message of {size:,} bytes with its framing is too large for topic "
                f"{self._topic!r}, which takes {self._message_bytes:,} (max.message.bytes)"
            )
        if self._needs_key and message.key is None:
            return f"topic {self._topic!r} is compacted, so each message needs a key; pass key="
        if message.timestamp and not -self._before <= message.timestamp - now <= self._after:
            side = "after" if message.timestamp > now else "before"
            return (
                f"the timestamp {message.timestamp} is too far from the present for topic "
                f"{self._topic!r} (message.timestamp.{side}.max.ms)"
            )
        return None


def _longest(column: list[bytes | None]) -> int:
    return max(map(len, filter(None, column)), default=0)
