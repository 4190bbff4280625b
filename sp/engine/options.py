"""A run's options, checked and in the engine's units."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from sp.stores import Address
    from sp.upgrade import Change

OnError = Literal["stop", "dead_letter"] | None


class Test(NamedTuple):
    #: The most rows from each reader, and the longest wait for those of an endless one.
    rows: int
    seconds: float


class Options(NamedTuple):
    name: str
    folder: Path | None
    #: Whether the user said `checkpoint=False`.
    is_a_look: bool
    fresh: bool
    checkpoint_interval: int
    on_error: OnError
    state_cache: int
    dead_letter_limit: int
    upgrades: dict[str, list["Change"]]
    analyze: bool
    #: Whether a caller takes the output batch by batch, as from `.rows()`. No hook is then called.
    is_pulled: bool = False
    test: Test | None = None
    #: Those that are not secret.
    params: Mapping[str, Any] = {}
    #: As in `"app@3"`, `"staging"` and `"@staging"`. Production and a plain script have no suffix.
    version: str | None = None
    stage: str | None = None
    stage_suffix: str = ""
    backup: "Address | Path | None" = None
    #: With none, the run is in this process alone.
    workers: int = 0
    ray: str | None = None
    on_driver: tuple[str, ...] = ()
