"""The lock of a Hive or JDBC catalog keeps Java and Alluvium apart."""

import contextlib
import signal
import threading
import time

import pytest
from java_catalog import JavaCatalog
from lakes import catalogs
from relay import relay
from servers import wait_until

with_locks = catalogs("hive", "postgres", "mysql")


@with_locks
def test_we_wait_for_javas_lock_unless_told_not_to(lake):
    lake.create_in_java({"k": "INT"})
    lake.java.hold_lock(*lake.table.split("."))
    try:
        refusal = lake.write([{"k": 0}], exit_code=1, **{"lock-acquire-timeout": "1s"})
        assert "still holds the catalog's lock" in refusal
        lake.write([{"k": 1}], **{"lock.enabled": "false"})
        job = lake.start("ingest", lake.table, "-", "--format=csv")
        job.stdin.write("k\n2\n")
        job.stdin.close()
        job.stdin = None
        time.sleep(1)
        assert job.poll() is None
    finally:
        lake.java.release_lock()
    assert job.wait(30) == 0
    lake.check([{"k": 1}, {"k": 2}])


@contextlib.contextmanager
def stopped_under_lock(lake, s3, **options):
    """Gives a job that is stopped when it has seen that its snapshot's id is free."""
    has_looked, may_answer = threading.Event(), threading.Event()

    def fault(request):
        if "If-None-Match" in request.headers:
            return 501
        if (
            request.command == "HEAD"
            and request.path.endswith("/snapshot-1")
            and not has_looked.is_set()
        ):
            has_looked.set()
            may_answer.wait(30)
            return 404

    with relay(s3.options["s3.endpoint"]) as store:
        store.fault = fault
        (lake.directory / "in.csv").write_text("k\n1\n")
        job = lake.start("ingest", lake.table, "in.csv", **options | {"s3.endpoint": store.url})
        assert has_looked.wait(30)
        job.send_signal(signal.SIGSTOP)
        may_answer.set()
        yield job


OTHER_HIVES = [pytest.param(own, marks=pytest.mark.heavy) for own in ("hive-2.3-s3", "hive-4-s3")]
on_s3 = pytest.mark.parametrize(
    "kind", ["hive-3.1-s3", "postgres-18-s3", "mysql-8.4-s3", *OTHER_HIVES]
)


@on_s3
def test_a_holder_that_has_stalled_past_its_lease_does_not_publish(lake, s3, kind):
    lake.create_in_java({"k": "INT"})
    with stopped_under_lock(lake, s3, **{"alluvium.lock.lease": "3s"}) as job:
        if kind.startswith("hive"):
            # Only Alluvium releases a metastore's lock.
            assert not lake.java.try_lock(*lake.table.split("."), 0.3)
            lake.write([{"k": 2}])
        else:
            start = time.monotonic()
            lake.java.write(lake.table, [{"k": 2}])
            assert time.monotonic() - start > 1.5
        job.send_signal(signal.SIGCONT)
        assert job.wait(60) == 0, job.stderr.read()
    lake.check([{"k": 1}, {"k": 2}])


@on_s3
def test_the_lock_of_a_killed_job_is_free_at_its_restart(lake, s3):
    lake.create_in_java({"k": "INT"})
    with stopped_under_lock(lake, s3, **{"alluvium.lock.lease": "1h"}) as job:
        job.kill()
        job.wait()
    lake.run("ingest", lake.table, "in.csv", **{"lock-acquire-timeout": "5s"})
    assert lake.java.try_lock(*lake.table.split("."), 1)
    lake.check([{"k": 1}])


@pytest.mark.parametrize("kind", ["postgres-18", "mysql-8.4"])
def test_the_row_of_a_killed_java_job_ends_with_its_lease(lake, peers):
    lake.create_in_java({"k": "INT"})
    with JavaCatalog(peers, lake.options | {"lock-acquire-timeout": "3s"}) as doomed:
        doomed.hold_lock(*lake.table.split("."))
        start = time.monotonic()
        doomed.kill()
    lake.write([{"k": 1}])
    assert time.monotonic() - start > 2
    wait_until(lambda: lake.java.try_lock(*lake.table.split("."), 1), "the lock", 5)
