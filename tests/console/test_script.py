"""`sp console`, without a browser."""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from click.testing import CliRunner

import sp
from sp.cli import main
from tests.console.support import api, console_of, order, shop
from tests.servers.common import free_ports
from tests.service.support import client_of, program, sp_run
from tests.support import eventually, script

SOURCE = 'sp.read.from_callback("orders", name="orders")'


@contextmanager
def showing(*arguments, **options):
    with (
        console_of(*arguments, **options) as url,
        client_of(url.removesuffix("/console/")) as client,
    ):
        client.headers["Sp-Console"] = "1"
        yield client


def settled(client):
    def status():
        found = api(client, "status")
        return found["phase"] not in ("loading", "testing") and found

    return eventually(status)


@pytest.mark.parametrize(
    ("source", "seconds", "error"),
    [
        ("import os; os._exit(3)", 120, "app.py ended its process with the status 3"),
        ("import time; time.sleep(600)", 0.05, "app.py did not get to sp.run in 0.05 s"),
        ("input()", 120, "EOFError: EOF when reading a line\nat app.py, line 2"),
        ("pass", 120, "app.py ended without calling sp.run(...)"),
    ],
)
def test_a_script_that_never_runs_is_a_failure_of_its_own(source, seconds, error):
    with showing(script(source), seconds=seconds) as client:
        assert error in settled(client)["error"]


def test_it_follows_the_scripts_modules_and_takes_its_parameters():
    Path("steps.py").write_text("NAME = (")
    source = f"""
        import steps
        sp.run({SOURCE} | sp.write.to_caller(name=steps.NAME + sp.param("end")))
    """
    with showing(script(source), "--param=end=!") as client:
        assert "steps.py, line 1" in settled(client)["error"]
        Path("steps.py").write_text("NAME = 'mended'")
        assert settled(client)["error"] is None
        assert [node["name"] for node in api(client, "graph")["nodes"]] == ["orders", "mended!"]
    assert sorted(os.listdir()) == ["app.py", "steps.py"]


def test_it_shows_the_folder_and_leaves_a_replay_for_the_next_start():
    with shop(checkpoint="state"), suppress(ZeroDivisionError):
        sp.publish("orders", [order(), order("bo", 0)])
    source = f'sp.run({SOURCE} | sp.write.to_caller(), checkpoint="state")'
    with showing(script(source)) as client:
        assert settled(client)["live"] is None
        assert api(client, "history")["runs"][0]["read"] == 2
        state = api(client, "state", node="spent", key="ada")
        assert (state["keys"], state["value"]["text"]) == (["ada", "bo"], "100")
        found = api(client, "letters")
        assert found["letters"][0]["data"] == "{'user': 'bo', 'items': 0}"
        assert api(client, "replay", below=found["below"]) == {"waits_for": "the next start"}
        shop(checkpoint="state").stop()
        assert [letter["number"] for letter in api(client, "letters")["letters"]] == [1]


def test_the_command_points_to_the_console_of_the_live_run():
    run_port, port = free_ports(2)
    app = script(f"sp.run({SOURCE} | sp.write.to_caller())")
    command = ["-m", "sp", "console", app, "--port", port, "--workers", 2]
    with (
        program(*command, port=port, path="/console/") as process,
        sp_run(app, run_port),
        client_of(f"http://127.0.0.1:{port}") as client,
    ):
        assert settled(client)["live"] == {"console": f"http://127.0.0.1:{run_port}/console/"}
        assert api(client, "graph")["nodes"][-1]["where"] == "the driver"
        assert client.get("/").headers["location"] == "console/"
        assert client.post("/console/api/test").status_code == 403  # As a form would send it.
    assert process.returncode == 143


def test_the_command_is_not_exposed_without_a_token():
    result = CliRunner().invoke(main, ["console", script("pass"), "--host", "0.0.0.0"])
    assert result.exit_code == 1 and "needs a token" in result.output
