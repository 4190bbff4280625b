"""What can be said of the RayJob without a cluster."""

import shlex
from pathlib import Path

import yaml

from sp.cli.run import run
from tests.deploy.test_linters import DEPLOY, lint
from tests.servers.ray import PINNED

JOB = yaml.safe_load((DEPLOY / "rayjob.yaml").read_text())["spec"]
CLUSTER = JOB["rayClusterSpec"]
HEAD, (WORKERS,) = CLUSTER["headGroupSpec"], CLUSTER["workerGroupSpecs"]


def test_its_pods_are_valid():
    assert HEAD["template"] == WORKERS["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, **HEAD["template"]}
    for text, status in [(right := yaml.dump(pod), 0), (right.replace("envFrom", "from"), 1)]:
        Path("pod.yaml").write_text(text)
        assert lint("kubernetes-validate --strict pod.yaml").returncode == status


def test_sp_takes_the_entrypoint_and_the_cluster_has_room_for_its_workers():
    program, verb, *arguments = shlex.split(JOB["entrypoint"].replace("/srv/app", str(DEPLOY)))
    assert (program, verb) == ("sp", "run")
    flags = run.make_context("run", arguments).params
    (container,) = WORKERS["template"]["spec"]["containers"]
    assert flags["ray"] == "auto"
    assert flags["workers"] == WORKERS["minReplicas"] * int(container["resources"]["limits"]["cpu"])
    assert CLUSTER["rayVersion"].startswith(PINNED)


def test_every_pod_has_the_backup_and_reports_nothing():
    for group in (HEAD, WORKERS):
        (container,) = group["template"]["spec"]["containers"]
        variables = {each["name"]: each["value"] for each in container["env"]}
        assert variables["SP_BACKUP"].startswith("s3://")
        assert variables["RAY_USAGE_STATS_ENABLED"] == "0"
        assert variables["RAY_USAGE_STATS_REPORT_URL"] == "disabled://"
