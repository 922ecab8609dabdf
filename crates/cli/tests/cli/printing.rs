use std::io::Read;

use alluvium::arrow::ipc::reader::StreamReader;

use crate::support::{CREATE, Shell};

const ROWS: &str = r#"{"id":1,"s":"","f":"-Infinity","d":"2024-02-29","t":"1969-12-31T23:59:59.999999999Z","b":"AP8=","n":{"a":[1.50,null]},"m":{"7":"x"}}
{"id":9007199254740993,"s":"a,\"b\"\r\n\u001b[2J","f":0.1,"d":null,"t":null,"b":null,"n":null,"m":{}}
"#;

fn shell_with_rows() -> Shell {
    let shell = Shell::new();
    let types = "--column f=DOUBLE --column b=BYTES --column m=MAP<INT,STRING>";
    shell.pipe(&format!("ingest t - --format jsonl {CREATE} {types}"), ROWS.as_bytes());
    shell
}

#[test]
fn every_exact_output_reads_back_as_the_same_rows() {
    let shell = shell_with_rows();
    assert_eq!(shell.ok("read t --output jsonl"), ROWS);
    for format in ["csv", "jsonl", "parquet"] {
        shell.pipe(
            &format!("ingest t - --format {format}"),
            &shell.pipe(&format!("read t --output {format}"), b""),
        );
        assert_eq!(shell.ok("read t --output jsonl"), ROWS, "{format}");
    }
    let arrow = shell.pipe("read t --output arrow", b"");
    let printed = StreamReader::try_new(arrow.as_slice(), None).unwrap().map(Result::unwrap);
    assert!(printed.eq(shell.table("t").scan().read().unwrap().map(Result::unwrap)));
    assert_eq!(shell.ok("read t --columns d,id --limit 1"), "d,id\n2024-02-29,1\n");
}

#[test]
fn a_grid_never_passes_control_characters_to_the_terminal() {
    let grid = shell_with_rows().ok("read t --output table");
    assert!(grid.contains(r"\r\n\u{1b}[2J") && !grid.contains(['\x1b', '\r']), "{grid}");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let shell = Shell::new();
    let rows: String =
        (0..40_000).map(|id| format!("{id},{:x}\n", id * 2_654_435_761u64 % 999_999_937)).collect();
    shell.save("a.csv", format!("id,v\n{rows}")).ok(&format!("ingest t a.csv {CREATE}"));
    for format in ["csv", "table", "parquet", "arrow"] {
        let mut child = shell.command(&format!("read t --output {format}")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]), "{format}");
    }
}

#[test]
fn describe_shows_what_compact_did() {
    let shell = Shell::new();
    shell.save("a.csv", "id,dt\n1,2024-02-29\n1,2024-02-29\n");
    shell.ok("ingest shop.t a.csv --create --primary-key id,dt --partition-by dt -o bucket=1 --commit-rows 1");
    let description = shell.ok("describe shop.t");
    for part in ["shop.t", "BIGINT NOT NULL", "dt=2024-02-29", "L0 ▒▒▒", "2 (APPEND"] {
        assert!(description.contains(part), "{part} is not in {description}");
    }
    assert!(shell.json("compact shop.t --json")["snapshot"].is_null());
    assert_eq!(
        shell.json("compact shop.t --full --partition dt=2024-02-29 --json")["files_after"],
        1
    );
    assert_eq!(
        shell.json("describe shop.t --json")["snapshot"]["buckets"][0]["levels"][0]["level"],
        5
    );
}

#[test]
fn messages_and_summaries_have_no_control_characters() {
    const ODD: &str = "a\u{1b}[2J\u{7}\u{9b}\u{202e}";
    let shell = Shell::new();
    shell
        .save(&format!("in/{ODD}.csv"), format!("id,{ODD}\n1,{ODD}\n"))
        .save("bad.csv", format!("id\n{ODD}\n"));
    for arguments in [
        format!("ingest t in --create --partition-by {ODD} -vv -o {ODD}={ODD}"),
        "ingest t bad.csv".to_owned(),
        "ingest t bad.csv --dead-letter /dev/stderr".to_owned(),
        "describe t".to_owned(),
        "describe t --json".to_owned(),
        format!("read {ODD}"),
        format!("read t --output {ODD}"),
    ] {
        let output = shell.run(&arguments, b"");
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            !text.is_empty() && !text.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{text:?}"
        );
    }
    assert_eq!(shell.json("describe t --json")["schema"]["partitionKeys"][0], ODD);
}
