"""Runs a task in the project's own environment, `.venv`, which it makes first if need be.

python3 scripts/dev.py example
python3 scripts/dev.py install
python3 scripts/dev.py test [PYTEST OPTIONS]
python3 scripts/dev.py lint
python3 scripts/dev.py servers
python3 scripts/dev.py bench [OPTIONS]
python3 scripts/dev.py soak [OPTIONS]
python3 scripts/dev.py chaos [OPTIONS]
python3 scripts/dev.py fuzz [TARGETS] [OPTIONS]
"""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = ROOT / ".venv/bin"
TOOLS = "[test,lint]"
SERVERS = "kafka", "apicurio", "azurite"
#: The extras that each task needs, and its commands.
TASKS = {
    "example": ("", ["sp run examples/aircraft.py"]),
    "install": (TOOLS, []),
    "test": (TOOLS, ["pytest -q -n 4 --dist loadgroup"]),
    "lint": (TOOLS, ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "servers": (TOOLS, [f"python -m tests.servers.{name}" for name in SERVERS]),
    "bench": (TOOLS, ["python -m benchmarks.run"]),
    "soak": (TOOLS, ["python -m benchmarks.soak"]),
    "chaos": (TOOLS, ["python -m benchmarks.chaos"]),
    "fuzz": (TOOLS, ["python -m benchmarks.fuzz"]),
}


def install(extras: str) -> None:
    if not (BIN / "uv").exists():
        venv.create(BIN.parent, with_pip=True)
        run("pip", "install", "--quiet", "uv")  # It installs the rest in a fraction of pip's time.
    project, stamp = (ROOT / "pyproject.toml").read_text(), BIN.parent / f"installed{extras}"
    if not stamp.exists() or stamp.read_text() != project:
        print(f"Installing .{extras} into {BIN.parent}", file=sys.stderr)
        add = "uv", "pip", "install", "--quiet", "--python", str(BIN / "python")
        run(*add, "--editable", f".{extras}")
        if extras == TOOLS:
            run(*add, "--no-deps", "fakesnow==0.12.1")  # It asks for another sqlglot than ours.
        stamp.write_text(project)


def run(program: str, *arguments: str) -> None:
    if status := subprocess.run([BIN / program, *arguments], cwd=ROOT).returncode:
        sys.exit(status)


def main(task: str = "", *arguments: str) -> None:
    if task not in TASKS:
        sys.exit(__doc__)
    extras, commands = TASKS[task]
    install(extras)
    for command in commands:
        run(*command.split(), *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
