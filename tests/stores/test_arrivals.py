"""`sp schedule --files` on a store."""

from contextlib import closing
from zoneinfo import ZoneInfo

import pytest

import sp
from sp.schedule.arrivals import Arrivals
from sp.schedule.memory import Memory
from tests.support import eventually


@pytest.mark.parametrize(("scheme", "is_whole"), [("s3", True), ("sftp", False)])
def test_a_new_or_replaced_file_is_due_once(clock, folder_on, scheme, is_whole):
    folder, memory = folder_on(scheme), Memory()
    sp.connections.add("drop", folder.url(), **folder.options)
    with closing(Arrivals(["*.csv"], "drop", "10s", ZoneInfo("UTC"))) as arrivals:
        assert arrivals.due(memory) is None
        for data in (b"n\n1\n", b"n\n1\n2\n"):
            folder.put("a.csv", data)
            assert bool(arrivals.due(memory)) == is_whole
            # The server may list a folder as it was a millisecond ago.
            turn = eventually(lambda: clock.advance("10s") or arrivals.due(memory))
            assert [size for size, _, _ in turn.files.values()] == [len(data)]
            arrivals.conclude(memory, turn, succeeded=True)
            assert arrivals.due(memory) is None
