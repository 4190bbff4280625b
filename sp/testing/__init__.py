"""Tools for testing pipelines: a fake clock, simulated crashes, and checks built on them."""

from sp.testing.checks import check, check_runs
from sp.testing.crashes import GAPS, Crash, crash_at, kill, on_gap
from sp.testing.fake_clock import FakeClock

__all__ = ["GAPS", "Crash", "FakeClock", "check", "check_runs", "crash_at", "kill", "on_gap"]
