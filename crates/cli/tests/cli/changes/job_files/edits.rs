//! A job whose file is edited between runs.

use serde_json::{Value, json};

use super::{Job, RUN, of};
use crate::changes::insert;
use crate::support::Shell;

fn both(id: i64) -> [Value; 2] {
    ["item", "other"].map(|table| of(table, insert(json!({"id": id, "v": table}))))
}

fn only(shell: &Shell, tables: &str) {
    shell.save_job(Job { source: &format!("tables: {tables}"), ..Job::default() }).ok(RUN);
}

#[test]
fn a_new_table_gets_its_history_and_so_does_one_that_comes_back() {
    let shell = Shell::new();
    only(shell.send(both(1)), "shop.item");
    only(shell.send(both(2)), "shop.other");
    assert_eq!(shell.states(), "shop.item=removed shop.other=running");
    assert_eq!(shell.sorted_rows("shop.item"), "1,item");
    assert_eq!(shell.sorted_rows("shop.other"), "1,other 2,other");
    only(shell.send(both(3)), "shop.item, shop.other");
    assert_eq!(shell.sorted_rows("shop.item"), "1,item 2,item 3,item");
}

#[test]
fn a_new_table_whose_history_is_gone_says_so() {
    let shell = Shell::new();
    only(shell.send(both(1)), "shop.item");
    std::fs::remove_file(shell.path("in/000.json")).unwrap();
    shell.save_events("in/later.json", both(2)).save_rules("");
    shell.exits(RUN, 4, &["shop.other has stopped"]);
    assert_eq!(shell.sorted_rows("shop.item"), "1,item 2,item");
    assert!(!shell.path("warehouse/shop.db/other").exists());
}

#[test]
fn a_changed_transform_stops_its_table_until_it_is_undone_or_resynced() {
    let shell = Shell::new();
    shell.send(both(1)).save_rules("").ok(RUN);
    let edit = "projection: id, v AS w";
    shell.send(both(2)).save_transform(edit).exits(RUN, 4, &["shop.item", "undo that edit"]);
    assert_eq!(shell.sorted_rows("shop.item"), "1,item");
    shell.save_rules("").ok(RUN);
    assert_eq!(shell.sorted_rows("shop.item"), "1,item 2,item");

    shell.send(both(3)).save_transform(edit).ok("job resync j --table item");
    assert_eq!(shell.columns("shop.item"), "id BIGINT, w STRING");
    assert_eq!(shell.sorted_rows("shop.item"), "1,item 2,item 3,item");
    assert_eq!(shell.sorted_rows("shop.other"), "1,other 2,other 3,other");
}

#[test]
fn a_shard_that_joins_late_needs_a_resync() {
    let shell = Shell::new();
    let rules = "route:\n  - source-table: shop.\\.*\n    sink-table: lake.all";
    shell.send([insert(json!({"id": 1})), of("other", insert(json!({"id": 2})))]);
    shell.save_job(Job { source: "tables: shop.item", rules, ..Job::default() }).ok(RUN);
    shell.save_rules(rules).exits(RUN, 4, &["added a source table"]);
    shell.ok("job resync j --table lake.all");
    assert_eq!(shell.sorted_rows("lake.all"), "1 2");
}

#[test]
fn ingest_refuses_a_source_table_whose_history_it_has_passed_over() {
    let shell = Shell::new();
    let ingest = "ingest {table} in --format debezium-json --create --primary-key id --job j";
    shell.send(both(1)).ok(&format!("{ingest} --source-table item"));
    shell.send(both(2)).exits(&format!("{ingest} --source-table item,other"), 2, &["other"]);
    assert!(!shell.path("warehouse/default.db/other").exists());
}
