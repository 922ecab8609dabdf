"""`alluvium.spark` on a local-cluster. Java Paimon reads every result."""

import json
import os
import re
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import alluvium
import alluvium.spark
import pyarrow as pa
import pytest
import spark_cluster
from alluvium.spark._shuffle import labels_of_partitions, shuffle
from column_types import BIGINT, FLAT, INT, STRING, Array, Map, Row
from engines import Table, write
from lakes import catalogs
from pyspark.errors import PySparkException
from pyspark.sql import functions as F
from servers import wait_until

pytestmark = pytest.mark.heavy
COLUMNS = {"p": "INT", "k": "BIGINT", "v": "BIGINT"}
KINDS = {
    "fixed": {"primary_key": ["k"], "options": {"bucket": 3}},
    "partitioned": {"primary_key": ["p", "k"], "partition_by": "p", "options": {"bucket": 2}},
    "dynamic": {
        "primary_key": ["p", "k"],
        "partition_by": "p",
        "options": {"dynamic-bucket.target-row-num": 40},
    },
    "vectors": {
        "primary_key": ["p", "k"],
        "partition_by": "p",
        "options": {"bucket": 2, "deletion-vectors.enabled": True},
    },
    "append": {"partition_by": "p", "options": {"write-only": True}},
    "queue": {"options": {"bucket": 2, "bucket-key": "k"}},
}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    directory, settings = tmp_path_factory.mktemp("spark"), {"spark.sql.shuffle.partitions": 3}
    with spark_cluster.session("local-cluster[2,1,1024]", directory, settings) as session:
        yield session


@pytest.fixture
def catalog(tmp_path):
    return alluvium.Catalog(tmp_path)


@pytest.fixture
def create(catalog):
    def create(kind, options=None, columns=COLUMNS):
        merged = KINDS[kind].get("options", {}) | (options or {})
        return catalog.create_table("t", columns, **KINDS[kind] | {"options": merged})

    return create


@pytest.fixture
def by_java(java):
    """It also checks that each row is in Java's bucket, and in that bucket's index."""

    def read(table):
        rows = java.read(SimpleNamespace(path=table.location, storage={}))
        return [(int(row["p"]), int(row["k"]), int(row["v"])) for row in rows]

    return read


def numbered(spark, start, end, key_count=300):
    """Keys recur within each of the frame's partitions, and across them."""
    key = f"id % {key_count}"
    numbers = spark.range(start, end, numPartitions=3)
    return numbers.selectExpr(f"int({key} % 3) p", f"{key} k", "id v")


def expected(table, numbers, key_count=300):
    rows = [(n % key_count % 3, n % key_count, n) for n in numbers]
    return sorted({row[1]: row for row in rows}.values() if table.primary_key else rows)


def snapshot_kinds(table):
    return table.scan("commit_kind", system_table="snapshots").to_arrow()[0].to_pylist()


def files_on_disk(table):
    return list(Path(table.location).glob("**/bucket-*/*"))


@pytest.mark.parametrize("kind", KINDS)
def test_writing_compacting_and_reading(spark, create, by_java, kind):
    table = create(kind)
    result = alluvium.spark.write(numbered(spark, 0, 3000), table)
    assert (result.row_count, snapshot_kinds(table).count("APPEND")) == (3000, 1)
    alluvium.spark.write(numbered(spark, 3000, 3100), table)
    rows = expected(table, range(3100))
    assert sorted(by_java(table)) == rows
    assert sorted(map(tuple, alluvium.spark.read(spark, table).collect())) == rows

    before = table.latest_snapshot_id()
    assert alluvium.spark.compact(spark, table, full=True).snapshot_id == before + 1
    assert table.compact(full=True).snapshot_id is None
    assert sorted(by_java(table)) == rows


def test_each_bucket_has_one_writer_and_each_writer_a_task(spark, create):
    table = create("partitioned")
    alluvium.spark.write(numbered(spark, 0, 3000), table, parallelism=5)
    assert len(files_on_disk(table)) == 3 * 2
    labels = spark.createDataFrame([(label,) for label in labels_of_partitions(50)], "label INT")
    placed = labels.repartition(50, "label").select("label", F.spark_partition_id())
    assert dict(placed.collect()) == {n: task for task, n in enumerate(labels_of_partitions(50))}


def test_the_frames_order_holds_over_many_parcels(spark, create):
    table = create("queue", columns=COLUMNS | {"padding": "STRING"})
    frame = numbered(spark, 0, 60_000).withColumn("padding", F.repeat(F.lit("x"), 1000))
    alluvium.spark.write(frame.orderBy(F.desc("v")), table)
    stored = table.to_arrow("v", "k = 7")[0].to_pylist()
    assert stored == list(range(7, 60_000, 300))[::-1]


def test_a_writer_task_gets_its_rows_in_bounded_batches(spark, create):
    table = create("fixed", columns=COLUMNS | {"padding": "STRING"})
    frame = numbered(spark, 0, 120_000).withColumn("padding", F.repeat(F.lit("x"), 1000))

    def sizes(batches):
        return (pa.record_batch({"size": [batch.nbytes]}) for batch in batches)

    shuffled = shuffle(frame, lambda rows: rows, table._address, None, 1)
    found = [row.size for row in shuffled.mapInArrow(sizes, "size BIGINT").collect()]
    assert max(found) < 50_000_000 < 120_000_000 < sum(found)


def test_the_sequence_field_outranks_the_order(spark, create, by_java):
    table = create("fixed", {"sequence.field": "v"})
    alluvium.spark.write(numbered(spark, 1000, 3000).orderBy(F.desc("v")), table)
    alluvium.spark.write(numbered(spark, 0, 1000), table)
    assert sorted(by_java(table)) == expected(table, range(3000))


@pytest.mark.parametrize("kind", ["partitioned", "dynamic", "vectors", "append"])
def test_overwriting(spark, create, by_java, kind):
    table = create(kind)
    table.write({"p": [0, 1, 2], "k": [900, 901, 902], "v": [0, 0, 0]})
    frame = numbered(spark, 0, 300).where("p = 0")
    alluvium.spark.write(frame, table, overwrite=True)
    alluvium.spark.write(frame.limit(0), table, overwrite={"p": 1})
    assert sorted(by_java(table)) == [*expected(table, range(0, 300, 3)), (2, 902, 0)]
    assert snapshot_kinds(table).count("OVERWRITE") == 2


@catalogs("rest", "hive-3.1", "postgres", "mysql")
def test_tasks_reach_a_table_through_its_catalog(spark, lake):
    lake.create_in_java(COLUMNS, primary_key=["k"], options={"bucket": "3"})
    options = dict(lake.options)
    table = alluvium.Catalog(options.pop("warehouse"), options).table(lake.table)
    frame = spark.range(100, numPartitions=2).selectExpr("1 AS p", "id AS k", "id * 2 AS v")
    alluvium.spark.write(frame, table)
    lake.check([{"p": 1, "k": key, "v": key * 2} for key in range(100)])
    assert sorted(alluvium.spark.read(spark, table).collect()) == sorted(frame.collect())


def test_row_kinds_and_awkward_names(spark, catalog):
    columns = spark.createDataFrame([(1, "x")], ["a.b", "c` d"]).schema
    table = catalog.create_table("t", columns, primary_key="a.b", options={"bucket": 2})
    changes = [("x", "+I", 1), ("y", "+I", 2), (None, "-D", 1)]
    frame = spark.createDataFrame(changes).toDF("c` d", "op", "a.b")
    alluvium.spark.write(frame, table, kind_column="op")
    assert [row.asDict() for row in alluvium.spark.read(spark, table).collect()] == [
        {"a.b": 2, "c` d": "y"}
    ]


def test_refusals_come_before_any_task(spark, catalog, create):
    frame = numbered(spark, 0, 10).where(F.raise_error("it ran").isNull())
    moving = catalog.create_table("moving", COLUMNS, primary_key="k", partition_by="p")
    with pytest.raises(alluvium.UnsupportedError, match="move between partitions"):
        alluvium.spark.write(frame, moving)
    with pytest.raises(alluvium.InvalidInputError, match='"w" is not among'):
        alluvium.spark.write(frame.withColumnRenamed("v", "w"), create("fixed"))
    with pytest.raises(alluvium.InvalidArgumentError, match="without a column"):
        alluvium.spark.read(spark, moving, [])
    with pytest.raises(alluvium.UnsupportedError, match="incremental"):
        alluvium.spark.read(spark, catalog.table("moving", {"incremental-between": "0,0"}))


def test_every_type_goes_from_java_through_spark_and_back(spark, java, catalog, path, rng):
    lacking = ("timestamp9", "instant9")
    flat = {name: kind for name, kind in FLAT.items() if name not in lacking}
    nested = {"array": Array(Row(**flat)), "map": Map(STRING, Array(flat["timestamp3"]))}
    table = Table(path, {"id": BIGINT, "part": INT, **flat, **nested}, ["id"])
    copy = Table(path.with_name("copy"), table.columns, ["id"], expected=table.expected)
    java.create(table)
    java.create(copy)
    write(java, table, [table.random_rows(rng, 99, id=lambda: rng.randrange(60)) for _ in "ab"])
    frame = alluvium.spark.read(spark, catalog.table("test.table"))
    alluvium.spark.write(frame, catalog.table("test.copy"))
    copy.check(java)


def test_times_come_as_in_paimons_connector(spark, catalog):
    table = catalog.create_table("t", {"t": "TIME(3)", "at": "TIMESTAMP(9)"})
    table.write({"t": ["00:00:01.5"], "at": ["2024-02-29 12:00:00.123456789"]})
    [row] = alluvium.spark.read(spark, table).selectExpr("t", "string(at)").collect()
    assert tuple(row) == (1500, "2024-02-29 12:00:00.123456")


def test_a_read_is_split_pruned_and_pinned(spark, catalog, create):
    table = create("append")
    for number in range(4):
        table.write({"p": [0, 1], "k": [number] * 2, "v": [number] * 2})
    table.create_tag("early", 2)
    by_file = catalog.table("t", {"source.split.target-size": "1b"})
    frames = [
        alluvium.spark.read(spark, table),
        alluvium.spark.read(spark, by_file),
        alluvium.spark.read(spark, by_file, "v", [("p", "=", 1), "k > 0"]),
        alluvium.spark.read(spark, table, tag="early"),
        alluvium.spark.read(spark, table, filter="k > 9"),
    ]
    table.write({"p": [0], "k": [9], "v": [100]})
    assert [frame.rdd.getNumPartitions() for frame in frames[:4]] == [2, 8, 3, 2]
    assert [sum(row.v for row in frame.collect()) for frame in frames] == [12, 12, 6, 2, 0]


@pytest.mark.parametrize("kind", ["fixed", "append"])
def test_a_failed_job_commits_nothing(spark, create, by_java, kind):
    table = create(kind, columns=COLUMNS | {"v": "BIGINT NOT NULL"})
    table.write({"p": [0], "k": [0], "v": [0]})
    frame = numbered(spark, 0, 3000).withColumn("v", F.nullif("v", F.lit(2999)))
    with pytest.raises(PySparkException, match='InvalidInputError.*column "v".*NOT NULL'):
        alluvium.spark.write(frame, table, overwrite=True)
    assert len(files_on_disk(table)) > 1, "no other task had written"
    assert (table.latest_snapshot_id(), by_java(table)) == (1, [(0, 0, 0)])


def executor_process_ids(spark):
    found, marker = [], spark.sparkContext.applicationId.encode()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            words = (process / "cmdline").read_bytes()
        except OSError:
            continue
        if b"CoarseGrainedExecutorBackend" in words and marker in words:
            found.append(int(process.name))
    return found


@pytest.mark.parametrize("kind", ["fixed", "dynamic", "append"])
def test_executors_killed_in_mid_write_lose_and_double_nothing(spark, create, by_java, kind):
    early_files = {"write-buffer-size": "1mb", "write-buffer-spillable": False, "write-only": True}
    sizes = {"target-file-size": "64kb", "dynamic-bucket.target-row-num": 20_000}
    table, key_count = create(kind, early_files | sizes, COLUMNS | {"padding": "STRING"}), 100_000
    frame = numbered(spark, 0, 240_000, key_count).withColumn("padding", F.repeat(F.lit("x"), 200))
    killed = []

    def kill_at_the_first_file():
        wait_until(lambda: files_on_disk(table), "a data file")
        for process_id in executor_process_ids(spark):
            os.kill(process_id, signal.SIGKILL)
            killed.append(process_id)

    killer = threading.Thread(target=kill_at_the_first_file)
    killer.start()
    alluvium.spark.write(frame, table)
    killer.join()
    committed = table.scan("file_path", system_table="files").to_arrow().num_rows
    assert killed and len(files_on_disk(table)) > committed, "no attempt was cut short"
    assert snapshot_kinds(table) == ["APPEND"]
    assert sorted(by_java(table)) == expected(table, range(240_000), key_count)


@pytest.fixture
def run_stream(spark, tmp_path):
    """Each call of `add` is one micro-batch."""
    source = tmp_path / "source"
    source.mkdir()

    def add(*numbers):
        path = source / f"{numbers[0]}.json"
        path.write_text("".join(json.dumps({"p": 0, "k": n % 2, "v": n}) + "\n" for n in numbers))
        os.utime(path, (numbers[0], numbers[0]))

    def run(sink, checkpoint="checkpoint", transform=lambda frame: frame):
        frame = spark.readStream.option("maxFilesPerTrigger", 1)
        frame = transform(frame.schema("p INT, k BIGINT, v BIGINT").json(str(source)))
        writer = frame.writeStream.outputMode("update").trigger(availableNow=True)
        writer = writer.option("checkpointLocation", str(tmp_path / checkpoint))
        writer.foreachBatch(sink).start().awaitTermination()

    run.add = add
    return run


def crashing_after(batch_id, sink):
    def write_batch(frame, own_id):
        sink(frame, own_id)
        assert own_id != batch_id, "the driver dies before Spark notes the batch"

    return write_batch


def test_a_repeated_micro_batch_is_committed_once(run_stream, create, by_java):
    table = create("append")
    for first in (10, 20, 30):
        run_stream.add(first, first + 1)
    for batch_id in (0, 1):
        with pytest.raises(PySparkException, match="the driver dies"):
            run_stream(crashing_after(batch_id, alluvium.spark.sink(table, "feed")))
        table.compact(full=True)
    run_stream(alluvium.spark.sink(table, "feed"))
    assert sorted(row[2] for row in by_java(table)) == [10, 11, 20, 21, 30, 31]
    assert table.last_commit("feed").identifier == 2

    with pytest.raises(PySparkException, match="another job name"):
        run_stream(alluvium.spark.sink(table, "feed"), checkpoint="new")


def test_a_stateful_query_keeps_its_state_over_a_repeated_batch(run_stream, create, by_java):
    def sums(frame):
        return frame.groupBy("p", "k").agg(F.sum("v").alias("v"))

    table = create("fixed")
    run_stream.add(10, 11)
    run_stream.add(20, 21)
    with pytest.raises(PySparkException, match="the driver dies"):
        run_stream(crashing_after(0, alluvium.spark.sink(table, "sums")), transform=sums)
    run_stream(alluvium.spark.sink(table, "sums"), transform=sums)
    assert sorted(by_java(table)) == [(0, 0, 30), (0, 1, 32)]


def test_the_manuals_examples_run(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "spark.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    exec("\n".join(examples), {"spark": spark, "checkpoint": str(tmp_path / "checkpoint")})
