//! What release 0.1.0 has stored, which every later one must open. If a test here fails, mend the
//! code or add a migration: the files are never written again.

use std::time::{Duration, UNIX_EPOCH};

use alluvium::PreparedCommit;

use crate::support::{Shell, files_in, repository};

const STORED: &str = "tests/releases/0.1.0";

/// Each table's kind, its rows as stored, and its rows once its job has read all the input.
const TABLES: [(&str, &str, &str, &str); 5] = [
    ("fixed", "fixed-bucket", "1,b,15 2,a,21 3,b,30 4,b,40", "1,b,15 2,a,21 3,a,37 4,b,42 5,a,"),
    (
        "dynamic",
        "dynamic-bucket",
        "1,a,10 1,b,5 2,a,1 3,b,30 4,b,40",
        "1,a,10 1,b,5 2,a,1 3,a,7 3,b,30 4,b,2 5,a,",
    ),
    ("cross", "cross-partition", "1,b,5 2,a,1 3,b,30 4,b,40", "1,b,5 2,a,1 3,a,7 4,b,2 5,a,"),
    ("append", "append", FIRST_ROWS, ALL_ROWS),
    ("queue", "queue", FIRST_ROWS, ALL_ROWS),
];
const FIRST_ROWS: &str = "1,a,10 1,b,5 2,a,1 2,a,20 3,b,30 4,b,40";
const ALL_ROWS: &str = "1,a,10 1,b,5 2,a,1 2,a,20 3,a,7 3,b,30 4,b,2 4,b,40 5,a,";

fn restored() -> Shell {
    let shell = Shell::new();
    shell.copy(&repository(STORED), ".");
    for input in ["rows/1.csv", "events/1.jsonl", "events/2.jsonl"] {
        let file = std::fs::File::options().write(true).open(shell.path(input)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(1_700_000_000)).unwrap();
    }
    let directory = shell.path(".").canonicalize().unwrap();
    for name in ["prepared.json", "warehouse/alluvium/jobs/sync/checkpoint-2"] {
        let text = std::fs::read_to_string(shell.path(name)).unwrap();
        shell.save(name, text.replace("DIRECTORY", directory.to_str().unwrap()));
    }
    shell
}

fn rows(shell: &Shell, command: &str) -> String {
    let text = shell.ok(command);
    let mut rows = Vec::from_iter(text.lines().skip(1));
    rows.sort();
    rows.join(" ")
}

#[test]
fn the_files_are_those_of_the_release() {
    let directory = repository(STORED);
    let mut checksum = flate2::Crc::new();
    for file in files_in(&directory) {
        checksum.update(file.to_str().unwrap().as_bytes());
        checksum.update(&std::fs::read(directory.join(file)).unwrap());
    }
    assert_eq!(checksum.sum(), 497_425_921);
}

#[test]
fn each_kind_of_table_is_whole_and_its_job_resumes_within_a_file() {
    let shell = restored();
    shell.save("rows/2.csv", "id,part,n\n3,a,7\n");
    for (table, kind, stored, resumed) in TABLES {
        assert_eq!(shell.json(&format!("describe {table} --json"))["kind"], kind);
        shell.ok(&format!("verify {table}"));
        assert_eq!(rows(&shell, &format!("read {table}")), stored, "{table}");
        let summary = shell.json(&format!("ingest {table} rows --job load --null - --json"));
        assert_eq!(summary["rows"], 3, "{table}");
        shell.ok(&format!("compact {table} --full"));
        assert_eq!(rows(&shell, &format!("read {table}")), resumed, "{table}");
    }
}

#[test]
fn a_tag_a_changelog_and_a_consumer_keep_their_places() {
    let shell = restored();
    assert_eq!(rows(&shell, "read fixed --tag first"), "1,a,10 2,a,20");
    let changes = rows(&shell, "tail fixed --from-snapshot 5 --until-end");
    assert_eq!(changes, "+I,4,b,40 +U,2,a,21 -U,2,a,20");
    shell.save("more.csv", "id,part,n\n9,a,1\n").ok("ingest fixed more.csv");
    assert_eq!(rows(&shell, "tail fixed --consumer reader --until-end"), "+I,9,a,1");
}

#[test]
fn a_job_of_two_tables_completes_the_checkpoint_in_its_journal() {
    let shell = restored();
    let tables = || ["read shop.a", "read shop.b"].map(|read| rows(&shell, read));
    assert_eq!(tables(), ["1 2", "1"]);
    shell.save("events/3.jsonl", r#"{"op":"c","after":{"id":3},"source":{"table":"b"}}"#);
    let summary = shell.json("ingest shop.{table} events --format debezium-json --job sync --json");
    assert_eq!(summary["rows"], 1);
    assert_eq!(tables(), ["1 2", "1 2 3"]);
}

#[test]
fn rarer_types_keep_their_values() {
    let row = r#"{"id":1,"d":1.50,"t":"2024-02-29T13:45:00.123456789","r":{"a":[1,null]}}"#;
    assert_eq!(restored().ok("read types --output jsonl").trim_end(), row);
}

#[test]
fn a_prepared_commit_can_still_be_made() {
    let shell = restored();
    let prepared = PreparedCommit::from_bytes(&std::fs::read(shell.path("prepared.json")).unwrap());
    shell.table("prepared").committer(None).unwrap().commit([prepared.unwrap()]).unwrap();
    assert_eq!(rows(&shell, "read prepared"), "1,10 2,20");
}

fn delta_encoded_count(shell: &Shell, table: &str) -> usize {
    shell.json(&format!("verify {table} --json"))["delta_encoded_files"].as_array().unwrap().len()
}

#[test]
fn files_with_delta_encodings_are_pointed_out_until_a_full_compaction() {
    let shell = restored();
    for table in ["fixed", "dynamic", "append", "types"] {
        let before = rows(&shell, &format!("read {table}"));
        let count = delta_encoded_count(&shell, table);
        assert!(count > 0, "{table}");
        let remedy = format!("compact default.{table} --full");
        let advice = [&format!("from {count} file"), remedy.as_str()];
        shell.exits(&format!("verify {table}"), 0, &advice);
        let description = shell.ok(&format!("describe {table}"));
        assert!(advice.iter().all(|part| description.contains(part)), "{description}");

        // With the least target size, no file is rewritten for being small.
        shell.ok(&format!("compact {table} --full -o target-file-size=1b"));
        assert_eq!(delta_encoded_count(&shell, table), 0, "{table}");
        assert!(!shell.ok(&format!("describe {table}")).contains("Delta encodings"));
        assert_eq!(rows(&shell, &format!("read {table}")), before, "{table}");
    }
}

#[test]
fn the_option_for_delta_encodings_is_taken_and_has_no_effect() {
    let shell = restored();
    shell.ok("compact append --full");
    shell.save("more.csv", "id,part,n\n9,c,1\n");
    for table in ["append", "new --create"] {
        shell.ok(&format!("ingest {table} more.csv -o alluvium.parquet.delta-encoding=true"));
    }
    assert_eq!(["append", "new"].map(|table| delta_encoded_count(&shell, table)), [0, 0]);
}
