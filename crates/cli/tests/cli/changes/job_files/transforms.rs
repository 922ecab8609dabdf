//! Computed columns, filters and converters.

use serde_json::{Value, json};

use super::{Job, RUN, transform};
use crate::changes::{delete, event, from_postgres, insert, update};
use crate::support::Shell;

/// The rows of `shop.item`, which are the same in one run and in a run for each event.
fn rows_after(keys: &str, events: &[Value]) -> String {
    let [together, apart] = [events.len(), 1].map(|count| {
        let shell = Shell::new();
        let source = "metadata.list: op_ts";
        shell.save_job(Job { source, rules: &transform(keys), ..Job::default() });
        for part in events.chunks(count) {
            shell.send(part.to_vec()).ok(RUN);
        }
        let table = shell.json("job show j --json")["tables"][0]["table"].clone();
        shell.sorted_rows(table.as_str().unwrap())
    });
    assert_eq!(together, apart);
    together
}

#[test]
fn expressions_mean_what_they_do_in_flink_cdc() {
    let cases = [
        ("n / 2", "3"),
        ("n % 4 + 1", "4"),
        ("UPPER(s) || '!'", "ABCDEF!"),
        ("CONCAT(s, none)", ""),
        ("COALESCE(none, s)", "abcdef"),
        ("none = 'a'", "false"),
        ("NOT (none = 'a')", "true"),
        ("none <> 'a'", "true"),
        ("none IN ('a', 'b')", "false"),
        ("none NOT IN ('a', 'b')", "true"),
        ("none NOT BETWEEN 'a' AND 'b'", "true"),
        ("s <> 'abcdef'", "false"),
        ("LOCATE('e', s, 3)", "5"),
        ("LOCATE('a', s, 3)", "0"),
        ("TO_BASE64(s || 'g')", "YWJjZGVmZw=="),
        ("EXTRACT(DOW FROM TO_TIMESTAMP(at))", "1"),
        ("HOUR(TO_TIMESTAMP('2026/01/02 03', 'yyyy/MM/dd HH'))", "3"),
        ("CAST(instant AS DATE)", "2026-03-03"),
        ("HOUR(instant)", "8"),
        ("__namespace_name__ IS NULL", "true"),
        ("s LIKE 'c.e'", "true"),
        ("s LIKE 'c%' ESCAPE '\\'", "false"),
        ("SUBSTR(s, 2, 3)", "bcd"),
        ("SUBSTRING(s FROM -2)", "ef"),
        ("REGEXP_REPLACE(s, '[ace]', '-')", "-b-d-f"),
        ("CHAR_LENGTH(s)", "6"),
        ("IF(n BETWEEN 1 AND 9, 'in', 'out')", "in"),
        ("CASE WHEN n IN (1, 2) THEN 'low' ELSE 'high' END", "high"),
        ("CAST(n AS DECIMAL(5, 2))", "7.00"),
        ("ROUND(x, 1)", "2.3"),
        ("DATE_FORMAT(at, 'yyyy-MM-dd HH')", "2026-03-01 23"),
        ("DATE_FORMAT(TO_TIMESTAMP_LTZ(86400000, 3), 'dd.MM.yy HH:mm')", "02.01.70 09:00"),
        ("DATE_FORMAT(TIMESTAMPADD(HOUR, 2, TO_TIMESTAMP(at)), 'MM-dd')", "03-02"),
        ("TIMESTAMPDIFF(DAY, TO_TIMESTAMP('2026-02-01 00:00:00'), TO_TIMESTAMP(at))", "28"),
        ("TIMESTAMPDIFF(MONTH, TO_TIMESTAMP('2026-01-02 00:00:00'), TO_TIMESTAMP(at))", "1"),
        ("__schema_name__ || '.' || __table_name__", "shop.item"),
    ];
    let items = cases.iter().enumerate().map(|(at, (sql, _))| format!(", {sql} AS c{at}"));
    let keys = format!(
        "column: [none=STRING, instant=TIMESTAMP_LTZ(3)]\nprojection: id{}",
        String::from_iter(items)
    );
    let row = json!({"id": 1, "n": 7, "x": 2.26, "s": "abcdef", "at": "2026-03-01 23:30:00",
        "instant": "2026-03-02T23:30:00Z"});
    let shell = Shell::new();
    let pipeline = "local-time-zone: Asia/Tokyo";
    shell.send([insert(row)]).save_job(Job {
        rules: &transform(&keys),
        pipeline,
        ..Job::default()
    });
    shell.ok(RUN);
    let row = shell.sorted_rows("shop.item");
    let found = cases.iter().map(|own| own.0).zip(row.split(',').skip(1));
    assert_eq!(Vec::from_iter(found), cases);
}

#[test]
fn each_time_of_a_batch_gets_its_own_text() {
    let times = [
        "1969-12-31 23:59:59",
        "1970-01-01 00:00:00",
        "1970-01-01 00:59:59",
        "1970-01-01 01:00:00",
    ];
    let events = (1..).zip(times).map(|(id, at)| insert(json!({"id": id, "at": at})));
    let keys = "projection: id, DATE_FORMAT(at, 'dd') AS d, DATE_FORMAT(at, 'HH') AS h, DATE_FORMAT(at, 'ss') AS s";
    assert_eq!(
        rows_after(keys, &Vec::from_iter(events)),
        "1,31,23,59 2,01,00,00 3,01,00,59 4,01,01,00"
    );
}

#[test]
fn an_expression_that_cannot_work_is_refused_at_the_start() {
    let shell = Shell::new();
    shell.send([insert(json!({"id": 1}))]);
    for (keys, part) in [
        ("projection: id, addone(id) AS n", "\"addone\""),
        ("projection: id, id + 1", "AS"),
        ("filter: id >", "filter"),
        ("filter: s LIKE 'a%'", "regular expression"),
        ("filter: id > 1 AND __data_event_type__ = '+I'", "only one of the two"),
        ("filter: SUM(id) > 1", "SUM"),
    ] {
        shell.save_transform(keys).exits(RUN, 2, &["line 10", part]);
    }
}

#[test]
fn a_row_follows_its_updates_into_and_out_of_a_filter() {
    let row = |id: i64, n: i64| json!({"id": id, "n": n});
    let events = [
        insert(row(1, 5)),
        insert(row(2, 5)),
        insert(row(3, 0)),
        insert(row(4, 0)),
        insert(row(5, 5)),
        insert(row(6, 5)),
        update(row(1, 0)),
        event("u", row(2, 5), row(2, 0)),
        update(row(3, 6)),
        event("u", row(4, 0), row(4, 7)),
        delete(json!({"id": 5})),
        // The old key goes, and the new one never comes.
        event("u", row(6, 5), row(7, 0)),
        insert(json!({"id": 8, "n": null})),
    ];
    let keys = "projection: \\*, n * 2 AS twice\nfilter: twice > 2";
    assert_eq!(rows_after(keys, &events), "3,6,12 4,7,14");
    assert_eq!(rows_after("projection: id\nfilter: n > 1", &events), "3 4");
}

#[test]
fn a_row_moves_with_its_computed_partition() {
    let row = |id: i64, day: i64| json!({"id": id, "at": format!("2026-03-0{day}T10:00:00Z")});
    let keys = "projection: id, DATE_FORMAT(at, 'MM-dd') AS dt\npartition-keys: dt";
    let inserts = [1, 2, 3].map(|id| insert(row(id, 1)));
    let by_key = [update(row(1, 2)), delete(json!({"id": 2}))];
    assert_eq!(rows_after(keys, &[&inserts[..], &by_key].concat()), "1,03-02 3,03-01");

    // With fixed buckets the partition is part of the key.
    let keys = format!("{keys}\ntable-options: bucket=2");
    let whole = [event("u", row(1, 1), row(1, 2)), delete(row(2, 1))];
    assert_eq!(rows_after(&keys, &[&inserts[..], &whole].concat()), "1,03-02 3,03-01");
    let shell = Shell::new();
    shell.save_transform(&keys).send([&inserts[..], &by_key].concat());
    shell.exits(RUN, 4, &["table shop.item has stopped", "dt"]);
}

fn history() -> Vec<Value> {
    let events = [
        insert(json!({"id": 1, "v": "a"})),
        insert(json!({"id": 2, "v": "b"})),
        update(json!({"id": 1, "v": "c"})),
        // PostgreSQL makes up values for the columns beside the key.
        delete(json!({"id": 2, "v": ""})),
    ];
    let at_time = |(event, time)| {
        let mut event = from_postgres(time, event);
        event["source"].as_object_mut().unwrap().remove("schema");
        event
    };
    events.into_iter().zip(1..).map(at_time).collect()
}

#[test]
fn a_key_that_each_event_changes_is_refused() {
    let events = [1, 2].map(|time| from_postgres(time, update(json!({"id": 1}))));
    for value in ["op_ts", "__data_event_type__", "UUID()", "DATE_FORMAT(NOW(), 'yyyy')"] {
        let keys = format!("projection: id, {value} AS p\npartition-keys: p");
        let rules = transform(&format!("{keys}\ntable-options: bucket=2"));
        let rules = &rules.replace("shop.item", "shop.public.item");
        let shell = Shell::new();
        shell.send(events.clone());
        shell.save_job(Job { source: "metadata.list: op_ts", rules, ..Job::default() });
        shell.exits("run job.yaml --check", 2, &["'bucket' = '-1'"]);
        shell.exits(RUN, 4, &["'bucket' = '-1'"]);
        let rules = &rules.replace("bucket=2", "bucket=-1");
        shell.save_job(Job { source: "metadata.list: op_ts", rules, ..Job::default() }).ok(RUN);
        assert_eq!(shell.rows("public.item").len(), 1);
    }
}

#[test]
fn a_key_follows_its_rename() {
    let events = [insert(json!({"id": 1, "v": "a"})), update(json!({"id": 1, "v": "b"}))];
    assert_eq!(rows_after("projection: id AS k, v", &events), "1,b");
}

#[test]
fn a_filter_by_chance_or_by_the_clock_loses_no_delete() {
    let rows = || (0..100).map(|id| json!({"id": id}));
    let shell = Shell::new();
    shell.save_transform("filter: RAND() < 0.5").send(rows().map(insert)).ok(RUN);
    assert!(!shell.rows("shop.item").is_empty());
    let whole = "filter: RAND() < 0.5\nwhole-old-rows: true";
    shell.save_transform(whole).send(rows().map(delete)).ok(RUN);
    assert_eq!(shell.sorted_rows("shop.item"), "");
}

#[test]
fn a_filter_of_operations_drops_events_and_deletes_no_row() {
    let events = history();
    assert_eq!(rows_after("filter: __data_event_type__ <> '-D'", &events), "1,c 2,b");
    assert_eq!(rows_after("filter: __data_event_type__ = '+I'", &events), "1,a 2,b");
    let log =
        "filter: __data_event_type__ <> '-D' AND id > 1\nconverter-after-transform: APPEND_ONLY";
    assert_eq!(rows_after(log, &events), "2,b");
}

#[test]
fn a_soft_delete_keeps_the_rows_values_and_a_log_keeps_each_event() {
    let events = history();
    let projection = "projection: \\*, __data_event_type__ AS op, op_ts, __table_name__ AS origin";
    assert_eq!(
        rows_after(&format!("{projection}\nconverter-after-transform: SOFT_DELETE"), &events),
        "1,c,+U,3,item 2,b,-D,4,item"
    );
    assert_eq!(
        rows_after(&format!("{projection}\nconverter-after-transform: APPEND_ONLY"), &events),
        "1,a,+I,1,item 1,c,+U,3,item 2,\"\",-D,4,item 2,b,+I,2,item"
    );
}

#[test]
fn one_source_feeds_a_mirror_and_a_log() {
    let rules = "transform:
  - source-table: shop.item
    sink-table: lake.log
    projection: id, __data_event_type__ AS op
    converter-after-transform: APPEND_ONLY
route:
  - source-table: shop.item
    sink-table: lake.log
  - source-table: shop.item
    sink-table: lake.mirror";
    let shell = Shell::new();
    shell.send(history()).save_rules(rules).ok(RUN);
    assert_eq!(shell.sorted_rows("lake.mirror"), "1,c");
    assert_eq!(shell.sorted_rows("lake.log"), "1,+I 1,+U 2,+I 2,-D");
}

#[test]
fn a_row_that_cannot_be_computed_is_set_aside_alone() {
    let shell = Shell::new();
    let row = |id: i64| insert(json!({"id": id, "n": if id == 1_234 { 0 } else { 2 }}));
    let rules = transform("projection: \\*, id / n AS half");
    shell.save_job(Job { source: "dead-letter: bad.json", rules: &rules, ..Job::default() });
    assert_eq!(shell.send((0..20_000).map(row)).json("run job.yaml --json")["dead_letters"], 1);
    assert!(std::fs::read_to_string(shell.path("bad.json")).unwrap().contains("1234"));
    let halves = (0..20_000).filter(|&id| id != 1_234).map(|id| format!("{id},2,{}", id / 2));
    let mut expected = Vec::from_iter(halves);
    expected.sort();
    assert_eq!(shell.rows("shop.item"), expected);
}

#[test]
fn the_sources_key_counts_where_a_table_is_given_another() {
    let row = |email: &str| json!({"id": 1, "email": email});
    for projection in ["", "projection: email", "projection: id AS n, email"] {
        let keys = format!("primary-keys: email\n{projection}");
        let moved = [insert(row("a")), event("u", row("a"), row("b"))];
        let rows = rows_after(&format!("whole-old-rows: true\n{keys}"), &moved);
        assert_eq!(rows.trim_start_matches("1,"), "b");

        let shell = Shell::new();
        shell.save_transform(&keys).send([insert(row("a")), update(row("b"))]);
        shell.exits(RUN, 4, &["does not tell the row's old \"email\""]);
    }
    let row = |name: &str| json!({"email": "a", "name": name});
    let without_id = [insert(row("x")), update(row("y"))];
    assert_eq!(rows_after("primary-keys: email", &without_id), "a,y");
}

#[test]
fn a_filter_of_events_leaves_no_row_in_two_partitions() {
    let row = |day: &str| json!({"id": 1, "day": day});
    let events = [insert(row("mon")), delete(row("mon")), insert(row("tue"))];
    let keys = "filter: __data_event_type__ <> '-D'\npartition-keys: day";
    assert_eq!(rows_after(keys, &events), "1,tue");

    let shell = Shell::new();
    shell.save_transform(&format!("{keys}\ntable-options: bucket=1")).send(events);
    shell.exits(RUN, 4, &["could stay in two partitions"]);
}
