"""A job never goes on without a commit that Java has overwritten or rolled back."""

import itertools
import json

import pytest
from column_types import INT
from engines import Table


@pytest.mark.parametrize("fate", ["kept", "tagged", "rolled back", "overwritten"])
@pytest.mark.parametrize(
    ("expirer", "cleaner"), [(None, None), *itertools.product(["java", "alluvium"], repeat=2)]
)
def test_a_job_writes_its_rows_again_or_stops(
    alluvium, java, path, tmp_path, request, fate, expirer, cleaner
):
    def ingest(count, *flags):
        for key in range(count):
            if not (file := tmp_path / f"{key}.jsonl").exists():
                file.write_text(json.dumps({"k": key, "op": "+I"}) + "\n")
        files = sorted(tmp_path.glob("*.jsonl"))
        return alluvium.run("ingest", path, *files, "--job=j", *flags)

    def write_in_java(key):
        java.write(table, [[{"k": key, "op": "+I"}]])

    table = Table(path, {"k": INT}, [], options={"bucket": "-1", "rowkind.field": None})
    java.create(table)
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
    for key in (-1, -2, -3):
        write_in_java(key)
    if expirer:
        request.getfixturevalue(expirer).expire(table)
    if cleaner == "java":
        java.step("removeOrphans", table)
    elif cleaner:
        alluvium.succeed("clean", path, "--older-than=0s", "--force")

    result = ingest(3)
    if (fate, expirer, cleaner) == ("kept", "java", "java"):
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
