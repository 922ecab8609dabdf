"""Spark reads our tables through Paimon's own connector, and changes them."""

import pytest
import spark_cluster
from engines import write
from reader_tables import KINDS, check_filters, evolved_table

pytestmark = pytest.mark.heavy
# Spark has no time of day and no nanoseconds. The connector fails to plan a read of a MULTISET.
LACKING = ("TIME(", "TIMESTAMP(9)", "MULTISET")


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    return tmp_path_factory.mktemp("warehouse")


@pytest.fixture(scope="module")
def spark(peers, warehouse, tmp_path_factory):
    with spark_cluster.with_connector(peers, tmp_path_factory.mktemp("spark"), warehouse) as run:
        yield run


@pytest.mark.parametrize("kind", KINDS)
def test_spark_reads_filters_and_changes_a_table(alluvium, spark, warehouse, rng, kind):
    name = f"lake.test.{kind}"
    path = warehouse / "test.db" / kind
    table = evolved_table(alluvium, path, kind, rng, LACKING)

    def check():
        assert table.by_key(spark(f"SELECT * FROM {name}")) == table.by_key(table.expected.values())

    check()
    check_filters(
        table, lambda test: [row["id"] for row in spark(f"SELECT id FROM {name} WHERE {test}")]
    )

    spark(f"UPDATE {name} SET later = 5, op = '+I' WHERE id % 10 = 3")
    # Where a column has the kind of each row, the connector writes a DELETE's rows as they were.
    deletion = f"UPDATE {name} SET op = '-D'" if table.primary_key else f"DELETE FROM {name}"
    spark(f"{deletion} WHERE id % 10 = 4")
    for key, row in list(table.expected.items()):
        if row["id"] % 10 == 3:
            row.update(later=5, op="+I")
        elif row["id"] % 10 == 4:
            del table.expected[key]
    table.check(alluvium)
    rows = table.random_rows(rng, 100, id=lambda: rng.randrange(50) * 2, part=lambda: 0)
    write(alluvium, table, [rows])
    alluvium.compact(table, full=True)
    check()
