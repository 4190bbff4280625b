"""`sp.timers`."""

from collections.abc import Hashable, Mapping
from datetime import datetime
from typing import Any

from sp.context import OWN, Metadata
from sp.errors import PipelineError
from sp.operators.time.process import On, Process
from sp.units import Duration


def set(
    op: Mapping[str, Any],
    md: Metadata,
    *,
    at: datetime | str | float | None = None,
    after: Duration | None = None,
    tag: Hashable = None,
    on: On | None = None,
) -> None:
    """Have `on_timer` called for the present key. This replaces its timer of the same `tag`.

    The timer is on event time if the step has a `time_column`, and `on` does not say otherwise.
    """
    _step_of(op).set_timer(md.get("key", OWN), at, after, tag, on)


def cancel(op: Mapping[str, Any], md: Metadata, tag: Hashable = None) -> None:
    """Remove the present key's timer of this `tag`, if it has one."""
    _step_of(op).cancel_timer(md.get("key", OWN), tag)


def _step_of(op: Mapping[str, Any]) -> Process:
    step = getattr(op, "offered", {}).get("timers")
    if not isinstance(step, Process):
        raise PipelineError("sp.timers needs the op of an sp.process step")
    return step
