"""Tables on the emulators of Azure and GCS. Java reads a copy, as it needs the real hosts."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import emulators
import pytest
from column_types import BIGINT, STRING
from engines import Table, write

pytestmark = pytest.mark.heavy
COLUMNS = {"id": BIGINT, "part": STRING, "text": STRING}


@pytest.fixture(scope="module", params=["azurite", "fake_gcs"])
def emulator(request, peers, tmp_path_factory):
    start = getattr(emulators, request.param)
    with start(peers, tmp_path_factory.mktemp(request.param)) as started:
        yield started


@pytest.fixture
def store(emulator):
    return emulator[0]


@pytest.fixture
def copy_of(emulator, path):
    def copy(table):
        store, fetch = emulator
        for name, content in fetch(table.path.removeprefix(f"{store.root}/")).items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(content)
        return replace(table, path=path, storage={})

    return copy


def test_writes_and_upkeep(alluvium, java, store, location, copy_of, rng):
    table = Table(location, COLUMNS, ["id", "part"], ["part"], storage=store.options)
    draws = {"id": lambda: rng.randrange(40), "part": lambda: rng.choice(['a/b=c%:"#', "ö +?"])}
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 30, **draws) for _ in range(3)])
    alluvium.compact(table, full=True)
    alluvium.on(table, "expire", "--retain=1")
    alluvium.on(table, "clean", "--older-than=0s", "--force")
    alluvium.on(table, "verify")
    table.check(alluvium)
    copy_of(table).check(java)


@pytest.mark.parametrize("emulator", ["azurite"], indirect=True)
def test_a_file_of_many_blocks(alluvium, java, store, location, copy_of, rng):
    options = {"bucket": "1", "file.compression": "none"}
    table = Table(location, COLUMNS, ["id"], options=options, storage=store.options)
    draws = {"id": iter(range(10**6)).__next__, "text": lambda: rng.randbytes(6000).hex()}
    alluvium.create(table)
    write(alluvium, table, [table.random_rows(rng, 1000, op=lambda: "+I", **draws)])
    table.check(alluvium)
    copy = copy_of(table)
    assert java.step("files", copy)[0]["bytes"] > 11 << 20
    copy.check(java)


def test_two_jobs_commit_at_the_same_moment(alluvium, java, store, location, copy_of):
    options = {"bucket": "-1", "rowkind.field": None, "write-only": "true"}
    options["commit.max-retries"] = "1000"
    table = Table(location, {"id": BIGINT}, [], options=options, storage=store.options)
    alluvium.create(table)

    def ingest(first):
        rows = "".join(f"{own}\n" for own in ["id", *range(first, 40, 2)])
        alluvium.on(table, "ingest", "-", "--format=csv", "--commit-rows=1", stdin=rows)

    with ThreadPoolExecutor() as pool:
        list(pool.map(ingest, [0, 1]))
    assert sorted(int(row["id"]) for row in java.read(copy_of(table))) == list(range(40))
