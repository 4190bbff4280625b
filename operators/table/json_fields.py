"""`sp.table.json_fields`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec
import polars as pl

from sp import tables
from sp.errors import DataError, PipelineError
from sp.operators.options import Errors, check_choice
from sp.operators.table.choosing import Choice
from sp.operators.table.columnwise import ColumnStep, as_text, column, one_column
from sp.operators.table.converting import column_type, converted
from sp.protocols import Step

_PART = re.compile(r'\["([^"]*)"\]|\[(-?[0-9]+)\]|(?:^|\.)([^.\[\]]+)')
# Numbers are read from their digits, never through a float.
_DECODER = msgspec.json.Decoder(float_hook=Decimal)
_ENCODER = msgspec.json.Encoder(decimal_format="number")


class _Field(NamedTuple):
    path: list[str | int]
    dtype: pl.DataType


class JsonFields(ColumnStep):
    kind = "json_fields"

    def __init__(
        self, choice: Choice, fields: dict[str, _Field], errors: Errors, name: str | None
    ) -> None:
        super().__init__(choice, name)
        self._fields, self._errors = fields, errors

    def transform(self, table: pl.DataFrame) -> pl.DataFrame:
        with column(table, self.subject) as values:
            if values.dtype.is_nested():
                documents = tables.values(values)
            else:
                texts = values if values.dtype == pl.Binary else as_text(values)
                documents = list(map(self._decoded, texts.to_list()))
            return table.with_columns([self._column(name, documents) for name in self._fields])

    def _decoded(self, text: str | bytes | None) -> Any:
        try:
            return _DECODER.decode(text) if text else None
        except (msgspec.DecodeError, ValueError, ArithmeticError, RecursionError) as error:
            self._misfit(f"{text!r:.80} is not JSON: {error}")

    def _column(self, name: str, found: list[Any]) -> pl.Series:
        path, dtype = self._fields[name]
        for part in path:
            found = _inside(found, part)
        try:
            texts = pl.Series([self._texts(each, dtype) for each in found], dtype=_of_text(dtype))
            return converted(texts, dtype, self._errors).alias(name)
        except DataError as error:
            raise DataError(f"for {name!r}, {error}") from None

    def _texts(self, value: Any, dtype: Any) -> Any:
        """The value with text for its leaves, so that no row's type depends on another row."""
        if value is None:
            return None
        if type(dtype) is pl.List:
            if isinstance(value, list):
                return [self._texts(item, dtype.inner) for item in value]
        elif type(dtype) is pl.Struct:
            if isinstance(value, dict):
                return {name: self._texts(value.get(name), inner) for name, inner in dtype}
        else:
            return _text(value)
        self._misfit(f"{_text(value):.80} does not fit {dtype}")
        return None

    def _misfit(self, why: str) -> None:
        if self._errors == "fail":
            raise DataError(why) from None


def _inside(values: list[Any], part: str | int) -> list[Any]:
    if isinstance(part, str):
        return [each.get(part) if type(each) is dict else None for each in values]
    return [
        each[part] if type(each) is list and -len(each) <= part < len(each) else None
        for each in values
    ]


def _text(value: Any) -> str:
    if isinstance(value, bool | dict | list):
        return _ENCODER.encode(value).decode()
    is_plain = isinstance(value, Decimal) and abs(value.adjusted()) < 40
    return format(value, "f") if is_plain else str(value)


def _of_text(dtype: Any) -> Any:
    if isinstance(dtype, pl.Struct):
        return pl.Struct({name: _of_text(inner) for name, inner in dtype})
    return pl.List(_of_text(dtype.inner)) if isinstance(dtype, pl.List) else pl.String


def _field(name: str, given: Any) -> _Field:
    path, dtype = given if isinstance(given, tuple) and len(given) == 2 else (name, given)
    if not (isinstance(name, str) and isinstance(path, str)) or _PART.sub("", path):
        raise PipelineError(f'{path!r} is not a path such as user.tags[0] or ["a.b"].c')
    parts = [int(at) if at else quoted or plain for quoted, at, plain in _PART.findall(path)]
    return _Field(parts, column_type(name, dtype))


def json_fields(
    column: str, fields: Mapping[str, Any], *, errors: Errors = "fail", name: str | None = None
) -> Step:
    """Add columns from one that holds JSON text or nested values.

    `fields` is `{path: type}`, or `{name: (path, type)}`. What is missing is null, and `str` takes
    an object as its JSON. Values are converted as by `cast`.

    >>> rows = sp.read.from_iterable([{"body": '{"id": 7, "user": {"tags": ["a", "b"]}}'}])
    >>> wide = rows | sp.table.json_fields("body", {"id": int, "tag": ("user.tags[0]", str)})
    >>> sp.run(wide | sp.table.drop("body") | sp.write.to_variable("t")).variables["t"].to_dicts()
    [{'id': 7, 'tag': 'a'}]
    """
    if not (isinstance(fields, Mapping) and fields):
        raise PipelineError(f'fields= is a dict such as {{"user.id": int}}, not {fields!r}')
    check_choice(errors, "errors", Errors)
    found = {each: _field(each, given) for each, given in fields.items()}
    return JsonFields(one_column("sp.table.json_fields", column), found, errors, name)
