"""A pipeline in a notebook: its first rows where they cost nothing, and else its plan."""

from collections.abc import Iterable
from html import escape
from threading import Timer
from typing import Any

from sp import tables
from sp.engine.graph import readers
from sp.errors import Error
from sp.pipeline import Pipeline
from sp.retrieval import look, rendering, taking
from sp.terminal import cut, printable

_ROWS, _COLUMNS, _CELL = 10, 50, 100
_SECONDS = 2.0


def html(pipeline: Pipeline) -> str | None:
    if pipeline.chain()[0].operator.takes_input and not pipeline.chain()[0].operator.side_inputs:
        return None  # A fragment.
    try:
        if pipeline.operator.gives_output and (table := _first_rows(pipeline)) is not None:
            return _table(table)
        text = rendering.render(look.plan(pipeline, "run", None), "text")
        hint = "<p>Nothing has run; <code>.fetch(10)</code> shows rows.</p>"
        return f"<pre>{escape(text)}</pre>{hint * pipeline.operator.gives_output}"
    except Error as error:
        return f"<pre>{escape(f'{pipeline!r}: {error}')}</pre>"


def _first_rows(pipeline: Pipeline) -> Any:
    preview = look.Look(pipeline, "fetch", limit=_ROWS + 1)
    rows = preview.limit if preview.limited else None
    if not all(reader.bounded and reader.is_cheap(rows) for reader in readers(preview.vertices)):
        return None
    # Columns are unknown after a user's function, which may do anything, and so is not called.
    if any(step.inputs and step.outputs[0].columns is None for step in preview.plan().steps[:-1]):
        return None
    watchdog = Timer(_SECONDS, preview.give_up)  # Small inputs may yet make much, as in a join.
    watchdog.start()
    try:
        return taking.table_of(pipeline, preview)
    except TimeoutError:
        return None
    finally:
        watchdog.cancel()


def _table(table: Any) -> str:
    shown = table[:_ROWS].get_columns()[:_COLUMNS]
    head = _row("th", (each.name for each in shown)) + _row("td", (each.dtype for each in shown))
    body = "".join(_row("td", row) for row in zip(*map(_texts, shown), strict=True))
    rows = f"The first {_ROWS} rows" if len(table) > _ROWS else f"Rows: {len(table)}"
    columns = f", and {_COLUMNS} of {table.width:,} columns" if table.width > _COLUMNS else ""
    # The class keeps a notebook from typesetting what stands between two dollar signs.
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><thead>{head}</thead>'
        f"<tbody>{body}</tbody></table><p>{rows}{columns}</p>"
    )


def _texts(series: Any) -> list[Any]:
    is_fine = getattr(series.dtype, "time_unit", None) == "ns"
    values = series.dt.to_string().to_list() if is_fine else tables.values(series)
    return ["null" if value is None else value for value in values]


def _row(tag: str, values: Iterable[object]) -> str:
    texts = (cut(str(value), _CELL) for value in values)
    return f"<tr>{''.join(f'<{tag}>{escape(printable(text))}</{tag}>' for text in texts)}</tr>"
