"""The Ray that `sp run --workers` starts for itself, and what must travel to its workers."""

import json
import os
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from signal import SIGINT, SIGKILL, SIGTERM

import pytest

from tests.cluster.drivers import Driver
from tests.operations.support import exported
from tests.servers.common import MissingServer, skip_or_fail
from tests.servers.ray import on_loopback
from tests.support import eventually, python, script

APP = """
    import dataclasses, json, logging, os, shutil, msgspec
    import ray  # Before sp has had its say.
    from rates.euro import converted

    sp.on_setup(lambda: shutil.rmtree("rates"))  # As on another machine.
    logging.basicConfig(level="INFO", format="%(name)s said %(message)s")
    SIGN = sp.param("sign", default="?")

    class Order(msgspec.Struct):
        user: str
        cost: int

    @dataclasses.dataclass
    class Receipt:
        text: str
        process: int
        home: str

    def spend(total, order):
        total += converted(order.cost)
        logging.getLogger("shop").info("%s has paid", order.user)
        logging.getLogger("shop").debug("nobody asked")
        return total, Receipt(f"{order.user} {total}{SIGN}", os.getpid(), os.environ["HOME"])

    run = sp.run(
        sp.read.from_callback("in")
        | sp.scan(spend, key="user", state=0, name="spent")
        | sp.write.to_json("out.jsonl"),
        checkpoint="state",
        checkpoint_interval="1h",
    )

    @dataclasses.dataclass
    class Latecomer:
        user: str
        cost: int

    from sp.console.logs import kept

    kept().listen(600)
    run.publish("in", [(Order, Latecomer)[n % 2](f"u{n}", n) for n in range(20)])
    sp.state.get("spent", {"key": "u1"})
    open("console.json", "w").write(json.dumps(kept().latest(run.name, "spent")))
    open("ready", "w").close()
"""


@pytest.fixture
def driver(tmp_path):
    try:
        variables = on_loopback(tmp_path / "home")
    except MissingServer as missing:
        skip_or_fail(missing)
    Path("rates").mkdir()
    script("RATE = sp.param('rate', default=1)", "rates/today.py")
    script("from .today import RATE\ndef converted(cost): return cost * RATE", "rates/euro.py")
    flags = "--workers", 2, "--param", "rate=3", "--param", "sign=!"
    with Driver(*flags, script=script(APP), **variables, TMPDIR=str(tmp_path)) as driver:
        eventually(lambda: Path("ready").exists() or driver.process.poll() is not None, 150)
        assert driver.process.poll() is None
        yield driver


def dashboard_of(driver):
    """The process that would report: its flags, and its environment."""
    ((process, command),) = (each for each in driver.processes.items() if "dashboard.py" in each[1])
    words = [*command.split(), *Path(f"/proc/{process}/environ").read_text().split("\0")]
    return dict(word.split("=", 1) for word in words if "=" in word)


def assert_nothing_is_left(driver, dashboard):
    eventually(lambda: not driver.processes, 30)  # By themselves, some would go after a minute.
    assert not Path(dashboard["HOME"]).exists()


def assert_committed():
    receipts = list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    assert {each["text"] for each in receipts} == {f"u{n} {3 * n}!" for n in range(20)}
    assert len({each["process"] for each in receipts}) == 2
    assert {each["home"] for each in receipts} == {str(Path("home").resolve())}
    assert exported("spent") == {f"u{n}": 3 * n for n in range(20)}


def assert_the_workers_logged(driver):
    shown = [line["text"] for line in json.loads(Path("console.json").read_text())]
    assert {text.partition(": ")[0] for text in shown} == {"worker 1", "worker 2"}
    assert sorted(text.split()[2] for text in shown) == sorted(f"u{n}" for n in range(20))
    assert [driver.log.count(f"shop said {text}") for text in shown] == [1] * 20
    assert "nobody asked" not in driver.log


def addresses_of(processes):
    """Both ends of their sockets, except the far end of those that have none."""
    own = set()
    for process in processes:
        for file in Path(f"/proc/{process}/fd").glob("*"):
            with suppress(OSError):
                own.add(os.readlink(file))
    for table in Path("/proc/net").glob("[tu][cd]p*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{fields[9]}]" in own:
                for end in fields[1:2] if fields[2].endswith(":0000") else fields[1:3]:
                    raw = bytes.fromhex(end.partition(":")[0])
                    words = (raw[at : at + 4][::-1] for at in range(0, len(raw), 4))
                    address = ip_address(b"".join(words))
                    yield getattr(address, "ipv4_mapped", None) or address


def test_it_stays_on_loopback_needs_a_token_and_ends_with_sigterm(driver, tmp_path):
    addresses = list(addresses_of(driver.processes))
    assert len(addresses) > 10
    assert all(address.is_loopback for address in addresses), addresses

    dashboard = dashboard_of(driver)
    home, log = Path(dashboard["HOME"]), Path(dashboard["--log-dir"], "dashboard.log")
    eventually(lambda: "Usage reporting is disabled" in log.read_text())
    assert home != tmp_path / "home"
    assert (home / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert log.is_relative_to(home)
    assert home.stat().st_mode & 0o077 == 0

    address = dashboard["--gcs-address"]
    ask = f"import ray; ray._raylet.GcsClient({address!r}).internal_kv_keys(b'', None)"
    without_token = on_loopback(tmp_path / "stranger") | {"RAY_AUTH_MODE": "disabled"}
    stranger = python("-c", ask, env=os.environ | without_token)
    assert "AuthenticationError" in stranger.stderr

    assert driver.end(SIGTERM) == 0
    assert "SIGTERM received" not in driver.log
    assert_the_workers_logged(driver)
    assert_committed()
    assert_nothing_is_left(driver, dashboard)


def test_ctrl_c_commits_though_a_terminal_sends_it_to_every_process(driver):
    dashboard = dashboard_of(driver)
    os.killpg(driver.process.pid, SIGINT)
    assert driver.end() == 128 + SIGINT
    assert_committed()
    assert_nothing_is_left(driver, dashboard)


@pytest.mark.long
def test_sigkill_leaves_no_process(driver):
    dashboard = dashboard_of(driver)
    assert driver.end(SIGKILL) == -SIGKILL
    assert_nothing_is_left(driver, dashboard)


def test_an_address_with_no_cluster_is_refused_at_once(nobody, tmp_path):
    app = script("sp.run(sp.read.from_iterable([1]) | sp.write.to_console())")
    flags = "--workers", 1, "--ray", nobody
    with Driver(*flags, script=app, **on_loopback(tmp_path / "home")) as driver:
        assert driver.end() == 1
        assert f"cannot join the Ray cluster at {nobody}" in driver.log
