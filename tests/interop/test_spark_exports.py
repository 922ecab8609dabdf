"""What Spark itself writes, as input."""

import json

import pytest
import spark_cluster

pytestmark = pytest.mark.heavy
TEXTS = [
    'a "big" box',
    '{"a":1,"b":2}',
    "C:\\",
    "C:\\dir, \\\\host\\",
    '\\"',
    "two\nlines",
    "",
    None,
]
TIMES = ["0001-01-01T00:00:00", "1000-02-28T01:02:03", "1500-03-01T00:00:00", "1582-10-04T23:59:59"]
TIMES += ["1582-10-15T00:00:00", "2024-02-29T13:45:00.123456", "9999-12-31T23:59:59.999999"]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    settings = {"spark.sql.session.timeZone": "UTC"}
    with spark_cluster.session("local[1]", tmp_path_factory.mktemp("spark"), settings) as session:
        yield session


def printed(alluvium, *words):
    result = alluvium.run(*words, "--output=jsonl")
    assert result.returncode == 0, result.stderr
    return sorted(map(json.loads, result.stdout.splitlines()), key=lambda row: row["id"])


def ingested(alluvium, path, *words):
    result = alluvium.run("ingest", path, *words, "--create")
    assert result.returncode == 0, result.stderr
    return printed(alluvium, "read", path)


def test_partitioned_csv_with_its_escapes_and_no_header(spark, alluvium, path, tmp_path):
    rows = [{"id": at, "v": text, "p": ["a/b=%c", None][at % 2]} for at, text in enumerate(TEXTS)]
    frame = spark.createDataFrame(rows, "id LONG, v STRING, p STRING")
    frame.write.partitionBy("p").csv(str(tmp_path / "out"))
    flags = ["--column-names=id,v", "--escape=backslash"]
    assert ingested(alluvium, path, tmp_path / "out", *flags) == rows


@pytest.mark.parametrize("calendar", ["CORRECTED", "LEGACY"])
@pytest.mark.parametrize("stored_as", ["INT96", "TIMESTAMP_MICROS"])
def test_the_first_and_last_years(spark, alluvium, path, tmp_path, calendar, stored_as):
    spark.conf.set("spark.sql.parquet.outputTimestampType", stored_as)
    for kind in ("int96", "datetime"):
        spark.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", calendar)
    frame = spark.createDataFrame(enumerate(TIMES), "id LONG, t STRING")
    columns = ["id", "timestamp(t) AS t", "array(timestamp(t)) AS a", "date(t) AS d"]
    frame.selectExpr(*columns).write.parquet(str(tmp_path / "out"))
    zone = "" if stored_as == "INT96" else "Z"
    expected = [
        {"id": at, "t": t + zone, "a": [t + zone], "d": t[:10]} for at, t in enumerate(TIMES)
    ]
    assert ingested(alluvium, path, tmp_path / "out") == expected
    assert printed(alluvium, "sql", "-e", f"SELECT * FROM '{tmp_path / 'out'}'") == expected
