"""Real Spark with executors in processes of their own, all on loopback."""

import contextlib
import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

CONNECTOR = "org.apache.paimon:paimon-spark-4.0_2.13:2.1.0"
ENVIRONMENT = {
    "PYSPARK_PYTHON": sys.executable,
    "SPARK_HOME": str(Path(pyspark.__file__).parent),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_SCALA_VERSION": "2.13",
}
SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.sql.session.timeZone": "UTC",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
}


def builder_of(master, directory, settings):
    os.environ.update(ENVIRONMENT)
    directories = {"spark.local.dir": directory, "spark.sql.warehouse.dir": directory}
    builder = SparkSession.builder.master(master)
    for key, value in (SETTINGS | directories | settings).items():
        builder = builder.config(key, str(value))
    return builder


@contextlib.contextmanager
def session(master, directory, settings):
    with builder_of(master, directory, settings).getOrCreate() as spark:
        yield spark


def connector_jar(peers, package=CONNECTOR):
    """Maven fetches it, as Spark's own resolver knows nothing of a configured mirror."""
    jar = Path(peers) / "spark" / f"{package.partition(':')[2].replace(':', '-')}.jar"
    if not jar.exists():
        fetch = ["mvn", "--quiet", "--batch-mode", f"-DoutputDirectory={jar.parent}"]
        plugin = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
        subprocess.run([*fetch, f"-Dartifact={package}", plugin], check=True)
    return jar


@contextlib.contextmanager
def with_connector(peers, directory, warehouse):
    """Gives a function that runs a statement on the catalog `lake`, and returns its rows."""
    settings = {
        "spark.jars": connector_jar(peers),
        "spark.driver.memory": "2g",
        "spark.sql.extensions": "org.apache.paimon.spark.extensions.PaimonSparkSessionExtensions",
        "spark.sql.catalog.lake": "org.apache.paimon.spark.SparkCatalog",
        "spark.sql.catalog.lake.warehouse": f"file:{warehouse}",
        "spark.sql.catalog.lake.cache-enabled": "false",
        "spark.sql.readSideCharPadding": "false",
        "spark.sql.shuffle.partitions": 2,
    }
    # A process keeps its first session's JVM, and with it that session's jars.
    context = multiprocessing.get_context("spawn")
    with context.Pool(1, start_local, [directory, settings]) as pool:
        yield lambda statement: pool.apply(run_local, [statement])


def start_local(directory, settings):
    builder_of("local[2]", directory, settings).getOrCreate()


def run_local(statement):
    try:
        frame = SparkSession.active().sql(statement)
        return frame.toArrow().to_pylist() if frame.columns else []
    except Exception as error:
        # Spark's own errors cannot leave their process.
        raise RuntimeError(f"{statement}\n{error}") from None


@contextlib.contextmanager
def two_hosts(directory, port):
    """A standalone cluster. Spark speculates only on another host, which local-cluster lacks."""
    master, processes = f"spark://127.0.0.1:{port}", []

    def start(host, name, *arguments):
        environment = os.environ | ENVIRONMENT | {"SPARK_LOCAL_IP": host}
        environment["SPARK_MASTER_OPTS"] = "-Dspark.master.rest.enabled=false"
        words = [f"{ENVIRONMENT['SPARK_HOME']}/bin/spark-class", f"org.apache.spark.deploy.{name}"]
        words += ["--host", host, "--webui-port", "0", *arguments]
        processes.append(subprocess.Popen(words, env=environment))

    try:
        start("127.0.0.1", "master.Master", "--port", str(port))
        for host in ("127.0.0.1", "127.0.0.2"):
            start(host, "worker.Worker", "-c", "1", "-m", "1g", "-d", f"{directory}/{host}", master)
        yield master
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()
