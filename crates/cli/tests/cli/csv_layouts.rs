//! CSV in which not every line is a row, or not every row looks like one.

use crate::support::{CREATE, Shell};

fn shell_with(text: &str) -> Shell {
    let shell = Shell::new();
    shell.save("a.csv", text);
    shell
}

#[test]
fn rows_of_nulls_and_of_spaces_survive_our_own_csv() {
    for rows in [
        "{\"a\":null,\"b\":null}\n{\"a\":1,\"b\":\" \"}\n{\"a\":null,\"b\":\" \"}\n{\"a\":null,\"b\":null}\n",
        "{\"a\":null}\n{\"a\":\"\"}\n{\"a\":\" \"}\n{\"a\":\"x\"}\n{\"a\":null}\n",
        "{\"a,b\":\"\"}\n{\"a,b\":null}\n{\"a,b\":\"x\"}\n",
    ] {
        let shell = Shell::new();
        shell.save("a.jsonl", rows).ok("ingest t a.jsonl --create");
        let text = shell.ok("read t");
        for (table, ending) in [("lf", "\n"), ("crlf", "\r\n")] {
            shell
                .save("a.csv", text.replace('\n', ending))
                .ok(&format!("ingest {table} a.csv --create"));
            assert_eq!(shell.ok(&format!("read {table} --output jsonl")), rows);
        }
    }
}

#[test]
fn blank_rows_can_be_left_out_even_halfway_through_a_job() {
    let shell = shell_with("a,b\n1,x\n,\n\n2,y\n");
    shell.exits("ingest t a.csv --create", 0, &["line 3", "--skip-blank-rows"]);
    assert_eq!(shell.sorted_rows("t"), ", 1,x 2,y");
    shell.save("b.csv", "a,b\n,\n3,x\n,\n4,x\n,\n-,y\n,\n");
    shell.exits("ingest t b.csv --job j --commit-rows 2 --skip-blank-rows", 4, &["line 7"]);
    shell.ok("ingest t b.csv --job j --null -");
    assert_eq!(shell.sorted_rows("t"), ", , , ,y 1,x 2,y 3,x 4,x");
}

#[test]
fn an_empty_string_stays_one_under_a_quoted_header() {
    // pyarrow quotes names and text, and writes null as nothing.
    let shell = shell_with("\"n\",\"s\"\n1,\"\"\n2,\n\"\",\"x\"\n");
    shell.ok("ingest t a.csv --create");
    assert_eq!(shell.ok("read t"), "n,s\n1,\"\"\n2,\n,x\n");
}

#[test]
fn a_missing_header_is_named_with_its_flags() {
    for text in [
        "1,a,2.5\n2,b,3.5\n",
        "Ada,2024-02-29\n",
        "Ada,Oslo\nBo,Oslo\n",
        "Ada,1990\nBo,1985\n",
        "7\n8\n",
    ] {
        let shell = shell_with(text);
        shell.exits(
            "ingest t a.csv --create",
            4,
            &["line 1", "header seems to be missing", "--no-header"],
        );
        shell.ok("ingest t a.csv --create --no-header");
        let printed = shell.ok("read t");
        assert!(printed.starts_with("column1"));
        assert_eq!(printed.split_once('\n').unwrap().1, text);
    }
    let shell = shell_with("1,a\n2,b\n");
    shell.ok(&format!("ingest t a.csv {CREATE} --column-names id,v"));
    shell.save("b.csv", "3,c\n").exits("ingest t b.csv", 4, &["--no-header"]);
    shell.ok("ingest t b.csv --no-header");
    assert_eq!(shell.ok("read t"), "id,v\n1,a\n2,b\n3,c\n");
    shell.ok("ingest numbered a.csv --create --header");
    assert_eq!(shell.ok("read numbered"), "1,a\n2,b\n");
}

#[test]
fn odd_headers_and_rows_that_are_plainly_such_need_no_flag() {
    for text in [
        "region,2023,2024\nNorth,5,6\n",
        "id,1,2\n7,5,6\n",
        "name,age\nAda,NA\nBo,3\nCy,4\n",
        "name,n\nTotal,5\nShell,6\n",
        "name,city\nShell,London\nTotal,Paris\n",
        "note,n\n\"a\nTotal,\",5\n",
    ] {
        let shell = shell_with(text);
        shell.ok("ingest t a.csv --create");
        assert_eq!(shell.ok("read t"), text);
    }
}

#[test]
fn totals_units_and_repeated_headers_are_not_loaded_unasked() {
    const CLEAN: &str = "id,kg\n1,2.5\n2,3.5\n";
    for (text, line, flag, as_row) in [
        ("id,kg\n1,2.5\n2,3.5\nTotal,6.0\n", "line 4", "--skip-footer 1", "--skip-footer 0"),
        (
            "id,kg\r\n1,2.5\r\n2,3.5\r\n\r\nSUM:,6.0\r\nBy Ada,\r\n\r\n",
            "line 5",
            "--skip-footer 2",
            "--skip-footer 0",
        ),
        (
            "id,kg\n,(kg)\n1,2.5\n2,3.5\n",
            "line 2",
            "--skip-after-header 1",
            "--skip-after-header 0",
        ),
    ] {
        let shell = shell_with(text);
        shell.exits("ingest t a.csv --create", 4, &[line, flag, as_row]);
        shell.ok(&format!("ingest t a.csv --create {flag} --commit-rows 1"));
        assert_eq!(shell.sorted_rows("t"), "1,2.5 2,3.5");
        assert_eq!(shell.table("t").schema().fields[1].data_type.to_string(), "DOUBLE");
        assert!(
            shell.json(&format!("ingest all a.csv --create {as_row} --json"))["rows"].as_u64()
                > Some(2)
        );
    }
    let shell = shell_with(&CLEAN.repeat(2));
    shell.exits("ingest t a.csv --create", 4, &["line 4", "repeats the header"]);
    shell.save("names.csv", "name,n\nAda,1\n").ok("ingest names names.csv --create");
    shell.save("names.csv", "name,n\nBo,2\nTotal,2\n").exits(
        "ingest names names.csv --commit-rows 1",
        4,
        &["totals"],
    );
    assert_eq!(shell.sorted_rows("names"), "Ada,1 Bo,2");
}

#[test]
fn backslash_escapes_are_read_with_the_flag_that_the_error_names() {
    for (field, json) in [
        (r#""a \"big\" box""#, r#""a \"big\" box""#),
        (r#""{\"a\":1,\"b\":2}""#, r#""{\"a\":1,\"b\":2}""#),
        (r#""C:\\, 5\"""#, r#""C:\\, 5\"""#),
    ] {
        let shell = shell_with(&format!("id,v\n1,{field}\n2,a\\b\n"));
        shell.exits("ingest t a.csv --create", 4, &["line 2", "--escape backslash"]);
        shell.ok("ingest t a.csv --create --escape backslash");
        let expected = format!("{{\"id\":1,\"v\":{json}}}\n{{\"id\":2,\"v\":\"a\\\\b\"}}\n");
        assert_eq!(shell.ok("read t --output jsonl"), expected);
    }
    shell_with("id,v\n1,\"a\\b\"\n").exits(
        "ingest t a.csv --create --escape backslash",
        4,
        &["lone backslash"],
    );
}
