//! `diff`.

use serde_json::json;

use crate::support::{CREATE, Shell};

fn with_table(rows: &str) -> Shell {
    let shell = Shell::new();
    shell.save("t.csv", rows).ok(&format!("ingest t t.csv {CREATE}"));
    shell
}

/// The exit code, and the sorted lines.
fn diff(shell: &Shell, arguments: &str) -> (i32, Vec<String>) {
    let output = shell.run(&format!("diff {arguments}"), b"");
    let text = String::from_utf8(output.stdout).unwrap();
    let mut lines = Vec::from_iter(text.lines().map(str::to_owned));
    lines.sort();
    (output.status.code().unwrap(), lines)
}

#[test]
fn it_prints_the_keys_that_differ_from_a_file_or_a_table() {
    let shell = with_table("id,v,n\n1,a,1.5\n2,b,\n3,c,3.5\n");
    shell.save("same.jsonl", "{\"n\":3.50,\"v\":\"c\",\"id\":3}\n{\"id\":2,\"v\":\"b\"}\n{\"id\":1,\"v\":\"a\",\"n\":1.5}\n");
    assert_eq!(diff(&shell, "t same.jsonl"), (0, vec![]));
    shell.save("u.csv", "id,n,v\n2,0,b\n3,3.5,c\n4,1,d\n").ok("ingest u u.csv --create");
    for (other, name) in [("u.csv", "u.csv"), ("u", "default.u")] {
        let lines = ["differs: id=2", "only in default.t: id=1", &format!("only in {name}: id=4")];
        assert_eq!(diff(&shell, &format!("t {other}")), (1, lines.map(str::to_owned).into()));
    }
    assert_eq!(diff(&shell, "t u --columns v").1.len(), 2);
    assert_eq!(diff(&shell, "t u --limit 1").1.len(), 1);
    assert!(diff(&shell, "t u --json").1.iter().any(|line| {
        serde_json::from_str::<serde_json::Value>(line).unwrap()["key"] == json!({"id": "4"})
    }));
}

#[test]
fn a_failure_is_not_taken_for_a_difference() {
    let shell = with_table("id,v\n1,a\n");
    shell.save("narrow.csv", "id\n1\n").exits("diff t narrow.csv", 2, &["\"v\"", "--columns"]);
    shell.save("wide.csv", "id,v,w\n1,a,b\n").exits("diff t wide.csv", 2, &["\"w\"", "--columns"]);
    shell.save("bad.csv", "id,v\nx,a\n").exits("diff t bad.csv", 4, &["bad.csv", "line 2"]);
    shell.exits("diff t wide.csv --format debezium-json", 2, &["change events"]);
    shell.exits("diff t none", 4, &["neither a table nor a file"]);
    assert_eq!(diff(&shell, "t wide.csv --columns v"), (0, vec![]));
}

#[test]
fn rows_without_a_key_are_counted() {
    let shell = Shell::new();
    shell.save("t.csv", "v\na\na\nb\n").ok("ingest t t.csv --create");
    assert_eq!(diff(shell.save("u.csv", "v\nb\na\na\n"), "t u.csv"), (0, vec![]));
    assert_eq!(diff(shell.save("u.csv", "v\nb\na\n"), "t u.csv").0, 1);
}

#[test]
fn keys_that_do_not_fit_in_memory_are_compared_on_disk() {
    let rows = |changed: i64| {
        let row = |id: i64| format!("{id:0200},{}\n", i64::from(id == changed));
        format!("id,v\n{}", String::from_iter((0..150_000).map(row)))
    };
    let shell = with_table(&rows(-1));
    let (code, lines) = diff(shell.save("u.csv", rows(77_777)), "t u.csv --memory 64mb");
    assert_eq!((code, lines), (1, vec![format!("differs: id={:0200}", 77_777)]));
}
