"""Input that a step could not handle."""

from dataclasses import dataclass
from typing import Any


@dataclass
class DeadLetter:
    """Also the record on the `["rejected"]` output of a reader or decoder."""

    step: str
    reason: str
    #: One record for a record operator, else the batch.
    data: Any
    #: The input's `partition` and `offset`.
    position: dict[str, Any]
