"""Where the logs of `sp run` go: standard error, as text or as JSON."""

import json
import logging
import threading
from datetime import UTC, datetime

from sp.params import hide


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        texts = {name: hide(entry[name]) for name in ("message", "exception") if name in entry}
        return json.dumps(entry | texts, default=str)


def _log_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        name = failure.thread and failure.thread.name
        logging.getLogger("sp").error("the thread %s failed", name, exc_info=failure.exc_value)


def configure(as_json: bool, level: str) -> None:
    """JSON takes in every logger, warning and thread. Text gives way to a script's set-up."""
    ours, handler = logging.getLogger("sp"), logging.StreamHandler()
    ours.setLevel(level.upper())
    if as_json:
        handler.setFormatter(JsonFormatter())
        logging.root.addHandler(handler)
        logging.captureWarnings(True)
        # With a handler in place, the script's `basicConfig(level=...)` does nothing.
        logging.getLogger("__main__").setLevel(level.upper())
        threading.excepthook = _log_thread_failure
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        handler.addFilter(lambda _: ours.handlers == [handler] and not logging.root.handlers)
        ours.addHandler(handler)
