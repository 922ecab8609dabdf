use std::io::Write;
use std::time::Duration;

use crate::support::{Shell, signal};

const WORD_COUNT: &str = "
CREATE TABLE word_count (word STRING PRIMARY KEY NOT ENFORCED, cnt BIGINT, seen TIMESTAMP(3));
CREATE TEMPORARY TABLE word_table (word STRING) WITH ('connector' = 'datagen', 'fields.word.length' = '1');
SET 'execution.checkpointing.interval' = '100 ms';
INSERT INTO word_count SELECT word, COUNT(*), LOCALTIMESTAMP FROM word_table GROUP BY word;";

fn sql(shell: &Shell, flags: &str, script: &str) -> String {
    String::from_utf8(shell.pipe(&format!("sql {flags}"), script.as_bytes())).unwrap()
}

#[test]
fn statements_come_from_arguments_files_and_standard_input() {
    let shell = Shell::new();
    let utf16 =
        "\u{feff}CREATE TABLE t (v STRING);\r\nINSERT INTO t VALUES ('Zürich');\r\n".encode_utf16();
    shell.save("setup.sql", Vec::from_iter(utf16.flat_map(u16::to_le_bytes)));
    let output = shell
        .command("sql -f setup.sql --output jsonl")
        .args(["-e", "-- all\nSELECT * FROM t a, t b"])
        .output();
    assert_eq!(
        String::from_utf8(output.unwrap().stdout).unwrap(),
        "{\"v\":\"Zürich\",\"v0\":\"Zürich\"}\n"
    );
    assert_eq!(
        sql(&shell, "", "SELECT v FROM t; SELECT NULL AS a, 1 AS b"),
        "v\nZürich\na,b\n,1\n"
    );
    assert!(sql(&shell, "--output table", "SHOW CREATE TABLE t").contains("(\n  `v` STRING\n)"));
    shell.save("latin.sql", b"SELECT 1;\nSELECT '\xfc'").exits(
        "sql -f latin.sql",
        4,
        &["latin.sql: line 2 is not UTF-8"],
    );
}

#[test]
fn a_script_stops_at_its_first_error_and_names_the_line() {
    let shell = Shell::new();
    shell.save("a.sql", "CREATE TABLE t (k INT);\nINSERT INTO t VALUES (1);\n\nINSERT INTO t\nVALUES ('x');\nDROP TABLE t;");
    shell.exits("sql -f a.sql", 4, &["a.sql, line 4: column \"k\""]);
    shell.save("b.sql", "INSERT INTO t VALUES (2);\nSELECT 'open").exits(
        "sql -f b.sql",
        2,
        &["b.sql, line 2", "Unterminated"],
    );
    assert_eq!(shell.ok("read t"), "k\n1\n2\n");
}

#[test]
fn an_endless_insert_commits_until_a_signal() {
    let shell = Shell::new();
    let mut child = shell.command("sql").spawn().unwrap();
    child.stdin.take().unwrap().write_all(WORD_COUNT.as_bytes()).unwrap();
    while !shell.path("warehouse/default.db/word_count/snapshot/snapshot-4").exists() {
        assert!(child.try_wait().unwrap().is_none(), "{:?}", child.wait_with_output());
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(signal(child, "INT"), Some(0));
    let growth = "SELECT count(*) AS words, sum(cnt) > (SELECT sum(cnt) FROM word_count VERSION AS OF 1) AS grew,
                  max(seen) > (SELECT max(seen) FROM word_count VERSION AS OF 1) AS is_later FROM word_count";
    assert_eq!(sql(&shell, "", growth), "words,grew,is_later\n16,true,true\n");
}

#[test]
fn the_manuals_statements_run() {
    let shell = Shell::new();
    shell.save("samples/orders.csv", include_str!("../../../../samples/orders.csv"));
    let blocks = include_str!("../../../../docs/sql.md").split("```sql\n").skip(1);
    let script = String::from_iter(blocks.filter_map(|block| block.split("```").next()));
    assert!(sql(&shell, "", &script).contains("zhangsan"));
}
