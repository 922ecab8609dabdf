"""Print orders.csv: a made-up day of changes to a shop's orders, as a database would log them."""

import csv
import random
import sys
from datetime import datetime, timedelta

ORDER_COUNT = 500
LIFE = ["placed", "paid", "shipped", "delivered"]
CITIES = ["Lisbon", "Zürich", "Kraków", "São Paulo", "Osaka", "Washington, D.C.", "Nairobi"]
ITEMS = {"kettle": 3490, "desk lamp": 5900, '27" monitor': 22900, "notebook": 450, "chair": 14950}
COLUMNS = ["op", "order_id", "customer_id", "city", "item", "quantity", "amount", "status"]

Change = tuple[datetime, list[str | int]]


def life_of(order_id: int, rng: random.Random) -> list[Change]:
    item, quantity = rng.choice(list(ITEMS)), rng.randint(1, 4)
    cents = ITEMS[item] * quantity
    facts: list[str | int] = [order_id, f"{rng.randrange(2000):05}", rng.choice(CITIES), item]
    facts += [quantity, f"{cents // 100}.{cents % 100:02}"]
    statuses = LIFE[: rng.randint(1, len(LIFE))]
    steps = [("+I", statuses[0]), *(("+U", status) for status in statuses[1:])]
    if len(statuses) <= 2 and rng.random() < 0.25:
        steps.append(("-D", "cancelled"))

    time = datetime(2026, 3, 2, 6) + timedelta(minutes=order_id - 1000)
    changes = []
    for op, status in steps:
        changes.append((time, [op, *facts, status]))
        time += timedelta(seconds=rng.randint(60, 9000))
    return changes


def main() -> None:
    rng = random.Random(1)
    changes = [change for n in range(ORDER_COUNT) for change in life_of(1001 + n, rng)]
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*COLUMNS, "updated_at"])
    writer.writerows([*row, time] for time, row in sorted(changes, key=lambda change: change[0]))


if __name__ == "__main__":
    main()
