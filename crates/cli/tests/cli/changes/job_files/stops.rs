//! A table that stops alone, its repair, and the commands that show it.

use serde_json::{Value, json};

use super::{Job, RUN, of, transform};
use crate::changes::{delete, insert};
use crate::support::Shell;

/// A row that is lost or doubled changes a sum.
const SUMMING: &str =
    "table.properties.merge-engine: aggregation\ntable.properties.fields.n.aggregate-function: sum";

/// Adds 1 to the sums of `item` and `other`.
fn both() -> [Value; 2] {
    ["item", "other"].map(|table| of(table, insert(json!({"id": 1, "n": 1}))))
}

fn summing() -> Shell {
    let shell = Shell::new();
    shell.save_job(Job { sink: SUMMING, ..Job::default() }).send(both()).ok(RUN);
    shell
}

fn sums(shell: &Shell) -> [String; 2] {
    ["shop.item", "shop.other"].map(|table| shell.sorted_rows(table))
}

#[test]
fn a_table_stops_at_its_own_position_and_catches_up_once() {
    let shell = Shell::new();
    let rules = transform("column: v=INT");
    shell.save_job(Job { sink: SUMMING, rules: &rules, ..Job::default() });
    let row = |v: i64| insert(json!({"id": 1, "n": 1, "v": v}));
    let other = || of("other", insert(json!({"id": 1, "n": 1})));
    shell.send([row(1), other(), row(1 << 40), other(), row(2), other()]);
    for _ in 0..2 {
        shell.send([row(3), other()]).exits(RUN, 4, &["shop.item has stopped", "job resync j"]);
    }
    shell.exits(RUN, 4, &["WARN table shop.item: trying it again, after: "]);
    assert_eq!(sums(&shell), ["1,1,1", "1,5"]);
    assert_eq!(shell.states(), "shop.item=stopped shop.other=running");
    let shown = shell.ok("job show j");
    assert!(shown.contains("after 2 messages") && shown.contains("has stopped: "), "{shown}");
    assert_eq!(shell.json("job list --json")[0]["tables"][0]["state"], "stopped");

    shell.ok("alter shop.item --retype-column v=BIGINT");
    shell.save_job(Job { sink: SUMMING, ..Job::default() });
    for _ in 0..2 {
        shell.send([row(4), other()]).ok(RUN);
    }
    assert_eq!(sums(&shell), ["1,7,4", "1,7"]);
    assert_eq!(shell.states(), "shop.item=running shop.other=running");
}

#[test]
fn a_rollback_stops_one_table_and_a_resync_mends_it() {
    let shell = summing();
    shell.send(both()).ok(RUN);
    shell.ok("rollback shop.item --snapshot 1");
    shell.send(both()).exits(RUN, 4, &["shop.item has stopped"]);
    assert_eq!(sums(&shell), ["1,1", "1,3"]);
    shell.send(both()).ok("job resync j --table item");
    shell.send(both()).ok(RUN);
    assert_eq!(sums(&shell), ["1,5", "1,5"]);
}

#[test]
fn a_resync_removes_stale_rows_in_one_snapshot() {
    let shell = summing();
    shell.save("stale.csv", "id,n\n1,10\n9,9\n").ok("ingest shop.item stale.csv");
    let before = shell.table("shop.item").latest_snapshot_id().unwrap().unwrap();
    shell.ok("job resync j --table shop.item");
    assert_eq!(shell.table("shop.item").latest_snapshot_id().unwrap(), Some(before + 1));
    assert_eq!(shell.sorted_rows(&format!("shop.item --snapshot {before}")), "1,11 9,9");
    shell.send(both()).ok(RUN);
    assert_eq!(sums(&shell), ["1,2", "1,2"]);
    shell.ok("verify shop.item");
    shell.exits("job resync j --table shop.itme", 4, &["did you mean shop.item?"]);
}

#[test]
fn a_resync_changes_or_widens_a_key() {
    let shell = Shell::new();
    let row = |id: i64, region: &str| json!({"id": id, "region": region});
    shell
        .save_transform("column: id=INT")
        .send([insert(row(1, "eu")), insert(row(1, "us"))])
        .ok(RUN);
    shell.send([insert(row(1 << 40, "eu"))]).save_rules("").exits(RUN, 4, &["shop.item"]);
    shell.ok("job resync j --table item");
    assert_eq!(shell.columns("shop.item"), "id BIGINT, region STRING");
    assert_eq!(shell.sorted_rows("shop.item"), "1,us 1099511627776,eu");

    let tail = "tail shop.item --consumer c --until-end";
    shell.ok(tail);
    shell.save_transform("primary-keys: id, region").exits(RUN, 4, &["job resync"]);
    shell.ok("job resync j --table item");
    shell.exits(tail, 4, &["rebuilt under another", "-o consumer.ignore-progress=true"]);
    assert_eq!(shell.ok(&format!("{tail} -o consumer.ignore-progress=true")).lines().count(), 4);
    shell.send([delete(row(1, "us")), insert(row(1, "asia"))]).ok(RUN);
    assert_eq!(shell.sorted_rows("shop.item"), "1,asia 1,eu 1099511627776,eu");
    assert_eq!(shell.sorted_rows("shop.item --snapshot 1"), "1,us");
    shell.ok("compact shop.item --full");
    shell.ok("verify shop.item");
}

#[test]
fn a_resync_takes_files_in_the_order_in_which_they_came() {
    let shell = Shell::new();
    for name in ["b", "a"] {
        let event = insert(json!({"id": 1, "v": name}));
        shell.save_events(&format!("in/{name}.json"), [event]).save_rules("").ok(RUN);
    }
    shell.ok("job resync j --table item");
    assert_eq!(shell.sorted_rows("shop.item"), "1,a");
}

#[test]
fn a_resync_that_cannot_read_all_events_leaves_the_rows() {
    let shell = summing();
    shell.send(both()).ok(RUN);
    std::fs::remove_file(shell.path("in/000.json")).unwrap();
    shell.exits("job resync j --table item", 4, &["keeps its rows"]);
    shell.save_events("in/later.json", both()).ok(RUN);
    assert_eq!(sums(&shell), ["1,3", "1,3"]);
}

#[test]
fn jobs_of_ingest_are_listed_too_and_a_dropped_job_starts_anew() {
    let shell = summing();
    shell.save("a.csv", "id\n1\n").ok("ingest t a.csv --create --job load");
    let names = |shell: &Shell| {
        let jobs = shell.json("job list --json");
        Vec::from_iter(jobs.as_array().unwrap().iter().map(|own| own["name"].to_string())).join(" ")
    };
    assert_eq!(names(&shell), r#""j" "load""#);
    assert_eq!(shell.json("job show load --json")["tables"][0]["snapshot"], 1);
    shell.exits("job show laod", 4, &["did you mean \"load\"?"]);
    shell.exits("job resync load --table t", 2, &["no job file"]);

    for job in ["j", "load"] {
        shell.ok(&format!("job drop {job}"));
    }
    assert_eq!(names(&shell), "");
    assert_eq!(sums(&shell), ["1,1", "1,1"]);
    shell.ok(RUN);
    shell.ok("ingest t a.csv --job load");
    assert_eq!(sums(&shell), ["1,2", "1,2"]);
    assert_eq!(shell.sorted_rows("t"), "1 1");
}
