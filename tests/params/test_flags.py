from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from sp.cli.flags import passed_on, script_and_arguments
from tests.commands import sp_command
from tests.support import script

APP = """
    from datetime import date
    from settings import REGION
    day = sp.param("day", type=date, help="The day to load.")
    open("ran", "w").close()
    sp.run(sp.read.from_iterable([f"{day} {REGION}"]) | sp.write.to_json(f"{day}.jsonl"))
"""
SETTINGS = """
    from sp import param as setting
    REGIONS = ["eu", "us"]
    REGION = setting("region", default="eu", choices=REGIONS)
    KEY = setting("key", default="built-in-key", secret=True)
"""


@pytest.fixture(autouse=True)
def app():
    script(APP), script(SETTINGS, "settings.py")


def test_the_flag_wins_over_the_variable():
    variables = {"SP_PARAM_DAY": "2024-01-01", "SP_PARAM_REGION": "us"}
    sp_command("run", "app.py", "--param", "day=2024-02-02", **variables)
    assert [path.read_text() for path in Path().glob("*.jsonl")] == ['"2024-02-02 us"\n']
    assert "to_json(2024-03-03.jsonl)" in sp_command("explain", "app.py", "-p", "day=2024-03-03")


def test_the_flag_wins_over_the_script_and_check_says_what_changed():
    script("""
        pipeline = lambda: sp.read.from_iterable([sp.param("n", default=1)]) | sp.write.to_console()
        sp.run(pipeline, params={"n": 2}, checkpoint=True)
    """)
    assert "\n3\n" in sp_command("run", "app.py", "-p", "n=3")
    assert "'n' was 3, and is now 4" in sp_command("check", "app.py", "-p", "n=4")


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["day=2024-01-01", "regoin=us"], 1, "'regoin', which --param sets; did you mean 'region'"),
        (["dya=2024-01-01"], 1, "Is 'dya' meant for it?"),
        (["day=2024-13-01"], 1, "'day' cannot be '2024-13-01', from --param"),
        (["day"], 2, "NAME=VALUE"),
        (["day=2024-01-01", "day=2024-01-02"], 2, "given twice"),
    ],
)
def test_slips_are_refused_before_anything_is_written(flags, status, message):
    assert message in sp_command("run", "app.py", *(f"--param={f}" for f in flags), status=status)
    assert not list(Path().glob("*.jsonl"))


def test_a_look_refuses_a_slip_but_not_a_parameter_that_comes_later():
    script("""
        sp.read.from_iterable(["looked"]).for_each(print)
        sp.run(sp.read.from_iterable([sp.param("later", default=1)]) | sp.write.to_console())
    """)
    assert "looked" not in sp_command("run", "app.py", "-p", "latter=2", status=1)
    assert sp_command("run", "app.py", "-p", "later=2", "-q") == "['looked']\n2\n"


def test_help_lists_parameters_and_runs_nothing():
    shown = sp_command("run", "app.py", "--help").partition("Parameters of app.py:")[2]
    assert [" ".join(line.split()) for line in shown.strip().splitlines()] == [
        "--param day=DATE The day to load. [required; env var: SP_PARAM_DAY]",
        "--param region=STR [one of: eu, us; default: eu; env var: SP_PARAM_REGION]",
        "--param key=STR [default: ***; secret; env var: SP_PARAM_KEY]",
    ]
    assert not Path("ran").exists()
    assert "--param" in sp_command("run", "--help")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_failure_shows_no_secret(log_format):
    script("""
        key = sp.param("key", secret=True)
        sp.run(sp.read.from_iterable([1]) | sp.each(lambda _: {}[key]) | sp.write.to_console())
    """)
    printed = sp_command("run", "app.py", "--log-format", log_format, status=1, SP_PARAM_KEY="k\\é")
    assert "KeyError: '***'" in printed and "é" not in printed and "u00e9" not in printed


def test_a_child_process_that_imports_the_module_gets_the_flag():
    script("""
        import settings, subprocess
        subprocess.run([sys.executable, "-c", "import settings; print(settings.REGION)"])
        sp.run(sp.read.from_iterable([]) | sp.write.to_console())
    """)
    assert sp_command("run", "app.py", "-qp", "region=us") == "us\n"


def test_a_command_can_pass_on_what_it_was_given():
    command = click.command()(script_and_arguments(lambda **_: print(*passed_on())))
    result = CliRunner().invoke(command, ["app.py", "-p", "a=b=c", "--", "-x"])
    assert result.output == "--param=a=b=c -- app.py -x\n"
