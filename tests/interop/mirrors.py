"""A database, the job that mirrors it, and ways to compare the two."""

import contextlib
import json
import os
import subprocess
import time
from collections import Counter
from types import SimpleNamespace

import alluvium
import pytest
from servers import PASSWORD, wait_until

LIGHT = ["postgres-18", "mysql-8.4", "mariadb"]
HEAVY = [
    "postgres-14",
    "postgres-15",
    "postgres-16",
    "postgres-17",
    "mysql-8.0-gtid",
    "mysql-9-gtid",
]


def releases(*starts):
    """Runs a test on each release whose name starts so. One of each database is light."""
    marked = [
        pytest.param(own, marks=[pytest.mark.heavy] * (own in HEAVY)) for own in LIGHT + HEAVY
    ]
    chosen = [own for own in marked if own.values[0].startswith(starts or "")]
    return pytest.mark.parametrize("release", chosen)


class Mirror:
    """Job `j` copies the database's tables to `lake`."""

    def __init__(self, binary, directory, server):
        self.binary, self.directory, self.server = binary, directory, server
        self.database = server.new_database()
        self.variables = {"HOME": str(directory), "PGPASSWORD": PASSWORD, "MYSQL_PWD": PASSWORD}
        self.destination, self.flags, self.job = "lake.{table}", [], None

    @property
    def url(self):
        return self.server.url(self.database)

    def sql(self, *statements):
        return self.server.run(*statements, database=self.database)

    def fill(self, table, count, columns="n"):
        """Adds a row for each n from 1."""
        digits = "(" + " UNION ALL ".join(f"SELECT {digit} d" for digit in range(10)) + ")"
        places = range(len(str(count - 1)))
        number = " + ".join(f"p{place}.d * {10**place}" for place in places)
        numbers = f"SELECT 1 + {number} n FROM " + ", ".join(
            f"{digits} p{place}" for place in places
        )
        self.sql(
            f"INSERT INTO {table} SELECT {columns} FROM ({numbers}) numbers WHERE n <= {count}"
        )

    def save_job(self, source="", rules="", pipeline=""):
        """The job then runs from this file."""
        tables = f"{self.database}.{'public.' * self.server.is_postgres}\\.*"
        login = (
            f"hostname: 127.0.0.1\nport: {self.server.port}\n"
            f"username: tester\npassword: ${{SECRET}}"
        )
        keys = (
            f"type: {self.server.scheme}\n{login}\n"
            + f"tables: {tables}\n" * ("tables:" not in source)
            + source
        )
        route = "route:\n  - {source-table: \\.*, sink-table: lake.<>, replace-symbol: <>}\n" * (
            "route:" not in rules
        )
        text = "source:\n" + "".join(f"  {line}\n" for line in keys.splitlines())
        text += (
            f"sink:\n  type: paimon\n{rules}\n{route}pipeline:\n"
            f"  name: j\n  commit-interval: 200ms\n  {pipeline}\n"
        )
        (self.directory / "job.yaml").write_text(text)
        self.variables = {"HOME": str(self.directory), "SECRET": PASSWORD}

    def words(self):
        if (self.directory / "job.yaml").exists():
            return ["run", "job.yaml", *self.flags]
        return ["ingest", self.destination, self.url, "--create", "--job=j", *self.flags]

    def process(self, words, **streams):
        variables = self.variables | {"PATH": os.environ["PATH"]}
        return subprocess.Popen(
            [self.binary, *words], cwd=self.directory, env=variables, encoding="utf-8", **streams
        )

    def run(self, *words, exit_code=0):
        """Returns standard output, and then standard error."""
        process = self.process(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        try:
            text = "".join(process.communicate(timeout=180))
        finally:
            process.kill()
        assert process.returncode == exit_code and PASSWORD not in text, text
        return text

    def sync(self, *flags, exit_code=0):
        return self.run(*self.words(), "--until-end", *flags, exit_code=exit_code)

    def start(self, *flags):
        if "ingest" in self.words() and not any(
            own.startswith("--commit-interval") for own in flags
        ):
            flags = (*flags, "--commit-interval=200ms")
        with open(self.directory / "log", "a") as log:
            self.job = self.process([*self.words(), *flags], stderr=log)

    def interrupt_copy(self, *flags):
        """Kills the job once it has committed a few parts of a copy."""
        (self.directory / "log").unlink(missing_ok=True)
        self.start("--commit-rows=500", *flags)
        while self.log().count("committed") < 3:
            assert self.job.poll() is None, self.log()
            time.sleep(0.005)
        self.kill()

    def log(self):
        return (self.directory / "log").read_text()

    def kill(self):
        if self.job:
            self.job.kill()
            self.job.wait()

    def stop(self):
        self.job.terminate()
        assert self.job.wait(60) == 0, self.log()

    def states(self):
        job = json.loads(self.run("job", "show", "j", "--json"))
        return {own["table"].removeprefix("lake."): own["state"] for own in job["tables"]}

    def path(self, name):
        return self.directory / "warehouse" / "lake.db" / name

    def table(self, name):
        return alluvium.Catalog(str(self.directory / "warehouse")).table(f"lake.{name}")

    def rows(self, name, **details):
        if not (self.path(name) / "schema" / "schema-0").exists():
            return None
        return self.table(name).to_arrow(**details).to_pylist()

    def values(self, name, **details):
        return sorted(tuple(row.values()) for row in self.rows(name, **details) or [])

    def source_rows(self, name):
        quote = self.server.quote
        with self.server.connect(self.database) as connection, connection.cursor() as cursor:
            cursor.execute(f"SELECT * FROM {quote}{name.replace(quote, quote * 2)}{quote}")
            return [
                dict(zip((own[0] for own in cursor.description), row, strict=True))
                for row in cursor.fetchall()
            ]

    def difference(self, name, rows):
        def counted(rows):
            return Counter(tuple(sorted(row.items())) for row in rows)

        if rows is None:
            return "the table is missing"
        ours, theirs = counted(rows), counted(self.source_rows(name))
        return (
            ours != theirs
            and f"only here {list(ours - theirs)[:3]}, lacking {list(theirs - ours)[:3]}"
        )

    def check(self, *names, java=None):
        for name in names:
            assert not self.difference(name, self.rows(name))
            if java:
                assert not self.difference(
                    name, java.read(SimpleNamespace(path=self.path(name), storage={}))
                )

    def wait_for(self, holds, what):
        def holds_while_running():
            assert self.job.poll() is None, self.log()
            return holds()

        try:
            wait_until(holds_while_running, what, 60)
        except AssertionError:
            print(self.log()[-5000:])
            raise

    def catch_up(self, *names):
        with contextlib.suppress(AssertionError):
            self.wait_for(
                lambda: not any(self.difference(own, self.rows(own)) for own in names), "equality"
            )
        self.check(*names)

    def snapshots(self, name):
        """Each with the options of its schema, oldest first."""
        paths = (self.path(name) / "snapshot").glob("snapshot-*")
        all = sorted((json.loads(path.read_text()) for path in paths), key=lambda own: own["id"])
        schemas = {
            own["schemaId"]: self.path(name) / "schema" / f"schema-{own['schemaId']}" for own in all
        }
        options = {
            number: json.loads(path.read_text())["options"] for number, path in schemas.items()
        }
        return [own | {"options": options[own["schemaId"]]} for own in all]

    def copy_count(self, name):
        """How often a new copy has been swapped in."""
        return sum(own["commitKind"] == "OVERWRITE" for own in self.snapshots(name))

    def settle(self):
        """Lets a running job see the catalog as it is."""
        time.sleep(2.5)
