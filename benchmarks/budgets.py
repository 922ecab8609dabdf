"""Peak memory against `--memory`, on the shapes of table that strain it."""

from bench import Bench, print_header, print_row
from writes import CASES, NO_BUCKETS, SUMMING, Case

BUDGETS_MIB = [128, 256, 512]
SHAPES = {
    "`upsert`": CASES["upsert"],
    "1,000 partitions": Case("partitions-large", primary_key=["order_id", "region"]),
    "1,000 partitions, no key": Case("partitions-large", NO_BUCKETS, []),
    "200 columns": Case("wide"),
    "1 MB values": Case("large-values"),
    "A hot key": Case("hot-key"),
    "A hot key, summed": Case("hot-key", SUMMING, sums="input_sums"),
}


def report(bench: Bench) -> None:
    print_header(["Peak MiB (seconds)", *(f"`--memory {budget}mb`" for budget in BUDGETS_MIB)])
    for name, case in SHAPES.items():
        inputs, cells = bench.inputs(case.workload), []
        for budget in BUDGETS_MIB:
            job, table = inputs.job(case.options, case.primary_key), bench.new_table()
            usage = bench.alluvium.ingest(job, table, [f"--memory={budget}mb"])
            inputs.check(bench.java.sums(table), sums=case.sums)
            cells.append(f"{usage.peak_mib:.0f} ({usage.seconds:.1f})")
        print_row(name, *cells)
