"""A job never goes on without a commit that Java has overwritten or rolled back."""

import itertools
import json

import pytest
from column_types import INT
from engines import Java, Table
from pypaimon_rust.datafusion import SQLContext


@pytest.fixture
def table(java, path):
    table = Table(path, {"k": INT}, [], options={"bucket": "-1", "rowkind.field": None})
    java.create(table)
    return table


@pytest.fixture
def ingest(alluvium, path, tmp_path):
    """Runs the job on the keys below a count."""

    def ingest(count, *flags):
        for key in range(count):
            if not (file := tmp_path / f"{key}.jsonl").exists():
                file.write_text(json.dumps({"k": key, "op": "+I"}) + "\n")
        return alluvium.run("ingest", path, *sorted(tmp_path.glob("*.jsonl")), "--job=j", *flags)

    return ingest


@pytest.fixture
def write_in_java(java, table):
    return lambda *keys: java.write(table, [[{"k": key, "op": "+I"}] for key in keys])


@pytest.mark.parametrize("fate", ["kept", "tagged", "rolled back", "overwritten"])
@pytest.mark.parametrize(
    ("expirer", "cleaner"), [(None, None), *itertools.product(["java", "alluvium"], repeat=2)]
)
def test_a_job_writes_its_rows_again_or_stops(
    alluvium, java, path, table, ingest, write_in_java, request, fate, expirer, cleaner
):
    assert ingest(1).returncode == 0
    java.tag(table, "before")
    java.step("branch", table, name="b", tag="before")
    assert ingest(2).returncode == 0
    if fate == "tagged":
        java.tag(table, "after")
    elif fate == "rolled back":
        java.rollback(table, "before")
    elif fate == "overwritten":
        # Java has looked before the job's commit, and its rename replaces that.
        (path / "snapshot" / "snapshot-2").unlink()
        (path / "snapshot" / "LATEST").write_text("1")
    write_in_java(-1, -2, -3)
    if expirer:
        request.getfixturevalue(expirer).expire(table)
    if cleaner == "java":
        java.step("removeOrphans", table)
    elif cleaner:
        alluvium.succeed("clean", path, "--older-than=0s", "--force")

    result = ingest(3)
    if (fate, cleaner) == ("kept", "java"):
        # Java has left nothing that tells this from a loss.
        assert result.returncode == 4 and "pass --assume-committed true" in result.stderr
        assert ingest(2, "--assume-committed=true").returncode == 0
        result = ingest(3)
    keys = sorted(row["k"] for row in java.read(table))
    if expirer and fate in ("rolled back", "overwritten"):
        assert result.returncode == 4 and "its position is unknown" in result.stderr
        assert keys == [-3, -2, -1, 0]
    else:
        assert result.returncode == 0, result.stderr
        assert keys == [-3, -2, -1, 0, 1, 2]


@pytest.mark.parametrize("keeps_tag", [True, False])
def test_a_rollback_to_a_tag_undoes_a_commit_that_has_expired(
    alluvium, java, table, ingest, write_in_java, keeps_tag
):
    write_in_java(-1)
    java.tag(table, "before")
    assert ingest(1).returncode == 0
    write_in_java(-2)
    java.expire(table)
    assert ingest(1).returncode == 0
    write_in_java(-3)
    java.rollback(table, "before")
    write_in_java(-4, -5)
    java.expire(table)
    if not keeps_tag:
        alluvium.succeed("tag", "delete", table.path, "before")
    for _ in range(2):
        result = ingest(2)
        assert result.returncode == 4 and "its position is unknown" in result.stderr
        java.step("removeOrphans", table)


def test_an_old_releases_rollback_does_not_pass_for_an_expiry(peers, java, table, ingest):
    old = Java(peers, release="1.0.1")
    old.write(table, [[{"k": -1, "op": "+I"}]])
    assert ingest(1).returncode == 0
    old.step("rollback", table, snapshot=1)
    old.write(table, [[{"k": key, "op": "+I"}] for key in (-2, -3)])
    old.close()
    java.expire(table)
    result = ingest(2)
    assert result.returncode == 4 and "its position is unknown" in result.stderr


def test_a_snapshot_of_paimon_rust_raises_no_doubt(java, path, table, ingest):
    assert ingest(1).returncode == 0
    context = SQLContext()
    context.register_catalog("paimon", {"warehouse": str(path.parents[1])})
    for key in (-1, -2):
        context.sql(f'INSERT INTO paimon.test."table" (k) VALUES ({key})')
    java.expire(table)
    assert ingest(2).returncode == 0


def test_a_loss_that_was_seen_is_not_forgotten(java, table, ingest, write_in_java):
    assert ingest(1).returncode == 0
    write_in_java(-1)
    java.tag(table, "before")
    assert ingest(2).returncode == 0
    write_in_java(-2)
    java.expire(table)
    java.rollback(table, "before")
    assert ingest(3).returncode == 4
    write_in_java(-3, -4)
    java.expire(table)
    assert ingest(3, "--assume-committed=true").returncode == 4


def test_an_assumption_settles_an_interrupted_expiry_but_no_later_rollback(
    alluvium, java, path, table, ingest, write_in_java
):
    write_in_java(-1)
    java.tag(table, "before")
    assert ingest(1).returncode == 0
    write_in_java(-2, -3, -4)
    lists = {own: own.read_bytes() for own in path.glob("manifest/manifest-list-*")}
    alluvium.expire(table)
    for file, content in lists.items():
        file.write_bytes(content)
    assert ingest(1, "--assume-committed=false").returncode == 4
    assert ingest(1, "--assume-committed=true").returncode == 0
    assert ingest(1).returncode == 0
    write_in_java(-5, -6)
    java.rollback(table, "before")
    write_in_java(-7, -8)
    java.expire(table)
    alluvium.succeed("clean", path, "--older-than=0s", "--force")
    assert ingest(2).returncode == 4


def test_an_expiry_stays_proved_beside_lost_races_and_a_cleaner(
    alluvium, java, path, table, ingest, write_in_java
):
    write_in_java(-1)
    java.tag(table, "before")
    assert ingest(1).returncode == 0
    for latest_id in (2, 3, 4):
        # Only the lists of this commit are left, as when it loses its id to another.
        write_in_java(-9)
        (path / "snapshot" / f"snapshot-{latest_id + 1}").unlink()
        (path / "snapshot" / "LATEST").write_text(str(latest_id))
        write_in_java(-latest_id)
    java.expire(table)
    assert ingest(1).returncode == 0
    alluvium.succeed("tag", "delete", path, "before")
    # Only now is no rollback possible any more.
    assert ingest(1).returncode == 0
    java.step("removeOrphans", table)
    assert ingest(2).returncode == 0
    assert sorted(row["k"] for row in java.read(table)) == [-4, -3, -2, -1, 0, 1]
