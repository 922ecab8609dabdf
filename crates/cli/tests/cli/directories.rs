//! Trees of files as input.

use crate::support::Shell;

#[test]
fn hives_directories_become_columns() {
    let shell = Shell::new();
    shell.save("in/dt=2024-02-29/city=S%C3%A3o%2FP/part-0.csv", "id\n1\n").save("in/_SUCCESS", "");
    shell.save("in/dt=2024-03-01/city=__HIVE_DEFAULT_PARTITION__/part-0.csv", "id\n1\n");
    shell.save(
        "in/dt=2024-03-01/city=Oslo/extra/part-0.jsonl",
        "{\"id\":2}\n{\"id\":3,\"city\":\"Own\"}",
    );
    shell.save("in/_temporary/0/part-0.csv", "id\n9\n");
    shell.ok("ingest t in --create --partition-by dt --job j");
    let rows = "1,,2024-03-01 1,São/P,2024-02-29 2,Oslo,2024-03-01 3,Own,2024-03-01";
    assert_eq!(shell.sorted_rows("t"), rows);
    assert_eq!(shell.table("t").schema().fields[2].data_type.to_string(), "DATE");
    // The same part in another partition is new, also once the others are gone.
    std::fs::remove_dir_all(shell.path("in")).unwrap();
    shell
        .save("in/dt=2024-03-02/city=Goa/part-0.csv", "id\n1\n")
        .ok("ingest t in/dt=2024-03-02 --job j");
    assert_eq!(shell.ok("read t --where city='Goa'"), "id,city,dt\n1,Goa,2024-03-02\n");
    shell.save("other/colour=red/a.csv", "id\n1\n").exits(
        "ingest t other",
        4,
        &["directory's column \"colour\""],
    );
    shell.ok("ingest t other/colour=red");
}

#[test]
fn parquet_files_give_all_their_columns() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n").ok("ingest a a.csv --create --primary-key id");
    shell.save("in/n=1/a.parquet", shell.pipe("read a --columns v --output parquet", b""));
    shell.save("in/n=2/a.parquet", shell.pipe("read a --output parquet", b""));
    shell.ok("ingest t in --create");
    assert_eq!(shell.sorted_rows("t"), "a,,1 a,1,2");
    #[cfg(feature = "sql")]
    assert_eq!(shell.pipe("sql", b"SELECT v, id FROM 'in' WHERE n = 2"), b"v,id\na,1\n");
}

#[test]
fn no_file_that_may_hold_rows_is_left_out_or_read_twice() {
    for (other, part) in [
        ("b.txt", "may hold rows"),
        ("b.json", "may hold rows"),
        ("sub/part-00001", "may hold rows"),
        ("_delta_log/0.json", "a Delta table"),
        ("sub/metadata/v1.metadata.json", "an Iceberg table"),
        ("t/schema/schema-0", "a Paimon table"),
    ] {
        let shell = Shell::new();
        shell.save("in/a.csv", "id\n1\n").save(&format!("in/{other}"), "id\n2\n");
        shell.exits("ingest t in --create", 2, &[part]);
    }
    let shell = Shell::new();
    shell.save("in/day/a.csv", "id\n1\n").save("in/README", "").save("in/schema.json", "{\"a\":1}");
    shell.save("in/day/b.csv.tmp", "id\n2").ok("ingest t in --create");
    assert_eq!(shell.ok("read t"), "id\n1\n");
    shell.exits("ingest t in --dead-letter in/day/bad.jsonl", 2, &["apart"]);
    std::os::unix::fs::symlink("day", shell.path("in/latest")).unwrap();
    shell.exits("ingest t in", 2, &["in/latest", "second time"]);
}

#[test]
fn partitions_that_are_named_one_by_one_keep_their_column() {
    let shell = Shell::new();
    shell.save("run=7/dt=a/0.csv", "id\n1\n").save("run=7/dt=b/0.csv", "id\n1\n");
    shell.ok("ingest both run=7/dt=a run=7/dt=b/0.csv --create");
    assert_eq!(shell.sorted_rows("both"), "1,a 1,b");
    shell.ok("ingest one run=7/dt=a --create --partition-by dt");
    assert_eq!(shell.sorted_rows("one"), "1,a");
}

#[test]
fn among_json_files_none_is_taken_for_a_description() {
    let shell = Shell::new();
    shell.save("in/a.json", r#"{"id":1}"#).save("in/notes.json", r#"{"id":2}"#);
    shell.ok("ingest t in --create");
    assert_eq!(shell.sorted_rows("t"), "1 2");
}
