"""Running statistics."""

from typing import TYPE_CHECKING

from sp.lazy import gather

if TYPE_CHECKING:
    from sp.operators.stats.averages import ema as ema
    from sp.operators.stats.averages import sma as sma
    from sp.operators.stats.averages import twa as twa
    from sp.operators.stats.describe import describe as describe
else:
    __getattr__ = gather(
        globals(),
        {
            "describe": "stats.describe",
            "ema": "stats.averages",
            "sma": "stats.averages",
            "twa": "stats.averages",
        },
    )
