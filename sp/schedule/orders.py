"""What a scheduler tells its `sp run`, and what it hears back. Both outlast the scheduler."""

from pathlib import Path

import msgspec

from sp.disk import replacing

_OUTCOME = "outcome.json"


class Orders(msgspec.Struct):
    """In the variable `SP_SCHEDULE_ORDERS`."""

    folder: str
    #: The descriptor of the lock that shows the run to be live.
    lock: int
    #: The parameters that have the run's time.
    dated: list[str]
    #: That of `--name`, which sets its checkpoint folders apart.
    name: str | None
    #: The local files that the schedule watches.
    patterns: list[str]


class Outcome(msgspec.Struct):
    #: Why it failed, in words that may be sent anywhere. `None` if it did not.
    failure: str | None = None
    #: Whether a signal ended it before its work was done.
    was_stopped: bool = False

    def leave_in(self, folder: Path) -> None:
        with replacing(folder / _OUTCOME) as file:
            file.write(msgspec.json.encode(self))


def outcome_in(folder: Path) -> Outcome | None:
    try:
        return msgspec.json.decode((folder / _OUTCOME).read_bytes(), type=Outcome)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def forget_outcome(folder: Path) -> None:
    (folder / _OUTCOME).unlink(missing_ok=True)
