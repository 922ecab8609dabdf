//! Random statements over several batches and files, beside a model and beside plans without
//! pushdown or lookups.

use alluvium_sql::Session;
use alluvium_tests::Warehouse;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::query;

#[test]
fn a_queue_keeps_its_order_through_changes_and_other_tables_their_rows() {
    let kinds = [
        ") WITH ('bucket' = '1', 'bucket-key' = 'k')",
        ") WITH ('file.format' = 'orc')",
        ") WITH ('deletion-vectors.enabled' = 'true')",
        ") WITH ('deletion-vectors.enabled' = 'true', 'file.format' = 'avro')",
        ", PRIMARY KEY (k) NOT ENFORCED) WITH ('bucket' = '2')",
    ];
    for (seed, kind) in (0..).zip(kinds) {
        let warehouse = Warehouse::new();
        let mut rng = StdRng::seed_from_u64(seed);
        let mut model = Vec::<(i64, i64)>::new();
        let mut session = Session::new(warehouse.catalog.clone()).unwrap();
        session.run(&format!("CREATE TABLE t (k BIGINT, v BIGINT{kind}")).unwrap();
        let mut next_key = 0;
        for step in 0..9 {
            let divisor = rng.random_range(1..9);
            let least = rng.random_range(0..=next_key);
            let most = least + rng.random_range(0..15_000);
            let condition = format!("k BETWEEN {least} AND {most} AND k % {divisor} = 0");
            let is_hit = |k: i64| (least..=most).contains(&k) && k % divisor == 0;
            let statement = match step % 3 {
                0 => {
                    let keys = next_key..next_key + rng.random_range(9_000..20_000);
                    model.extend(keys.clone().map(|k| (k, 0)));
                    next_key = keys.end;
                    format!(
                        "INSERT INTO t SELECT value, 0 FROM range({}, {})",
                        keys.start, keys.end
                    )
                }
                1 => {
                    model.retain(|row| !is_hit(row.0));
                    format!("DELETE FROM t WHERE {condition}")
                }
                _ => {
                    for row in model.iter_mut().filter(|row| is_hit(row.0)) {
                        row.1 += row.0;
                    }
                    format!("UPDATE t SET v = v + k WHERE {condition}")
                }
            };
            session.run(&statement).unwrap();
        }
        let rows = query(
            &mut session,
            if seed == 0 { "SELECT * FROM t" } else { "SELECT * FROM t ORDER BY k" },
        );
        assert!(rows == Vec::from_iter(model.iter().map(|(k, v)| format!("{k} {v}"))), "{kind}");
        assert_eq!(query(&mut session, "SELECT count(*) FROM t"), [model.len().to_string()]);
    }
}

#[test]
fn pushdown_and_lookups_change_no_result() {
    let warehouse = Warehouse::new();
    let mut rng = StdRng::seed_from_u64(7);
    let mut session = Session::new(warehouse.catalog.clone()).unwrap();
    let mut pick = |choices: &[&'static str]| choices[rng.random_range(0..choices.len())];
    let floats = ["NULL", "0e0", "-0e0", "1.5", "-2", "CAST('NaN' AS DOUBLE)"];
    let texts = ["NULL", "''", "'a'", "'ab'", "'a%'", "'b'"];
    let keys = ["1", "2", "3", "4", "5", "6", "7", "8"];
    session.run("CREATE TABLE t (k INT PRIMARY KEY NOT ENFORCED, f DOUBLE, s STRING) WITH ('bucket' = '2', 'write-only' = 'true')").unwrap();
    for _ in 0..6 {
        let rows =
            [(); 3].map(|()| format!("({}, {}, {})", pick(&keys), pick(&floats), pick(&texts)));
        session.run(&format!("INSERT INTO t VALUES {}", rows.join(", "))).unwrap();
    }
    let mut lookup_count = 0;
    for _ in 0..120 {
        let tests = [(); 2].map(|()| {
            let (column, values) =
                [("t.k", &keys[..]), ("f", &floats), ("s", &texts)][pick(&["", " ", "  "]).len()];
            match pick(&["=", "<>", "<", ">=", "IN", "NOT IN", "IS NULL", "LIKE"]) {
                operator @ ("IN" | "NOT IN") => {
                    format!("{column} {operator} ({})", [(); 4].map(|()| pick(values)).join(", "))
                }
                "IS NULL" => format!("{column} IS NULL"),
                "LIKE" => format!("s LIKE {}", pick(&texts)),
                operator => format!("{column} {operator} {}", pick(values)),
            }
        });
        let condition =
            format!("{} ({} {} {})", pick(&["", "NOT"]), tests[0], pick(&["AND", "OR"]), tests[1]);
        let probes = format!("(VALUES ({}), ({}), (9), (NULL)) p(k)", pick(&keys), pick(&keys));
        let form = match pick(&[
            "",
            "JOIN",
            "LEFT JOIN",
            "RIGHT JOIN",
            "FULL JOIN",
            "LEFT SEMI JOIN",
            "LEFT ANTI JOIN",
        ]) {
            "" => format!("SELECT * FROM TABLE t WHERE {condition}"),
            join if pick(&["", " "]).is_empty() => {
                format!("SELECT * FROM {probes} {join} TABLE t ON p.k = t.k AND {condition}")
            }
            join => format!("SELECT * FROM TABLE t {join} {probes} ON p.k = t.k AND {condition}"),
        };
        // Nothing is pushed through a limit.
        let [direct, fenced] =
            ["t", "(SELECT * FROM t LIMIT 1000)"].map(|table| form.replace("TABLE", table));
        lookup_count += usize::from(
            query(&mut session, &format!("EXPLAIN {direct}"))[0].contains("PaimonLookupJoin"),
        );
        let [actual, expected] = [&direct, &fenced].map(|text| {
            let mut rows = query(&mut session, text);
            rows.sort();
            rows
        });
        assert_eq!(actual, expected, "{direct}");
    }
    assert!(lookup_count > 20, "{lookup_count}");
}

#[test]
fn a_join_finds_rows_by_a_bitmap_index() {
    let kinds = [
        ", PRIMARY KEY (k) NOT ENFORCED) WITH ('bucket' = '1', 'write-only' = 'true',",
        ", PRIMARY KEY (k) NOT ENFORCED) WITH ('deletion-vectors.enabled' = 'true',",
        ") WITH (",
    ];
    for kind in kinds {
        let warehouse = Warehouse::new();
        let mut session = Session::new(warehouse.catalog.clone()).unwrap();
        let script = format!(
            "CREATE TABLE t (k BIGINT, c INT{kind} 'file-index.bitmap.columns' = 'c');
             INSERT INTO t SELECT value, value * 7919 % 5000 FROM range(0, 60000);
             UPDATE t SET c = c + 1 WHERE k % 3 = 0; DELETE FROM t WHERE k % 7 = 0;
             INSERT INTO t VALUES (60000, NULL)"
        );
        session.run(&script).unwrap();
        let few = "(VALUES (2000), (2001), (2001), (9999), (NULL)) p(c)";
        for form in [
            format!("SELECT * FROM {few} JOIN TABLE t ON p.c = t.c AND k > 9"),
            format!("SELECT * FROM {few} LEFT JOIN TABLE t ON p.c IS NOT DISTINCT FROM t.c"),
            format!("SELECT * FROM TABLE t RIGHT JOIN {few} ON p.c = t.c"),
            format!("SELECT * FROM {few} WHERE NOT EXISTS (SELECT 1 FROM TABLE t WHERE p.c = t.c)"),
        ] {
            let [direct, fenced] =
                ["t", "(SELECT * FROM t LIMIT 99999)"].map(|table| form.replace("TABLE", table));
            let plan = query(&mut session, &format!("EXPLAIN {direct}")).concat();
            assert!(plan.contains("PaimonLookupJoin: index="), "{plan}");
            let [actual, expected] = [&direct, &fenced].map(|text| {
                let mut rows = query(&mut session, text);
                rows.sort();
                rows
            });
            assert_eq!(actual, expected, "{kind} {direct}");
        }
    }
}

#[test]
fn strings_that_are_read_as_views_group_like_computed_ones() {
    let kinds = [
        ", PRIMARY KEY (k) NOT ENFORCED) WITH ('bucket' = '2')",
        ", PRIMARY KEY (k) NOT ENFORCED) WITH ('deletion-vectors.enabled' = 'true')",
        ") WITH ('file.format' = 'orc')",
    ];
    let short = "CASE WHEN value % 7 > 0 THEN repeat('ä', CAST(value % 9 AS INT)) END";
    let rows = format!("SELECT value, {short}, md5(CAST(value / 2 AS STRING)), value % 3");
    let load = format!("INSERT INTO t {rows} FROM range(0, 70000)");
    let steps = [
        &load,
        "CALL sys.compact('default.t')",
        "ALTER TABLE t RENAME short TO renamed",
        "ALTER TABLE t MODIFY retyped STRING",
        "ALTER TABLE t ADD short STRING",
        "INSERT INTO t VALUES (5, 'a', 'b', 'c', 'd')",
    ];
    let queries = [
        "SELECT KEY, count(*), sum(k) FROM t GROUP BY 1",
        "SELECT DISTINCT KEY FROM t AS other WHERE k BETWEEN 30000 AND 31000",
        "SELECT KEY, max(short) FROM t WHERE long > 'f' GROUP BY 1",
    ];
    for kind in kinds {
        let warehouse = Warehouse::new();
        let mut session = Session::new(warehouse.catalog.clone()).unwrap();
        let columns = "k BIGINT, short STRING, long STRING, retyped INT";
        session.run(&format!("CREATE TABLE t ({columns}{kind}")).unwrap();
        for (number, step) in steps.into_iter().enumerate() {
            drop(session.run(step).unwrap());
            let keys: &[_] = match number {
                1 => &["short", "long"],
                4 | 5 => &["short", "renamed", "retyped"],
                _ => &[],
            };
            for (key, text) in keys.iter().flat_map(|key| queries.map(|text| (key, text))) {
                let [viewed, computed] = [(*key).into(), format!("{key} || ''")].map(|key| {
                    query(&mut session, &format!("{} ORDER BY 1", text.replace("KEY", &key)))
                });
                assert!(!viewed.is_empty() && viewed == computed, "{kind}: {step}: {key}: {text}");
            }
        }
        let plan = query(&mut session, "EXPLAIN SELECT short, count(*) FROM t GROUP BY short");
        assert!(plan.concat().contains("CAST(short@0 AS Utf8)"), "{plan:?}");
    }
}
