"""The engines under comparison. Each ingests a workload's files, one commit per file."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

USUAL_OPEN_FILE_LIMIT = 1024
JAVA_TYPES = {
    "int32": "INT",
    "int64": "BIGINT",
    "double": "DOUBLE",
    "string": "STRING",
    "string_view": "STRING",
    "date32[day]": "DATE",
    "decimal128(12, 2)": "DECIMAL(12, 2)",
    "decimal128(15, 2)": "DECIMAL(15, 2)",
    "timestamp[ms]": "TIMESTAMP(3)",
}


@dataclass(frozen=True)
class Job:
    inputs: list[Path]
    primary_key: list[str]
    partition_by: list[str]
    options: dict[str, str]
    writer_count: int


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mib: float


def peak_mib(pid: int) -> float:
    """The peak resident memory of a process that is still running."""
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def measure(command: list[str], keeps_log: bool = False) -> tuple[Usage, str]:
    """Run a whole process, and return its wall time, its peak resident memory and its output; or
    its standard error, with the output thrown away."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdout=subprocess.DEVNULL if keeps_log else output,
            stderr=output if keeps_log else None,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode != 0:
        raise SystemExit(f"{command[0]} exited with {process.returncode}:\n{text}")
    return Usage(seconds, usage.ru_maxrss / 1024), text


@dataclass
class Alluvium:
    binary: Path
    name: str = "Alluvium"

    def ingest(self, job: Job, table: Path | str, flags: Sequence[str] = ()) -> Usage:
        return measure(self.ingestion(job, table, flags))[0]

    def ingestion(self, job: Job, table: Path | str, flags: Sequence[str] = ()) -> list[str]:
        command = [str(self.binary), "ingest", str(table), *map(str, job.inputs), "--json"]
        command += ["--create", "--commit-per-file", *flags]
        command += [f"--primary-key={name}" for name in job.primary_key]
        command += [f"--partition-by={name}" for name in job.partition_by]
        command += ["--parallelism", str(job.writer_count)]
        command += [f"--option={key}={value}" for key, value in job.options.items()]
        return ["prlimit", f"--nofile={USUAL_OPEN_FILE_LIMIT}", *command]


@dataclass
class Java:
    peers: Path
    name: str = "Java Paimon"

    def ingest(self, job: Job, table: Path) -> Usage:
        return self.timed(table, self.creation(job), self.ingestion(job))

    def creation(self, job: Job) -> dict[str, Any]:
        schema = pq.read_schema(job.inputs[0])
        columns = [{"name": field.name, "type": JAVA_TYPES[str(field.type)]} for field in schema]
        keys = {"primaryKey": job.primary_key, "partitionBy": job.partition_by}
        return {"op": "create", "columns": columns, "options": job.options, **keys}

    def ingestion(self, job: Job) -> dict[str, Any]:
        return {"op": "ingest", "inputs": list(map(str, job.inputs)), "writers": job.writer_count}

    def timed(self, table: Path, *steps: dict[str, Any]) -> Usage:
        """The last step takes its own time, inside the JVM."""
        usage, result = self.run(table, *steps)
        return Usage(result["seconds"], usage.peak_mib)

    def digests(self, table: Path) -> dict[str, int]:
        return dict(self.run(table, {"op": "digests"})[1])

    def index_heap_bytes(self, table: Path) -> int:
        return int(self.run(table, {"op": "indexHeapBytes"})[1])

    def live_bytes(self, table: Path) -> list[int]:
        """After each commit."""
        return list(self.run(table, {"op": "liveBytes"})[1])

    def run(self, table: Path | str, *steps: dict[str, Any]) -> tuple[Usage, Any]:
        """Run a scenario in a new JVM, and return its last step's result."""
        with tempfile.NamedTemporaryFile("w") as scenario:
            scenario.writelines(json.dumps({"table": str(table), **step}) + "\n" for step in steps)
            scenario.flush()
            class_path = f"{self.peers}/classes:{self.peers}/jars/*"
            usage, output = measure(["java", "-Xmx3g", "-cp", class_path, "Peer", scenario.name])
        return usage, json.loads(output.splitlines()[-1])["result"]


@dataclass
class PythonPeer:
    """One of those in python_writes.py. The time is taken after its imports."""

    peers: Path
    name: str

    def ingest(self, job: Job, table: Path) -> Usage:
        key = "".join(job.primary_key)
        usage, result = self.run(self.name, str(table), key, *map(str, job.inputs))
        return Usage(result["seconds"], usage.peak_mib)

    def digests(self, table: Path) -> dict[str, int]:
        return dict(self.run("digests", str(table))[1])

    def run(self, *arguments: str) -> tuple[Usage, Any]:
        helper = Path(__file__).with_name("python_writes.py")
        usage, output = measure([f"{self.peers}/writers/bin/python", str(helper), *arguments])
        return usage, json.loads(output.splitlines()[-1])
