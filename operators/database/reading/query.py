"""A user's query, taken apart so that it can stand inside another."""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import sqlglot
from sqlglot import TokenType
from sqlglot.tokenizer_core import Token

from sp.errors import PipelineError
from sp.operators.database.sql import SLOT, Sql
from sp.suggestions import nearest

# After a name or a bracket, a colon is a slice or a path.
_PARAMETER = re.compile(r"(?<![\w\])\"`:]):([A-Za-z_]\w*)")
_STARTS = (TokenType.SELECT, TokenType.WITH, TokenType.VALUES, TokenType.L_PAREN, TokenType.TABLE)
_LIMITS = {TokenType.LIMIT, TokenType.OFFSET, TokenType.FETCH, TokenType.TOP}


class Query(NamedTuple):
    #: Its WITH clause, and the rest.
    prelude: Sql
    body: Sql
    #: The rest without its ORDER BY, and what that orders by, without the names of tables.
    unordered: Sql
    order: Sql | None
    has_limit: bool


def parse(text: str, values: Mapping[str, Sql], grammar: str) -> Query:
    tokens = _tokens(text, grammar)
    outer, end = list(_outermost(tokens)), tokens[-1].end + 1
    slots = {
        token.start: match
        for token in tokens
        if token.token_type == TokenType.COLON and (match := _PARAMETER.match(text, token.start))
    }
    _check_names({match[1] for match in slots.values()}, values)

    def piece(start: int, stop: int) -> Sql:
        sql = Sql()
        for at, match in slots.items():
            if start <= at < stop:
                # The space keeps a minus before a negative number from starting a comment.
                sql, start = sql + text[start:at] + " " + values[match[1]], match.end()
        return sql + text[start:stop]

    def first(kinds: set[TokenType], after: int = 0) -> int:
        return next((t.start for t in outer if t.token_type in kinds and t.start >= after), end)

    start = tokens[0].start
    main = first({TokenType.SELECT}) if tokens[0].token_type == TokenType.WITH else start
    ordered, order = first({TokenType.ORDER_BY}), None
    if ordered < end:
        stop = first(_LIMITS, ordered)
        terms = [token for token in tokens if ordered < token.start < stop]
        order, at = Sql(), terms[0].start
        for name, dot in pairwise(terms):
            if dot.token_type == TokenType.DOT:
                order, at = order + piece(at, name.start), dot.end + 1
        order += piece(at, terms[-1].end + 1)
    return Query(
        piece(start, main), piece(main, end), piece(main, ordered), order, first(_LIMITS) < end
    )


def _tokens(text: str, grammar: str) -> list[Token]:
    try:
        tokens = sqlglot.tokenize(text, grammar)
    except sqlglot.TokenError:
        raise PipelineError("query= has a quote or a comment that does not end") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    is_one = tokens and all(token.token_type != TokenType.SEMICOLON for token in tokens)
    if SLOT in text or not is_one or tokens[0].token_type not in _STARTS:
        raise PipelineError("query= must be one SELECT statement")
    return tokens


def _outermost(tokens: list[Token]) -> Iterator[Token]:
    depth = 0
    for token in tokens:
        if depth == 0:
            yield token
        depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
        if depth < 0:
            break
    if depth:
        raise PipelineError("query= has a bracket that is not matched")


def _check_names(used: set[str], values: Mapping[str, Sql]) -> None:
    for name in sorted(used - values.keys()):
        raise PipelineError(f"the query has :{name}, which values= lacks{nearest(name, values)}")
    for name in sorted(values.keys() - used):
        raise PipelineError(f"values= has {name!r}, but the query has no :{name} outside quotes")
