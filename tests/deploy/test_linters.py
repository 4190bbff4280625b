"""Each file passes a linter, which is also shown to fail it once it is spoiled."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

DEPLOY, PROGRAMS = Path(__file__).parents[2] / "deploy", Path(sys.executable).parent


def lint(command):
    words, path = command.split(), f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
    if not shutil.which(words[0], path=path):
        pytest.skip(f"{words[0]} is missing; docs/deploy.md says where it comes from")
    environment = {"PATH": path, "HOME": os.getcwd(), "SP_TOKEN": "only-a-test"}
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def copy_and_spoil(name, right, wrong):
    text = (DEPLOY / name).read_text().replace("ExecStart=/opt/sp/bin", f"ExecStart={PROGRAMS}")
    for folder, content in [("right", text), ("wrong", text.replace(right, wrong))]:
        Path(folder).mkdir(exist_ok=True)
        Path(folder, name).write_text(content)


@pytest.mark.parametrize(
    ("name", "command", "right", "wrong"),
    [
        ("kubernetes.yaml", "kubernetes-validate --strict {}", "livenessProbe", "lifeProbe"),
        ("compose.yaml", "docker-compose --file {} config", "state:/var", "stale:/var"),
        ("spending.service", "systemd-analyze verify --recursive-errors=no {}", "KillMode", "Kill"),
    ],
)
def test_a_file_is_valid(name, command, right, wrong):
    copy_and_spoil(name, right, wrong)
    result = lint(command.format(f"right/{name}"))
    assert result.returncode == 0, result.stdout + result.stderr
    assert lint(command.format(f"wrong/{name}")).returncode == 1


def test_trivy_finds_nothing_unsafe():
    copy_and_spoil("Dockerfile", "USER 10001:10001", "USER root")
    copy_and_spoil("ray.Dockerfile", "USER 10001:10001", "USER root")
    copy_and_spoil("kubernetes.yaml", "Filesystem: true", "Filesystem: false")
    # These two ask for a namespace and a registry, which are the user's to choose.
    Path(".trivyignore").write_text("KSV-0110\nKSV-0125\n")
    offline = "--skip-check-update --skip-version-check --disable-telemetry"
    results = json.loads(lint(f"trivy config {offline} --format json .").stdout)["Results"]
    faulty = {
        each["Target"]: each["Misconfigurations"] for each in results if "Misconfigurations" in each
    }
    spoiled = "Dockerfile", "ray.Dockerfile", "kubernetes.yaml"
    assert {*faulty} == {f"wrong/{name}" for name in spoiled}, faulty
