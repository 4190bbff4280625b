"""Joins of two streams by key."""

from typing import TYPE_CHECKING

from sp.lazy import gather

if TYPE_CHECKING:
    from sp.operators.joins.asof import asof as asof
    from sp.operators.joins.interval import interval as interval
    from sp.operators.joins.lookup import lookup as lookup
else:
    __getattr__ = gather(
        globals(), {"asof": "joins.asof", "interval": "joins.interval", "lookup": "joins.lookup"}
    )
