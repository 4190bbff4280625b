"""The page, in Chromium, against real runs."""

import logging
import os
import re
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from operator import or_
from pathlib import Path

import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect

import sp
from sp.engine import taps, watching
from sp.service.ports import listen
from tests.cluster.threads import ThreadCrew
from tests.console.support import console_of, order, shop
from tests.servers.chromium import chromium
from tests.servers.common import MissingServer, skip_or_fail
from tests.service.support import serving
from tests.support import script

pytestmark = pytest.mark.xdist_group("chromium")
expect.set_options(timeout=60_000)
MARKUP = '<img src=x onerror="document.title=1"><b>'


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright is open, its event loop is this thread's."""
    with ExitStack() as stack:
        try:
            yield stack.enter_context(chromium())
        except MissingServer as missing:
            skip_or_fail(missing)


@pytest.fixture
def page(browser, monkeypatch):
    """It fails the test if its code raises, breaks its policy or asks another host for anything."""
    monkeypatch.setattr(taps, "LINGER", 600)  # However slow the machine is.
    monkeypatch.setattr(watching, "_PATIENCE", 600)
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request", lambda to: to.url.startswith("http://127.0.0.1:") or faults.append(to.url)
        )
        yield page
    assert not faults


@pytest.fixture
def url(web):
    return f"{web.base_url}/console/"


def node(page, name):
    return page.locator("#cards").get_by_role("button", name=name, exact=True)


def tab(page, name):
    page.get_by_role("tab", name=re.compile(f"^{name}")).click()
    return page.get_by_role("tabpanel")


def overlaps(page):
    """The pairs of cards that cover each other."""
    boxes = page.locator(".card").evaluate_all(
        "all => all.map(c => c.getBoundingClientRect().toJSON())"
    )
    return [
        (a, b)
        for number, a in enumerate(boxes)
        for b in boxes[:number]
        if min(a["right"], b["right"]) > max(a["left"], b["left"])
        and min(a["bottom"], b["bottom"]) > max(a["top"], b["top"])
    ]


@contextmanager
def flowing(callback, data):
    done = threading.Event()

    def feed():
        while not done.wait(0.1):
            sp.publish(callback, data)

    feeder = threading.Thread(target=feed)
    feeder.start()
    try:
        yield
    finally:
        done.set()
        feeder.join()


def test_a_live_run_from_before_its_start_to_its_failure(page, url):
    page.goto(url)
    expect(page.get_by_role("heading", name="No run yet")).to_be_visible()
    run = shop(name="shop", checkpoint="state")
    expect(page.locator("#phase")).to_have_text("Running")
    expect(page.locator(".label")).to_have_text("rejected")
    node(page, "checked").click()
    expect(tab(page, "Data")).to_contain_text("No rows seen")

    with suppress(ZeroDivisionError):
        sp.publish("orders", [order(), order(items=4), order("bo", -1), order("cy", 0)])
    expect(node(page, "spent")).to_contain_text(re.compile("user, spent.*in 3out 2.*1 error"))
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["cy", "ada", "ada"])
    page.locator(".segments").get_by_role("button", name="rejected").click()
    expect(page.locator("tbody td:nth-child(2)")).to_have_text(["bo"])

    node(page, "spent").click()
    expect(tab(page, "Metadata").locator("dd")).to_contain_text(["str", "int", "spend", "user"])
    tab(page, "State").get_by_label("Key").fill("ada")
    page.keyboard.press("Enter")
    expect(page.locator(".value pre")).to_have_text("125")
    expect(tab(page, "Messages").locator(".line")).to_contain_text("dead letter from spent")
    expect(page.locator(".letter code")).to_have_text("{'user': 'cy', 'items': 0}")
    page.get_by_label("Replay letter 0").click()
    expect(page.get_by_role("tabpanel")).to_contain_text("Replayed 1 letter; 1 failed again")
    expect(page.locator(".letter small")).to_contain_text("#1")

    run.stop()
    shop(name="shop", checkpoint="state", on_error="stop")
    with suppress(ZeroDivisionError):
        sp.publish("orders", order(items=0))
    expect(page.get_by_role("alert")).to_contain_text("The run failed.ZeroDivisionError")
    expect(node(page, "spent")).to_contain_text(re.compile("in 1out 0.*failed"))
    expect(tab(page, "History").locator(".run .pill")).to_have_text(["Failed", "Stopped"])
    page.locator(".run").last.click()
    expect(node(page, "spent")).to_contain_text("in 3out 2")
    page.get_by_role("button", name="Back to the present").click()
    expect(node(page, "spent")).to_contain_text("in 1out 0")


def test_with_workers_a_node_says_where_it_runs_and_what_it_holds(page, url, monkeypatch):
    monkeypatch.setattr("sp.runs.workers.hire", ThreadCrew)
    sums = sp.window.count(10, key="user", agg={"items": "sum(items)"}, name="sums")
    pipeline = sp.read.from_callback("orders") | sums | sp.write.to_variable("out", name="out")
    with sp.run(pipeline, checkpoint="state", workers=2) as run:
        sp.publish("orders", [order(items=3), order(items=4)])
        run.checkpoint()
        page.goto(url)
        expect(node(page, "out").locator(".place")).to_have_text("driver")
        expect(node(page, "sums").locator(".place")).to_have_text("workers")
        node(page, "sums").click()
        expect(tab(page, "Metadata")).to_contain_text("the workers, by the key user")
        tab(page, "State").get_by_role("button", name="ada").click()
        expect(page.locator(".value td.number")).to_have_text(["10", "2", "7"])


def test_text_stays_text(page, url):
    def keep(_, row):
        logging.getLogger("sp").warning(MARKUP)
        if row["fails"]:
            raise ValueError(MARKUP)
        return MARKUP, row

    steps = sp.scan(keep, key=MARKUP, state=MARKUP, name=MARKUP) | sp.map(list, name="__proto__")
    sp.run(sp.read.from_callback("in") | steps | sp.write.to_caller(name="constructor"), name="<i>")
    page.goto(url)
    node(page, MARKUP).click()
    with suppress(ValueError):
        sp.publish("in", [{MARKUP: MARKUP, "fails": fails} for fails in (False, True)])
    for name, parts in [("Data", "td"), ("Metadata", "dd"), ("Messages", "b"), ("State", ".chip")]:
        expect(tab(page, name).locator(parts).filter(has_text=MARKUP).first).to_be_visible()
        assert page.locator("main img, b b, #title i").count() == 0
    assert page.title() == "<i> · sp console"
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")


def test_two_hundred_nodes_by_keyboard(page, url):
    def step(branch, number):
        work = (lambda n: sum(range(10**6)) and n) if (branch, number) == (7, 3) else abs
        return sp.map(work, name=f"step {branch}.{number}")

    source = sp.read.from_callback("in", name="in")
    branches = [reduce(or_, [step(b, n) for n in range(9)], source) for b in range(20)]
    sp.run([each | sp.write.to_variable(f"v{b}") for b, each in enumerate(branches)])
    with flowing("in", 1):
        page.goto(url)
        expect(page.locator(".card")).to_have_count(201)
        expect(page.locator(".card.slowest")).to_have_accessible_name("step 7.3")
        expect(page.locator(".throughput .trace")).to_be_attached()
        expect(page.locator(".age .trace")).to_be_attached()
        page.get_by_role("button", name="Share of time").click()
        expect(page.locator("tbody .name").first).to_have_text("step 7.3")
        page.keyboard.press("s")
    assert not overlaps(page)
    for key, name in [("Enter", "step 7.3"), ("ArrowRight", "step 7.4"), ("ArrowDown", "step 8.4")]:
        page.keyboard.press(key)
        expect(node(page, name)).to_be_focused()
        expect(node(page, name)).to_be_in_viewport(ratio=0.9)
    page.keyboard.press("/")
    page.keyboard.type("19.8\n")
    expect(node(page, "step 19.8")).to_be_in_viewport(ratio=0.9)
    expect(page.locator("#subject")).to_have_text("step 19.8")
    node(page, "step 19.8").press("2")
    expect(page.get_by_role("tab", selected=True)).to_have_text("Metadata")
    page.keyboard.press("0")
    for name in ("in", "to_variable(v0)", "to_variable(v19)"):
        expect(node(page, name)).to_be_in_viewport(ratio=0.9)
    before = node(page, "in").bounding_box()["x"]
    page.mouse.move(100, 300)
    page.mouse.down()
    page.mouse.move(200, 300, steps=2)
    assert node(page, "in").bounding_box()["x"] == pytest.approx(before + 100, abs=1)


def test_a_script_is_drawn_tested_and_drawn_again(page):
    Path("debts.csv").write_text("alternative,owed\nbase,250\nbase,90\ndraft,1\n")
    source = """
        debts = sp.read.from_csv("debts.csv") | sp.link(alternatives="base", name="base")
        month = sp.table.formula({"owed": "owed - 100"}, name="month")
        sp.run(debts | sp.loop(month, "owed > 0", name="repay") | sp.write.to_csv("out.csv"))
    """
    with console_of(script(source)) as url:
        page.goto(url)
        expect(node(page, "month")).to_contain_text("alternativeStringowedInt64")
        assert not overlaps(page)
        node(page, "base").click()
        expect(page.locator("#properties")).to_have_text("alternativesbase")
        page.locator(".label.back").click()
        expect(page.locator("#properties")).to_contain_text("owed > 0")

        page.get_by_role("button", name="Test run").click()
        expect(page.locator("tbody td:nth-child(3)")).to_have_text(["-50", "-10"])
        expect(node(page, "month")).to_contain_text("in 4out 4")
        assert sorted(os.listdir()) == ["app.py", "debts.csv"]

        script(source.replace("owed - 100", "owd - 100").replace('"month"', '"renamed"'))
        expect(page.get_by_role("alert")).to_contain_text("owd")
        expect(node(page, "renamed")).to_be_visible()
        script("oops(")
        expect(page.get_by_role("alert")).to_contain_text("SyntaxError")
        expect(node(page, "renamed")).to_be_visible()
    expect(page.locator("#phase")).to_have_text("Offline")


def test_the_token_is_asked_for_or_taken_from_the_fragment(page):
    shop()
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with serving("open+sesame") as client:
        page.goto(f"{client.base_url}/console/")
        page.get_by_label("Token").fill("wröng")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
        page.goto(f"{client.base_url}/console/#token=open+sesame")
        expect(node(page, "spent")).to_be_visible()
        page.reload()
        expect(node(page, "spent")).to_be_visible()
    assert "sesame" not in str([page.url, asked])


def test_under_a_prefix_in_a_narrow_dark_window_it_still_cannot_publish(page):
    run, api, listener = shop(), FastAPI(), listen("127.0.0.1", 0)
    api.mount("/stream", sp.service.app())
    server = uvicorn.Server(uvicorn.Config(api, log_config=None, loop="asyncio", ws="none"))
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
        page.set_viewport_size({"width": 360, "height": 700})
        page.emulate_media(color_scheme="dark")
        page.goto(f"http://127.0.0.1:{listener.getsockname()[1]}/stream/console")
        node(page, "checked").click()
        assert node(page, "checked").bounding_box()["y"] > node(page, "orders").bounding_box()["y"]
        for name in ("Metadata", "Messages", "History"):
            tab(page, name)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        expect(page.locator("#top")).to_have_css("background-color", "rgb(22, 26, 35)")
        page.get_by_label("Switch between light and dark").click()
        expect(page.locator("#top")).to_have_css("background-color", "rgb(255, 255, 255)")
        publish = "fetch('../publish/orders', {method: 'POST', body: '{}'}).then(r => r.status)"
        assert page.evaluate(publish) == 403
        assert run.report["orders"].rows_out == 0
    finally:
        server.should_exit = True
        thread.join()


def test_a_page_of_another_origin_gets_nothing(page, url):
    run = shop()
    with suppress(ZeroDivisionError):
        sp.publish("orders", order(items=0))
    with serving() as other:
        page.goto(f"{other.base_url}/healthz")
        page.evaluate(
            "to => fetch(to, {method: 'POST', mode: 'no-cors'}).catch(() => {})",
            f"{url}api/replay?below=9",
        )
        assert page.evaluate("to => fetch(to).then(() => 1, () => 0)", f"{url}api/status") == 0
    assert (run.engine.watch, run.engine.dead_letters.next_number) == (None, 1)
