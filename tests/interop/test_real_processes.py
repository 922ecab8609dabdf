"""Processes that are killed, and processes that race."""

import signal
import time

import pytest
from column_types import BIGINT
from engines import Table

KILL_COUNT = 200
COMMITTER_COUNT = 8
COMMIT_COUNT = 25
SHORT_HISTORY = {"snapshot.num-retained.min": "5", "snapshot.num-retained.max": "5"}


def save(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("id,n\n" + "".join(f"{key},{number}\n" for key, number in rows))


def ids(engine, table):
    return sorted(row["id"] for row in engine.read(table))


def test_kill_9_loses_and_doubles_nothing(alluvium, java, path, tmp_path, rng):
    options = {"bucket": "-1", "rowkind.field": None, **SHORT_HISTORY}
    table = Table(path, {"id": BIGINT, "n": BIGINT}, [], options=options)
    alluvium.create(table)
    row_count, kill_count, seconds = 0, 0, 0.1

    def ingest():
        parallelism = f"--parallelism={rng.randrange(1, 4)}"
        flags = ["--job=load", "--commit-rows=7", parallelism]
        return alluvium.start(table, "ingest", tmp_path / "in", *flags)

    while kill_count < KILL_COUNT:
        save(tmp_path / "in" / f"{rng.random()}.csv", ((row_count + n, 0) for n in range(20)))
        row_count += 20
        with ingest() as job:
            time.sleep(rng.uniform(0, seconds))
            job.kill()
            errors = job.communicate()[1]
        assert job.returncode in (0, -signal.SIGKILL), errors
        kill_count += job.returncode != 0
        # So that kills fall throughout a run, whatever the machine's speed.
        seconds *= 1.02 if job.returncode != 0 else 0.8
    assert len(ids(alluvium, table)) > row_count / 2, "the killed runs got nowhere"
    for _ in range(2):
        with ingest() as job:
            assert job.wait() == 0
        assert ids(alluvium, table) == list(range(row_count))
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    alluvium.on(table, "verify")
    assert ids(java, table) == list(range(row_count))
    assert len(list(path.glob("bucket-0/*"))) < 30


@pytest.mark.parametrize("store", ["local", "s3"], indirect=True)
@pytest.mark.parametrize("key", [[], ["id"]], ids=["append", "fixed-bucket"])
def test_concurrent_committers_and_a_compactor(alluvium, java, store, location, tmp_path, key):
    options = {"bucket": "2" if key else "-1", "rowkind.field": None, "write-only": "true"}
    options |= {"snapshot.num-retained.min": "60", "snapshot.num-retained.max": "60"}
    table = Table(location, {"id": BIGINT, "n": BIGINT}, key, [], options, storage=store.options)
    alluvium.create(table)
    row_count = COMMITTER_COUNT * COMMIT_COUNT * 4
    for job in range(COMMITTER_COUNT):
        # Each commit spans the whole range of keys, so that all of them overlap.
        keys = sorted(range(job, row_count, COMMITTER_COUNT), key=lambda k: k % (row_count // 4))
        save(tmp_path / f"{job}.csv", ((k, job) for k in keys))
    with alluvium.start(table, "compact", "--watch", "--interval=100ms", "--json") as watcher:
        jobs = [
            alluvium.start(table, "ingest", tmp_path / f"{n}.csv", f"--job={n}", "--commit-rows=4")
            for n in range(COMMITTER_COUNT)
        ]
        results = [(job.communicate()[1], job.returncode) for job in jobs]
        watcher.send_signal(signal.SIGINT)
        reports, errors = watcher.communicate()
    assert not [errors for errors, code in results if code]
    assert watcher.returncode == 0 and reports, errors
    assert ids(alluvium, table) == ids(java, table) == list(range(row_count))
    alluvium.on(table, "verify")
