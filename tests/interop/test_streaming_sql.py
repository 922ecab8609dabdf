"""Each snapshot of a table that a query keeps current equals DuckDB's result of that query, over
the snapshots that it records."""

import contextlib
import json
import os
import random
import subprocess
import time
import urllib.request

import duckdb
import pyarrow as pa
import pytest
from mirrors import releases
from random_queries import COLUMNS, RandomQueries
from servers import free_port, wait_until

SEEDS = range(int(os.environ.get("ALLUVIUM_STREAM_SEEDS", "1")))
# The key, and the options.
SOURCE_KINDS = [
    ("id", {"bucket": "2"}),
    ("id", {"bucket": "2", "deletion-vectors.enabled": "true"}),
    ("id", {"bucket": "-1", "changelog-producer": "lookup"}),
    (None, {}),
    ("id", {"bucket": "1", "sequence.field": "id", "num-sorted-run.compaction-trigger": "2"}),
    (None, {"deletion-vectors.enabled": "true"}),
    ("id", {"bucket": "2", "changelog-producer": "input", "file.format": "avro"}),
]
ORDERS = "id BIGINT, customer INT, amount DECIMAL(9, 2), n INT, tag VARCHAR(3), at TIMESTAMP(3)"
CUSTOMERS = "id BIGINT, city STRING, tier INT"
JOIN = "orders o JOIN customers c ON o.customer = c.id"
LEFT = "orders o LEFT JOIN customers c ON o.customer = c.id"
CITY = "coalesce(c.city, '?')"
WINDOW = "TABLE({}(TABLE orders, DESCRIPTOR(at), {}))"
MINUTES = "INTERVAL '{}' MINUTE"
SLOTS = "orders, range(TIMESTAMP '2023-12-31', TIMESTAMP '2024-01-02', INTERVAL {} MINUTE) w(s)"
# The table's columns and key, its query, and that for DuckDB if it differs.
QUERIES = {
    "filtered": ("k BIGINT, v INT", "k", "SELECT id, n * 2 FROM orders WHERE n % 3 <> 0"),
    "wide": ("k BIGINT, c STRING, n INT", "k", f"SELECT o.id, c.city, o.n FROM {JOIN}"),
    "outer": ("k BIGINT, c STRING", "k", f"SELECT o.id, c.city FROM {LEFT} AND c.tier < o.n"),
    "right": (
        "k BIGINT, o BIGINT",
        "k, o",
        "SELECT c.id, coalesce(o.id, -1) FROM orders o RIGHT JOIN customers c ON o.customer = c.id",
    ),
    "three": (
        "k BIGINT, c STRING, d STRING",
        "k",
        f"SELECT o.id, c.city, d.city FROM {JOIN} LEFT JOIN customers d ON c.tier = d.id",
    ),
    "by_text": (
        "k BIGINT, c BIGINT",
        "k, c",
        "SELECT o.id, c.id FROM orders o JOIN customers c ON o.tag = c.city AND o.n = c.tier",
    ),
    "unioned": (
        "k BIGINT, v INT",
        "k",
        "SELECT id, n FROM orders UNION ALL SELECT -1 - id, tier FROM customers",
    ),
    "revenue": (
        "c STRING, n BIGINT, s DECIMAL(20, 2)",
        "c",
        f"SELECT {CITY}, count(*), sum(o.amount) FROM {JOIN} GROUP BY c.city",
    ),
    "measures": (
        "g STRING, a BIGINT, b INT, c DECIMAL(9, 2), d BIGINT, e BIGINT, f BIGINT, h TIMESTAMP(3)",
        "g",
        f"""SELECT {CITY}, count(n), min(n), max(amount), count(DISTINCT n), count(DISTINCT tag),
        sum(n) FILTER (WHERE tier > 1), max(o.`at`) FROM {LEFT} GROUP BY c.city""",
    ),
    "mean": (
        "g INT, v BIGINT",
        "g",
        "SELECT coalesce(customer, -1), avg(n) FROM orders GROUP BY customer",
        "SELECT coalesce(customer, -1), sum(n) // count(n) FROM orders GROUP BY customer",
    ),
    "floats": (
        "g INT, s DOUBLE, m DOUBLE",
        "g",
        """SELECT coalesce(customer, -1), sum(CAST(n AS DOUBLE)), max(CAST(n AS DOUBLE))
        FROM orders GROUP BY customer""",
    ),
    "total": (
        "k INT, n BIGINT, s BIGINT, m INT",
        "k",
        "SELECT 1, count(*), sum(n), min(n) FROM orders WHERE customer = 3",
    ),
    "twice": (
        "n BIGINT, customers BIGINT",
        "n",
        """SELECT n, count(*) FROM (SELECT count(*) AS n FROM orders GROUP BY customer
        HAVING count(*) > 1) GROUP BY n""",
    ),
    "enriched": (
        "k BIGINT, c STRING, n BIGINT",
        "k",
        """SELECT c.id, c.city, s.n FROM customers c
        LEFT JOIN (SELECT customer, count(*) AS n FROM orders GROUP BY customer) s
        ON c.id = s.customer""",
    ),
    "latest": (
        "c INT, k BIGINT, n INT",
        "c",
        """SELECT customer, id, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY customer
        ORDER BY `at` DESC NULLS LAST, id) AS r FROM orders)
        WHERE r = 1 AND customer IS NOT NULL""",
    ),
    "idle": (
        "k BIGINT",
        "k",
        """SELECT id FROM customers c
        WHERE NOT EXISTS (SELECT 1 FROM orders o WHERE o.customer = c.id AND n > 40)""",
    ),
    "tumbling": (
        "s TIMESTAMP(3), e TIMESTAMP(3), n BIGINT",
        "s",
        f"""SELECT window_start, window_end, count(*)
        FROM {WINDOW.format("TUMBLE", MINUTES.format(20))} GROUP BY window_start, window_end""",
        f"""SELECT s, s + INTERVAL 20 MINUTE, count(*) FROM {SLOTS.format(20)}
        WHERE `at` >= s AND `at` < s + INTERVAL 20 MINUTE GROUP BY s""",
    ),
    "hopping": (
        "s TIMESTAMP(3), n BIGINT",
        "s",
        f"""SELECT window_start, sum(n)
        FROM {WINDOW.format("HOP", f"{MINUTES.format(10)}, {MINUTES.format(30)}")}
        GROUP BY window_start, window_end""",
        f"""SELECT s, sum(n) FROM {SLOTS.format(10)}
        WHERE `at` >= s AND `at` < s + INTERVAL 30 MINUTE GROUP BY s""",
    ),
    "top": (
        "c INT, n BIGINT",
        "c",
        """SELECT customer, count(*) FROM orders WHERE customer IS NOT NULL GROUP BY customer
        ORDER BY 2 DESC, 1 LIMIT 3""",
    ),
    "above": ("k BIGINT", "k", "SELECT id FROM orders WHERE n > (SELECT max(tier) FROM customers)"),
    "keyless": ("c STRING, n INT", None, f"SELECT c.city, o.n FROM {JOIN}"),
}


class Warehouse:
    def __init__(self, alluvium, path):
        self.alluvium, self.path = alluvium, path
        self.tables = {}

    def sql(self, script, *flags):
        result = self.alluvium.run("-w", self.path, "sql", "-e", script, *flags)
        assert result.returncode == 0, result.stderr
        return result

    def start(self, script, *flags):
        command = [self.alluvium.binary, "-w", self.path, "sql", "-e", script, *flags]
        return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)

    def create(self, name, columns, key, options=None):
        key = f", PRIMARY KEY ({key}) NOT ENFORCED" if key else ""
        pairs = ", ".join(f"'{key}' = '{value}'" for key, value in (options or {}).items())
        return f"CREATE TABLE `{name}` ({columns}{key}){pairs and f' WITH ({pairs})'};"

    def snapshots(self, name):
        files = (self.path / "default.db" / name).glob("snapshot/snapshot-*")
        return sorted((json.loads(own.read_text()) for own in files), key=lambda own: own["id"])

    def latest_id(self, name):
        return max((own["id"] for own in self.snapshots(name)), default=None)

    def read(self, name, snapshot):
        """A source's snapshot may expire once it has been read here."""
        import alluvium

        if (name, snapshot) not in self.tables:
            table = alluvium.Catalog(str(self.path)).table(name)
            rows = table.to_arrow(snapshot=snapshot) if snapshot else table.to_arrow().slice(0, 0)
            self.tables[name, snapshot] = rows
        return self.tables[name, snapshot]

    def check(self, name, query, checked):
        """Compares the snapshots that are not in `checked`. Returns the last one's sources."""
        sources = None
        for snapshot in self.snapshots(name):
            # A compaction that commits on its own must have the rows of the snapshot before it.
            if snapshot["commitKind"] != "COMPACT" or snapshot.get("properties"):
                position = json.loads(snapshot["properties"]["alluvium.source-position"])
            sources = {
                own["table"].split(".")[1]: own["snapshot"] and own["snapshot"]["id"]
                for own in position["sources"]
            }
            if (name, snapshot["id"]) in checked:
                continue
            checked.add((name, snapshot["id"]))
            database = duckdb.connect()
            # A table that cannot affect the result is not recorded, so any state of it must do.
            latest = {own: self.latest_id(own) for own in ("orders", "customers")}
            for source, own in (latest | sources).items():
                database.register(source, self.read(source, own))
            expected = database.sql(query.replace("`", '"')).fetchall()
            found = rows_of(self.read(name, snapshot["id"]))
            assert sorted(found, key=repr) == sorted(expected, key=repr), (query, snapshot, sources)
        return sources


def rows_of(table: pa.Table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


@pytest.fixture
def warehouse(alluvium, tmp_path):
    return Warehouse(alluvium, tmp_path / "lake")


class History:
    """Random statements that leave each id in its table at most once."""

    def __init__(self, rng, keys):
        self.rng, self.keys = rng, keys

    def value(self, text):
        return "NULL" if self.rng.random() < 0.1 else text

    def row(self, table, key):
        draw = self.rng.randrange
        if table == "customers":
            values = [f"'{self.rng.choice(['a', 'b', 'c', '', 'longer'])}'", draw(5)]
        else:
            at = f"TIMESTAMP '2024-01-01 0{draw(3)}:{draw(60):02}:00'"
            tag = f"'{self.rng.choice('abcd')}'"
            values = [draw(14), f"{draw(-999, 999)}.{draw(100):02}", draw(-5, 50), tag, at]
        return f"({', '.join(map(str, [key, *map(self.value, values)]))})"

    def statement(self):
        table = self.rng.choice(["orders", "orders", "customers"])
        size = 150 if table == "orders" else 12
        ids = self.rng.sample(range(size), self.rng.randrange(1, size // 2))
        rows = ", ".join(self.row(table, key) for key in ids)
        some = f"id % {self.rng.randrange(2, 9)} = {self.rng.randrange(2)}"
        column = "n" if table == "orders" else "tier"
        room = "" if self.keys[table] else f"DELETE FROM {table} WHERE id IN {(*ids, -1)};"
        choices = {
            f"{room} INSERT INTO {table} VALUES {rows};": 8,
            f"DELETE FROM {table} WHERE {some};": 3,
            f"UPDATE {table} SET {column} = {column} + 1 WHERE {some};": 3,
            f"INSERT OVERWRITE {table} VALUES {rows};": 1,
            f"TRUNCATE TABLE {table};": 0.3,
            f"CALL sys.compact('default.{table}');": 2,
        }
        return self.rng.choices(list(choices), list(choices.values()))[0]

    def script(self, count):
        return "\n".join(self.statement() for _ in range(count))


def random_queries(seed, count):
    queries = RandomQueries(random.Random(seed))
    drawn = [queries.draw() for _ in range(count)]
    return {f"q{index}": (COLUMNS, key, text) for index, (text, key) in enumerate(drawn)}


def named(names):
    return {name: QUERIES[name] for name in names}


def set_up(warehouse, seed, queries):
    rng = random.Random(seed)
    kinds = {
        "orders": SOURCE_KINDS[seed % len(SOURCE_KINDS)],
        "customers": rng.choice(SOURCE_KINDS),
    }
    script = warehouse.create("orders", ORDERS.replace("at ", "`at` "), *kinds["orders"])
    script += warehouse.create("customers", CUSTOMERS, *kinds["customers"])
    inserts = ""
    for name, (columns, key, query, *_) in queries.items():
        options = rng.choice([{}, {"bucket": "2"}, {"bucket": "1", "changelog-producer": "input"}])
        if not key:
            options = rng.choice([{}, {"deletion-vectors.enabled": "true"}])
        script += warehouse.create(name, columns, key, options)
        inserts += f"INSERT INTO `{name}` {query};\n"
    warehouse.sql(script)
    return rng, History(rng, {name: key for name, (key, _) in kinds.items()}), inserts


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("is_random", [False, True])
def test_every_query_follows_random_changes(warehouse, seed, is_random):
    queries = random_queries(seed, 10) if is_random else QUERIES
    rng, history, inserts = set_up(warehouse, seed + is_random, queries)
    checked = set()
    for _ in range(6):
        log = warehouse.sql(inserts, "--job=all", "--until-end", "-v").stderr
        # Computing a query anew would hide a fault in following its changes.
        assert [line for line in log.splitlines() if "computed anew" in line] == []
        for name, (*_, query) in queries.items():
            warehouse.check(name, query, checked)
        warehouse.sql(history.script(rng.randrange(1, 6)))


@pytest.mark.parametrize("seed", SEEDS)
def test_kills_and_expiry_lose_nothing(warehouse, seed):
    queries = named(random.Random(seed).sample(list(QUERIES), 3)) | random_queries(-1 - seed, 3)
    rng, history, inserts = set_up(warehouse, seed + 4, queries)
    inserts = "SET 'execution.checkpointing.interval' = '20ms';" + inserts
    checked = set()
    warehouse.sql(inserts, "--job=some", "--until-end")

    def check():
        return [warehouse.check(name, own[-1], checked) for name, own in queries.items()]

    for _ in range(5):
        job = warehouse.start(inserts, "--job=some")
        warehouse.sql(history.script(8))
        time.sleep(rng.uniform(0, 0.4))
        assert job.poll() is None, job.communicate()
        job.kill()
        job.communicate()
        check()
        warehouse.sql(history.script(2))
        for table in ("orders", "customers"):
            warehouse.alluvium.succeed("-w", warehouse.path, "expire", table, "--retain=1")
    log = warehouse.sql(inserts, "--job=some", "--until-end", "-v").stderr
    assert "expired" not in log
    check()
    database = duckdb.connect()
    for table in ("orders", "customers"):
        database.register(table, warehouse.read(table, warehouse.latest_id(table)))
    for name, (*_, query) in queries.items():
        expected = database.sql(query.replace("`", '"')).fetchall()
        found = rows_of(warehouse.read(name, warehouse.latest_id(name)))
        assert sorted(found, key=repr) == sorted(expected, key=repr), name


def test_a_job_is_shown_measured_and_dropped(alluvium, warehouse):
    _, history, inserts = set_up(warehouse, 0, named(["revenue"]))
    warehouse.sql(history.script(9))
    port = free_port()
    job = warehouse.start(inserts, "--job=revenue", f"--metrics-address=127.0.0.1:{port}")

    def has_committed():
        assert job.poll() is None
        with contextlib.suppress(OSError):
            metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=5).read()
            return (
                b'table_state{table="default.revenue",state="running"} 1' in metrics
                and b"commits_total 1" in metrics
            )

    try:
        wait_until(has_committed, "a commit")
    finally:
        job.terminate()
    assert job.wait() == 0
    latest = warehouse.snapshots("orders")[-1]["id"]
    shown = alluvium.succeed("-w", warehouse.path, "job", "show", "revenue")
    assert f"default.orders at snapshot {latest}" in shown
    left = ["*/consumer/consumer-*", "*/alluvium/state/*"]
    assert [len(list(warehouse.path.glob(f"default.db/{own}"))) for own in left] == [2, 1]
    alluvium.succeed("-w", warehouse.path, "job", "drop", "revenue")
    assert [own for pattern in left for own in warehouse.path.glob(f"default.db/{pattern}")] == []


@releases("postgres-18")
def test_a_database_flows_through_a_mirror_and_a_wide_table_to_an_aggregate(alluvium, mirror, rng):
    mirror.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, customer int, n int)",
        "CREATE TABLE customers (id int PRIMARY KEY, city text NOT NULL)",
    )
    mirror.fill("orders", 20_000, "n, n % 120, n % 7")
    mirror.fill("customers", 100, "n, 'city ' || n % 9")
    mirror.sync()
    mirror.start()
    warehouse = Warehouse(alluvium, mirror.directory / "warehouse")
    join = "lake.orders o JOIN lake.customers c ON o.customer = c.id"
    script = warehouse.create("wide", "id INT, city STRING, n INT", "id")
    warehouse.sql(script + warehouse.create("cities", "city STRING, c BIGINT, n BIGINT", "city"))
    layers = warehouse.start(
        f"""SET 'execution.checkpointing.interval' = '100ms';
        INSERT INTO wide SELECT o.id, c.city, o.n FROM {join};
        INSERT INTO cities SELECT city, count(*), sum(n) FROM wide GROUP BY city""",
        "--job=layers",
    )
    try:
        for new in range(101, 121):
            mirror.sql(
                f"INSERT INTO customers VALUES ({new}, 'city {rng.randrange(12)}')",
                f"UPDATE customers SET city = 'city {rng.randrange(12)}' WHERE id % 9 = {new % 9}",
                f"UPDATE orders SET customer = {new}, n = n + 1 WHERE id % 137 = {new}",
                f"DELETE FROM orders WHERE id % 211 = {rng.randrange(211)}",
                f"DELETE FROM customers WHERE id = {rng.randrange(100)}",
            )
            time.sleep(0.1)
        query = f"SELECT c.city, count(*) AS c, sum(o.n) AS n FROM {JOIN} GROUP BY c.city"
        mirror.sql(f"CREATE VIEW expected AS {query}")
        expected = {tuple(row.values()) for row in mirror.source_rows("expected")}

        def is_equal():
            assert layers.poll() is None, layers.communicate()
            ids = [own["id"] for own in warehouse.snapshots("cities")]
            return ids and set(rows_of(warehouse.read("cities", ids[-1]))) == expected

        mirror.wait_for(is_equal, "the database's own result")
    finally:
        layers.kill()
        layers.communicate()
