"""Real Spark with executors in processes of their own, all on loopback."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pyspark
from pyspark.sql import SparkSession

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


@contextlib.contextmanager
def session(master, directory, settings):
    os.environ.update(ENVIRONMENT)
    directories = {"spark.local.dir": directory, "spark.sql.warehouse.dir": directory}
    builder = SparkSession.builder.master(master)
    for key, value in (SETTINGS | directories | settings).items():
        builder = builder.config(key, str(value))
    with builder.getOrCreate() as spark:
        yield spark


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
