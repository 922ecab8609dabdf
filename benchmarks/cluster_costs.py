"""What one bucket costs a writer and a commit, from which a cluster's limits are estimated.

Usage: python cluster_costs.py WAREHOUSE BUCKET_COUNT   prints one line of JSON
"""

import json
import statistics
import sys
import time

import alluvium
import pyarrow as pa

ROWS_PER_BUCKET = 10
ROUND_COUNT = 5


def main() -> None:
    warehouse, bucket_count = sys.argv[1], int(sys.argv[2])
    keys = pa.array(range(bucket_count * ROWS_PER_BUCKET))
    data = pa.table({"k": keys, **{f"v{index}": keys for index in range(9)}})
    options = {"bucket": str(bucket_count), "bucket-function.type": "mod", "write-only": "true"}
    catalog = alluvium.Catalog(warehouse)
    table = catalog.create_table("t", data.schema, primary_key="k", options=options)
    prepares, commits = [], []
    for _ in range(ROUND_COUNT):
        start = time.perf_counter()
        with table.writer() as writer:
            writer.write(data)
            message = writer.prepare()
        prepares.append(time.perf_counter() - start)
        start = time.perf_counter()
        table.commit(message)
        commits.append(time.perf_counter() - start)

    start = time.perf_counter()
    with catalog.table("t").writer() as newcomer:
        newcomer.write(data[:1])
        newcomer.prepare()
    first_row = time.perf_counter() - start
    file_count = table.scan(system_table="files").to_arrow().num_rows
    if (table.to_arrow().num_rows, file_count) != (len(data), bucket_count * ROUND_COUNT):
        raise SystemExit(f"{table} has other rows or files than were written")
    seconds = [statistics.median(prepares), statistics.median(commits), first_row]
    print(json.dumps({"seconds": seconds, "bytes": len(bytes(message)), "files": file_count}))


if __name__ == "__main__":
    main()
