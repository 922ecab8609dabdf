//! The mistakes of a first hour. Each error names the table and the cause, and its remedy works.

use crate::support::Shell;

/// A command that fails, parts of its error, and the commands that then succeed.
const CASES: [(&str, &[&str], &[&str]); 21] = [
    ("read tt", &["no table default.tt", "`alluvium tables`"], &["tables", "read t"]),
    ("-w elsewhere read t", &["no table default.t", "--warehouse"], &["-w warehouse read t"]),
    ("ingest tt a.csv", &["no table default.tt", "--create"], &["ingest tt a.csv --create"]),
    ("ingest t b.csv", &["no file or directory /", "b.csv; check the path"], &["ingest t a.csv"]),
    (
        "ingest t a.csv --create --primary-key v",
        &["--primary-key differs", "leave it out"],
        &["ingest t a.csv --create"],
    ),
    (
        "ingest t extra.csv",
        &["\"more\" is not among", "`alluvium alter default.t --add-column NAME=TYPE`"],
        &["alter t --add-column more=STRING", "ingest t extra.csv"],
    ),
    (
        "ingest t narrow.csv",
        &["lacks \"day\"", "--missing-columns keep"],
        &["ingest t narrow.csv --missing-columns keep"],
    ),
    (
        "ingest t word.csv",
        &["line 2", "\"one\" does not fit BIGINT", "--dead-letter"],
        &["ingest t word.csv --dead-letter bad.jsonl"],
    ),
    (
        "ingest t keyless.csv",
        &["line 2", "in the primary key", "--dead-letter"],
        &["ingest t keyless.csv --dead-letter bad.jsonl"],
    ),
    (
        "ingest t latin.csv",
        &["line 2", "--encoding windows-1252"],
        &["ingest t latin.csv --encoding windows-1252"],
    ),
    (
        "ingest t date.csv",
        &["02/03/2026", "--date-order dmy"],
        &["ingest t date.csv --date-order dmy"],
    ),
    ("ingest t a.txt", &["no extension", "--format"], &["ingest t a.txt --format csv"]),
    (
        "ingest t event.json",
        &["looks like change events", "--format debezium-json"],
        &["ingest t event.json --format debezium-json"],
    ),
    (
        "ingest t a.csv -o write_only=true",
        &["did you mean 'write-only'"],
        &["ingest t a.csv -o write-only=true"],
    ),
    ("ingest t a.csv -o bucket=4", &["option 'bucket'", "leave it out"], &["ingest t a.csv"]),
    ("read t --columns w", &["no column \"w\"", "\"k\", \"v\""], &["read t --columns v"]),
    ("read t --snapshot 9", &["no snapshot 9, only 2"], &["read t --snapshot 2"]),
    ("read t --snapshot 1", &["has expired", "is left is 2"], &["read t --snapshot 2"]),
    ("read t --tag nope", &["no tag \"nope\"", "has \"kept\""], &["read t --tag kept"]),
    (
        "alter t --retype-column v=INT",
        &["\"a\" does not fit INT", "`alluvium compact default.t --full`"],
        &["ingest t digits.csv", "compact t --full", "alter t --retype-column v=INT"],
    ),
    (
        "clean t --older-than 1m",
        &["younger than an hour", "--force"],
        &["clean t --older-than 1m --force"],
    ),
];

#[test]
fn each_names_the_table_the_cause_and_a_remedy_that_works() {
    for (command, parts, remedy) in CASES {
        let shell = Shell::new();
        for (name, text) in [
            ("a.csv", &b"k,v,day\n1,a,2026-03-02\n"[..]),
            ("a.txt", b"k,v,day\n1,a,2026-03-02\n"),
            ("digits.csv", b"k,v,day\n1,7,2026-03-02\n"),
            ("extra.csv", b"k,v,day,more\n1,a,2026-03-02,x\n"),
            ("narrow.csv", b"k,v\n1,b\n"),
            ("word.csv", b"k,v,day\none,a,2026-03-02\n"),
            ("keyless.csv", b"k,v,day\n,a,2026-03-02\n"),
            ("latin.csv", b"k,v,day\n1,Z\xfcrich,2026-03-02\n"),
            ("date.csv", b"k,v,day\n1,a,02/03/2026\n"),
            ("event.json", br#"{"op": "d", "before": {"k": 1}, "after": null, "source": {}}"#),
        ] {
            shell.save(name, text);
        }
        shell.ok("ingest t a.csv a.csv --create --primary-key k --commit-per-file");
        shell.ok("tag create t kept");
        shell.ok("expire t --retain 1");

        let output = shell.run(command, b"");
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{command}");
        for part in parts.iter().chain(&["default.t"]) {
            assert!(error.contains(part), "{command}: {part:?} is not in: {error}");
        }
        for command in remedy {
            shell.ok(command);
        }
    }
}

#[test]
fn arguments_in_the_wrong_place_get_the_right_command() {
    let shell = Shell::new();
    shell.save("a.csv", "k\n1\n");
    shell.exits("ingest a.csv t --create", 2, &["`alluvium ingest t a.csv`"]);
    shell.ok("ingest t a.csv --create");
    #[cfg(feature = "sql")]
    shell.exits("sql SELECT 1", 2, &["alluvium sql -e 'SELECT 1'"]);
}

#[test]
fn a_note_names_the_table_in_its_remedy() {
    let shell = Shell::new();
    shell.save("a.csv", "k\n1\n").ok("ingest t a.csv --create --primary-key k -o bucket=1");
    shell.exits("alter t -o bucket=2", 0, &["`alluvium compact default.t --rescale`"]);
}
