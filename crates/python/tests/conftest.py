import alluvium
import pytest

COLUMNS = {"p": "INT", "k": "BIGINT", "v": "STRING"}
KINDS = {
    "fixed": (["p", "k"], {"bucket": 3}),
    "dynamic": (["p", "k"], {}),
    "cross-partition": (["k"], {}),
    "append": ([], {}),
    "queue": ([], {"bucket": 2, "bucket-key": "k"}),
}


@pytest.fixture
def catalog(tmp_path):
    return alluvium.Catalog(tmp_path)


@pytest.fixture
def table(catalog):
    columns = {"k": "BIGINT", "v": "STRING"}
    return catalog.create_table("t", columns, primary_key="k", options={"bucket": 1})


@pytest.fixture
def log(catalog):
    return catalog.create_table("log", {"k": "BIGINT", "v": "STRING"})


@pytest.fixture
def partitioned(catalog):
    def create(kind="fixed"):
        key, options = KINDS[kind]
        return catalog.create_table(
            "parts", COLUMNS, primary_key=key, partition_by="p", options=options
        )

    return create
