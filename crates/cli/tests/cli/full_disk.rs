//! A limit on the size of files stands in for a full disk: writes fail, and deletions work.

use std::process::Output;

use crate::support::{CREATE, Shell, files_in};

fn run_within(shell: &Shell, limit_kib: u32, arguments: &str) -> Output {
    let script = format!("trap '' XFSZ; ulimit -f {limit_kib}; alluvium {arguments}");
    shell.script(&script).output().unwrap()
}

#[test]
fn expire_frees_space() {
    let old_partitions = "--create --primary-key id,day --partition-by day -o bucket=1";
    for (create, options) in [(CREATE, ""), (old_partitions, "-o partition.expiration-time=1d")] {
        let shell = Shell::new();
        shell.save("a.csv", "id,day,v\n1,2020-01-01,a\n1,2020-01-01,b\n1,2020-01-01,c\n");
        shell.ok(&format!("ingest t a.csv {create} --commit-rows 1"));
        shell.ok("compact t --full");
        let output = run_within(&shell, 0, &format!("expire t --retain 1 {options}"));
        // Under this limit no room is ever made for the commit that drops a partition.
        assert_eq!(
            output.status.code(),
            Some(if options.is_empty() { 0 } else { 4 }),
            "{output:?}"
        );

        let files = files_in(&shell.path("warehouse"));
        let count =
            |part| files.iter().filter(|file| file.to_str().unwrap().contains(part)).count();
        assert_eq!([count("/data-"), count("/snapshot-"), count(".tmp")], [1, 1, 0]);
        assert_eq!(shell.ok("read t --columns v"), "v\nc\n");
        shell.exits("clean t --older-than 0s --force", 0, &["nothing to delete"]);
    }
}

#[test]
fn a_run_that_fails_at_any_of_its_files_leaves_none_and_asks_for_a_person() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n").ok(&format!("ingest t a.csv {CREATE}"));
    let before = files_in(&shell.path("warehouse"));
    // The limits fit no file, hardly any, and all but the snapshot.
    let long_snapshot = format!("-o commit.user-prefix={}", "u".repeat(20_000));
    for (limit_kib, options, failing) in
        [(0, "", "t/"), (1, "", "t/"), (16, &long_snapshot, "snapshot/snapshot-2")]
    {
        let output = run_within(&shell, limit_kib, &format!("ingest t a.csv {options}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(message.contains(failing) && !message.contains("may or may not"), "{message}");
        assert_eq!(output.status.code(), Some(4), "{message}");
        assert_eq!(files_in(&shell.path("warehouse")), before);
    }
}

#[test]
fn any_other_file_that_has_no_room_asks_for_a_person_too() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n").ok(&format!("ingest t a.csv {CREATE}"));
    shell.save("bad.csv", "id,v\nx,a\n");
    for arguments in [
        "read t > rows.csv",
        "describe t --json > table.json",
        "ingest t bad.csv --dead-letter bad.jsonl",
    ] {
        let output = run_within(&shell, 0, arguments);
        assert_eq!(output.status.code(), Some(4), "{arguments}: {output:?}");
    }
}
