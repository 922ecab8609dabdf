import contextlib
import os
import random
import shutil
import subprocess
import uuid
from types import SimpleNamespace

import iceberg_readers
import oss_server
import pytest
import servers
from confluent_kafka import Producer
from engines import Alluvium, Java
from java_catalog import JavaCatalog
from lakes import Lake, start_catalog
from mirrors import Mirror
from source_servers import new_server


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


@pytest.fixture
def oss():
    with oss_server.oss() as started:
        yield started


@pytest.fixture(scope="session")
def hdfs(peers, tmp_path_factory):
    with servers.hdfs(peers, tmp_path_factory.mktemp("hdfs")) as started:
        yield started


@pytest.fixture(scope="session")
def kafka(peers, tmp_path_factory):
    broker = servers.Kafka(peers, tmp_path_factory.mktemp("kafka"))
    try:
        broker.start()
        yield broker
    finally:
        broker.process.kill()


@pytest.fixture
def jobs(alluvium, tmp_path):
    """Starts commands in a warehouse of the test's own, and ends those that are left."""
    started = []

    def start(*arguments):
        words = [alluvium.binary, f"--warehouse={tmp_path}", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(words, encoding="utf-8", **pipes))
        return started[-1]

    yield start
    for job in started:
        job.kill()
        job.wait()


@pytest.fixture
def producer(kafka):
    return Producer(kafka.client(enable_idempotence=True, compression_type="zstd"))


@pytest.fixture
def read(java, tmp_path):
    """The rows of a table that `jobs` has written, as Java reads them."""

    def rows(name="t"):
        table = SimpleNamespace(path=tmp_path / "default.db" / name, storage={})
        return java.read(table) if (table.path / "schema" / "schema-0").exists() else []

    return rows


@pytest.fixture
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def location(store):
    return f"{store.root}/{uuid.uuid4()}.db/table"


@pytest.fixture
def shell(alluvium, tmp_path, monkeypatch):
    """Runs a script where a reader of the manual would, and gives its standard output."""
    shutil.copytree(servers.HERE.parents[1] / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(alluvium.binary), prepend=os.pathsep)
    return lambda script: subprocess.check_output(["bash", "-ec", script], encoding="utf-8")


@pytest.fixture(scope="session")
def source_server(peers):
    """Gives the server of a release, which tests share and must leave as it is."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(release):
            if release not in started:
                started[release] = stack.enter_context(new_server(peers, release))
            return started[release]

        yield get


@pytest.fixture
def mirror(alluvium, source_server, release, tmp_path):
    own = Mirror(alluvium.binary, tmp_path, source_server(release))
    yield own
    own.kill()
    own.server.drop_database(own.database)


@pytest.fixture
def mirror_apart(alluvium, peers, tmp_path):
    """Makes a mirror of a server that the test may stop or change."""
    with contextlib.ExitStack() as stack:

        def new(release, **settings):
            server = stack.enter_context(new_server(peers, release, **settings))
            own = Mirror(alluvium.binary, tmp_path, server)
            stack.callback(own.kill)
            return own

        yield new


@pytest.fixture(scope="session")
def shared_catalog(request, peers, source_server, tmp_path_factory):
    """Gives the options of a kind of catalog, which tests share, and Java's client of it."""
    started = {}
    with contextlib.ExitStack() as stack:

        def get(kind):
            if kind not in started:
                directory = tmp_path_factory.mktemp(kind)
                fixture = request.getfixturevalue
                options, version = start_catalog(stack, peers, kind, directory, fixture)
                started[kind] = options, stack.enter_context(JavaCatalog(peers, options, version))
            return started[kind]

        yield get


@pytest.fixture
def lake(alluvium, shared_catalog, kind, tmp_path):
    own = Lake(alluvium.binary, tmp_path, *shared_catalog(kind))
    yield own
    own.stop_jobs()


@pytest.fixture(scope="session")
def pyiceberg():
    return iceberg_readers.PyIceberg()


@pytest.fixture(scope="session")
def clickhouse():
    reader = iceberg_readers.ClickHouse()
    yield reader
    reader.session.close()


@pytest.fixture(scope="session")
def iceberg_java(peers):
    with iceberg_readers.IcebergJava(peers) as reader:
        yield reader


@pytest.fixture(scope="session")
def trino(peers, tmp_path_factory):
    with iceberg_readers.Trino(peers, tmp_path_factory.mktemp("trino")) as reader:
        yield reader


@pytest.fixture(
    params=[
        "pyiceberg",
        "clickhouse",
        "iceberg_java",
        pytest.param("trino", marks=pytest.mark.heavy),
    ]
)
def iceberg_reader(request):
    return request.getfixturevalue(request.param)
