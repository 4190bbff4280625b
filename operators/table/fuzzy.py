"""`sp.table.fuzzy_match`."""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import polars as pl

from sp.errors import DataError, PipelineError, import_extra
from sp.operators.options import check_choice
from sp.operators.table import pages
from sp.operators.table.join import key_pairs, layout_of
from sp.operators.table.joined import Layout
from sp.operators.table.matching import Pairs, row_size, rows_at_once, taken
from sp.operators.table.pairing import HOWS, Matcher, Pairing
from sp.pipeline import Chainable, Schema

#: Where each is in rapidfuzz, and what its scores are multiplied by to run from 0 to 100.
_SCORERS = {
    "ratio": ("fuzz.ratio", 1),
    "partial_ratio": ("fuzz.partial_ratio", 1),
    "token_sort_ratio": ("fuzz.token_sort_ratio", 1),
    "token_set_ratio": ("fuzz.token_set_ratio", 1),
    "WRatio": ("fuzz.WRatio", 1),
    "levenshtein": ("distance.Levenshtein.normalized_similarity", 100),
    "jaro_winkler": ("distance.JaroWinkler.normalized_similarity", 100),
}
_MOST_AT_ONCE = 1024
#: Scores are rounded, so that 4 letters of 5 are 80 and not a hair less.
_DIGITS = 6


class Likeness(NamedTuple):
    key: str
    right_key: str
    scorer: str
    threshold: float
    limit: int | None
    clean: bool


class FuzzyMatch(Pairing):
    kind = "fuzzy_match"

    def __init__(
        self, right: Chainable, likeness: Likeness, how: str, layout: Layout, name: str | None
    ) -> None:
        super().__init__(right, [likeness.right_key], how, layout, name)
        self._likeness, self.uses, self.subject = likeness, [(likeness.key,)], likeness.key

    def shape(self) -> Mapping[str, Any]:
        return {**super().shape(), "on": self._likeness.key, "right_on": self._likeness.right_key}

    def check(self, left: Schema, right: Schema) -> None:
        _need_text(self._likeness.key, left.get(self._likeness.key, pl.Null))

    def kept(self, table: pl.DataFrame) -> pl.DataFrame:
        if (texts := table.get_column(self._likeness.right_key)).count() or not len(texts):
            _need_text(texts.name, texts.dtype)
        return super().kept(table)

    def matcher(self, right: pl.DataFrame) -> Matcher:
        return _Scoring(right, self._likeness, next(iter(self._layout.added)))


def _need_text(name: str, dtype: Any) -> None:
    if dtype not in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        raise DataError(f"a fuzzy match needs text, and {name!r} is {dtype}; cast it first")


def _cleaned(texts: pl.Series) -> pl.Series:
    """rapidfuzz's own cleaning drops marks, and so the vowels of Hindi or Thai."""
    folded = texts.str.normalize("NFKC").str.to_uppercase().str.to_lowercase()  # "ß" is "ss".
    return folded.str.replace_all(r"[^\p{L}\p{M}\p{N}]+", " ").str.strip_chars()


class _Scoring:
    """Scores a block of left texts against a block of right ones, and keeps the best so far."""

    def __init__(self, right: pl.DataFrame, likeness: Likeness, score: str) -> None:
        self._rapidfuzz = import_extra("rapidfuzz", "fuzzy")
        self._right, self._likeness, self._score = right.rechunk(), likeness, score
        self._choices = self._texts(right.get_column(likeness.right_key), "place").drop_nulls()
        self._cells = max(1, pages.WORK_BYTES // 32)
        kept = min(likeness.limit or len(right), len(right))
        self._block = max(1, min(_MOST_AT_ONCE, self._cells // max(1, kept)))

    def _texts(self, column: pl.Series, number: str) -> pl.DataFrame:
        """Empty text is null, or all of it would be alike."""
        texts = (
            column.cast(pl.String)
            if column.count()
            else pl.Series([None] * len(column), dtype=pl.String)
        )
        texts = _cleaned(texts) if self._likeness.clean else texts
        return texts.replace("", None).to_frame("text").with_row_index(number)

    def pairs(self, left: Iterable[pl.DataFrame]) -> Iterator[Pairs]:
        for block in (block for table in left for block in table.iter_slices(self._block)):
            texts = self._texts(block.get_column(self._likeness.key), "row")
            best = self._best(texts["text"].drop_nulls().unique())
            found = texts.join(best, "text", how="left", maintain_order="left_right")
            for part in found.iter_slices(rows_at_once(row_size(block) + row_size(self._right))):
                right = taken(self._right, part["place"])
                right = right.with_columns(part["score"].alias(self._score))
                yield Pairs(taken(block, part["row"]), right, part["place"])

    def _best(self, texts: pl.Series) -> pl.DataFrame:
        """Each text's matches, best first."""
        best = pl.DataFrame(schema={"query": pl.Int64, "place": pl.UInt32, "score": pl.Float64})
        queries, limit = texts.to_list(), self._likeness.limit
        for choices in self._choices.iter_slices(max(1, self._cells // max(1, len(texts)))):
            best = pl.concat([best, self._scored(queries, choices)]) if queries else best
            best = best.sort("score", "place", descending=[True, False])
            if limit is not None:
                best = best.filter(pl.int_range(pl.len()).over("query") < limit)
        return best.with_columns(text=texts.gather(best["query"]))

    def _scored(self, queries: list[str], choices: pl.DataFrame) -> pl.DataFrame:
        (path, scale), threshold = _SCORERS[self._likeness.scorer], self._likeness.threshold
        least = max(0.0, threshold - 0.01)
        scores = self._rapidfuzz.process.cdist(
            queries,
            choices["text"].to_list(),
            scorer=attrgetter(path)(self._rapidfuzz),
            score_cutoff=least / scale,
            score_multiplier=scale,
            dtype="float64",
            workers=-1,
        )
        rows, columns = (scores >= least).nonzero()
        found = {"query": rows, "place": choices["place"].gather(columns)}
        rounded = pl.Series("score", scores[rows, columns]).round(_DIGITS)
        return pl.DataFrame(found).with_columns(rounded).filter(rounded >= threshold)


def fuzzy_match(
    right: Chainable,
    key: str,
    *,
    right_key: str | None = None,
    threshold: float = 80,
    limit: int | None = 1,
    scorer: str = "ratio",
    clean: bool = True,
    score_column: str = "score",
    how: Literal["inner", "left", "right", "full", "outer"] = "inner",
    columns: str | Iterable[str] | None = None,
    left_columns: str | Iterable[str] | None = None,
    suffix: str = "_right",
    name: str | None = None,
) -> FuzzyMatch:
    """Join each row to the `limit` rows of `right` whose text is most like its own.

    A match scores at least `threshold` out of 100, in `score_column`. `clean` ignores case,
    punctuation and extra spaces. The outputs and other options are those of `join`.

    >>> firms = sp.read.from_iterable([{"firm": "Acme Ltd"}, {"firm": "Zenith"}], name="firms")
    >>> typed = sp.read.from_iterable([{"firm": "ACME, Ltd."}, {"firm": "Nadir"}])
    >>> matched = typed | sp.table.fuzzy_match(firms, "firm")
    >>> sp.run(matched | sp.write.to_variable("out")).variables["out"].rows()
    [('ACME, Ltd.', 'Acme Ltd', 100.0)]
    """
    import_extra("rapidfuzz", "fuzzy")
    if len(keys := key_pairs(key, right_key)) != 1:
        raise PipelineError("key= takes one column; put several together with sp.table.formula")
    check_choice(how, "how", HOWS)
    check_choice(scorer, "scorer", _SCORERS)
    if not (isinstance(threshold, int | float) and (threshold == 0 or 1 < threshold <= 100)):
        raise PipelineError(f"threshold={threshold!r} must be a score out of 100, such as 80")
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise PipelineError(f"limit={limit!r} must be a whole number from 1 up, or None for all")
    if not (isinstance(score_column, str) and score_column):
        raise PipelineError(
            f"score_column={score_column!r} must be a name for the column of scores"
        )
    layout = layout_of([], how, columns, left_columns, suffix)
    layout = layout._replace(added={f"\0{score_column}": pl.Float64()})
    likeness = Likeness(*keys[0], scorer, threshold, limit, clean)
    return FuzzyMatch(right, likeness, how, layout, name)
