"""Keeping a join's totals current, beside recomputing them and beside Flink SQL."""

import contextlib
import json
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import flink_jobs
from bench import Bench, print_header, print_row
from engines import Usage, measure, peak_mib

ORDER_COUNT = 10_000_000
# Each commit changes one order in so many. Half of its rows are new, and the rest are updates.
CHANGED_SHARE = 100
COMMIT_COUNT = 10
QUERY = """SELECT c.city, count(*), sum(o.amount)
    FROM orders o JOIN customers c ON o.customer = c.id GROUP BY c.city"""
KEY = "PRIMARY KEY NOT ENFORCED"
TOTALS = f"(city STRING {KEY}, n BIGINT, total DECIMAL(38, 2)) WITH ('bucket' = '1')"
# With a changelog, Flink need not keep each source's rows a second time.
SOURCE_OPTIONS = "WITH ('bucket' = '2', 'changelog-producer' = 'lookup')"
FLINK_SETTINGS = {
    "table.dml-sync": "false",
    "parallelism.default": "2",
    "pipeline.object-reuse": "true",
    "execution.checkpointing.interval": "1s",
    "execution.checkpointing.min-pause": "1s",
    "heartbeat.timeout": "3600s",
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1s",
    "table.exec.mini-batch.size": "20000",
    "table.exec.sink.upsert-materialize": "NONE",
}


@dataclass
class Lake:
    bench: Bench
    order_count: int
    commit_count: int = 0

    @property
    def warehouse(self) -> Path:
        return self.bench.scratch / "streaming"

    def command(self, script: str, *flags: str) -> list[str]:
        binary = str(self.bench.alluvium.binary)
        return [binary, f"--warehouse={self.warehouse}", "sql", "-e", script, *flags]

    def run(self, script: str, *flags: str) -> Usage:
        return measure(self.command(script, *flags), keeps_log=True)[0]

    def rows(self, query: str) -> list[str]:
        return sorted(measure(self.command(query, "--output=csv"))[1].splitlines()[1:])

    def write_orders(self, ids: str) -> None:
        customer_count = self.order_count // CHANGED_SHARE
        self.run(
            f"""INSERT INTO orders SELECT id, id * 7919 % {customer_count} + 1,
            (id + {self.commit_count}) % 100000 / 100.0, md5(CAST(id AS STRING)) FROM ({ids})"""
        )

    def load(self) -> None:
        self.run(
            f"""CREATE TABLE orders (id BIGINT {KEY}, customer BIGINT, amount DECIMAL(12, 2),
                note STRING) {SOURCE_OPTIONS};
            CREATE TABLE customers (id BIGINT {KEY}, city STRING) {SOURCE_OPTIONS};
            CREATE TABLE followed {TOTALS};
            CREATE TABLE behind {TOTALS};
            CREATE TABLE recomputed {TOTALS};
            CREATE TABLE flink {TOTALS};
            INSERT INTO customers SELECT id, concat('city ', CAST(id % 1000 AS STRING))
            FROM ({numbers(1, self.order_count // CHANGED_SHARE)})"""
        )
        self.write_orders(numbers(1, self.order_count))

    def change(self, is_scattered: bool) -> None:
        half = self.order_count // CHANGED_SHARE // 2
        last = self.order_count + self.commit_count * half
        self.commit_count += 1
        if is_scattered:
            updated = numbers(self.commit_count, self.order_count, self.order_count // half)
        else:
            updated = numbers(last - half + 1, last)
        self.write_orders(f"{updated} UNION ALL {numbers(last + 1, last + half)}")

    def recompute(self) -> Usage:
        """A refresh is part of a running job, so this leaves out the start of the process."""
        usage = self.run(f"INSERT OVERWRITE recomputed {QUERY}")
        return Usage(usage.seconds - self.run("SELECT 1").seconds, usage.peak_mib)

    def check(self, table: str) -> None:
        if self.rows(f"SELECT * FROM {table}") != self.rows("SELECT * FROM recomputed"):
            raise SystemExit("the refreshed table differs from the query's result")

    def time_flink(self, process: subprocess.Popen[str]) -> Usage:
        """Lets Flink run until it has the recomputed rows, and then holds it again."""
        expected = self.rows("SELECT * FROM recomputed")
        snapshots = self.warehouse / "default.db" / "flink" / "snapshot"
        start = time.time()
        process.send_signal(signal.SIGCONT)
        seen: list[Path] = []
        while True:
            found = sorted(snapshots.glob("snapshot-*"), key=lambda own: int(own.name[9:]))
            if found != seen and self.rows("SELECT * FROM flink") == expected:
                break
            if process.poll() is not None:
                raise SystemExit("Flink has stopped")
            seen = found
            time.sleep(0.2)
        process.send_signal(signal.SIGSTOP)
        end = json.loads(found[-1].read_text())["timeMillis"] / 1000
        return Usage(end - start, peak_mib(process.pid))


def numbers(first: int, last: int, step: int = 1) -> str:
    return f"SELECT value AS id FROM generate_series({first}, {last}, {step})"


def time_refresh(process: subprocess.Popen[str]) -> Usage:
    """Lets our job run until it has committed, and then holds it again."""
    assert process.stderr
    start = time.perf_counter()
    process.send_signal(signal.SIGCONT)
    if not any(": committed rows" in line for line in process.stderr):
        raise SystemExit("the job has stopped")
    seconds = time.perf_counter() - start
    process.send_signal(signal.SIGSTOP)
    return Usage(seconds, peak_mib(process.pid))


@contextlib.contextmanager
def our_job(lake: Lake, table: str) -> Iterator[subprocess.Popen[str]]:
    """Gives the process as it starts, and held."""
    script = f"SET 'execution.checkpointing.interval' = '1ms'; INSERT INTO {table} {QUERY}"
    command = lake.command(script, f"--job={table}", "-v")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.send_signal(signal.SIGSTOP)
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def flink(lake: Lake) -> Iterator[subprocess.Popen[str]]:
    """Gives the process once its job is submitted, and held."""
    settings = FLINK_SETTINGS | {
        "execution.checkpointing.dir": f"file://{lake.warehouse}/checkpoints"
    }
    script = [
        *(f"SET '{key}' = '{value}'" for key, value in settings.items()),
        f"CREATE CATALOG p WITH ('type' = 'paimon', 'warehouse' = '{lake.warehouse}')",
        "USE CATALOG p",
        "ALTER TABLE orders SET ('continuous.discovery-interval' = '100ms')",
        f"INSERT INTO flink {QUERY}",
    ]
    home = flink_jobs.installed(lake.bench, "flink")
    with flink_jobs.submitted(home, home.glob("jars/*"), "12g", lake.warehouse, script) as process:
        process.send_signal(signal.SIGSTOP)
        yield process


def print_refreshes(name: str, ours: list[Usage], anew: list[Usage]) -> None:
    seconds = statistics.mean(own.seconds for own in ours)
    anew_seconds = statistics.mean(own.seconds for own in anew)
    peak = max(own.peak_mib for own in ours)
    ratio = seconds / anew_seconds
    print_row(name, f"{seconds:.3f}", f"{peak:.0f}", f"{anew_seconds:.3f}", f"{ratio:.2f}×")


def print_race(name: str, ours: Usage, theirs: Usage) -> None:
    print_row(
        name,
        f"{ours.seconds:.2f}",
        f"{ours.peak_mib:.0f}",
        f"{theirs.seconds:.1f}",
        f"{theirs.peak_mib:.0f}",
        f"{theirs.seconds / ours.seconds:.1f}×",
    )


def report(bench: Bench) -> None:
    """One job of ours takes each commit alone. Another takes them together, as Flink's does."""
    lake = Lake(bench, bench.rows or ORDER_COUNT)
    shutil.rmtree(lake.warehouse, ignore_errors=True)
    lake.load()
    races = {}
    print_header(["A commit of", "Refresh, s", "MiB", "Recomputing, s", "Time against that"])
    with flink(lake) as theirs, our_job(lake, "followed") as job, our_job(lake, "behind") as behind:
        time_refresh(job)
        lake.recompute()
        races["The first result"] = time_refresh(behind), lake.time_flink(theirs)
        for name, is_scattered in [("recent", False), ("scattered", True)]:
            ours, anew = [], []
            for _ in range(COMMIT_COUNT):
                lake.change(is_scattered)
                ours.append(time_refresh(job))
                anew.append(lake.recompute())
                lake.check("followed")
            print_refreshes(f"{name.title()} keys", ours, anew)
            race = time_refresh(behind), lake.time_flink(theirs)
            races[f"{COMMIT_COUNT} commits of {name} keys"] = race
            lake.check("behind")
    print_header(["Work", "Seconds", "MiB", "Flink SQL, s", "MiB", "Speed against Flink"])
    for name, race in races.items():
        print_race(name, *race)
    shutil.rmtree(lake.warehouse)
