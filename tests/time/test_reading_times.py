from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pandas as pd
import pytest

from sp.operators.time.times import Times

NEW_YORK = ZoneInfo("America/New_York")
NAIVE, AWARE = datetime(1969, 5, 1, 0, 0, 0, 7), datetime(2020, 1, 1, tzinfo=UTC)
REPEATED = datetime(2013, 11, 3, 1, 30, tzinfo=NEW_YORK)


@pytest.mark.parametrize("zone", [None, NEW_YORK])
@pytest.mark.parametrize(
    "values",
    [
        [NAIVE, datetime(2020, 1, 1)],
        [AWARE, REPEATED, REPEATED.replace(fold=1)],
        [NAIVE, AWARE],
        [AWARE, NAIVE],
        [NAIVE, pd.Timestamp(1)],
        [NAIVE, None],
        [NAIVE, datetime.max],
        [NAIVE, datetime.min],
    ],
)
def test_a_batch_of_datetimes_is_read_as_pandas_reads_each(values, zone):
    def nanoseconds(value):
        if value is None or not 1678 < value.year < 2262:
            return 0
        moment = pd.Timestamp(value)
        return (moment if moment.tzinfo else moment.tz_localize(zone or UTC)).value

    times, expected = Times(None, zone, {"style": "naive"}), list(map(nanoseconds, values))
    found, failures = times.read(values)
    assert (found, times.extremes) == (expected, (min(expected), max(expected)))
    assert list(failures) == [index for index, time in enumerate(expected) if not time]
