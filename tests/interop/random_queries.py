"""Random queries of `orders` and `customers` that mean the same here and in DuckDB.

Every part of a query has the same five columns, so that any operator can take any other as its
input. The floats are quarters, whose sums are exact in any order.
"""

COLUMNS = "a BIGINT, b BIGINT, s STRING, d DECIMAL(20, 2), f DOUBLE"
TYPES = {"a": "BIGINT", "b": "BIGINT", "s": "STRING", "d": "DECIMAL(20, 2)", "f": "DOUBLE"}
STAND_INS = {"a": "-999", "b": "-999", "s": "'?'"}
ALL_SORTED = ", ".join(f"{name} NULLS FIRST" for name in TYPES)
TABLES = {
    "orders": ["id", "customer", "tag", "amount", "CAST(n AS DOUBLE) / 4"],
    "customers": ["id", "tier", "city", "tier", "id"],
}
CONDITIONS = ["a % 3 <> 0", "b < 9", "s <> 'a'", "d > 0 OR b IS NULL", "f >= 2", "s IS NOT NULL"]
AGGREGATES = {
    "a": ["count(*)", "max(a)", "count(DISTINCT b)", "sum(a) % 14"],
    "b": ["count(s)", "min(b)", "count(DISTINCT s)", "count(*) FILTER (WHERE f > 1)"],
    "s": ["min(s)", "max(s)"],
    "d": ["sum(d)", "min(d)", "sum(DISTINCT b)"],
    "f": ["sum(f)", "max(f)", "floor(avg(abs(f)))"],
}


def selection(values):
    pairs = zip(values, TYPES.items(), strict=True)
    return "SELECT " + ", ".join(f"CAST({own} AS {kind}) AS {name}" for own, (name, kind) in pairs)


class RandomQueries:
    """Each method gives a query, and the columns that tell its rows apart if some do."""

    def __init__(self, rng):
        self.rng = rng

    def draw(self):
        """The key is as a table's definition has it, and its columns are never null."""
        text, key = self.query(self.rng.randrange(1, 4))
        values = [f"coalesce({own}, {STAND_INS[own]})" if own in key else own for own in TYPES]
        return f"{selection(values)} FROM ({text}) t", ", ".join(key)

    def query(self, depth):
        if depth == 0:
            name = self.rng.choice(["orders", "orders", "customers"])
            return f"{selection(TABLES[name])} FROM {name}", ["a"]
        weights = {self.filtered: 2, self.unioned: 2, self.joined: 6, self.tested: 2}
        weights |= {self.grouped: 6, self.deduplicated: 4, self.limited: 1}
        (operator,) = self.rng.choices(list(weights), list(weights.values()))
        return operator(*self.query(depth - 1), depth)

    def other(self, depth):
        return self.query(self.rng.randrange(depth))

    def filtered(self, text, key, _):
        return f"SELECT * FROM ({text}) t WHERE {self.rng.choice(CONDITIONS)}", key

    def unioned(self, text, _, depth):
        return f"SELECT * FROM ({text}) t UNION ALL SELECT * FROM ({self.other(depth)[0]}) t", []

    def joined(self, text, key, depth):
        other, other_key = self.other(depth)
        kind = self.rng.choice(["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL"])
        on = self.rng.choice(["l.b = r.a", "l.a = r.a", "l.b = r.a AND l.s = r.s", "l.a = r.b"])
        is_kept = kind in ("INNER", "LEFT") and other_key == ["a"] and "r.a" in on
        on += self.rng.choice(["", "", " AND l.f > r.b"])
        key = key if is_kept else []
        values = [f"{'l' if own in key else self.rng.choice('lr')}.{own}" for own in TYPES]
        return f"{selection(values)} FROM ({text}) l {kind} JOIN ({other}) r ON {on}", key

    def tested(self, text, key, depth):
        test = self.rng.choice(["EXISTS", "NOT EXISTS"])
        other = f"SELECT 1 FROM ({self.other(depth)[0]}) r WHERE l.a = r.b"
        return f"SELECT * FROM ({text}) l WHERE {test} ({other})", key

    def grouped(self, text, _, __):
        key = self.rng.choice([["b"], ["s"], ["b", "s"], ["a"], []])
        values = [own if own in key else self.rng.choice(AGGREGATES[own]) for own in TYPES]
        groups = f"GROUP BY {', '.join(f't.{own}' for own in key)}" if key else ""
        return f"{selection(values)} FROM ({text}) t {groups}", key or ["a"]

    def deduplicated(self, text, _, __):
        key = self.rng.choice("bs")
        order = f"{self.rng.choice('df')} DESC NULLS LAST, {ALL_SORTED}"
        ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY {order}) AS r"
        test = self.rng.choice(["r = 1", "r = 1", "r = 2", "r <= 3", "r % 2 = 0"])
        text = f"SELECT a, b, s, d, f FROM ({ranked} FROM ({text}) t) t WHERE {test}"
        return text, [key] if test.startswith("r =") else []

    def limited(self, text, key, _):
        return f"SELECT * FROM (SELECT * FROM ({text}) t ORDER BY {ALL_SORTED} LIMIT 9) t", key
