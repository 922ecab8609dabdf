"""Write a workload's Parquet files again as CSV, and as Debezium's events without schemas."""

import base64
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

MAX_CENTS = 1_000_000
# What PostgreSQL's connector adds to each event.
SOURCE = {
    "version": "3.7.1.Final",
    "connector": "postgresql",
    "name": "shop",
    "ts_ms": 1704067200000,
    "snapshot": "false",
    "db": "shop",
    "sequence": '["24023119","24023128"]',
    "schema": "public",
    "table": "orders",
    "txId": 555,
    "lsn": 24023128,
    "xmin": None,
}


def base64_decimals() -> pa.Array:
    """By unscaled value."""
    shortest = (cents.to_bytes(cents.bit_length() // 8 + 1) for cents in range(MAX_CENTS))
    return pa.array(base64.b64encode(data).decode() for data in shortest)


def events(rows: pa.Table, decimals: pa.Array) -> pa.Array:
    """Updates with no row from before, as under PostgreSQL's default replica identity."""
    parts = ['{"before":null,"after":']
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_decimal(column.type):
            column = decimals.take(pc.multiply(column, pa.scalar(100)).cast(pa.int64()))
        elif pa.types.is_timestamp(column.type):
            column = column.cast(pa.int64())
        quote = '"' if pa.types.is_string(column.type) else ""
        opening = "{" if len(parts) == 1 else ","
        parts += [f'{opening}"{name}":{quote}', column.cast(pa.string()), quote]
    rest = {"source": SOURCE, "transaction": None, "op": "u", "ts_ms": SOURCE["ts_ms"]}
    parts.append("}," + json.dumps(rest, separators=(",", ":"))[1:] + "\n")
    return pc.binary_join_element_wise(*parts, "").combine_chunks()


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    decimals = base64_decimals()
    for path in sorted(source.glob("*.parquet")):
        rows = pq.read_table(path)
        with open(target / f"{path.stem}.csv", "wb") as file:
            file.write(",".join(rows.column_names).encode() + b"\n")
            plain = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
            pyarrow.csv.write_csv(rows, file, plain)
        (target / f"{path.stem}.json").write_text("".join(events(rows, decimals).to_pylist()))


if __name__ == "__main__":
    main()
