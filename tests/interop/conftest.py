import os
import random
import uuid

import pytest
import servers
from engines import Alluvium, Java


def setting(name):
    if name not in os.environ:
        pytest.fail(f"{name} is not set; run the suite with tests/interop/run")
    return os.environ[name]


@pytest.fixture(scope="session")
def peers():
    return setting("ALLUVIUM_PEERS")


@pytest.fixture(scope="session")
def java(peers):
    peer = Java(peers)
    yield peer
    peer.close()


@pytest.fixture(scope="session")
def alluvium():
    return Alluvium(setting("ALLUVIUM_BINARY"))


@pytest.fixture(params=["alluvium", "java"])
def first(request):
    """Each engine in turn: the one that creates the table and writes first."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def second(first, alluvium, java):
    return java if first is alluvium else alluvium


@pytest.fixture
def rng(request):
    return random.Random(request.node.name)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.db" / "table"


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    return servers.Store(str(tmp_path_factory.mktemp("local")))


@pytest.fixture(scope="session")
def s3(peers, tmp_path_factory):
    with servers.minio(peers, tmp_path_factory.mktemp("minio")) as started:
        yield started


@pytest.fixture(scope="session")
def hdfs(peers, tmp_path_factory):
    with servers.hdfs(peers, tmp_path_factory.mktemp("hdfs")) as started:
        yield started


@pytest.fixture
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def location(store):
    return f"{store.root}/{uuid.uuid4()}.db/table"
