"""A streaming job of Flink SQL, in a process of its own."""

import contextlib
import json
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

import servers
from bench import Bench


def installed(bench: Bench, name: str) -> Path:
    subprocess.run([servers.HERE / "install_peer", name, bench.java.peers], check=True)
    return bench.java.peers / name


@contextlib.contextmanager
def submitted(
    home: Path, jars: Iterable[Path], heap: str, warehouse: Path, script: list[str]
) -> Iterator[subprocess.Popen[str]]:
    """Gives the process once its job is submitted, so that its start is not timed."""
    opens = [f"--add-opens=java.base/java.{own}=ALL-UNNAMED" for own in ("util", "lang", "net")]
    class_path = ":".join(map(str, [home / "classes", *sorted(jars)]))
    command = ["java", f"-Xmx{heap}", "-XX:+UseParallelGC", *opens, "-cp", class_path]
    command += ["FlinkSql", str(warehouse), "streaming"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin and process.stdout
        try:
            for statement in script:
                print(json.dumps(statement), file=process.stdin, flush=True)
                if error := json.loads(process.stdout.readline()).get("error"):
                    raise SystemExit(error)
            yield process
        finally:
            process.kill()
