"""Alluvium and Java Paimon behind one interface, and a model of what their table must hold."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from column_types import STRING, Row, maybe

KINDS = ["+I", "+I", "+U", "+U", "-U", "-D"]


@dataclass
class Table:
    """A table's definition and expected rows. The command line has no other way to pass a row's
    kind than a column, so every table has `op` as its `rowkind.field`."""

    path: Path
    columns: dict
    primary_key: list
    partition_by: list = field(default_factory=list)
    options: dict = field(default_factory=dict)
    defaults: dict = field(default_factory=dict)
    expected: dict = field(default_factory=dict)

    def __post_init__(self):
        self.columns = {**self.columns, "op": STRING}
        self.options = {"bucket": "3", "rowkind.field": "op", **self.options}

    def random_rows(self, rng, count, **draws):
        def value(name, column_type):
            if name in draws:
                return draws[name]()
            if name == "op":
                return rng.choice(KINDS)
            return column_type.draw(rng) if name in self.primary_key else maybe(rng, column_type)

        return [{name: value(name, t) for name, t in self.columns.items()} for _ in range(count)]

    def key_of(self, row):
        names = self.primary_key + self.partition_by
        return tuple(self.columns[name].canonical(row[name]) for name in names)

    def apply(self, commits):
        for row in (row for rows in commits for row in rows):
            if row["op"] in ("+I", "+U"):
                self.expected[self.key_of(row)] = row
            else:
                self.expected.pop(self.key_of(row), None)

    def by_key(self, rows):
        row_type = Row(**self.columns)
        keyed = {self.key_of(row): row_type.canonical(row) for row in rows}
        assert len(keyed) == len(rows), "a key is there twice"
        return keyed

    def check(self, *engines):
        for engine in engines:
            assert self.by_key(engine.read(self)) == self.by_key(self.expected.values()), engine

    def snapshots(self):
        paths = (self.path / "snapshot").glob("snapshot-*")
        return sorted((json.loads(path.read_text()) for path in paths), key=lambda s: s["id"])


@dataclass
class Alluvium:
    binary: str

    def run(self, *arguments, stdin=""):
        command = [self.binary, *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8")

    def succeed(self, *arguments, stdin=""):
        result = self.run(*arguments, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def create(self, table):
        flags = ["--create", "--primary-key", ",".join(table.primary_key)]
        flags += [f"--partition-by={name}" for name in table.partition_by]
        flags += [f"--column={name}={t.sql}" for name, t in table.columns.items()]
        flags += [f"-o{key}={value}" for key, value in table.options.items()]
        header = ",".join(table.columns)
        self.succeed("ingest", table.path, "-", "--format=csv", *flags, stdin=header)

    def write(self, table, commits):
        """Commits must be of one length."""
        lines = "".join(json.dumps(row) + "\n" for rows in commits for row in rows)
        flags = ["--format=jsonl", f"--commit-rows={len(commits[0])}"]
        self.succeed("ingest", table.path, "-", *flags, stdin=lines)

    def compact(self, table, full):
        self.succeed("compact", table.path, *(["--full"] if full else []))

    def read(self, table, *flags):
        lines = self.succeed("read", table.path, "--output=jsonl", *flags).split("\n")
        return [json.loads(line, parse_float=str) for line in lines[:-1]]


class Java:
    """One JVM, fed a scenario step by step."""

    def __init__(self, peers):
        self.process = subprocess.Popen(
            ["java", "-XX:TieredStopAtLevel=1", "-cp", f"{peers}/classes:{peers}/jars/*", "Peer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            encoding="utf-8",
        )

    def close(self):
        self.process.communicate()

    def step(self, op, table, **details):
        step = json.dumps({"op": op, "table": str(table.path), **details})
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

    def write(self, table, commits):
        self.step("write", table, commits=[[[r["op"], r] for r in rows] for rows in commits])

    def compact(self, table, full):
        self.step("compact", table, full=full)

    def read(self, table, **details):
        """Also checks that each row is in the partition and bucket where Java would put it."""
        return self.step("dump", table, **details)


def write(engine, table, commits):
    engine.write(table, commits)
    table.apply(commits)
