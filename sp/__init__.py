"""A stateful stream processor that lives inside a Python process."""

from typing import TYPE_CHECKING

from sp import (
    batches,
    decode,
    encode,
    join,
    lifecycle,
    lookup,
    read,
    service,
    state,
    stats,
    table,
    tables,
    testing,
    timers,
    window,
    write,
)
from sp.dead_letters import DeadLetter
from sp.engine.publishing import publish
from sp.errors import (
    CheckpointError,
    ConnectorError,
    DataError,
    Error,
    PipelineError,
    RunError,
    StateError,
    ToolError,
    Unavailable,
    VersionError,
)
from sp.lazy import ITSELF
from sp.lazy import gather as _lazily
from sp.lifecycle import (
    finish_task,
    on_checkpoint,
    on_error,
    on_finish,
    on_post_checkpoint,
    on_recover,
    on_setup,
    on_start,
    on_teardown,
    register_task,
)
from sp.operators.functions.batch import push
from sp.params import param
from sp.pipeline import Pipeline
from sp.protocols import Batch, Reader, Rejection, Step, Writer
from sp.runs.handle import Run
from sp.runs.registry import now, publish_async, teardown, teardown_async, variables
from sp.runs.start import run, run_async
from sp.service import connect
from sp.tables.nanoseconds import FineTime

if TYPE_CHECKING:
    from sp import connections, upgrade
    from sp.operators.branches import split, union
    from sp.operators.functions.batch import apply, map
    from sp.operators.functions.each import each
    from sp.operators.functions.filters import filter, where
    from sp.operators.functions.fold import accumulate, reduce
    from sp.operators.functions.keys import key_by
    from sp.operators.functions.parallel import parallel
    from sp.operators.functions.scan import scan
    from sp.operators.joins.merge import merge
    from sp.operators.sql.query import sql
    from sp.operators.table.collect import collect
    from sp.operators.time.dedupe import dedupe
    from sp.operators.time.process import process
    from sp.operators.time.rolling import rolling
    from sp.operators.time.silence import silence
    from sp.operators.workflows.combining import combine_scenarios
    from sp.operators.workflows.data_object import DataObject
    from sp.operators.workflows.link import link
    from sp.operators.workflows.loops.api import loop
    from sp.operators.workflows.node import node
    from sp.operators.workflows.sources import gather
    from sp.operators.workflows.tools.tool import tool
else:
    __getattr__ = _lazily(
        globals(),
        {
            "accumulate": "functions.fold",
            "apply": "functions.batch",
            "collect": "table.collect",
            "combine_scenarios": "workflows.combining",
            "connections": ITSELF,
            "DataObject": "workflows.data_object",
            "dedupe": "time.dedupe",
            "each": "functions.each",
            "filter": "functions.filters",
            "gather": "workflows.sources",
            "key_by": "functions.keys",
            "link": "workflows.link",
            "loop": "workflows.loops.api",
            "map": "functions.batch",
            "merge": "joins.merge",
            "node": "workflows.node",
            "parallel": "functions.parallel",
            "process": "time.process",
            "reduce": "functions.fold",
            "rolling": "time.rolling",
            "scan": "functions.scan",
            "silence": "time.silence",
            "split": "branches",
            "sql": "sql.query",
            "tool": "workflows.tools.tool",
            "union": "branches",
            "upgrade": ITSELF,
            "where": "functions.filters",
        },
    )

__all__ = [
    "Batch", "CheckpointError", "ConnectorError", "DataError", "DataObject", "DeadLetter", "Error",
    "FineTime", "Pipeline", "PipelineError", "Reader", "Rejection", "Run", "RunError", "StateError",
    "Step", "ToolError", "Unavailable", "VersionError", "Writer", "accumulate", "apply", "batches",
    "collect", "combine_scenarios", "connect", "connections", "decode", "dedupe", "each", "encode",
    "filter", "finish_task", "gather", "join", "key_by", "lifecycle", "link", "lookup", "loop",
    "map", "merge", "node", "now", "on_checkpoint", "on_error", "on_finish", "on_post_checkpoint",
    "on_recover", "on_setup", "on_start", "on_teardown", "parallel", "param", "process", "publish",
    "publish_async", "push", "read", "reduce", "register_task", "rolling", "run", "run_async",
    "scan", "service", "silence", "split", "sql", "state", "stats", "table", "tables", "teardown",
    "teardown_async", "testing", "timers", "tool", "union", "upgrade", "variables", "where",
    "window", "write",
]  # fmt: skip
