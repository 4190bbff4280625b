"""Keeps secret parameters out of what `sp` logs, whichever handler takes it."""

import logging
from functools import cache
from typing import Any

from sp.params.values import hide


@cache
def hide_secrets() -> None:
    """Not a filter on the logger `sp`, which would miss those below it."""
    make = logging.getLogRecordFactory()

    def without_secrets(*arguments: Any, **options: Any) -> logging.LogRecord:
        record = make(*arguments, **options)
        if str(record.name).partition(".")[0] == "sp":
            record.msg, record.args = hide(record.getMessage()), ()
            if record.exc_info:
                record.exc_text = hide(logging.Formatter().formatException(record.exc_info))
        return record

    logging.setLogRecordFactory(without_secrets)
