use serde_json::{Value, json};

use crate::support::{CREATE, Shell};

fn letters(shell: &Shell) -> Vec<Value> {
    let text = std::fs::read_to_string(shell.path("bad.jsonl")).unwrap();
    let mut letters: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    letters.sort_by_key(|letter| letter["line"].as_u64());
    letters
}

#[test]
fn each_kind_of_bad_record_is_set_aside_with_its_reason() {
    let shell = Shell::new();
    let text = b"op,id,n\n+I,1,1\n+I,2,x\n+I,,3\n??,4,4\n+I,5\n+I,6,\"a\nb\"c\n+I,7,\xff\n+I,8,8\n";
    let flags = "--column n=INT -o rowkind.field=op --dead-letter bad.jsonl --json";
    let summary = shell.save("a.csv", text).json(&format!("ingest t a.csv {CREATE} {flags}"));
    assert_eq!((&summary["rows"], &summary["dead_letters"]), (&json!(2), &json!(6)));
    assert_eq!(shell.ok("read t"), "op,id,n\n+I,1,1\n+I,8,8\n");
    let expected = [
        (3, "column \"n\": \"x\"", json!({"op": "+I", "id": "2", "n": "x"})),
        (4, "primary key", json!({"op": "+I", "n": "3"})),
        (5, "not a row kind", json!({"op": "??", "id": "4", "n": "4"})),
        (6, "2 fields", json!("+I,5")),
        (7, "closing quote", json!("+I,6,\"a\nb\"c")),
        (9, "encoding", json!("+I,7,\\xff")),
    ];
    assert_eq!(letters(&shell).len(), expected.len());
    for (letter, (line, reason, record)) in letters(&shell).iter().zip(expected) {
        assert_eq!((&letter["line"], &letter["record"]), (&json!(line), &record));
        assert!(letter["reason"].as_str().unwrap().contains(reason), "{letter}");
    }
}

#[test]
fn a_bad_object_leaves_nothing_in_the_next_row() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n").ok(&format!("ingest t a.csv {CREATE}"));
    shell.save(
        "a.jsonl",
        "{\"v\": \"left\", \"extra\": 1}\n{\"id\": 2}\n{\"v\": \"x\", \"v\": 1}\n{\"id",
    );
    shell.exits("ingest t a.jsonl --dead-letter bad.jsonl", 0, &["Set 3 bad records aside"]);
    assert_eq!(shell.ok("read t"), "id,v\n1,a\n2,\n");
    shell.exits("ingest t . --format jsonl --dead-letter bad.jsonl", 2, &["apart from the input"]);
}

#[test]
fn a_resumed_job_puts_each_record_in_the_table_or_aside_once() {
    let shell = Shell::new();
    let line = |id: u64| match id % 7 {
        0 => format!("{id},x\n"),
        1 => format!("{id}\n"),
        _ => format!("{id},1\n"),
    };
    let text = format!("id,n\n{}", (0..41).map(line).collect::<String>());
    let command = "ingest t a.csv --job j --commit-rows 1 --dead-letter bad.jsonl";
    shell.save("h.csv", "id,n").ok("ingest t h.csv --create --column id=INT --column n=INT");
    shell.save("a.csv", format!("{text}41,\"open\n")).exits(command, 4, &["never closed"]);
    shell.save("a.csv", format!("{text}41,1\n")).ok(&format!("{command} --resume-repaired"));
    let rows = shell.ok("read t --columns id");
    let mut ids: Vec<u64> = rows.lines().skip(1).map(|id| id.parse().unwrap()).collect();
    ids.extend(letters(&shell).iter().map(|letter| letter["line"].as_u64().unwrap() - 2));
    ids.sort();
    assert_eq!(ids, Vec::from_iter(0..=41));
}
