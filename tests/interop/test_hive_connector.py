"""Hive finds our tables in its metastore, and reads them through Paimon's own connector."""

import json
import subprocess
from dataclasses import dataclass, field

import pytest
from engines import Alluvium
from java_catalog import JavaError, installed
from reader_tables import KINDS, check_filters, evolved_table

pytestmark = pytest.mark.heavy
# Hive has no such types.
LACKING = ("TIME(", "MULTISET")


def is_readable(sql, value):
    """See the last test."""
    return not (
        sql.startswith("TIMESTAMP") and "ZONE" not in sql and value < "1970" and "." in value
    )


@dataclass
class InCatalog(Alluvium):
    """It gives each command the catalog's options."""

    options: dict = field(default_factory=dict)

    def run(self, *arguments, stdin=""):
        flags = [f"--catalog={key}={value}" for key, value in self.options.items()]
        return super().run(*arguments, *flags, stdin=stdin)


@pytest.fixture(scope="module")
def options(shared_catalog):
    return shared_catalog("hive-3.1")[0]


@pytest.fixture(scope="module")
def hive(peers, options, tmp_path_factory):
    directory = tmp_path_factory.mktemp("hive")
    home = installed(peers, "hive-reader")
    settings = {
        "hive.metastore.uris": options["uri"],
        "hive.cbo.enable": "false",
        "hive.exec.scratchdir": directory / "scratch",
        "hive.exec.local.scratchdir": directory / "local",
        # Hive then reads in its own process, and needs no cluster.
        "hive.fetch.task.conversion.threshold": -1,
    }
    jars = [home / "classes", home / "jars/*", *home.parent.glob("jars/hadoop-client-*")]
    jars += [home.parent / "hive-3.1/distribution/lib/*", home.parent / "catalogs/spark/*"]
    command = [home / "java/bin/java", "-XX:TieredStopAtLevel=1", "-Duser.timezone=UTC"]
    command += [f"-D{name}={value}" for name, value in settings.items()]
    command += ["-cp", ":".join(map(str, jars)), "HiveSql"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}

    def select(query):
        print(query, file=process.stdin, flush=True)
        answer = json.loads(process.stdout.readline())
        if "error" in answer:
            raise JavaError(answer["error"])
        return answer["result"]

    with subprocess.Popen(command, cwd=directory, **pipes) as process:
        yield select


@pytest.mark.parametrize("kind", KINDS)
def test_hive_reads_and_filters_a_table(alluvium, options, hive, rng, kind):
    ours = InCatalog(alluvium.binary, options=options)
    name = f"readers.{kind}_table"
    table = evolved_table(ours, name, kind, rng, LACKING, is_readable)
    rows = [dict(zip(table.columns, row, strict=True)) for row in hive(f"SELECT * FROM {name}")]
    assert table.by_key(rows) == table.by_key(table.expected.values())
    check_filters(
        table, lambda test: [own for (own,) in hive(f"SELECT id FROM {name} WHERE {test}")]
    )


def test_the_connector_fails_at_a_fraction_before_1970_in_javas_table_too(shared_catalog, hive):
    java = shared_catalog("hive-3.1")[1]
    java.create_database("javas")
    java.create_table("javas.early", {"t": "TIMESTAMP(6)"})
    java.write("javas.early", [{"t": "1969-12-31T23:59:59.999999"}])
    with pytest.raises(JavaError, match="Invalid value for NanoOfSecond"):
        hive("SELECT * FROM javas.early")
