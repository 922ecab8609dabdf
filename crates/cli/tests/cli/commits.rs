//! When a run commits, and what a signal or a kill leaves.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use crate::support::{CREATE, Shell, signal};

#[test]
fn flags_choose_the_commits() {
    let shell = Shell::new();
    shell
        .save("in/b.csv", "id,v\n1,new\n4,x\n")
        .save("in/a.jsonl", "{\"id\":1,\"v\":\"old\"}\n{\"id\":2}\n{\"id\":3}");
    shell.save("in/_SUCCESS", "").save("in/README.md", "notes");
    for (table, flag, commit_count) in
        [("a", "", 1), ("b", "--commit-per-file", 2), ("c", "--commit-rows 2", 3)]
    {
        let summary = shell.json(&format!("ingest {table} in {CREATE} --json {flag}"));
        assert_eq!(
            [&summary["rows"], &summary["commits"], &summary["snapshot"]],
            [5, commit_count, commit_count]
        );
        assert_eq!(shell.ok(&format!("read {table}")), "id,v\n1,new\n2,\n3,\n4,x\n");
    }
    assert_eq!(shell.ok("read c --snapshot 1"), "id,v\n1,old\n2,\n");

    shell.save("all.parquet", shell.pipe("read a --output parquet", b""));
    assert_eq!(
        shell.json(&format!("ingest d all.parquet {CREATE} --json --commit-rows 3"))["commits"],
        2
    );
    assert_eq!(shell.ok("read d --snapshot 1"), "id,v\n1,new\n2,\n3,\n");
}

#[test]
fn a_later_bad_file_says_what_was_committed() {
    let shell = Shell::new();
    shell
        .save("1.csv", "id\n1\n2\n")
        .save("2.csv", "id\n3\nx\n")
        .ok(&format!("ingest t 1.csv {CREATE}"));
    shell.exits(
        "ingest t 1.csv 2.csv --commit-per-file",
        4,
        &["2.csv, line 3", "2 rows", "snapshot 2"],
    );
    assert_eq!(shell.ok("read t"), "id\n1\n2\n");
}

/// Starts `ingest` on a pipe that stays open, and returns once its log has shown `awaited`.
fn ingest_until(shell: &Shell, flags: &str, input: &str, awaited: &str) -> Child {
    shell.save("empty.csv", "id\n").ok(&format!("ingest t empty.csv {CREATE} --column id=INT"));
    let mut child = shell.command(&format!("ingest t - --format csv -v {flags}")).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains(awaited)));
    child
}

#[test]
fn a_silent_pipe_is_committed_on_time_and_survives_a_kill() {
    let shell = Shell::new();
    let child = ingest_until(&shell, "--commit-interval 50ms", "id\n1\n2\n", "snapshot 1:");
    assert_eq!(signal(child, "KILL"), None);
    assert_eq!(shell.ok("read t"), "id\n1\n2\n");
}

#[test]
fn a_signal_commits_an_endless_pipes_whole_lines() {
    let shell = Shell::new();
    let child = ingest_until(&shell, "--commit-interval 1h", "id\n1\n2\n34", "writer restored");
    assert_eq!(signal(child, "TERM"), Some(0));
    assert_eq!(shell.ok("read t"), "id\n1\n2\n");
}

#[test]
fn a_signal_drops_a_finite_runs_open_commit() {
    let shell = Shell::new();
    let child = ingest_until(&shell, "", "id\n1\n2\n", "writer restored");
    assert_eq!(signal(child, "INT"), Some(1));
    assert_eq!(shell.ok("read t"), "id\n");
}

#[test]
fn a_pipe_that_never_pauses_is_still_committed() {
    let shell = Shell::new();
    let mut child = ingest_until(&shell, "--commit-interval 1ms", "id\n0\n", "snapshot 1:");
    let mut pipe = child.stdin.take().unwrap();
    // Far too few rows to fill a batch, and no gap between them.
    let trickle = std::thread::spawn(move || {
        let mut write = |id| {
            std::thread::sleep(std::time::Duration::from_millis(2));
            writeln!(pipe, "{id}")
        };
        (1..10_000).try_for_each(&mut write).is_err()
    });
    let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("snapshot 4:")));
    signal(child, "KILL");
    assert!(trickle.join().unwrap(), "the commits came only with the end of input");
}
