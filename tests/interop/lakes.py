"""A catalog with both engines as its clients."""

import json
import os
import subprocess
import uuid

import pytest
from catalog_servers import HiveServer, RestServer, jdbc_options
from servers import PASSWORD, save_properties

LIGHT = ["rest", "hive-3.1", "postgres-18", "mysql-8.4"]
HEAVY = ["hive-2.3", "hive-4", "hive-3.1-s3", "postgres-18-s3", "mysql-8.4-s3"]


def catalogs(*starts):
    """Runs a test on each catalog whose name starts so. A JDBC one is named by its database."""
    names = [own for own in LIGHT + HEAVY if own.startswith(starts or "")]
    marked = [pytest.param(own, marks=[pytest.mark.heavy] * (own in HEAVY)) for own in names]
    return pytest.mark.parametrize("kind", marked)


def start_catalog(stack, peers, kind, directory, fixture):
    """Returns its options, and the version of a Hive metastore."""
    if kind == "rest":
        return stack.enter_context(RestServer(peers, directory)).options, None
    name, version = kind.removesuffix("-s3"), None
    if name.startswith("hive"):
        version = name.removeprefix("hive-")
        # On Derby, Hive 4 waits for its own rows for good once two clients ask for a lock.
        postgres = fixture("source_server")("postgres-18") if version == "4" else None
        options = stack.enter_context(HiveServer(peers, directory, version, postgres)).options
    else:
        options = jdbc_options(fixture("source_server")(name), directory)
    if name == kind:
        # By default, Java takes the lock only on an object store.
        return options | {"lock.enabled": "true"}, version
    s3 = fixture("s3")
    # This metastore has no client for S3.
    location = {"location-in-properties": "true"} if version else {}
    return options | s3.options | location | {"warehouse": f"{s3.root}/{uuid.uuid4()}"}, version


class Lake:
    """It has a database of its own, whose tables' names are unique in the catalog."""

    def __init__(self, binary, directory, options, java):
        self.binary, self.directory, self.java = binary, directory, java
        self.options = {key: value for key, value in options.items() if key != "lock.enabled"}
        self.database = f"d{uuid.uuid4().hex[:8]}"
        self.table = self.name("t")
        self.jobs = []

    def name(self, table):
        return f"{self.database}.{table}_{self.database}"

    def start(self, *words, **options):
        config = save_properties(self.directory / f"{uuid.uuid4()}.properties", self.options)
        flags = [f"--catalog={key}={value}" for key, value in options.items()]
        self.jobs.append(
            subprocess.Popen(
                [self.binary, *map(str, words), *flags],
                cwd=self.directory,
                env={"PATH": os.environ["PATH"], "ALLUVIUM_CATALOG_CONFIG": config},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
            )
        )
        return self.jobs[-1]

    def run(self, *words, stdin="", exit_code=0, **options):
        """Returns standard output, or standard error after a failure."""
        job = self.start(*words, **options)
        output, log = job.communicate(stdin, timeout=180)
        assert job.returncode == exit_code and PASSWORD not in output + log, output + log
        return log if exit_code else output

    def sql(self, script, **details):
        return self.run("sql", "-e", script, **details)

    def write(self, rows, *flags, table=None, **details):
        lines = "".join(json.dumps(row) + "\n" for row in rows)
        words = ["ingest", table or self.table, "-", "--format=jsonl", *flags]
        return self.run(*words, stdin=lines, **details)

    def read(self, table=None):
        lines = self.run("read", table or self.table, "--output=jsonl").splitlines()
        return [json.loads(line) for line in lines]

    def check(self, rows, table=None):
        """Both engines read these rows."""
        for found in (self.read(table), self.java.read(table or self.table)):
            assert sorted(found, key=str) == sorted(rows, key=str)

    def create_in_java(self, columns, **details):
        self.java.create_database(self.database)
        self.java.create_table(self.table, columns, **details)

    def stop_jobs(self):
        for job in self.jobs:
            job.kill()
            job.communicate()
