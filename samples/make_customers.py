"""Write customers.csv, a made-up export of a database table, and changes/, its later changes as
Debezium sends them without schemas."""

import csv
import json
import random
from datetime import date, timedelta
from pathlib import Path

from make_orders import CITIES

HERE = Path(__file__).parent
CUSTOMER_COUNT = 200
NAMES = ["Ada", "Bao", "Chidi", "Dana", "Emre", "Femi", "Gita", "Hugo", "Inès", "Jun"]

Row = dict[str, int | str | date]


def customer(number: int, rng: random.Random) -> Row:
    return {
        "id": number,
        "name": NAMES[(number - 1) % len(NAMES)],
        "city": rng.choice(CITIES),
        "credit": f"{rng.randrange(500)}.{rng.randrange(100):02}",
        "joined": date(2025, 1, 1) + timedelta(days=2 * number),
    }


def event(op: str, row: Row) -> str:
    before, after = ({"id": row["id"]}, None) if op == "d" else (None, row)
    source = {"db": "shop", "schema": "public", "table": "customers"}
    message = {"op": op, "before": before, "after": after, "source": source}
    return json.dumps(message, ensure_ascii=False, default=epoch_days) + "\n"


def epoch_days(day: date) -> int:
    return (day - date(1970, 1, 1)).days


def main() -> None:
    rng = random.Random(1)
    rows = [customer(number, rng) for number in range(1, CUSTOMER_COUNT + 1)]
    with open(HERE / "customers.csv", "w", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    newcomer = customer(CUSTOMER_COUNT + 1, rng)
    days = {
        "monday": [event("u", rows[0] | {"city": "Oslo"}), event("d", rows[1])],
        "tuesday": [
            event("c", newcomer | {"tier": "new"}),
            event("u", rows[2] | {"tier": "gold"}),
        ],
    }
    (HERE / "changes").mkdir(exist_ok=True)
    for name, events in days.items():
        (HERE / "changes" / f"{name}.jsonl").write_text("".join(events), encoding="utf-8")


if __name__ == "__main__":
    main()
