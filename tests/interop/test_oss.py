"""What OSS does otherwise than S3, against a stand-in."""

import pytest
from column_types import BIGINT
from engines import Table, as_flags


@pytest.fixture
def table(oss):
    options = {"bucket": "-1", "rowkind.field": None, "write-only": "true"}
    return Table(f"{oss.root}/d.db/t", {"id": BIGINT}, [], options=options, storage=oss.options)


def ingest(alluvium, table, keys, *flags):
    words = ["ingest", table.path, "-", "--format=csv", *as_flags(table.storage), *flags]
    return alluvium.run(*words, stdin="".join(f"{own}\n" for own in ["id", *keys]))


def keys_in(java, table):
    return sorted(int(row["id"]) for row in java.read(table))


def test_a_commit_that_is_overtaken_takes_the_next_id(first, second, java, oss, table):
    first.create(table)

    def commit(engine, key):
        if engine is java:
            java.write(table, [[{"op": "+I", "id": str(key)}]])
        else:
            assert ingest(engine, table, [key]).returncode == 0

    oss.bucket.interruptions["/snapshot-1"] = lambda: commit(second, 2)
    commit(first, 1)
    assert "d.db/t/snapshot/snapshot-1" in oss.bucket.refused_keys
    assert keys_in(java, table) == [1, 2]


@pytest.mark.parametrize("answer", [(500, "InternalError"), (503, "ServiceUnavailable")])
def test_a_commit_that_lands_behind_an_error_is_not_doubled(alluvium, java, oss, table, answer):
    alluvium.create(table)
    oss.bucket.failures["/snapshot-1"] = [answer]
    assert ingest(alluvium, table, [1]).returncode == 0
    assert "d.db/t/snapshot/snapshot-1" in oss.bucket.refused_keys
    assert keys_in(java, table) == [1]


def test_a_versioned_bucket_needs_a_single_writer(alluvium, java, oss, table):
    java.create(table)
    oss.bucket.is_versioned = True
    result = ingest(alluvium, table, [1])
    assert result.returncode == 4 and "single-writer=true" in result.stderr
    assert ingest(alluvium, table, [2], "-oalluvium.storage.single-writer=true").returncode == 0
    assert keys_in(java, table) == [2]


def test_a_wrong_key_is_refused_with_the_code_of_oss(alluvium, table):
    alluvium.create(table)
    result = ingest(alluvium, table, [1], "-ofs.oss.accessKeyId=other")
    assert result.returncode == 4 and "InvalidAccessKeyId" in result.stderr
    assert table.storage["fs.oss.accessKeySecret"] not in result.stderr
