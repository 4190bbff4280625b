"""What a worker logs, as the driver's handlers get it."""

import logging
import pickle
import threading

from sp.cluster.relays import Journalist


def pay(logger):
    try:
        int("ten")
    except ValueError:
        logger.exception("%d%% of %s", 10, "it", extra={"user": "u1", "lock": threading.Lock()})


def test_a_record_keeps_its_place_its_extras_and_its_exception(caplog):
    on_worker = logging.Logger("shop")
    on_worker.addHandler(journalist := Journalist())
    pay(on_worker)
    (line,) = pickle.loads(pickle.dumps(journalist.take()))
    line.log(3)
    pay(logging.getLogger("shop"))
    relayed, direct = caplog.records
    for field in "name", "levelno", "pathname", "lineno", "funcName", "user":
        assert getattr(relayed, field) == getattr(direct, field)
    assert relayed.getMessage() == "worker 3: 10% of it"
    assert "lock" in relayed.lock
    assert repr(relayed.exc_info[1]) == repr(direct.exc_info[1])
    assert "in pay" in logging.Formatter().format(relayed)
