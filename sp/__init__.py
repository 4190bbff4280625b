"""A stateful stream processor that lives inside a Python process."""

from sp import batches, decode, encode, read, state, tables, testing, write
from sp.dead_letters import DeadLetter
from sp.errors import (
    CheckpointError,
    ConnectorError,
    DataError,
    Error,
    PipelineError,
    RunError,
    StateError,
    Unavailable,
)
from sp.operators.branches import split, union
from sp.operators.functions.batch import apply, map, push
from sp.operators.functions.each import each
from sp.operators.functions.filters import filter, where
from sp.operators.functions.fold import accumulate, reduce
from sp.operators.functions.keys import key_by
from sp.operators.functions.scan import scan
from sp.pipeline import Pipeline
from sp.protocols import Batch, Reader, Rejection, Step, Writer
from sp.runs.handle import Run
from sp.runs.registry import now, publish, publish_async, teardown, teardown_async, variables
from sp.runs.start import run, run_async

__all__ = [
    "Batch", "CheckpointError", "ConnectorError", "DataError", "DeadLetter", "Error", "Pipeline",
    "PipelineError", "Reader", "Rejection", "Run", "RunError", "StateError", "Step", "Unavailable",
    "Writer", "accumulate", "apply", "batches", "decode", "each", "encode", "filter", "key_by",
    "map", "now", "publish", "publish_async", "push", "read", "reduce", "run", "run_async", "scan",
    "split", "state", "tables", "teardown", "teardown_async", "testing", "union", "variables",
    "where", "write",
]  # fmt: skip
