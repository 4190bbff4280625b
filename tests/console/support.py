import asyncio
import threading
from contextlib import closing, contextmanager

import sp
from sp.console.app import Console
from sp.console.script import Script
from sp.console.trial import Task
from sp.service import http, ports
from sp.service.access import Access


def spend(total, order):
    total += 100 // order["items"]
    return total, {"user": order["user"], "spent": total}


def shop(**options):
    """An order of no items fails, and one of fewer is refused."""
    checked = sp.read.from_callback("orders", name="orders") | sp.where(
        lambda order: order["items"] >= 0, name="checked"
    )
    return sp.run(
        checked
        | sp.scan(spend, key="user", state=0, name="spent")
        | sp.write.to_caller(name="out"),
        checked["rejected"] | sp.write.to_variable("refused", name="refused"),
        **options,
    )


def order(user="ada", items=1):
    return {"user": user, "items": items}


def api(client, path, **query):
    method = "POST" if path in ("replay", "test") else "GET"
    answer = client.request(method, f"/console/api/{path}", params=query)
    assert answer.status_code == 200, answer.text
    return answer.json()


def texts(rows):
    return [{cell.column: cell.text for cell in row.cells} for row in rows]


@contextmanager
def console_of(script, *command_line, seconds=120, **flags):
    """What `sp console` serves, on a thread of this process. Yields its address."""
    flags = {"test_rows": 1000, "test_wait": "50ms", **flags}
    access, listener = Access.of(None, "1MB"), ports.listen("127.0.0.1", 0)
    loop, closed = asyncio.new_event_loop(), asyncio.Event()
    url = ports.console_url(listener)
    with closing(Script(Task(script, [*command_line, script], flags, seconds))) as source:
        serve = http.serve(listener, access, closed, Console(access, source))
        thread = threading.Thread(target=loop.run_until_complete, args=[serve])
        thread.start()
        try:
            yield url
        finally:
            loop.call_soon_threadsafe(closed.set)
            thread.join()
            loop.close()
