"""Alluvium's writer, compactor and reader on Spark's executors, with one commit on the driver.

    import alluvium, alluvium.spark

    table = alluvium.Catalog("s3://lake/warehouse").table("orders")
    alluvium.spark.write(frame, table)
    alluvium.spark.read(spark, table, filter="amount > 100").show()

The package must be installed on the executors too, and the warehouse within their reach.
"""

from importlib.util import find_spec

if find_spec("pyspark") is None:
    raise ImportError("alluvium.spark needs PySpark; install Alluvium with its extra 'spark'")

from ._compact import compact
from ._read import read
from ._streaming import sink
from ._write import write

__all__ = ["compact", "read", "sink", "write"]
