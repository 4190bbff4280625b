"""Windows."""

from typing import TYPE_CHECKING

from sp.lazy import gather

if TYPE_CHECKING:
    from sp.operators.windows.api import count as count
    from sp.operators.windows.api import global_window as global_window
    from sp.operators.windows.api import session as session
    from sp.operators.windows.api import sliding as sliding
    from sp.operators.windows.api import timer as timer
    from sp.operators.windows.api import tumbling as tumbling
else:
    __getattr__ = gather(
        globals(),
        {
            "count": "windows.api",
            "global_window": "windows.api",
            "session": "windows.api",
            "sliding": "windows.api",
            "timer": "windows.api",
            "tumbling": "windows.api",
        },
    )
