"""One broker for the whole folder. `SP_TEST_KAFKA=host:port` points at another."""

import os

import pytest

import sp
from tests.kafka.cluster import CLIENTS, Cluster


@pytest.fixture
def broker(session_broker):
    """The broker that the tests started. Only this one is ever killed or signed in to."""
    session_broker.start()
    return session_broker


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def kafka(cluster, client):
    """The cluster, for a test that runs once with each client."""
    return cluster.through(client)


@pytest.fixture
def cluster(request):
    elsewhere = None if "broker" in request.fixturenames else os.environ.get("SP_TEST_KAFKA")
    cluster = Cluster(elsewhere or request.getfixturevalue("broker").address)
    yield cluster
    sp.teardown()
    if not elsewhere:
        request.getfixturevalue("session_broker").start()
    cluster.clean_up()
