//! What a failed export leaves must not empty a table.

use crate::support::{CREATE, Shell};

fn shell_with_rows() -> Shell {
    let shell = Shell::new();
    shell.save("a.csv", "id,v\n1,a\n2,b\n").ok(&format!("ingest t a.csv {CREATE}"));
    shell
}

#[test]
fn an_input_with_nothing_in_it_is_refused() {
    let shell = shell_with_rows();
    let zipped = flate2::write::GzEncoder::new(Vec::new(), Default::default()).finish().unwrap();
    shell.save("zero.csv", "").save("zero.jsonl", "").save("blank.csv", "\u{feff}\r\n \n");
    shell.save("zero.csv.gz", zipped).save("marker/_SUCCESS", "").save("new.csv", "id,v\n3,c\n");
    shell.save("cut/0.csv", "id,v\n3,c\n").save("cut/1.csv", "");
    shell.save("none/0.jsonl", "").save("none/1.jsonl", "").save("none/_SUCCESS", "");
    shell.save("line.csv", "\n").save("commas.csv", ",\n");
    std::fs::create_dir_all(shell.path("empty/dt=1")).unwrap();
    for input in [
        "zero.csv",
        "zero.jsonl",
        "blank.csv",
        "zero.csv.gz",
        "- --format csv",
        "- --format jsonl",
        "zero.csv --no-header",
        "line.csv --no-header",
        "line.csv --column-names id",
        "commas.csv --no-header",
        "empty",
        "marker",
        "new.csv zero.csv",
        "new.csv empty",
        "cut",
        "none",
        "zero.csv --job nightly",
    ] {
        shell.exits(&format!("ingest t {input} --overwrite"), 4, &["is empty", "header alone"]);
    }
    shell.save("page.jsonl", "<html>503</html>\n");
    shell.exits("ingest t page.jsonl --overwrite --dead-letter bad.jsonl", 4, &["every record"]);
    assert_eq!(shell.json("describe t --json")["snapshot"]["id"], 1);
    assert_eq!(shell.json("ingest t zero.csv empty --json")["rows"], 0);
    assert_eq!(shell.sorted_rows("t"), "1,a 2,b");
}

#[test]
fn a_header_an_array_or_a_partition_says_that_it_is_meant() {
    let shell = shell_with_rows();
    shell.save("header.csv", "id,v").save("array.json", "[]");
    shell.save("none.parquet", shell.pipe("read t --where id>2 --output parquet", b""));
    for input in ["header.csv", "array.json", "none.parquet"] {
        shell.ok("ingest t a.csv");
        shell.ok(&format!("ingest t {input} --overwrite"));
        assert_eq!(shell.sorted_rows("t"), "", "{input}");
    }
    shell.save("zero.csv", "").ok("ingest p a.csv --create --partition-by v");
    shell.ok("ingest p zero.csv --overwrite --partition v=a");
    assert_eq!(shell.sorted_rows("p"), "2,b");
}

#[test]
fn a_finished_export_may_have_an_empty_part() {
    let shell = shell_with_rows();
    shell.save("out/part-0.json", "").save("out/part-1.json", r#"{"id":3,"v":"c"}"#);
    shell.save("out/_SUCCESS", "").ok("ingest t out --overwrite");
    assert_eq!(shell.sorted_rows("t"), "3,c");
}

#[test]
fn a_tree_with_an_unfinished_part_is_refused() {
    for part in ["b/0.csv.tmp", "b/_temporary/0.csv", "b/.0.inprogress.1f", "b/.0.crc"] {
        let shell = shell_with_rows();
        shell.save("in/a/0.csv", "id,v\n1,new\n").save(&format!("in/{part}"), "id,v\n2,");
        shell.exits("ingest t in --overwrite", 4, &["in/b", "unfinished or empty"]);
        assert_eq!(shell.sorted_rows("t"), "1,a 2,b");
        std::fs::remove_dir_all(shell.path("in/b")).unwrap();
        shell.ok("ingest t in --overwrite");
        assert_eq!(shell.sorted_rows("t"), "1,new");
    }
}
