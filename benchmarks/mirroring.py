"""Copying and following a database, beside Flink SQL and beside the server's own tools."""

import contextlib
import json
import os
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flink_jobs
import servers
import source_servers
from bench import Bench, print_header, print_row
from engines import Usage, measure, peak_mib

ROW_COUNT = 2_000_000
TRANSACTION_ROW_COUNT = 1_000
BUCKET_COUNT = 2
# By column: its type in the source, its type in Flink, and its value in row n.
COLUMNS = {
    "id": ("bigint PRIMARY KEY", "BIGINT", "n"),
    "customer": ("int", "INT", "n * 7919 % 100000"),
    "city": ("varchar(20)", "STRING", "concat('city ', n % 1000)"),
    "note": ("varchar(40)", "STRING", "md5(concat(n, ''))"),
    "quantity": ("int", "INT", "n % 9"),
    "amount": ("decimal(12, 2)", "DECIMAL(12, 2)", "n % 100000 / 100.0"),
    "weight": ("double precision", "DOUBLE", "n % 1000 / 8.0"),
    "placed": ("{moment}", "TIMESTAMP(6)", "{time}"),
}


@dataclass
class Source:
    bench: Bench
    server: Any
    database: str
    row_count: int

    @property
    def warehouse(self) -> Path:
        return self.bench.scratch / "mirror"

    def sql(self, *statements: str) -> Any:
        return self.server.run(*statements, database=self.database)

    def insertion(self, after: int, count: int) -> str:
        values = ", ".join(value for _, _, value in COLUMNS.values())
        if self.server.is_postgres:
            time = "timestamp '2026-01-01' + n * interval '1.001 second'"
            numbers = f"generate_series({after + 1}::int8, {after + count}) n"
        else:
            time = "timestamp '2026-01-01 00:00:00' + INTERVAL n * 1001000 MICROSECOND"
            thousands = f"SELECT {after} + 1 + a.i * 1000 + b.i n FROM thousand a, thousand b"
            numbers = f"({thousands} WHERE a.i < {count // 1000} ORDER BY n) numbers"
        return f"INSERT INTO orders SELECT {values.format(time=time)} FROM {numbers}"

    def load(self) -> None:
        moment = "timestamp" if self.server.is_postgres else "datetime(6)"
        columns = ", ".join(f"{name} {own}" for name, (own, _, _) in COLUMNS.items())
        self.sql(
            f"CREATE TABLE orders ({columns.format(moment=moment)})",
            "CREATE TABLE thousand (i int PRIMARY KEY)",
        )
        self.sql("INSERT INTO thousand VALUES " + ", ".join(f"({own})" for own in range(1000)))
        for after in range(0, self.row_count, 100_000):
            self.sql(self.insertion(after, min(100_000, self.row_count - after)))
        if self.server.is_postgres:
            # Flink's connector needs the whole old row.
            self.sql(
                "ALTER TABLE orders REPLICA IDENTITY FULL",
                "VACUUM ANALYZE",
                "SET ROLE NONE",
                "CHECKPOINT",
            )
        else:
            self.sql("ANALYZE TABLE orders")

    def change(self) -> int:
        """Half of the changes are inserts, and the rest updates. Returns the last key."""
        [(last,)] = self.sql("SELECT max(id) FROM orders")
        statements = []
        for number in range(self.row_count // 4 // TRANSACTION_ROW_COUNT):
            first = number * 4 * TRANSACTION_ROW_COUNT + 1
            keys = f"id BETWEEN {first} AND {first + TRANSACTION_ROW_COUNT - 1}"
            statements += [f"UPDATE orders SET quantity = quantity + 1 WHERE {keys}"]
            statements += [self.insertion(last, TRANSACTION_ROW_COUNT)]
            last += TRANSACTION_ROW_COUNT
        self.sql(*statements)
        return int(last)

    def alluvium(self, *words: str) -> list[str]:
        return [str(self.bench.alluvium.binary), f"--warehouse={self.warehouse}", *words]

    def ingestion(self, *flags: str) -> list[str]:
        words = ["ingest", "lake.orders", self.server.url(self.database), "--source-table=orders"]
        return self.alluvium(*words, "--create", "--job=j", f"-obucket={BUCKET_COUNT}", *flags)

    def check(self, table: str) -> None:
        measure(
            self.alluvium(
                "diff", table, self.server.url(self.database), "--source-table=orders", "--limit=5"
            )
        )

    def snapshots(self, table: str) -> list[Path]:
        paths = (self.warehouse / "lake.db" / table / "snapshot").glob("snapshot-*")
        return sorted(paths, key=lambda path: int(path.name.split("-")[1]))

    def wait_for(self, table: str, holds: Callable[[Any], bool]) -> None:
        """Asks only about new snapshots, so that waiting takes no time from the job."""
        seen: list[Path] = []
        while True:
            latest = self.snapshots(table)[-1:]
            if latest != seen and holds(json.loads(latest[0].read_text())):
                return
            seen = latest
            time.sleep(0.1)

    def has_key(self, table: str, key: int) -> bool:
        lookup = self.alluvium("lookup", f"lake.{table}", str(key), "--output=jsonl")
        return str(key) in subprocess.run(lookup, capture_output=True, text=True).stdout


@contextlib.contextmanager
def loaded(bench: Bench, release: str) -> Iterator[Source]:
    os.environ.update(PGPASSWORD=servers.PASSWORD, MYSQL_PWD=servers.PASSWORD)
    settings = ["wal_level=logical", "max_wal_size=8GB", "wal_sender_timeout=0", "autovacuum=off"]
    if release.startswith("mysql"):
        settings = [
            "--innodb-buffer-pool-size=1G",
            "--default-time-zone=+00:00",
            "--net-write-timeout=600",
            "--innodb-redo-log-capacity=1G",
        ]
    with source_servers.new_server(bench.java.peers, release, settings=settings) as server:
        source = Source(bench, server, server.new_database(), bench.rows or ROW_COUNT)
        shutil.rmtree(source.warehouse, ignore_errors=True)
        source.load()
        yield source
        shutil.rmtree(source.warehouse)


def copy(source: Source) -> Usage:
    runs = []
    for number in range(source.bench.repeat):
        if number:
            measure(source.alluvium("job", "drop", "j"), keeps_log=True)
            shutil.rmtree(source.warehouse)
        runs.append(measure(source.ingestion("--until-end"), keeps_log=True)[0])
    return Usage(statistics.median(own.seconds for own in runs), max(own.peak_mib for own in runs))


def flink_script(source: Source) -> list[str]:
    server = source.server
    columns = ", ".join(f"{name} {own}" for name, (_, own, _) in COLUMNS.items())
    columns += ", PRIMARY KEY (id) NOT ENFORCED"
    options = {
        "connector": f"{server.scheme}-cdc",
        "hostname": "127.0.0.1",
        "port": server.port,
        "username": servers.USER,
        "password": servers.PASSWORD,
        "database-name": source.database,
        "table-name": "orders",
        "scan.incremental.snapshot.enabled": "true",
        "scan.incremental.snapshot.chunk.size": 50_000,
        "scan.incremental.snapshot.backfill.skip": "true",
        "scan.snapshot.fetch.size": 10_000,
    }
    if server.is_postgres:
        options |= {
            "schema-name": "public",
            "slot.name": "flink",
            "decoding.plugin.name": "pgoutput",
        }
        options |= {"debezium.publication.autocreate.mode": "filtered"}
    else:
        options |= {"server-time-zone": "UTC", "server-id": "5400-5410"}
    settings = {
        "table.dml-sync": "false",
        "parallelism.default": 2,
        "pipeline.object-reuse": "true",
        "execution.checkpointing.interval": "3s",
        "execution.checkpointing.interval-during-backlog": "10s",
        "execution.checkpointing.dir": f"file://{source.warehouse}/checkpoints",
        "heartbeat.timeout": "600s",
        "taskmanager.memory.managed.size": "256m",
        "table.exec.sink.upsert-materialize": "NONE",
    }
    listed = ", ".join(f"'{key}' = '{value}'" for key, value in options.items())
    return [
        *(f"SET '{key}' = '{value}'" for key, value in settings.items()),
        f"CREATE CATALOG p WITH ('type' = 'paimon', 'warehouse' = '{source.warehouse}')",
        f"CREATE TABLE p.lake.flink ({columns}) WITH ('bucket' = '{BUCKET_COUNT}')",
        f"CREATE TEMPORARY TABLE source ({columns}) WITH ({listed})",
        "INSERT INTO p.lake.flink SELECT * FROM source",
    ]


def flink(source: Source) -> contextlib.AbstractContextManager[subprocess.Popen[str]]:
    home = flink_jobs.installed(source.bench, "flink-cdc")
    # Each connector brings its own copy of the classes that the two share.
    other = "mysql" if source.server.is_postgres else "postgres"
    jars = [own for own in home.glob("jars/*") if f"{other}-cdc" not in own.name]
    return flink_jobs.submitted(home, jars, "3g", source.warehouse, flink_script(source))


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def postgres_tool(source: Source, name: str, *arguments: str) -> float:
    server = source.server
    login = ["-h", "127.0.0.1", "-p", str(server.port), "-U", servers.USER, "-d", source.database]
    return measure([str(server.home / name), *login, *arguments], keeps_log=True)[0].seconds


def report(source: Source) -> None:
    is_postgres = source.server.is_postgres
    floors: list[float | None] = [None, None]
    ours = [copy(source)]
    if is_postgres:
        binary_copy = ["-o", os.devnull, "-c", "COPY orders TO STDOUT (FORMAT binary)"]
        floors[0] = statistics.median(
            postgres_tool(source, "psql", *binary_copy) for _ in range(source.bench.repeat)
        )
        source.sql(
            "CREATE PUBLICATION floor FOR TABLE orders",
            "SELECT pg_create_logical_replication_slot('floor', 'pgoutput')",
        )
    with flink(source) as process:
        seconds = timed(
            lambda: source.wait_for(
                "flink", lambda own: own["totalRecordCount"] >= source.row_count
            )
        )
        theirs = [Usage(seconds, peak_mib(process.pid))]
        # It turns to the log after its next checkpoints, and is held while the changes are made.
        time.sleep(15)
        process.send_signal(signal.SIGSTOP)
        last_key = source.change()
        process.send_signal(signal.SIGCONT)
        seconds = timed(
            lambda: source.wait_for("flink", lambda _: source.has_key("flink", last_key))
        )
        theirs.append(Usage(seconds, peak_mib(process.pid)))
    ours.append(measure(source.ingestion("--until-end"), keeps_log=True)[0])
    if is_postgres:
        [(end,)] = source.sql("SELECT pg_current_wal_lsn()")
        options = ["-oproto_version=1", "-opublication_names=floor", "-obinary=true"]
        floors[1] = postgres_tool(
            source,
            "pg_recvlogical",
            "--start",
            "-Sfloor",
            f"-E{end}",
            f"-f{os.devnull}",
            "-F0",
            *options,
        )
    for table in ("lake.orders", "lake.flink"):
        source.check(table)
    print_header(
        [
            "Work",
            "Alluvium, s",
            "MiB",
            "Flink SQL, s",
            "MiB",
            "Speed against Flink",
            "The server's tool, s",
            "Time against that",
        ]
    )
    works = [f"Copy {source.row_count:,} rows", f"Follow {source.row_count // 2:,} changes"]
    for work, own, peer, floor in zip(works, ours, theirs, floors, strict=True):
        figures = [
            f"{own.seconds:.2f}",
            f"{own.peak_mib:.0f}",
            f"{peer.seconds:.1f}",
            f"{peer.peak_mib:.0f}",
        ]
        figures.append(f"{peer.seconds / own.seconds:.1f}×")
        print_row(
            work,
            *figures,
            *([f"{floor:.2f}", f"{own.seconds / floor:.2f}×"] if floor else ["", ""]),
        )
    report_latency(source, last_key)


def report_latency(source: Source, last_key: int) -> None:
    """A row is readable once the snapshot file that has it is there."""
    earlier = source.snapshots("orders")
    commit_times = {}
    command = source.ingestion("--commit-interval=1s")
    with (
        subprocess.Popen(command, stderr=subprocess.DEVNULL) as job,
        source.server.connect(source.database) as connection,
    ):
        time.sleep(1)
        for key in range(last_key + 1, last_key + 2_001):
            connection.cursor().execute(f"INSERT INTO orders (id) VALUES ({key})")
            commit_times[key] = time.time()
            time.sleep(0.01)
        source.wait_for("orders", lambda _: source.has_key("orders", max(commit_times)))
        job.terminate()
    latencies = []
    for path in source.snapshots("orders")[len(earlier) :]:
        snapshot = json.loads(path.read_text())
        for _ in range(snapshot["deltaRecordCount"] * (snapshot["commitKind"] == "APPEND")):
            latencies.append(path.stat().st_mtime - commit_times.pop(min(commit_times)))
    percentiles = statistics.quantiles(latencies, n=100)
    print_header(["Commits of the source", "Readable after, s: median", "99th percentile"])
    print_row(f"{len(latencies):,}", f"{percentiles[49]:.2f}", f"{percentiles[98]:.2f}")


def report_postgres(bench: Bench) -> None:
    with loaded(bench, "postgres-18") as source:
        report(source)


def report_mysql(bench: Bench) -> None:
    # Flink's connector does not read later releases.
    with loaded(bench, "mysql-8.0-gtid") as source:
        report(source)
