"""The Dockerfile's own commands, under a temporary root, beside brokers set up as in Compose."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from string import Template

import httpx
import pytest
import yaml

import sp
from tests.kafka.cluster import Cluster
from tests.mqtt.clients import send
from tests.servers.common import MissingServer, free_ports, skip_or_fail
from tests.servers.kafka import KafkaBroker
from tests.servers.mosquitto import Mosquitto
from tests.support import eventually

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
_, STATEFUL_SET = yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text())
(CONTAINER,) = STATEFUL_SET["spec"]["template"]["spec"]["containers"]
ORDER, TOKEN = '{"user": "a", "cost": 5}', "only-a-test"


class Image:
    """Both stages share the root, and all runs as the present user."""

    def __init__(self, root):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}
        self.environment["PATH"], self.last = path, {}
        self.environment["PIP_COMPILE"] = "false"  # It would take longer than all the rest.
        text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", " ")
        text = re.sub(r"(?<![\w.])/(?=src|opt|srv|var)", f"{root}/", text)
        text = re.sub(r"--owner \d+ --group \d+", "", text)
        for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
            self.last[instruction] = rest
            if instruction == "COPY" and not rest.startswith("--from"):
                self._copy(*rest.split())
            elif instruction == "RUN":
                subprocess.run(rest, shell=True, check=True, env=self.environment)
            elif instruction == "ENV":
                pairs = Template(rest).substitute(self.environment).split()
                self.environment.update(pair.split("=", 1) for pair in pairs)

    def _copy(self, *paths):
        Path(target := paths[-1]).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / path for path in paths[:-1]):
            if source.is_dir():
                shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy(source, target)

    @contextmanager
    def started(self, instruction):
        command = json.loads(self.last[instruction].removeprefix("CMD "))
        with subprocess.Popen(command, env=self.environment, cwd=self.last["WORKDIR"]) as process:
            try:
                yield process
            finally:
                process.kill()

    def is_healthy(self):
        with self.started("HEALTHCHECK") as check:
            return check.wait() == 0


class ComposeKafka(KafkaBroker):
    def _settings(self):
        given = SERVICES["kafka"]["environment"].items()
        settings = {k.removeprefix("KAFKA_").lower().replace("_", "."): str(v) for k, v in given}
        return {
            key: value.replace("kafka:9092", self.address).replace("kafka:9093", self._controller)
            for key, value in settings.items()
        } | {"log.dirs": self.folder / "data"}


@pytest.fixture
def brokers(tmp_path):
    lines = (ROOT / "deploy/mosquitto.conf").read_text().splitlines()
    settings = dict(line.split(" ", 1) for line in lines)
    del settings["listener"], settings["persistence_location"]
    try:
        made = ComposeKafka(tmp_path / "kafka"), Mosquitto(tmp_path / "mosquitto", **settings)
    except MissingServer as missing:
        skip_or_fail(missing)
    with ExitStack() as stack:
        yield [stack.enter_context(broker) for broker in made]


def passes(url, probe):
    try:
        return httpx.get(url + CONTAINER[probe]["httpGet"]["path"], trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.mark.timeout(600)
@pytest.mark.long
def test_the_image_installs_serves_stops_and_carries_on(brokers, tmp_path):
    (kafka, mosquitto), (port,) = brokers, free_ports(1)
    cluster, image, url = Cluster(kafka.address), Image(tmp_path), f"http://127.0.0.1:{port}"
    orders, totals = cluster.topic(name="orders"), cluster.topic(name="totals")
    given = {"KAFKA_BROKERS": kafka.address, "MQTT_BROKER": mosquitto.address, "SP_TOKEN": TOKEN}
    assert {*given} == {*SERVICES["app"]["environment"]} == {e["name"] for e in CONTAINER["env"]}
    volume = tmp_path / CONTAINER["volumeMounts"][0]["mountPath"].lstrip("/")
    assert Path(image.environment["SP_CHECKPOINT"]).parent == volume
    assert int(image.environment["SP_PORT"]) == CONTAINER["ports"][0]["containerPort"]
    image.environment |= given | {"SP_HOST": "127.0.0.1", "SP_PORT": str(port)}

    for count in (3, 6):
        assert not image.is_healthy()
        with image.started("CMD") as app, sp.connect(url, token=TOKEN) as service:
            eventually(lambda: app.poll() or passes(url, "readinessProbe"))
            assert passes(url, "startupProbe") and passes(url, "livenessProbe")
            assert image.is_healthy()
            cluster.send(orders, [ORDER])
            send(mosquitto, "orders/shop", [ORDER])
            service.publish("orders", json.loads(ORDER))
            eventually(lambda count=count: len(cluster.values(totals)) >= count)
            app.terminate()
            assert app.wait(60) == 0
    assert [json.loads(value)["spent"] for value in cluster.values(totals)] == [*range(5, 35, 5)]
