//! Queries that follow their tables. The interop suite has the random histories.

use alluvium::{Catalog, Context, ErrorKind};
use alluvium_sql::{JobOptions, Outcome, Session};
use alluvium_tests::Warehouse;

use super::{cells, query};

mod arrivals;
mod sums;

const TABLES: &str = "
    CREATE TABLE orders (id INT PRIMARY KEY NOT ENFORCED, customer INT, amount INT);
    CREATE TABLE customers (id INT PRIMARY KEY NOT ENFORCED, city STRING);
    CREATE TABLE by_city (city STRING PRIMARY KEY NOT ENFORCED, total BIGINT);
    INSERT INTO customers VALUES (1, 'Oslo'), (2, 'Lima');
    INSERT INTO orders VALUES (1, 1, 10), (2, 1, 20), (3, 2, 5)";
const REVENUE: &str = "INSERT INTO by_city SELECT c.city, sum(o.amount)
    FROM orders o JOIN customers c ON o.customer = c.id GROUP BY c.city";
const STREAMING: &str =
    "SET 'execution.runtime-mode' = 'streaming'; SET 'execution.checkpointing.interval' = '10ms'";

struct Lake {
    batch: Session,
    catalog: Catalog,
    _warehouse: Option<Warehouse>,
}

impl Lake {
    fn new(script: &str) -> Self {
        let warehouse = Warehouse::new();
        let own = Self::of(warehouse.catalog.clone(), script);
        Self { _warehouse: Some(warehouse), ..own }
    }

    fn of(catalog: Catalog, script: &str) -> Self {
        let mut own =
            Self { batch: Session::new(catalog.clone()).unwrap(), catalog, _warehouse: None };
        own.run(script);
        own
    }

    fn run(&mut self, script: &str) {
        self.batch.run(script).unwrap();
    }

    fn job(&self, script: &str, rebuild: bool) -> alluvium::Result<Outcome> {
        let mut session = Session::new(self.catalog.clone())?;
        session
            .set_job(JobOptions::default().name(Some("j".into())).until_end(true).rebuild(rebuild));
        session.run(script)
    }

    /// The number of rows that the last table got.
    fn refresh(&self, script: &str) -> u64 {
        match self.job(script, false).unwrap() {
            Outcome::Written(written) => written.row_count,
            other => panic!("{other:?}"),
        }
    }

    fn refusal(&self, script: &str) -> String {
        self.job(script, false).unwrap_err().to_string()
    }

    fn rows(&mut self, table: &str) -> Vec<String> {
        query(&mut self.batch, &format!("SELECT * FROM {table} ORDER BY 1"))
    }

    fn overwrite_count(&mut self, table: &str) -> String {
        let text =
            format!("SELECT count(*) FROM `{table}$snapshots` WHERE commit_kind = 'OVERWRITE'");
        query(&mut self.batch, &text).concat()
    }
}

#[test]
fn only_the_differences_are_written() {
    let mut lake = Lake::new(TABLES);
    assert_eq!(lake.refresh(REVENUE), 2);
    assert_eq!(lake.refresh(REVENUE), 0);
    lake.run("UPDATE orders SET amount = 11 WHERE id = 1");
    assert_eq!(lake.refresh(REVENUE), 1);
    lake.run("UPDATE customers SET city = 'Oslo'");
    assert_eq!(lake.refresh(REVENUE), 2);
    assert_eq!(lake.rows("by_city"), ["Oslo 36"]);
}

#[test]
fn a_changed_query_is_rebuilt_only_on_request() {
    let mut lake = Lake::new(TABLES);
    lake.refresh(REVENUE);
    assert_eq!(lake.refresh(&REVENUE.replace("SELECT", "/* the same */ select")), 0);
    let changed = REVENUE.replace("sum", "max");
    assert!(lake.refusal(&changed).contains("another query"));
    assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 30"]);
    lake.job(&changed, true).unwrap();
    assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 20"]);

    let viewed = |test| {
        format!(
            "CREATE TEMPORARY VIEW v AS SELECT city, id FROM customers WHERE {test}; INSERT INTO by_city SELECT * FROM v"
        )
    };
    lake.job(&viewed("id = 1"), true).unwrap();
    assert!(lake.refusal(&viewed("id = 2")).contains("another query"));
}

#[test]
fn the_rows_of_others_are_not_replaced_unasked() {
    let mut lake = Lake::new(TABLES);
    lake.run("INSERT INTO by_city VALUES ('Rome', 1)");
    assert!(lake.refusal(REVENUE).contains("did not write"));
    lake.job(REVENUE, true).unwrap();
    assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 30"]);
}

#[test]
fn the_table_is_right_again_after_whatever_happens() {
    let scripts = [
        "TRUNCATE TABLE by_city",
        "ALTER TABLE by_city DROP total; ALTER TABLE by_city ADD total BIGINT",
        "CALL sys.rollback_to(`table` => 'default.by_city', snapshot_id => 1)",
        "CALL sys.rollback_to(`table` => 'default.orders', snapshot_id => 1); INSERT INTO orders VALUES (9, 2, 1)",
        "ALTER TABLE orders DROP amount; ALTER TABLE orders ADD amount BIGINT; INSERT INTO orders VALUES (9, 2, 1)",
        "ALTER TABLE customers DROP city; ALTER TABLE customers ADD city STRING; UPDATE customers SET city = 'Rome'",
        "ALTER TABLE orders ADD note STRING; INSERT INTO orders VALUES (9, 2, 1, 'x')",
        "DROP TABLE customers; CREATE TABLE customers (id INT, city STRING); INSERT INTO customers VALUES (2, 'Kyiv')",
    ];
    for script in scripts {
        let mut lake = Lake::new(TABLES);
        lake.refresh(REVENUE);
        lake.run("INSERT INTO orders VALUES (4, 2, 100)");
        lake.refresh(REVENUE);
        lake.run(script);
        lake.refresh(REVENUE);
        let batch = format!("({})", REVENUE.trim_start_matches("INSERT INTO by_city"));
        assert_eq!(lake.rows("by_city"), lake.rows(&batch), "{script}");
    }
}

#[test]
fn a_source_keeps_what_the_job_has_yet_to_read() {
    let mut lake = Lake::new(TABLES);
    lake.refresh(REVENUE);
    let expire = "CALL sys.expire_snapshots(`table` => 'default.orders', retain_max => 1)";
    lake.run(&format!(
        "DELETE FROM orders WHERE id = 1; DELETE FROM orders WHERE id = 2; {expire}"
    ));
    assert_eq!(lake.rows("`orders$snapshots`").len(), 3);
    lake.refresh(REVENUE);
    lake.run(expire);
    assert_eq!(lake.rows("`orders$snapshots`").len(), 1);
}

#[test]
fn layers_run_in_the_order_of_their_tables() {
    let mut lake = Lake::new(TABLES);
    let script = format!(
        "CREATE TABLE IF NOT EXISTS total (PRIMARY KEY (k) NOT ENFORCED) AS SELECT 1 AS k, sum(total) AS n FROM by_city;
         BEGIN STATEMENT SET; {REVENUE}; END;"
    );
    for (change, total) in [("SELECT 1", "1 35"), ("DELETE FROM customers WHERE id = 1", "1 5")] {
        lake.run(change);
        lake.refresh(&script);
        assert_eq!(lake.rows("total"), [total]);
    }
    assert!(
        lake.refusal("INSERT INTO orders SELECT id + 9, 1, 1 FROM orders")
            .contains("its own table")
    );
}

#[test]
fn several_inserts_fill_one_partial_update_table() {
    for (option, overwrite_count) in
        [("", "1"), (", 'partial-update.remove-record-on-delete' = 'true'", "0")]
    {
        let mut lake = Lake::new(&format!(
            "{TABLES}; CREATE TABLE wide (id INT PRIMARY KEY NOT ENFORCED, amount INT, city STRING)
             WITH ('merge-engine' = 'partial-update'{option})"
        ));
        let script = "EXECUTE STATEMENT SET BEGIN
            INSERT INTO wide (id, amount) SELECT id, amount FROM orders;
            INSERT INTO wide SELECT id, CAST(NULL AS INT), city FROM customers; END";
        lake.refresh(script);
        lake.run("UPDATE orders SET amount = amount + 1");
        lake.refresh(script);
        assert_eq!(lake.rows("wide"), ["1 11 Oslo", "2 21 Lima", "3 6 NULL"]);
        lake.run("DELETE FROM orders WHERE id = 3");
        lake.refresh(script);
        assert_eq!(lake.rows("wide"), ["1 11 Oslo", "2 21 Lima"]);
        assert_eq!(lake.overwrite_count("wide"), overwrite_count);
        lake.run("DELETE FROM orders WHERE id = 1; UPDATE customers SET city = NULL WHERE id = 2");
        lake.refresh(script);
        assert_eq!(lake.rows("wide"), ["1 NULL Oslo", "2 21 NULL"]);
    }
}

#[test]
fn a_log_is_merged_by_its_tables_engine_exactly_once() {
    let mut lake = Lake::new(
        "CREATE TABLE log (k INT, v INT);
         CREATE TABLE last (k INT PRIMARY KEY NOT ENFORCED, v INT);
         CREATE TABLE sums (k INT PRIMARY KEY NOT ENFORCED, v INT)
         WITH ('merge-engine' = 'aggregation', 'fields.v.aggregate-function' = 'sum')",
    );
    let script = "INSERT INTO last SELECT * FROM log; INSERT INTO sums SELECT * FROM log";
    for change in [
        "INSERT INTO log VALUES (1, 1), (1, 2)",
        "INSERT INTO log VALUES (1, 4), (2, 8)",
        "SELECT 1",
    ] {
        lake.run(change);
        lake.refresh(script);
    }
    assert_eq!([lake.rows("last"), lake.rows("sums")], [["1 4", "2 8"], ["1 7", "2 8"]]);
    assert_eq!(lake.overwrite_count("sums"), "0");
    lake.run("DELETE FROM log WHERE v > 3");
    lake.refresh(script);
    assert_eq!([lake.rows("last"), lake.rows("sums")], [["1 2"], ["1 3"]]);
}

#[test]
fn a_table_without_a_key_gets_only_the_differences() {
    let kinds = ["'deletion-vectors.enabled' = 'true'", "'bucket' = '1', 'bucket-key' = 'id'", ""];
    for (options, limit) in kinds.into_iter().flat_map(|own| [(own, ""), (own, "LIMIT 99")]) {
        let options = if options.is_empty() { "'file.format' = 'parquet'" } else { options };
        let mut lake = Lake::new(&format!(
            "{TABLES}; CREATE TABLE log (id INT, amounts MAP<STRING, INT>) WITH ({options})"
        ));
        let selection = format!("SELECT customer, MAP['a', amount] FROM orders {limit}");
        let script = format!("INSERT INTO log {selection}");
        for (change, count) in [
            ("SELECT 1", 3),
            ("INSERT INTO orders VALUES (4, 1, 10), (5, 1, 10), (3, 2, 5)", 2),
            ("DELETE FROM orders WHERE id IN (1, 5)", 2),
            ("UPDATE orders SET amount = NULL WHERE id = 3", 2),
            ("DELETE FROM orders WHERE id = 3", 1),
        ] {
            lake.run(change);
            assert_eq!(lake.refresh(&script), count, "{options} {limit} {change}");
            let [mut found, mut wanted] = [lake.rows("log"), lake.rows(&format!("({selection})"))];
            found.sort();
            wanted.sort();
            assert_eq!(found, wanted);
        }
    }
}

#[test]
fn an_expression_that_fails_only_between_two_states_stops_nothing() {
    let mut lake =
        Lake::new(&format!("{TABLES}; CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, v BIGINT)"));
    let script = "INSERT INTO t SELECT o.id, 100 / (o.amount - length(c.city)) FROM orders o JOIN customers c ON o.customer = c.id";
    lake.refresh(script);
    lake.run("UPDATE customers SET city = 'Quito' WHERE id = 2; UPDATE orders SET amount = 7 WHERE id = 3");
    lake.refresh(script);
    assert_eq!(lake.rows("t"), ["1 16", "2 6", "3 50"]);
}

#[test]
fn changes_of_many_chunks_are_followed_in_little_memory() {
    let directory = tempfile::tempdir().unwrap();
    let context = Context::builder().memory_bytes(64 << 20).build().unwrap();
    let mut lake = Lake::of(
        Catalog::with_context(&context, directory.path()).unwrap(),
        "CREATE TABLE a (k BIGINT PRIMARY KEY NOT ENFORCED, v BIGINT) WITH ('bucket' = '2');
         CREATE TABLE g (k BIGINT PRIMARY KEY NOT ENFORCED, n BIGINT, m BIGINT);
         INSERT INTO a SELECT value, value FROM range(0, 200000)",
    );
    let selection =
        "SELECT l.k / 2, count(*), max(r.v) FROM a l JOIN a r ON l.v = r.k GROUP BY l.k / 2";
    lake.refresh(&format!("INSERT INTO g {selection}"));
    lake.run("UPDATE a SET v = v * 2 WHERE k % 5 < 2");
    lake.refresh(&format!("INSERT INTO g {selection}"));
    assert!(lake.rows("g") == lake.rows(&format!("({selection})")));
}

#[test]
fn wide_rows_are_followed_in_little_memory() {
    let directory = tempfile::tempdir().unwrap();
    let context = Context::builder().memory_bytes(96 << 20).build().unwrap();
    let mut lake = Lake::of(
        Catalog::with_context(&context, directory.path()).unwrap(),
        "CREATE TABLE a (k BIGINT PRIMARY KEY NOT ENFORCED, v STRING);
         CREATE TABLE keyed LIKE a; CREATE TABLE ranked LIKE a; CREATE TABLE log (k BIGINT, v STRING);
         INSERT INTO a VALUES (-1, 'narrow')",
    );
    let script = "INSERT INTO keyed SELECT * FROM a; INSERT INTO log SELECT * FROM a";
    for change in [
        "SELECT 1",
        "INSERT INTO a SELECT value, repeat('ab', 4000) FROM range(0, 5000)",
        "UPDATE a SET v = concat(v, 'x')",
    ] {
        lake.run(change);
        lake.refresh(script);
    }
    // Its first rows mislead this job about the width of the others.
    lake.run("INSERT INTO a SELECT value, 'narrowx' FROM range(-2000, 0)");
    lake.refresh(script);
    lake.refresh(
        "INSERT INTO ranked SELECT k, v FROM (SELECT *,
         ROW_NUMBER() OVER (PARTITION BY k ORDER BY v) AS r FROM a) WHERE r = 1",
    );
    for table in ["keyed", "log", "ranked"] {
        let lengths = format!("(SELECT length(v), count(*) FROM {table} GROUP BY 1)");
        assert_eq!(lake.rows(&lengths), ["7 2000", "8001 5000"]);
    }
}

#[test]
fn a_select_prints_its_changes() {
    let mut lake = Lake::new(TABLES);
    let mut session = Session::new(lake.catalog.clone()).unwrap();
    let script =
        format!("{STREAMING}; {REVENUE}; SELECT customer, count(*) FROM orders GROUP BY customer");
    let Outcome::Rows(rows) = session.run(&script).unwrap() else { panic!() };
    assert!(rows.is_endless());
    let mut lines =
        rows.flat_map(|batch| super::batch_cells(&batch.unwrap())).map(|row| row.join(" "));
    let mut first = Vec::from_iter(lines.by_ref().take(2));
    first.sort();
    assert_eq!(first, ["+I 1 2", "+I 2 1"]);
    lake.run("UPDATE orders SET customer = 1");
    assert_eq!(Vec::from_iter(lines.by_ref().take(3)), ["-U 1 2", "+U 1 3", "-D 2 1"]);
    assert_eq!(lake.rows("by_city"), ["Oslo 35"]);
    session.interrupter().interrupt();
    assert_eq!(lines.next(), None);
}

#[test]
fn explain_says_which_way_a_query_goes() {
    let lake = Lake::new(TABLES);
    let explained =
        |statement: &str| match lake.job(&format!("EXPLAIN {statement}"), false).unwrap() {
            Outcome::Rows(rows) => cells(rows).unwrap().concat().concat(),
            other => panic!("{other:?}"),
        };
    assert!(
        explained(REVENUE).starts_with("Incremental")
            && explained(REVENUE).contains("running totals")
    );
    assert!(explained(REVENUE).contains("customers; rows are found by its primary key"));
    assert!(explained(REVENUE).contains("orders; rows are found by a scan of customer"));
    let mut session = Session::new(lake.catalog.clone()).unwrap();
    session.run("ALTER TABLE orders SET ('file-index.bitmap.columns' = 'customer')").unwrap();
    assert!(explained(REVENUE).contains("orders; rows are found by the bitmap index of customer"));
    let first = explained(
        "INSERT INTO by_city SELECT city, id FROM (SELECT *,
         ROW_NUMBER() OVER (PARTITION BY city ORDER BY id) AS r FROM customers) WHERE r = 1",
    );
    assert!(first.contains("ROW_NUMBER up to 1 in a state table"), "{first}");
    let top = explained(&format!("{REVENUE} ORDER BY 2 LIMIT 1"));
    assert!(
        top.starts_with("Recomputed") && top.contains("LIMIT") && top.contains("running totals"),
        "{top}"
    );
}

#[test]
fn what_cannot_be_exactly_once_is_refused() {
    let lake = Lake::new(TABLES);
    for (script, cause) in [
        ("INSERT INTO by_city VALUES ('Rome', 1)", "again at each start"),
        ("INSERT OVERWRITE by_city SELECT city, id FROM customers", "again at each start"),
        ("INSERT INTO by_city SELECT CAST(now() AS STRING), id FROM orders", "present time"),
        ("INSERT INTO by_city SELECT CAST(CURRENT_TIME AS STRING), id FROM orders", "present time"),
        (
            "INSERT INTO by_city SELECT 'a', id FROM orders /*+ OPTIONS('scan.mode' = 'latest') */",
            "all rows",
        ),
        ("INSERT INTO by_city SELECT uuid(), id FROM orders", "uuid()"),
        ("INSERT INTO by_city SELECT key, id FROM orders, `orders$options`", "cannot follow"),
        (
            "SET 'execution.runtime-mode' = 'streaming'; SELECT * FROM `orders$binlog`",
            "cannot follow $audit_log, $binlog",
        ),
        (
            "INSERT INTO by_city SELECT /*+ LOOKUP('retry-predicate' = 'lookup_miss') */ city, id FROM customers",
            "cannot be retried",
        ),
        (
            "INSERT INTO by_city SELECT city, amount FROM (SELECT *, PROCTIME() p FROM orders) o JOIN customers
             /*+ OPTIONS('lookup.dynamic-partition' = 'max_pt()') */ FOR SYSTEM_TIME AS OF o.p c ON customer = c.id",
            "lookup.dynamic-partition",
        ),
    ] {
        assert!(lake.refusal(script).contains(cause), "{script}: {}", lake.refusal(script));
    }
}

#[test]
fn a_second_copy_of_a_job_stops_the_first() {
    let mut lake = Lake::new(TABLES);
    let start = |catalog: &Catalog| {
        let mut session = Session::new(catalog.clone()).unwrap();
        let interrupter = session.interrupter();
        (
            interrupter,
            std::thread::spawn(move || session.run(&format!("{STREAMING}; {REVENUE}")).map(drop)),
        )
    };
    let copies = [start(&lake.catalog), start(&lake.catalog)];
    for id in 10.. {
        lake.run(&format!("INSERT INTO orders VALUES ({id}, 1, 1)"));
        if copies.iter().any(|(_, thread)| thread.is_finished()) {
            break;
        }
    }
    let mut kinds = Vec::new();
    for (interrupter, thread) in copies {
        while !thread.is_finished() {
            interrupter.interrupt();
        }
        kinds.extend(thread.join().unwrap().err().map(|error| error.kind()));
    }
    assert!(!kinds.is_empty() && kinds.iter().all(|own| *own == ErrorKind::Conflict), "{kinds:?}");
}

#[test]
fn a_rebuild_replaces_the_rows_under_any_merge_option() {
    for option in ["'ignore-delete' = 'true'", "'sequence.field' = 'amount'"] {
        let mut lake = Lake::new(&format!(
            "{TABLES}; CREATE TABLE t (id INT PRIMARY KEY NOT ENFORCED, amount INT) WITH ({option});
             INSERT INTO t VALUES (1, 99), (9, 9)"
        ));
        lake.job("INSERT INTO t SELECT id, amount FROM orders", true).unwrap();
        assert_eq!(lake.rows("t"), ["1 10", "2 20", "3 5"], "{option}");
    }
}

#[test]
fn a_job_does_not_take_its_table_back_from_another() {
    let mut lake = Lake::new(TABLES);
    lake.refresh(REVENUE);
    let mut other = Session::new(lake.catalog.clone()).unwrap();
    other.set_job(JobOptions::default().name(Some("other".into())).until_end(true).rebuild(true));
    other.run(&REVENUE.replace("sum", "max")).unwrap();
    assert!(lake.refusal(REVENUE).contains("taken the table over"));
    assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 20"]);
    lake.job(REVENUE, true).unwrap();
    assert_eq!(lake.refresh(REVENUE), 0);
    assert_eq!(lake.rows("by_city"), ["Lima 5", "Oslo 30"]);
}

#[test]
fn a_moved_tag_is_never_mixed_with_the_old_one() {
    let tag = "CALL sys.create_tag(`table` => 'default.customers', tag => 'v')";
    let mut lake = Lake::new(&format!("{TABLES}; {tag}"));
    let script = REVENUE.replace("customers c", "customers VERSION AS OF 'v' c");
    lake.refresh(&script);
    lake.run(&format!(
        "UPDATE customers SET city = 'Rome'; {}; {tag}; INSERT INTO orders VALUES (4, 1, 1)",
        tag.replace("create", "delete")
    ));
    lake.refresh(&script);
    assert_eq!(lake.rows("by_city"), ["Rome 36"]);
}

#[test]
fn a_running_job_follows_its_tables_types_and_stops_when_a_source_goes() {
    let mut lake = Lake::new(TABLES);
    let mut session = Session::new(lake.catalog.clone()).unwrap();
    let job = std::thread::spawn(move || session.run(&format!("{STREAMING}; {REVENUE}")).map(drop));
    let wait_until = |holds: &mut dyn FnMut() -> bool| {
        let pause = || std::thread::park_timeout(std::time::Duration::from_millis(10));
        assert!((0..6_000).inspect(|_| pause()).any(|_| holds()));
    };
    wait_until(&mut || lake.rows("by_city") == ["Lima 5", "Oslo 30"]);
    let alteration = alluvium::Alteration::default().drop_column("total");
    let alteration =
        alteration.add_column("total", "DECIMAL(21, 1)".parse::<alluvium::DataType>().unwrap());
    lake.catalog.alter_table("by_city", &alteration).unwrap();
    let rows = ["Lima 5.0", "Oslo 30.0"];
    wait_until(&mut || job.is_finished() || lake.rows("by_city") == rows);
    lake.run("ALTER TABLE customers RENAME TO former");
    wait_until(&mut || job.is_finished());
    assert_eq!(job.join().unwrap().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(lake.rows("by_city"), rows);
}

#[test]
fn a_record_that_loses_against_an_earlier_commit_changes_nothing() {
    let mut lake = Lake::new(
        "CREATE TABLE t (k BIGINT PRIMARY KEY NOT ENFORCED, v STRING) WITH ('bucket' = '1');
         CREATE TABLE counts (v STRING PRIMARY KEY NOT ENFORCED, n BIGINT)",
    );
    let script = "INSERT INTO counts SELECT v, count(*) FROM t GROUP BY v";
    let mut slow = lake.catalog.table("t").unwrap().writer().unwrap();
    slow.write(&alluvium_tests::batch([(9, "slow")])).unwrap();
    lake.run("INSERT INTO t SELECT value, 'quick' FROM range(0, 10)");
    lake.refresh(script);
    slow.finish().unwrap();
    lake.refresh(script);
    assert_eq!(lake.rows("counts"), lake.rows("(SELECT v, count(*) FROM t GROUP BY v)"));
}
