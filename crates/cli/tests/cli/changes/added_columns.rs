//! Columns that Debezium's schemas add, drop and rename.

use serde_json::{Value, json};

use super::{DEBEZIUM, NEW, delete, from_postgres, in_any_commit, insert, with_schema};
use crate::support::{CREATE, Shell};

/// An insert at a time of the source, with more columns than `id`.
fn at(time: i64, columns: &[(&str, Value)], row: Value) -> Value {
    let columns = [&[("id", json!("int32"))], columns].concat();
    with_schema(&columns, from_postgres(time, insert(row)))
}

fn channel() -> [(&'static str, Value); 1] {
    [("channel", json!({"type": "string", "optional": false, "default": "web"}))]
}

#[test]
fn earlier_rows_get_the_default_in_every_kind_of_table() {
    let events =
        [at(1, &[], json!({"id": 1})), at(2, &channel(), json!({"id": 2, "channel": "app"}))];
    for flags in [
        "--primary-key id",
        "--source-key=",
        "--primary-key id -o bucket=1 -o deletion-vectors.enabled=true",
        "--primary-key id -o changelog-producer=lookup",
        "--primary-key id -o merge-engine=aggregation",
    ] {
        in_any_commit(&events, &format!("{DEBEZIUM} --create {flags}"), |shell| {
            assert_eq!(shell.rows("t"), ["1,web", "2,app"], "{flags}");
            assert_eq!(shell.need_of_copy(), None);
        });
    }
}

#[test]
fn an_earlier_row_gets_the_default_though_it_comes_late() {
    let new = at(5, &channel(), json!({"id": 2, "channel": "app"}));
    let late = at(3, &[], json!({"id": 3}));
    in_any_commit(&[new.clone(), late.clone()], NEW, |shell| {
        assert_eq!(shell.rows("t"), ["2,app", "3,web"])
    });
    let dropped = at(6, &[], json!({"id": 4}));
    in_any_commit(&[at(1, &[], json!({"id": 1})), new, late, dropped], NEW, |shell| {
        assert_eq!(shell.rows("t"), ["1,web", "2,app", "3,web", "4,"])
    });
}

#[test]
fn a_value_that_cannot_be_known_marks_the_table() {
    let now = json!({"type": "int64", "name": "io.debezium.time.MicroTimestamp", "default": 0});
    let zero = json!({"type": "int64", "optional": false, "default": 0});
    for (schema, value, is_marked, earlier) in [
        (json!({"type": "int64", "optional": false}), 7, true, ""),
        (json!({"type": "int64", "optional": true}), 7, false, ""),
        (now, 7, true, ""),
        // Debezium declares a `serial` so too.
        (zero.clone(), 7, true, "0"),
        (zero, 0, false, "0"),
    ] {
        let events =
            [at(1, &[], json!({"id": 1})), at(2, &[("n", schema)], json!({"id": 2, "n": value}))];
        in_any_commit(&events, NEW, |shell| {
            assert_eq!(shell.need_of_copy().is_some_and(|own| own.contains("\"n\"")), is_marked);
            assert_eq!(shell.rows("t")[0], format!("1,{earlier}"));
        });
    }
}

#[test]
fn a_column_that_is_added_again_does_not_get_the_old_values() {
    let events = [
        at(1, &[("channel", json!("int32"))], json!({"id": 1, "channel": 7})),
        at(2, &[], json!({"id": 2})),
        at(3, &channel(), json!({"id": 3, "channel": "app"})),
    ];
    in_any_commit(&events, NEW, |shell| assert_eq!(shell.rows("t"), ["1,web", "2,web", "3,app"]));
}

#[test]
fn what_may_be_a_rename_stops_the_job_and_either_remedy_works() {
    let events = [
        at(1, &[("a", json!("string"))], json!({"id": 1, "a": "x"})),
        at(2, &channel(), json!({"id": 2, "channel": "app"})),
    ];
    for (remedy, first) in [("--rename-column a=channel", "1,x"), ("--drop-column a", "1,web")] {
        let shell = Shell::new();
        let command = format!("ingest t e.json {NEW} --job j");
        let advice = ["line 2", "--rename-column 'a=channel'", "--drop-column 'a'"];
        shell.save_events("e.json", events.clone()).exits(&command, 4, &advice);
        shell.ok(&format!("alter t {remedy}"));
        shell.ok(&command);
        assert_eq!(shell.rows("t"), [first, "2,app"]);
    }
}

#[test]
fn a_null_stays_null_and_only_a_missing_column_takes_the_tables_default() {
    let shell = Shell::new();
    shell
        .create("id INT, v STRING, own STRING", CREATE)
        .ok("alter t --default v=d --default own=d");
    shell.save_events("e.json", [insert(json!({"id": 1, "v": null}))]);
    shell.ok(&format!("ingest t e.json {DEBEZIUM}"));
    assert_eq!(shell.rows("t"), ["1,,d"]);
}

#[test]
fn a_row_gains_members_with_a_schema_and_without() {
    let buyer = |members: &[&str]| {
        let fields =
            Vec::from_iter(members.iter().map(|name| json!({"field": name, "type": "string"})));
        [("buyers", json!({"type": "array", "items": {"type": "struct", "fields": fields}}))]
    };
    let events = [
        at(1, &buyer(&["no"]), json!({"id": 1, "buyers": [{"no": "1"}]})),
        at(2, &buyer(&["no", "tier"]), json!({"id": 2, "buyers": [{"no": "2", "tier": "gold"}]})),
        insert(json!({"id": 3, "buyers": [{"age": 40, "later": null}]})),
    ];
    in_any_commit(&events, NEW, |shell| {
        assert_eq!(
            shell.columns("t"),
            "id INT, buyers ARRAY<ROW<`no` STRING, `tier` STRING, `age` BIGINT>>"
        );
        let buyer =
            |id| shell.json(&format!("read t --where id={id} --output jsonl"))["buyers"][0].take();
        assert_eq!(buyer(1), json!({"no": "1", "tier": null, "age": null}));
        assert_eq!(buyer(2), json!({"no": "2", "tier": "gold", "age": null}));
        assert_eq!(buyer(3), json!({"no": null, "tier": null, "age": 40}));
    });
}

#[test]
fn a_column_that_the_stream_has_not_had_yet_keeps_its_type_and_values() {
    let shell = Shell::new();
    shell.create("id INT, day DATE, v STRING", CREATE);
    shell.save("a.csv", "id,day,v\n7,,old\n").ok("ingest t a.csv");
    let events = [
        from_postgres(1, insert(json!({"id": 1}))),
        from_postgres(2, insert(json!({"id": 2}))),
        from_postgres(3, insert(json!({"id": 3, "day": 19000, "v": "new"}))),
    ];
    shell.save_events("e.json", events).ok(&format!("ingest t e.json {DEBEZIUM}"));
    assert_eq!(shell.rows("t"), ["1,,", "2,,", "3,2022-01-08,new", "7,,old"]);
}

#[test]
fn a_delete_does_not_hide_a_rename() {
    let events = [
        from_postgres(1, insert(json!({"id": 1, "a": "x"}))),
        from_postgres(2, delete(json!({"id": 9, "b": null}))),
    ];
    let shell = Shell::new();
    shell.save_events("e.json", events);
    shell.exits(&format!("ingest t e.json {NEW}"), 4, &["--rename-column 'a=b'"]);
}

#[test]
fn a_flag_that_is_false_by_default_needs_no_new_copy() {
    let flag = [("flag", json!({"type": "boolean", "optional": false, "default": false}))];
    let events = [at(1, &[], json!({"id": 1})), at(2, &flag, json!({"id": 2, "flag": true}))];
    in_any_commit(&events, NEW, |shell| {
        assert_eq!(shell.rows("t"), ["1,false", "2,true"]);
        assert_eq!(shell.need_of_copy(), None);
    });
}
