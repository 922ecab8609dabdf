"""Jobs on MinIO, behind a proxy that answers some requests with an error."""

import signal
import subprocess
import time
import uuid

import pyarrow.fs
import pytest
import servers
from engines import as_flags
from relay import HANG_UP, relay


@pytest.fixture
def proxy(s3):
    with relay(s3.options["s3.endpoint"]) as own:
        warehouse = f"--warehouse={s3.root}/{uuid.uuid4()}"
        own.flags = [warehouse, *as_flags(s3.options | {"s3.endpoint": own.url})]
        yield own


def ingest(alluvium, proxy, key, *flags):
    words = ["ingest", "t", "-", "--format=csv", *flags, *proxy.flags]
    return alluvium.run(*words, stdin=f"id\n{key}\n")


def test_ingest_and_tail_ride_out_an_outage_and_say_so(alluvium, proxy):
    assert ingest(alluvium, proxy, 1, "--create").returncode == 0
    words = [alluvium.binary, "tail", "t", "-ocontinuous.discovery-interval=100ms", *proxy.flags]
    with subprocess.Popen(words, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as tail:
        try:
            assert [tail.stdout.readline() for _ in range(2)] == ["rowkind,id\n", "+I,1\n"]
            end = time.monotonic() + 12
            proxy.fault = lambda _: 503 if time.monotonic() < end else None
            result = ingest(alluvium, proxy, 2)
            assert result.returncode == 0, result.stderr
            assert tail.stdout.readline() == "+I,2\n"
        finally:
            tail.send_signal(signal.SIGTERM)
        for log in (result.stderr, tail.communicate()[1]):
            assert "waiting for s3://lake" in log and "503" in log
    assert tail.returncode == 0


@pytest.mark.parametrize("status", [409, HANG_UP])
def test_a_conditional_put_that_did_not_land_is_repeated(alluvium, proxy, status):
    refused = set()

    def refuse_once(request):
        if "If-None-Match" in request.headers and request.path not in refused:
            refused.add(request.path)
            return status

    proxy.fault = refuse_once
    for key, flags in [(1, ["--create"]), (2, [])]:
        result = ingest(alluvium, proxy, key, *flags)
        assert result.returncode == 0, result.stderr
    alluvium.succeed("alter", "t", "--add-column=v=INT", *proxy.flags)
    assert sorted(alluvium.succeed("read", "t", *proxy.flags).split()) == ["1,", "2,", "id,v"]
    assert {"schema-0", "schema-1", "snapshot-2"} <= {path.split("/")[-1] for path in refused}


@pytest.mark.parametrize(
    ("status", "options", "request_count", "exit_code"),
    [
        (503, {"s3.retry.limit": "3", "s3.retry.interval": "1ms"}, 4, 1),
        (503, {"fs.s3a.attempts.maximum": "0"}, 1, 1),
        (503, {"alluvium.storage.retry-timeout": "0s"}, 1, 1),
        (503, {"s3.retry.throttle.limit": "3"}, 0, 2),
        (503, {"s3.retry.limit": "many"}, 0, 2),
        (403, {}, 1, 4),
        (507, {}, 1, 4),
    ],
    ids=str,
)
def test_retry_options_and_exit_codes(alluvium, proxy, status, options, request_count, exit_code):
    requests = []
    proxy.fault = lambda request: requests.append(request.path) or status
    result = alluvium.run("read", "t", *proxy.flags, *as_flags(options))
    assert (len(requests), result.returncode) == (request_count, exit_code), result.stderr
    assert (next(iter(options)) if exit_code == 2 else str(status)) in result.stderr


@pytest.mark.parametrize("cascade", ["", "CASCADE"])
def test_a_dropped_database_leaves_no_directory_marker(alluvium, s3, cascade):
    store = pyarrow.fs.S3FileSystem(
        access_key=servers.USER,
        secret_key=servers.PASSWORD,
        region=servers.REGION,
        endpoint_override=s3.options["s3.endpoint"],
    )
    root = f"lake/{uuid.uuid4()}"
    flags = [f"--warehouse=s3://{root}", *as_flags(s3.options)]
    for directory in ("schema", "bucket-0"):
        store.create_dir(f"{root}/shop.db/t/{directory}")
    alluvium.succeed("ingest", "shop.t", "-", "--format=csv", "--create", *flags, stdin="a\n1\n")
    drop_table = "" if cascade else "DROP TABLE shop.t;"
    alluvium.succeed("sql", *flags, stdin=f"{drop_table} DROP DATABASE shop {cascade};")
    assert "shop" not in alluvium.succeed("sql", *flags, stdin="SHOW DATABASES;")
    assert store.get_file_info(pyarrow.fs.FileSelector(root, recursive=True)) == []
