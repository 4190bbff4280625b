"""The checks that the keywords of every operator, and of `sp.run`, go through."""

from collections.abc import Mapping
from typing import Any

from sp.errors import PipelineError
from sp.suggestions import close_match

#: Options that mean the same, here or in pandas and Polars. An operator has one of each group.
_ALIKE = (
    ("key", "on", "left_on", "by", "index"),
    ("right_key", "right_on"),
    ("delimiter", "sep", "separator"),
    ("time_column", "time"),
    ("time_unit", "unit"),
    ("timezone", "tz", "time_zone"),
    ("values", "params", "url_params", "value_columns"),
    ("variable_column", "var_name", "variable_name"),
    ("value_column", "value_name"),
    ("null_values", "na_values"),
    ("schema", "dtype", "dtypes"),
)
_SWITCHES = (bool, bool | None, "bool", "bool | None")


def check(taker: str, given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    """`known` has the annotation of each keyword that `taker` has."""
    for option, value in given.items():
        if option not in known:
            raise PipelineError(f"{taker} has no option {option!r}; {_advice(option, known)}")
        hint = getattr(known[option], "__forward_arg__", known[option])
        if isinstance(value, str) and hint in _SWITCHES:  # Even "false" would count as true.
            raise PipelineError(f"{option}={value!r} must be True or False")


def _advice(option: str, known: Mapping[str, Any]) -> str:
    alike = [each for group in _ALIKE if option in group for each in group if each in known]
    meant = alike[0] if alike else close_match(option, known)
    return f"did you mean {meant!r}?" if meant else f"it has {', '.join(known)}"
