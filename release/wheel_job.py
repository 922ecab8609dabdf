"""Apply a CSV file of order changes with the installed package, and check the result."""

import sys

import alluvium
import pyarrow.csv


def main() -> None:
    changes = pyarrow.csv.read_csv(sys.argv[1])
    options = {"bucket": "2", "rowkind.field": "op"}
    catalog = alluvium.Catalog("warehouse")
    table = catalog.create_table(
        "orders", changes.schema, primary_key=["order_id"], options=options
    )
    table.write(changes, commit_rows=200)
    last = {row["order_id"]: row for row in changes.to_pylist()}
    expected = [row for _, row in sorted(last.items()) if row["op"] != "-D"]
    if table.to_arrow().sort_by("order_id").to_pylist() != expected:
        sys.exit("the table does not hold each order's last change")


if __name__ == "__main__":
    main()
