"""Timers for the functions of `sp.process`."""

from typing import TYPE_CHECKING

from sp.lazy import gather

if TYPE_CHECKING:
    from sp.operators.time.timers import cancel as cancel
    from sp.operators.time.timers import set as set
else:
    __getattr__ = gather(globals(), {"cancel": "time.timers", "set": "time.timers"})
