"""The calls of `upd` that a tickerplant publishes and logs."""

from collections.abc import Collection
from itertools import groupby

from sp.errors import DataError
from sp.qipc import values
from sp.qipc.values import LIST, SYMBOL, K


def rows_in(call: K, table: str, names: list[bytes] | None) -> K | None:
    """`None` for another table's, and for other calls. They are a table, columns or one row."""
    if call.type != LIST or len(call.data) != 3 or values.text_of(call.data[1]) != table:
        return None
    data = call.data[2]
    if (rows := values.unkeyed(data)) is not None:
        return rows
    if data.type == values.DICT and data.data[0].type == SYMBOL:
        names, data = data.data[0].data, data.data[1]
    if names is None or not values.is_list(data):
        raise DataError("the update is not a table, and does not fit the columns that .u.sub gave")
    fields = values.items(data)
    is_row = not all(map(values.is_list, fields))
    return values.table(names, list(map(values.enlist, fields)) if is_row else fields)


def of_symbols(rows: K, wanted: Collection[bytes] | None) -> K:
    """Those that a tickerplant sends to a subscriber for these symbols."""
    if not wanted:
        return rows
    column = dict(zip(*rows.data, strict=True)).get(b"sym")
    if column is None or column.type != SYMBOL:
        raise DataError("an update has no column of symbols named sym")
    parts, start = [values.part(rows, 0, 0)], 0
    for is_wanted, run in groupby(column.data, wanted.__contains__):
        stop = start + len(list(run))
        if is_wanted:
            parts.append(values.part(rows, start, stop))
        start = stop
    return values.concat(parts)
