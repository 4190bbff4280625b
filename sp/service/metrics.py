"""`/metrics`. It must answer while a run is stuck, so it reads without the run's lock."""

from collections.abc import Iterator, Mapping
from typing import Any

from sp.engine.core import Engine
from sp.errors import Unavailable, import_extra
from sp.runs import registry
from sp.units import SECOND

_LAG_SECONDS = 0.5
#: For each metric, its labels and what it means. A name that ends in `_total` is a counter's.
_METRICS = {
    "rows_in_total": ("run step", "Rows that reached the step"),
    "rows_out_total": ("run step", "Rows that left by its main output"),
    "rows_filtered_total": ("run step", "Rows that it dropped on purpose"),
    "rows_late_total": ("run step", "Rows that came after their window had closed"),
    "rows_held": ("run step", "Rows that wait in it"),
    "errors_total": ("run step", "Rows that failed or could not be decoded"),
    "event_time_seconds": ("run step", "Its event time, since the epoch"),
    "lag": ("run step", "What is left to read: messages of a broker, bytes of files"),
    "connected": ("run step", "0 while a reader's or writer's outside system is down"),
    "dead_letters": ("run", "Dead letters that are kept"),
    "state_bytes": ("run", "The size of the state on disk"),
    "checkpoints_total": ("run", "Checkpoints since the folder was made"),
    "checkpoint_age_seconds": ("run", "Time since the run last had all of its work saved"),
    "workers": ("run", "The workers that share it"),
    "workers_lost_total": ("run", "Times that it went back to a checkpoint for a lost worker"),
    "http_responses_total": ("status", "Responses of this service"),
}
Sample = tuple[str, tuple[str, ...], float]


def render(responses: Mapping[int, int]) -> tuple[bytes, bytes]:
    """The media type and the body."""
    prometheus = import_extra("prometheus_client", "service")
    collectors = prometheus.CollectorRegistry(auto_describe=False)
    collectors.register(_Collector(responses))
    prometheus.ProcessCollector(registry=collectors)
    return b"text/plain; version=0.0.4; charset=utf-8", prometheus.generate_latest(collectors)


class _Collector:
    def __init__(self, responses: Mapping[int, int]) -> None:
        self._responses = responses

    def collect(self) -> Iterator[Any]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        families: dict[str, Any] = {}
        for name, (labels, meaning) in _METRICS.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            families[name] = kind(f"sp_{name}", meaning, labels=labels.split())
        for status, count in self._responses.items():
            families["http_responses_total"].add_metric([str(status)], count)
        for run_name, engine in _engines_by_name().items():
            for name, steps, value in _samples(engine):
                families[name].add_metric([run_name, *steps], value)
        return iter(families.values())


def _engines_by_name() -> dict[str, Engine]:
    """A scrape is refused whole if two samples have the same labels."""
    named: dict[str, Engine] = {}
    for number, run in enumerate(tuple(registry.live), 1):
        if run.engine.started.is_set():
            named[f"{run.name} #{number}" if run.name in named else run.name] = run.engine
    return named


def _samples(engine: Engine) -> Iterator[Sample]:
    for name, node in engine.nodes.items():
        counts = node.total_counts()
        yield "rows_in_total", (name,), counts.rows_in
        yield "rows_out_total", (name,), counts.rows_out
        yield "rows_filtered_total", (name,), counts.filtered
        yield "rows_late_total", (name,), counts.late
        yield "rows_held", (name,), counts.held
        yield "errors_total", (name,), counts.rejected
    for step in engine.steps:
        if (time := step.event_time) is not None:
            yield "event_time_seconds", (step.name,), time / SECOND
    for end in (*engine.readers, *engine.writers):
        yield "connected", (end.name,), not end.is_down  # type: ignore[attr-defined]
    yield from engine.gate.hold_within(_LAG_SECONDS, lambda: list(_lags(engine))) or ()
    yield "dead_letters", (), len(engine.dead_letters)
    yield "checkpoints_total", (), engine.checkpoint
    yield "checkpoint_age_seconds", (), (engine.clock.steady() - engine.saved_at) / SECOND
    if (size := engine.state_size()) is not None:
        yield "state_bytes", (), size
    if engine.members > 1:
        yield "workers", (), engine.members - 1
        yield "workers_lost_total", (), engine.losses


def _lags(engine: Engine) -> Iterator[Sample]:
    for reader in () if engine.closed else engine.readers:
        try:
            if (lag := reader.lag()) is not None:
                yield "lag", (reader.name,), lag
        except Unavailable:
            continue
