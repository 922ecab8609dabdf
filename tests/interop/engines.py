"""Alluvium and Java Paimon behind one interface, and a model of what their table must hold."""

import json
import os
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from column_types import STRING, Row, maybe

KINDS = ["+I", "+I", "+U", "+U", "-U", "-D"]


@dataclass
class Table:
    """A table's definition and expected rows. The command line has no other way to pass a row's
    kind than a column, so `op` is the `rowkind.field`. Setting that option to None gives a table
    of inserts only."""

    path: Path
    columns: dict
    primary_key: list
    partition_by: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    defaults: dict = field(default_factory=dict)
    expected: dict = field(default_factory=dict)
    storage: dict = field(default_factory=dict)

    def __post_init__(self):
        self.columns = {**self.columns, "op": STRING}
        options = {"bucket": "3", "rowkind.field": "op", **self.options}
        self.options = {key: value for key, value in options.items() if value is not None}

    def random_rows(self, rng, count, **draws):
        def value(name, column_type):
            if name in draws:
                return draws[name]()
            if name == "op":
                return rng.choice(KINDS) if "rowkind.field" in self.options else "+I"
            return column_type.draw(rng) if name in self.primary_key else maybe(rng, column_type)

        return [{name: value(name, t) for name, t in self.columns.items()} for _ in range(count)]

    def key_of(self, row):
        names = self.primary_key + ([] if self.options["bucket"] == "-1" else self.partition_by)
        return tuple(self.columns[name].canonical(row[name]) for name in names)

    def apply(self, commits):
        for row in (row for rows in commits for row in rows):
            if not self.primary_key:
                self.expected[object()] = row
            elif row["op"] in ("+I", "+U"):
                self.expected[self.key_of(row)] = row
            else:
                self.expected.pop(self.key_of(row), None)

    def replace(self, rows, is_replaced):
        self.expected = {key: row for key, row in self.expected.items() if not is_replaced(row)}
        self.apply([rows])

    def by_key(self, rows):
        row_type = Row(**self.columns)
        if not self.primary_key:
            return Counter(map(row_type.canonical, rows))
        keyed = {self.key_of(row): row_type.canonical(row) for row in rows}
        assert len(keyed) == len(rows), "a key is there twice"
        return keyed

    def check(self, *engines):
        for engine in engines:
            assert self.by_key(engine.read(self)) == self.by_key(self.expected.values()), engine

    def snapshots(self):
        paths = (self.path / "snapshot").glob("snapshot-*")
        return sorted((json.loads(path.read_text()) for path in paths), key=lambda s: s["id"])


def as_flags(options):
    return [f"-o{key}={value}" for key, value in options.items()]


@dataclass
class Alluvium:
    binary: str
    zone: str = "UTC"

    def run(self, *arguments, stdin=""):
        command = [self.binary, *map(str, arguments)]
        env = {**os.environ, "TZ": self.zone}
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=env)

    def succeed(self, *arguments, stdin=""):
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def on(self, table, command, *arguments, stdin=""):
        return self.succeed(command, table.path, *arguments, *as_flags(table.storage), stdin=stdin)

    def start(self, table, command, *arguments):
        words = [self.binary, command, table.path, *arguments, *as_flags(table.storage)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(list(map(str, words)), encoding="utf-8", **pipes)

    def tag(self, table, name, retain=None):
        self.succeed("tag", "create", table.path, name, *([f"--retain={retain}"] if retain else []))

    def set_option(self, table, key, value):
        self.on(table, "alter", f"-o{key}={value}")

    def expire(self, table):
        self.on(table, "expire", "--retain=1")

    def rollback(self, table, tag):
        self.on(table, "rollback", f"--tag={tag}")

    def create(self, table):
        flags = ["--create", *(f"--primary-key={name}" for name in table.primary_key)]
        flags += [f"--partition-by={name}" for name in table.partition_by]
        flags += [f"--column={name}={t.sql}" for name, t in table.columns.items()]
        flags += as_flags(table.options)
        header = ",".join(table.columns)
        self.on(table, "ingest", "-", "--format=csv", *flags, stdin=header)

    def write(self, table, commits, parallelism=2):
        """Commits must be of one length."""
        lines = "".join(json.dumps(row) + "\n" for rows in commits for row in rows)
        flags = [
            "--format=jsonl",
            f"--commit-rows={len(commits[0])}",
            f"--parallelism={parallelism}",
        ]
        self.on(table, "ingest", "-", *flags, stdin=lines)

    def overwrite(self, table, rows, partition=None):
        flags = [f"--partition={name}={value}" for name, value in (partition or {}).items()]
        lines = "".join(json.dumps(row) + "\n" for row in rows) or "[]"
        self.on(table, "ingest", "-", "--format=jsonl", "--overwrite", *flags, stdin=lines)

    def compact(self, table, full):
        self.on(table, "compact", *(["--full"] if full else []))

    def rows(self, table, command, *flags, suffix=""):
        words = [command, f"{table.path}{suffix}", "--output=jsonl", *flags]
        lines = self.succeed(*words, *as_flags(table.storage)).split("\n")
        return [json.loads(line, parse_float=str) for line in lines[:-1]]

    def read(self, table, *flags):
        return self.rows(table, "read", *flags)

    def stream(self, table, *flags):
        rows = self.rows(table, "tail", "--until-end", *flags)
        return [(row.pop("rowkind"), row) for row in rows]

    def changelog(self, table):
        return self.stream(table, "--from-snapshot=1")


class Java:
    """One JVM, fed a scenario step by step."""

    def __init__(self, peers, release=None, zone="UTC"):
        home, main = (f"{peers}/{release}", "OldPeer") if release else (peers, "Peer")
        flags = ["-XX:TieredStopAtLevel=1", f"-Duser.timezone={zone}"]
        self.process = subprocess.Popen(
            ["java", *flags, "-cp", f"{home}/classes:{home}/jars/*", main],
            env=os.environ | {"AWS_EC2_METADATA_DISABLED": "true"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def close(self):
        self.process.communicate()

    def step(self, op, table, **details):
        step = json.dumps({"op": op, "table": str(table.path), "storage": table.storage, **details})
        print(step, file=self.process.stdin, flush=True)
        answer = json.loads(self.process.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer["result"]

    def create(self, table):
        columns = [
            {"name": name, "type": t.json, "default": table.defaults.get(name)}
            for name, t in table.columns.items()
        ]
        keys = {"primaryKey": table.primary_key, "partitionBy": table.partition_by}
        self.step("create", table, columns=columns, options=table.options, **keys)

    def write(self, table, commits, parallelism=1):
        commits = [[[row["op"], row] for row in rows] for rows in commits]
        self.step("write", table, commits=commits, parallelism=parallelism)

    def tag(self, table, name, retain=None):
        self.step("tag", table, name=name, retain=retain)

    def set_option(self, table, key, value):
        self.step("alter", table, changes=[{"change": "option", "name": key, "to": value}])

    def expire(self, table):
        self.step("expire", table)

    def rollback(self, table, tag):
        self.step("rollback", table, tag=tag)

    def overwrite(self, table, rows):
        self.step("overwrite", table, changes=[[row["op"], row] for row in rows])

    def compact(self, table, full):
        self.step("compact", table, full=full)

    def read(self, table, **details):
        """Also checks that each row is in the partition and bucket where Java would put it."""
        return self.step("dump", table, **details)

    def changelog(self, table):
        return self.step("stream", table, options={"scan.snapshot-id": "1"})


def write(engine, table, commits, **details):
    engine.write(table, commits, **details)
    table.apply(commits)
