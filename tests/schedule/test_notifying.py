from pathlib import Path

import pytest

import sp
from sp.params import values
from sp.schedule import notifier, reasons
from sp.schedule.arrivals import Arrivals
from sp.schedule.calendars import now
from sp.schedule.memory import Notice
from sp.schedule.notifier import Notifier
from tests.mail.support import text
from tests.schedule.support import UTC, every
from tests.servers.smtp import Smtp
from tests.servers.web import Reply, WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def smtp(tmp_path):
    with Smtp(tmp_path, security=None, login=False) as server:
        sp.connections.add("post", server.url, sender="sp@example.com", tls="false")
        yield server


def delivered(bench):
    bench.settle()
    bench.until(lambda: not bench.memory.unsent)


def test_only_the_last_failed_try_is_told_of_by_email_and_webhook(bench, smtp, web):
    sp.connections.add("chat", f"{web.url}/hooks/abc", token="t0ken-of-the-chat")
    both = Notifier("app", UTC, ["ops@example.com"], "post", ["chat"])
    delivered(bench.start(every("1h"), "[ -e mended ]", notifier=both, retries=1))
    assert not web.asked
    bench.clock.advance("1m")
    delivered(bench)
    Path("mended").touch()
    bench.clock.advance("1h")
    delivered(bench)
    (message,), (request,) = smtp.messages, web.asked
    assert message["Subject"] == "sp: app failed (Tue 2030-01-01 00:00:00 UTC)"
    assert "it exited with 1" in text(message)
    assert (request.path, request.headers["authorization"]) == (
        "/hooks/abc",
        "Bearer t0ken-of-the-chat",
    )
    assert request.json | {"host": ""} == {
        "text": "app failed (Tue 2030-01-01 00:00:00 UTC)",
        "schedule": "app",
        "event": "failed",
        "time": "2030-01-01T00:00:00+00:00",
        "reason": "it exited with 1",
        "host": "",
    }


def test_names_and_reasons_stay_text(smtp):
    name, reason = "a{host}\r\nBcc: x@example.com", "<b>{text}</b>\n.\nQUIT"
    assert Notifier(name, UTC, ["ops@example.com"], "post").send(Notice(now(), "failed", reason))
    (message,) = smtp.messages
    assert message.recipients == ["ops@example.com"]
    assert message["Subject"].startswith("sp: a{host} ")
    assert reason in text(message)


def test_a_destination_that_refuses_stops_neither_the_others_nor_the_schedule(
    bench, smtp, web, caplog
):
    web.answer = lambda asked: Reply(404)
    both = Notifier("app", UTC, ["ops@example.com"], "post", [f"{web.url}/T0/s3cret-path"])
    delivered(bench.start(every("1h"), "false", notifier=both))
    assert len(smtp.messages) == 1
    assert "was not sent" in caplog.text and "s3cret-path" not in caplog.text
    assert len(bench.settle("1h")) == 2
    delivered(bench)


def test_runs_go_on_while_a_notice_waits_and_it_outlasts_a_restart(bench, web, monkeypatch):
    monkeypatch.setattr(notifier, "AT_A_STOP", 0)
    web.answer = lambda asked: Reply(503)
    bench.start(every("1h"), "false", notifier=Notifier("app", UTC, webhooks=[web.url])).settle()
    assert len(bench.settle("1h")) == 2
    bench.start(every("1h"), notifier=Notifier("app", UTC, webhooks=[web.url]))
    web.asked.clear()
    web.answer = lambda asked: Reply()
    delivered(bench)
    assert [each.json["time"][11:16] for each in web.asked] == ["00:00", "01:00"]


def test_a_destination_that_is_never_ready_is_given_up(smtp, monkeypatch, caplog):
    monkeypatch.setattr(notifier, "PATIENCE", 0.1)
    smtp.answers["MAIL"] = ["451 later"] * 1000
    assert not Notifier("app", UTC, ["ops@example.com"], "post").send(Notice(now(), "failed"))
    assert "the email was not sent" in caplog.text


def test_files_that_cannot_be_listed_for_long_are_told_of_once(bench, web):
    Path("in").symlink_to("/dev/null")
    bench.start(Arrivals(["in"], None, "1s", UTC), notifier=Notifier("a", UTC, webhooks=[web.url]))
    for wait, told in [("0s", 0), ("9m", 0), ("1m", 1), ("1h", 1)]:
        bench.clock.advance(wait)
        delivered(bench)
        assert len(web.asked) == told
    assert web.asked[0].json["event"] == "cannot look for files"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emails": ["ops@example.com"]}, "go together"),
        ({"emails": ["ops"], "smtp": "post"}, "ops"),
        ({"emails": ["ops@example.com"], "smtp": "bare"}, "needs a sender"),
        ({"webhooks": ["post"]}, "one to http://"),
        ({"webhooks": ["http://[x"]}, "URL"),
        ({"webhooks": ["chat"]}, "no connection 'chat'"),
    ],
)
def test_a_slip_is_refused_at_the_start(options, message):
    sp.connections.add("post", "smtp://127.0.0.1:1", sender="sp@example.com")
    sp.connections.add("bare", "smtp://127.0.0.1:1")
    with pytest.raises(sp.Error, match=message):
        Notifier("app", UTC, **options)


def test_a_reason_has_no_secret(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "of-the-environment")
    sp.connections.add("shop", "https://127.0.0.1", token="of-a-connection")
    monkeypatch.setattr(values, "secrets", {"of-a-parameter"})
    error = sp.DataError(
        "of-the-environment, of-a-connection, of-a-parameter and mysql://ann:of-a-url@db/shop"
    )
    assert reasons.reason_of(error) == "***, ***, *** and mysql://db/shop"
    with pytest.raises(ValueError) as caught:
        int("a password in the code")
    line = caught.tb.tb_lineno
    assert reasons.reason_of(caught.value) == (
        f"ValueError at test_notifying.py, line {line}; its message is in the log"
    )
