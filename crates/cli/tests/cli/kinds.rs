use crate::support::Shell;

const THREE_DAYS: &str = "id,name,age,dt\n1,zhangsan,18,2023-01-01\n1,zhangsan,18,2023-01-02\n1,zhangsan,18,2023-01-03\n";

fn bucket_numbers(shell: &Shell, table: &str) -> Vec<i32> {
    let buckets = shell.table(table).summary().unwrap().unwrap().buckets;
    buckets.iter().map(|bucket| bucket.bucket).collect()
}

#[test]
fn the_key_decides_how_many_of_three_days_remain() {
    let shell = Shell::new();
    shell.save("a.csv", THREE_DAYS);
    for (table, flags, kind, expected) in [
        ("a", "--primary-key id,dt", "dynamic-bucket", THREE_DAYS),
        ("b", "--primary-key id", "cross-partition", "id,name,age,dt\n1,zhangsan,18,2023-01-03\n"),
        ("c", "", "append", THREE_DAYS),
        ("d", "-o bucket=2", "queue", THREE_DAYS),
        ("e", "--primary-key id -o bucket=2", "fixed-bucket", THREE_DAYS),
    ] {
        let output =
            shell.run(&format!("ingest {table} a.csv --create --partition-by dt {flags}"), b"");
        let warns = String::from_utf8(output.stderr).unwrap().contains("only within a partition");
        assert_eq!(warns, kind == "fixed-bucket");
        assert_eq!(shell.json(&format!("describe {table} --json"))["kind"], kind);
        assert_eq!(shell.ok(&format!("read {table}")), expected, "{kind}");
    }
}

#[test]
fn a_queue_puts_ids_where_java_does() {
    let shell = Shell::new();
    let bucket_of = |id: i32| {
        let command = format!("ingest t{id} - --format csv --create -o bucket=5 -o bucket-key=id");
        shell.pipe(&command, format!("id,v\n{id},a\n").as_bytes());
        bucket_numbers(&shell, &format!("t{id}"))[0]
    };
    // The interop suite asks Java for the same ids.
    assert_eq!((1..=8).map(bucket_of).collect::<Vec<_>>(), [3, 4, 0, 1, 1, 3, 1, 1]);
}

#[test]
fn a_changed_bucket_count_needs_a_rescale() {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n2,b\n3,c\n");
    for (table, way_out) in [("a", "compact a --rescale"), ("b", "ingest b a.csv --overwrite")] {
        shell.ok(&format!("ingest {table} a.csv --create --primary-key id -o bucket=1"));
        shell.ok(&format!("alter {table} -o bucket=2"));
        shell.exits(
            &format!("ingest {table} a.csv"),
            4,
            &["'bucket' is 2", "--rescale", "overwrite"],
        );
        shell.ok(way_out);
        assert_eq!(bucket_numbers(&shell, table), [0, 1]);
        shell.ok(&format!("ingest {table} a.csv"));
        assert_eq!(shell.ok(&format!("read {table}")), "id,v\n1,a\n2,b\n3,c\n");
    }
}

#[test]
fn a_value_that_orc_would_change_is_refused_with_its_line() {
    let shell = Shell::new();
    for (column, bad, cause) in [
        ("VARCHAR(2)", "abc", "longer than VARCHAR(2)"),
        ("TIMESTAMP(3)", "1969-12-31 23:59:59.5", "cannot store a fraction"),
    ] {
        shell.save("a.csv", format!("id,v\n1,\n2,{bad}\n"));
        let command = format!("ingest t a.csv --create -o file.format=orc --column v={column}");
        shell.exits(&command, 4, &["a.csv, line 3", "column \"v\"", cause]);
    }
}

#[test]
fn compaction_keeps_out_of_orc_what_it_would_change() {
    let shell = Shell::new();
    let rows = "id,v\na,abcdef\n\"a \",x\n";
    shell.save("a.csv", rows).ok("ingest t a.csv --create --primary-key id -o bucket=1 --column id=CHAR(3) --column v=VARCHAR(3)");
    let before = shell.ok("read t");
    shell.ok("alter t -o file.format=orc");
    shell.exits(
        "compact t --full -o compaction.force-rewrite-all-files=true",
        0,
        &["stays in Parquet"],
    );
    assert_eq!((shell.ok("read t"), before.lines().count()), (before.clone(), 3));
}
