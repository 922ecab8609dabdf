"""Parquet input whose pages are too large for the memory budget."""

import re

import pyarrow as pa
import pyarrow.parquet as pq


def test_a_budget_that_a_page_would_break_is_refused_with_the_least(alluvium, path, tmp_path):
    file = tmp_path / "large.parquet"
    # pyarrow ends a page only after 1,024 values.
    pq.write_table(pa.table({"v": [f"{row:1000000}" for row in range(70)]}), file)

    def ingest(*flags):
        return alluvium.run("ingest", path, file, "--create", *flags)

    refused = ingest("--memory=128mb")
    message = r"large.parquet has a page of 67 MiB.*the least --memory for it is (\d+)mb"
    least = int(re.search(message, refused.stderr)[1])
    assert refused.returncode == 2 and not path.exists()
    assert ingest(f"--memory={least - 1}mb").returncode == 2
    enough, by_default = ingest(f"--memory={least}mb"), ingest()
    assert enough.returncode == 0 and "has a page" not in enough.stderr
    assert by_default.returncode == 0 and re.search(message, by_default.stderr)
