"""Store a warehouse as this release writes it, in a new directory named after its version.

Run it once for a release, with its binary on the path and its Python package importable, as a user
whom file permissions bind. Later releases must open what it stores, so it never replaces a
directory.
"""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import alluvium

# A job knows a moved file by its content and this time, which git does not keep.
MODIFIED_SECONDS = 1_700_000_000
ROWS = "id,part,n\n1,a,10\n2,a,20\n3,b,30\n1,b,5\n2,a,1\n4,b,40\n5,a,-\n4,b,2\n"
TABLES = {
    "fixed": "--primary-key id -o bucket=2 -o changelog-producer=lookup"
    " -o merge-engine=aggregation -o fields.n.aggregate-function=sum",
    "dynamic": "--primary-key id,part --partition-by part -o deletion-vectors.enabled=true",
    "cross": "--primary-key id --partition-by part -o file.format=avro",
    "append": "-o file-index.bloom-filter.columns=id -o file-index.bloom-filter.id.items=10",
    "queue": "-o bucket=2 -o bucket-key=id -o file.format=orc",
}


def run(arguments: str, exit_code: int = 0) -> None:
    result = subprocess.run(["alluvium", *arguments.split()], capture_output=True, text=True)
    assert result.returncode == exit_code, result.stderr


def save(name: str, text: str) -> None:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    os.utime(name, (MODIFIED_SECONDS, MODIFIED_SECONDS))


def stop_a_job_in_each_kind_of_table() -> None:
    save("rows/1.csv", ROWS)
    for name, flags in TABLES.items():
        run(f"ingest {name} rows --create --column n=INT --job load --commit-rows 2 {flags}", 1)
    run("tag create fixed first --snapshot 2")
    run("tail fixed --consumer reader --until-end")
    run("alter fixed --retype-column n=BIGINT")
    # Now only its record knows how far this job has come.
    run("compact append --full")
    run("expire append --retain 1")


def save_events(number: int) -> None:
    events = [{"op": "c", "after": {"id": number}, "source": {"table": name}} for name in "ab"]
    save(f"events/{number}.jsonl", "".join(json.dumps(event) + "\n" for event in events))


def stop_a_job_between_two_tables() -> None:
    job = "ingest shop.{table} events --format debezium-json --create --primary-key id --job sync"
    save_events(1)
    run(job)
    save_events(2)
    # The second table cannot publish, and is left in doubt.
    snapshots = Path("warehouse/shop.db/b/snapshot")
    snapshots.chmod(0o555)
    run(f"{job} -o commit.max-retries=0", 1)
    snapshots.chmod(0o755)


def write_rarer_types() -> None:
    columns = {"id": "INT", "d": "DECIMAL(30, 2)", "t": "TIMESTAMP(9)", "r": "ROW<a ARRAY<INT>>"}
    options = {"merge-engine": "partial-update"}
    alluvium.Catalog("warehouse").create_table(
        "types", columns, primary_key=["id"], options=options
    )
    for values in ({"d": "1.50"}, {"t": "2024-02-29 13:45:00.123456789", "r": '{"a": [1, null]}'}):
        alluvium.Catalog("warehouse").table("types").write([{"id": 1, **values}])


def prepare_a_commit() -> None:
    columns = {"id": "INT", "n": "INT"}
    table = alluvium.Catalog("warehouse").create_table("prepared", columns, primary_key=["id"])
    with table.writer() as writer:
        writer.write({"id": [1, 2], "n": [10, 20]})
        save("prepared.json", bytes(writer.prepare()).decode())


def main() -> None:
    destination = Path(__file__).resolve().parent / alluvium.__version__
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        stop_a_job_in_each_kind_of_table()
        stop_a_job_between_two_tables()
        write_rarer_types()
        prepare_a_commit()
        # A prepared commit names its table by the full path.
        for path in [Path("prepared.json"), *Path("warehouse/alluvium/jobs/sync").iterdir()]:
            path.write_text(path.read_text().replace(os.getcwd(), "DIRECTORY"))
        shutil.copytree(directory, destination)


if __name__ == "__main__":
    main()
