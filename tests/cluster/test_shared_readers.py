"""The driver never opens a reader that the workers share, but its steps still ask about it."""

import pytest

import sp

pytestmark = pytest.mark.usefixtures("on_threads")


class Shared(sp.Reader):
    """One partition, which the first worker reads."""

    bounded = can_be_shared = True

    def partitions(self):
        return [] if self.ctx.share[0] else ["only"]

    def assign(self, partition, position):
        self.is_read = bool(position)

    def read(self):
        was_read, self.is_read = self.is_read, True
        return None if was_read else sp.Batch("only", [{"k": 1, "n": 2}], True, last=True)


@pytest.mark.parametrize("how", [{"key": "k"}, {"by_position": True}])
def test_a_table_join_takes_both_sides_from_shared_readers(how):
    left, right = (Shared(name=name) | sp.each(dict, name=f"{name} rows") for name in "ab")
    run = sp.run(left | sp.table.join(right, **how) | sp.write.to_variable("out"), workers=2)
    assert run.engine.spots["b"].is_shared
    assert run.variables["out"].select("n", "n_right").rows() == [(2, 2)]
