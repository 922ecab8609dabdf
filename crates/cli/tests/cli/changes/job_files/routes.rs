//! Which tables a job has, and how each is defined.

use serde_json::json;

use super::{Job, RUN, of};
use crate::changes::{delete, insert};
use crate::support::Shell;

fn shards() -> Shell {
    let shell = Shell::new();
    let names = ["order_1", "order_2", "user", "signals"];
    shell.send(names.iter().zip(1..).map(|(name, id)| of(name, insert(json!({"id": id})))));
    shell
}

fn tables(shell: &Shell) -> String {
    shell.table_names().join(" ")
}

impl Shell {
    fn table_names(&self) -> Vec<String> {
        alluvium::Catalog::open(self.path("warehouse")).unwrap().all_tables().unwrap()
    }
}

#[test]
fn shards_are_merged_and_other_tables_are_renamed_or_left_out() {
    let rules = r"route:
  - source-table: shop.order_\.*
    sink-table: lake.orders
  - source-table: shop.\.*
    sink-table: lake.ods_<>
    replace-symbol: <>";
    let source = "tables.exclude: shop.SIGNALS";
    let shell = shards();
    shell.save_job(Job { source, rules, pipeline: "route-mode: FIRST_MATCH", ..Job::default() });
    shell.ok(RUN);
    assert_eq!(tables(&shell), "lake.ods_user lake.orders");
    assert_eq!(shell.sorted_rows("lake.orders"), "1 2");

    let shell = shards();
    shell.send([of("order_1", delete(json!({"id": 1})))]);
    shell.save_job(Job { source, rules, ..Job::default() }).ok(RUN);
    assert_eq!(tables(&shell), "lake.ods_order_1 lake.ods_order_2 lake.ods_user lake.orders");
    let rows = ["orders", "ods_order_1", "ods_order_2"].map(|own| format!("lake.{own}"));
    assert_eq!(rows.map(|table| shell.sorted_rows(&table)), ["2", "", "2"]);
}

#[test]
fn a_route_takes_groups_and_a_pattern_that_matches_nothing_is_told() {
    let shell = shards();
    let rules = r"route:
  - source-table: shop.order_(\d)
    sink-table: part$1.orders
  - source-table: shop.ordres
    sink-table: a.b";
    shell.save_job(Job { source: r"tables: shop.order\.*", rules, ..Job::default() });
    shell.exits(RUN, 0, &["shop.ordres"]);
    assert_eq!(tables(&shell), "part1.orders part2.orders");
}

#[test]
fn a_rule_that_lacks_the_databases_name_lets_nothing_through() {
    let rules = "transform:\n  - source-table: user\n    projection: id\n  - source-table: \\.*";
    let job = Job { source: "tables.exclude: signals", rules, ..Job::default() };
    let shell = shards();
    shell.save_job(job).exits("run job.yaml --check", 2, &["only the end"]);
    shell.exits(RUN, 4, &["shop.signals, shop.user"]);
    assert_eq!(tables(&shell), "shop.order_1 shop.order_2");
    let rules = &rules.replace("user", "shop.user");
    shell
        .save_job(Job {
            source: r"tables.exclude: shop.signals, order\.*",
            rules,
            ..Job::default()
        })
        .ok(RUN);
    assert_eq!(tables(&shell), "shop.order_1 shop.order_2 shop.user");
}

#[test]
fn each_table_has_its_own_key_partitions_options_and_types() {
    let shell = Shell::new();
    let row = json!({"id": 1, "region": "eu", "price": "1.50"});
    shell.send(["a", "b", "c"].map(|table| of(table, insert(row.clone()))));
    let rules = "transform:
  - source-table: shop.a
    primary-keys: id, region
    partition-keys: region
    table-options: bucket=3;sequence.field=price
    table-options.delimiter: ;
    column: price=DECIMAL(6, 2)";
    let sink = "table.properties.bucket: 2\npartition.key: shop.b:region";
    shell.save_job(Job { sink, rules, ..Job::default() }).ok(RUN);
    let definition = |name| {
        let table = shell.table(name);
        let schema = table.schema();
        let bucket = &schema.options["bucket"];
        format!("{:?} {:?} {bucket}", schema.primary_keys, schema.partition_keys).replace('"', "")
    };
    assert_eq!(
        ["shop.a", "shop.b", "shop.c"].map(definition),
        ["[id, region] [region] 3", "[id, region] [region] 2", "[id] [] 2"]
    );
    assert_eq!(shell.columns("shop.a"), "id BIGINT, region STRING, price DECIMAL(6, 2)");
    assert_eq!(shell.columns("shop.c"), "id BIGINT, region STRING, price STRING");
}

#[test]
fn a_dropped_column_reaches_no_file_log_or_dead_letter() {
    let shell = Shell::new();
    shell.send([
        insert(json!({"id": 1, "n": 1, "card": "secret-1"})),
        insert(json!({"id": 2, "n": "no number", "card": "secret-2"})),
        insert(json!({"id": null, "n": 3, "card": "secret-3"})),
    ]);
    shell.save(
        "in/1.json",
        r#"{"op": "c", "after": {"id": 4, "card": "secret-4", "#.to_owned() + "\n",
    );
    let rules = super::transform(
        "projection: id, n\ncolumn: n=INT\ntable-options: file.compression=uncompressed",
    );
    shell.save_job(Job { source: "dead-letter: bad.json", rules: &rules, ..Job::default() });
    let output = shell.run("-vv run job.yaml", b"");
    assert!(output.status.success(), "{output:?}");
    assert_eq!(shell.sorted_rows("shop.item"), "1,1");
    assert_eq!(std::fs::read_to_string(shell.path("bad.json")).unwrap().lines().count(), 3);
    let written = crate::support::files_in(&shell.path("")).into_iter();
    let written = written.filter(|path| !path.starts_with("in"));
    let contents = written.map(|path| std::fs::read(shell.path("").join(path)).unwrap());
    for content in contents.chain([output.stderr]) {
        let text = String::from_utf8_lossy(&content);
        assert!(!text.contains("secret-"), "{text}");
    }
}

#[test]
fn a_broken_event_of_an_excluded_table_is_shown_nowhere() {
    let shell = Shell::new();
    let source = "tables.exclude: shop.secret\ndead-letter: bad.jsonl";
    let broken =
        of("secret", insert(json!({"id": 1, "pin": "4711"}))).to_string().replace("\"op\"", "op");
    shell.save_job(Job { source, ..Job::default() }).send([insert(json!({"id": 1}))]);
    shell.save("in/001.json", broken + "\n").ok(RUN);
    let letters = std::fs::read_to_string(shell.path("bad.jsonl")).unwrap();
    assert!(letters.contains("001.json") && !letters.contains("4711"), "{letters}");
}
