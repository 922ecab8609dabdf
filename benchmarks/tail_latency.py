"""How soon a waiting `tail` prints a commit's row, and what waiting costs."""

import json
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from bench import Bench

COMMIT_COUNT = 200
PAUSE_SECONDS = 0.03
IDLE_SECONDS = 5


def wakeups(pid: int) -> int:
    statuses = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
    lines = (line for status in statuses for line in status.splitlines())
    return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)


def report(bench: Bench) -> None:
    """A snapshot's time is taken before its file is written and synced, so that is counted too."""
    alluvium, table = bench.alluvium, bench.new_table()
    ingest = [str(alluvium.binary), "ingest", str(table), "-", "--format=csv", "--commit-rows=1"]
    create = ["--create", "--primary-key=id", "--option=bucket=1", "--option=write-only=true"]
    subprocess.run([*ingest, *create], input=b"id\n0\n", check=True, capture_output=True)
    os.sync()
    tail = [str(alluvium.binary), "tail", str(table), "--consumer=benchmark", "--output=jsonl"]
    latencies = []
    with (
        subprocess.Popen(tail, stdout=subprocess.PIPE) as reader,
        subprocess.Popen(ingest, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as writer,
    ):
        assert reader.stdout and writer.stdin
        reader.stdout.readline()
        writer.stdin.write(b"id\n")
        for key in range(1, COMMIT_COUNT + 1):
            time.sleep(PAUSE_SECONDS)
            writer.stdin.write(b"%d\n" % key)
            writer.stdin.flush()
            line, millis = reader.stdout.readline(), 1000 * time.time()
            if json.loads(line)["id"] != key:
                raise SystemExit(f"tail printed {line!r} for {key}")
            snapshot = json.loads((table / "snapshot" / f"snapshot-{key + 1}").read_text())
            latencies.append(millis - snapshot["timeMillis"])
        time.sleep(1)
        before = wakeups(reader.pid)
        time.sleep(IDLE_SECONDS)
        idle = wakeups(reader.pid) - before
        reader.terminate()
    shutil.rmtree(table)
    median, slow = statistics.median(latencies), statistics.quantiles(latencies, n=100)[98]
    print(
        f"tail: {median:.1f} ms from commit to row at the median, {slow:.1f} at the 99th "
        f"percentile; {idle} wake-ups in {IDLE_SECONDS} idle seconds"
    )
