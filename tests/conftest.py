import gc
import os
import signal
import socket
import sys

import pytest

import sp
from sp import secrecy
from tests.servers.common import MissingServer, skip_or_fail
from tests.servers.kafka import KafkaBroker

# A shell's background job ignores Ctrl-C, and so would the processes that tests send it to.
signal.signal(signal.SIGINT, signal.default_int_handler)
pytest.register_assert_rewrite(
    "tests.connectors.contract",
    "tests.flights",
    "tests.mail.support",
    "tests.operations.support",
    "tests.support",
    "tests.table.support",
    "tests.time.support",
)

# Without these, cloud clients ask metadata addresses for credentials.
ON_LOOPBACK = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    # A test that forgets an endpoint reaches a closed port of this machine, not a cloud.
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:0",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "no_proxy": "127.0.0.1",
}
# Set on import, since gcsfs reads some of them on its own import, and forked processes inherit.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(ON_LOOPBACK)


def pytest_collection_finish():
    gc.freeze()  # Or every full collection searches all the libraries that the tests import.


@pytest.fixture(autouse=True)
def own_folder_and_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(secrecy, "_known", {})
    digits = sys.get_int_max_str_digits()  # `sp state` lifts the limit for its process.
    yield
    sp.teardown()
    sys.set_int_max_str_digits(digits)


@pytest.fixture(autouse=True)
def connection_store(tmp_path, monkeypatch):
    """Each test has its own file of connections, and cannot reach the system keyring."""
    path = tmp_path / ".config" / "connections"
    monkeypatch.setenv("SP_CONNECTIONS", str(path))
    monkeypatch.setenv("SP_CONNECTIONS_KEY", "a key that is good for tests only")
    monkeypatch.delenv("SP_CONNECTIONS_KEY_FILE", raising=False)
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
    return path


@pytest.fixture
def clock():
    with sp.testing.FakeClock() as fake:
        yield fake


@pytest.fixture
def nobody():
    """A loopback address that is held, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture(scope="session")
def session_broker(tmp_path_factory):
    """For the tests of the xdist group "kafka"."""
    from tests.kafka.cluster import Cluster

    try:
        broker = KafkaBroker(tmp_path_factory.mktemp("kafka"), secure=True)
    except MissingServer as missing:
        skip_or_fail(missing)
    with broker:
        Cluster(broker.address).warm_up()
        yield broker
