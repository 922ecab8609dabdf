"""Real Flink, with Paimon's connector."""

import contextlib
import json
import subprocess
from decimal import Decimal
from pathlib import Path

from java_catalog import hive_client_jars, installed
from servers import HERE


@contextlib.contextmanager
def flink_session(peers, directory, mode, with_catalogs=False):
    """Gives a function that runs a script, and returns the rows of its queries."""
    subprocess.run([HERE / "install_peer", "flink", peers], check=True)
    class_path = f"{peers}/flink/classes:{peers}/flink/jars/*"
    if with_catalogs:
        clients = [installed(peers, "catalogs") / "jars/*", *hive_client_jars(peers, "3.1")]
        class_path = ":".join(
            map(str, [class_path, *Path(peers).glob("jars/paimon-s3*"), *clients])
        )
    command = [
        "java",
        "-XX:TieredStopAtLevel=1",
        "--add-opens=java.base/java.net=ALL-UNNAMED",
        "-cp",
        class_path,
        "FlinkSql",
        directory,
        mode,
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}

    def run(script):
        rows = []
        for text in filter(None, map(str.strip, script.split(";\n"))):
            print(json.dumps(text), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline(), parse_float=Decimal)
            assert "error" not in answer, f"{text}\n{answer['error']}"
            rows += answer["result"]
        return rows

    with subprocess.Popen(["timeout", "900", *command], **pipes) as process:
        yield run
