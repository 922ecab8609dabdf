//! Upkeep of every table that matches a pattern, and consumers.

use std::io::{BufRead, BufReader};

use crate::support::{CREATE, Shell, files_in, signal};

/// Gives a table enough files for a compaction.
fn fill(shell: &Shell, table: &str) {
    shell.save("rows.csv", "id\n1\n2\n3\n4\n5\n6\n");
    shell.ok(&format!("ingest {table} rows.csv {CREATE} -o write-only=true --commit-rows 1"));
}

fn snapshot_ids(shell: &Shell, tables: [&str; 3]) -> [i64; 3] {
    tables.map(|own| shell.table(own).latest_snapshot_id().unwrap().unwrap())
}

#[test]
fn a_pattern_takes_each_table_and_one_that_fails_keeps_none_from_its_turn() {
    let shell = Shell::new();
    let tables = ["db.a", "db.b", "other.a"];
    for table in tables {
        fill(&shell, table);
    }
    assert_eq!(shell.ok("compact db.* --full --json").lines().count(), 2);
    assert_eq!(snapshot_ids(&shell, tables), [7, 7, 6]);
    shell.ok("expire db.* --retain 1");
    let has_first =
        |own: &str| shell.path(&format!("warehouse/{own}/snapshot/snapshot-1")).exists();
    assert_eq!(["db.db/a", "db.db/b", "other.db/a"].map(has_first), [false, false, true]);
    shell.exits("clean *.a", 0, &["db.a", "other.a"]);
    shell.ok("verify *.*");

    let bucket = shell.path("warehouse/db.db/a/bucket-0");
    for file in files_in(&bucket) {
        std::fs::remove_file(bucket.join(file)).unwrap();
    }
    let output = shell.run("verify db.*", b"");
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!output.status.success());
    assert!(text.contains("db.b") && text.contains("1 of 2 tables failed: db.a"), "{text}");
    shell.exits("compact none.*", 4, &["no table matches"]);
    shell.exits("read db.*", 4, &["db.*"]);
}

#[test]
fn a_watch_picks_up_new_tables() {
    let shell = Shell::new();
    fill(&shell, "db.a");
    let mut child = shell.command("compact db.* --watch --interval 50ms --json").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("db.a"));
    fill(&shell, "db.b");
    assert!(lines.any(|line| line.contains("db.b")));
    assert_eq!(signal(child, "TERM"), Some(0));
}

#[test]
fn a_consumer_is_listed_reset_and_deleted() {
    let shell = Shell::new();
    fill(&shell, "t");
    let tail = "tail t --consumer audit --until-end";
    shell.ok(tail);
    let next = || shell.json("consumer list t --json")[0]["next_snapshot_id"].as_i64();
    assert_eq!(next(), Some(7));
    shell.ok("consumer reset t audit --snapshot 5");
    shell.ok("expire t --retain 1");
    assert_eq!(shell.ok(tail).lines().skip(1).collect::<Vec<_>>(), ["+I,5", "+I,6"]);
    shell.exits("consumer reset t audit --snapshot 2", 4, &["snapshot 2"]);
    shell.exits("consumer delete t adit", 4, &["adit"]);
    shell.ok("consumer delete t audit");
    assert_eq!(next(), None);
}
