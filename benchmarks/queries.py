"""Grouped aggregates over the compacted `upsert` table, beside the same rows as plain Parquet.

Both run in `alluvium sql`, which leaves a Parquet file to DataFusion's own reader.
"""

import os
import shutil
import statistics

from bench import Bench, print_header, print_row
from engines import Usage, measure

# One run of a few milliseconds says little.
SHORT_RUN_FACTOR = 7
TOTALS = "count(*) AS n, sum(quantity) AS quantity, sum(amount) AS amount"
QUERIES = {
    "6 groups": f"SELECT status, {TOTALS} FROM {{}} GROUP BY status ORDER BY status",
    "50,000 groups": f"SELECT product_id, {TOTALS} FROM {{}} GROUP BY 1 ORDER BY 1",
}


def report(bench: Bench) -> None:
    alluvium, inputs = bench.alluvium, bench.inputs("upsert")
    warehouse, binary = bench.scratch / "queries", str(alluvium.binary)
    table, file = warehouse / "default.db" / "orders", warehouse / "orders.parquet"
    shutil.rmtree(warehouse, ignore_errors=True)
    alluvium.ingest(inputs.job({}), table)
    measure([binary, "compact", str(table), "--full", "--json"])
    measure(["sh", "-c", '"$0" read "$1" --output=parquet > "$2"', binary, str(table), str(file)])
    os.sync()

    sources = {
        "Paimon table": "orders",
        "Parquet file": "'{}'".format(str(file).replace("'", "''")),
    }
    print_header(["Query", "Source", "Milliseconds, median", "Against the file", "Peak MiB"])
    for name, query in QUERIES.items():
        runs: dict[str, list[Usage]] = {source: [] for source in sources}
        results = set()
        for source in list(sources) * bench.repeat * SHORT_RUN_FACTOR:
            text = query.format(sources[source])
            usage, rows = measure([binary, "sql", f"--warehouse={warehouse}", "-e", text])
            runs[source].append(usage)
            results.add(rows)
        row_count = sum(int(line.split(",")[1]) for line in min(results).splitlines()[1:])
        if len(results) != 1 or row_count != inputs.expected["rows"]:
            raise SystemExit(f"{name}: {len(results)} different results, of {row_count} rows")
        medians = {key: statistics.median(run.seconds for run in runs[key]) for key in runs}
        for source, seconds in medians.items():
            ratio = seconds / medians["Parquet file"]
            peak_mib = max(run.peak_mib for run in runs[source])
            print_row(name, source, f"{1000 * seconds:,.0f}", f"{ratio:.2f}×", f"{peak_mib:.0f}")
    shutil.rmtree(warehouse)
