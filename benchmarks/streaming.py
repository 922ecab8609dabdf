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
    "execution.checkpointing.min-pause": "5s",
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

    def refresh(self) -> Usage:
        return self.run(f"INSERT INTO followed {QUERY}", "--job=revenue", "--until-end")

    def recompute(self) -> Usage:
        return self.run(f"INSERT OVERWRITE recomputed {QUERY}")

    def check(self) -> None:
        if self.rows("SELECT * FROM followed") != self.rows("SELECT * FROM recomputed"):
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


def print_work(name: str, ours: list[Usage], anew: list[Usage], theirs: Usage) -> None:
    seconds, anew_seconds = (statistics.mean(own.seconds for own in runs) for runs in (ours, anew))
    flink_seconds = theirs.seconds / len(ours)
    print_row(
        name,
        f"{seconds:.2f}",
        f"{max(own.peak_mib for own in ours):.0f}",
        f"{anew_seconds:.2f}",
        f"{seconds / anew_seconds:.2f}×",
        f"{flink_seconds:.1f}",
        f"{theirs.peak_mib:.0f}",
        f"{flink_seconds / seconds:.1f}×",
    )


def report(bench: Bench) -> None:
    lake = Lake(bench, bench.rows or ORDER_COUNT)
    shutil.rmtree(lake.warehouse, ignore_errors=True)
    lake.load()
    names = ["Work", "Refresh, s", "MiB", "Recomputing, s", "Time against that"]
    print_header([*names, "Flink SQL, s", "MiB", "Speed against Flink"])
    with flink(lake) as process:
        ours, anew = [lake.refresh()], [lake.recompute()]
        lake.check()
        print_work("The first result", ours, anew, lake.time_flink(process))
        for name, is_scattered in [("recent", False), ("scattered", True)]:
            ours, anew = [], []
            for _ in range(COMMIT_COUNT):
                lake.change(is_scattered)
                ours.append(lake.refresh())
                anew.append(lake.recompute())
                lake.check()
            print_work(f"A commit of {name} keys", ours, anew, lake.time_flink(process))
    shutil.rmtree(lake.warehouse)
