//! What a job file may say, its secrets, and `--check`.

use serde_json::json;

use super::{Job, RUN, of, transform};
use crate::changes::insert;
use crate::support::{Shell, files_in};

fn with_events() -> Shell {
    let shell = Shell::new();
    shell.send([insert(json!({"id": 1, "v": "a"})), of("other", insert(json!({"id": 2})))]);
    shell
}

#[test]
fn a_mistake_is_named_with_its_line_and_nothing_is_written() {
    let shell = with_events();
    let none = Job::default;
    let mistakes: [(Job, &[&str]); 12] = [
        (Job { source: "tables.exlude: a.b", ..none() }, &["line 6", "`tables.exclude`?"]),
        (Job { source: "topic: t", ..none() }, &["line 6", "topic"]),
        (Job { source: "path: other", ..none() }, &["line 6", "path"]),
        (Job { source: "tables: shop.(", ..none() }, &["line 6", "tables"]),
        (Job { sink: "table.properties.bukcet: 2", ..none() }, &["line 8", "bucket"]),
        (Job { sink: "catalog.properties.warehose: w", ..none() }, &["line 8", "warehouse`?"]),
        (Job { rules: "transforms: []", ..none() }, &["line 8", "`transform`?"]),
        (Job { rules: &transform("primary-key: id"), ..none() }, &["line 10", "`primary-keys`?"]),
        (Job { rules: "route: [", ..none() }, &["job.yaml", "line"]),
        (Job { pipeline: "schema.change.behavior: evolv", ..none() }, &["line 11", "try_evolve"]),
        (Job { pipeline: "user-defined-function: []", ..none() }, &["line 11", "user-defined"]),
        (Job { sink: "table.properties.bucket: ${NOT_SET}", ..none() }, &["line 8", "NOT_SET"]),
    ];
    for (job, parts) in mistakes {
        shell.save_job(job).exits(RUN, 2, parts);
    }
    shell.save_job(Job { sink: "catalog.properties.warehouse: lake", ..none() });
    shell.exits("run job.yaml -w warehouse", 2, &["--warehouse differs"]);
    assert!(!shell.path("warehouse").exists());
    shell.ok("-w ./lake run job.yaml");
}

#[test]
fn a_file_as_editors_save_it_runs() {
    let clean = with_events();
    let text = std::fs::read_to_string(clean.save_job(Job::default()).path("job.yaml")).unwrap();
    let wide = format!("\u{feff}{text}");
    let variants = [
        format!("\u{feff}---\n# Orders\n{}", text.replace('\n', "\r\n")).into_bytes(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for variant in variants {
        let shell = with_events();
        shell.save("job.yaml", variant).ok(RUN);
        assert_eq!(shell.sorted_rows("shop.item"), "1,a");
    }
}

#[test]
fn secrets_come_from_variables_and_files_and_are_stored_nowhere() {
    let shell = with_events();
    let sink = "catalog.properties.warehouse: ${PLACE}/${file:name.txt}\n\
        catalog.properties.s3.secret-key: ${env:KEY}";
    shell.save("name.txt", "lake\r\n").save_job(Job { sink, ..Job::default() });
    let mut command = shell.command("-vv run job.yaml");
    let output = command.envs([("PLACE", "a: b"), ("KEY", "hunter2")]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let warehouse = shell.path("a: b/lake");
    assert!(warehouse.join("shop.db/item").is_dir());
    let files = files_in(&warehouse).into_iter().map(|own| std::fs::read(warehouse.join(own)));
    for content in files.map(Result::unwrap).chain([output.stdout, output.stderr]) {
        assert!(!String::from_utf8_lossy(&content).contains("hunter2"));
    }
}

#[test]
fn check_prints_the_plan_and_writes_nothing() {
    let shell = with_events();
    let rules = transform("projection: id, v AS w\ntable-options: bucket=3");
    let source = "tables.exclude: shop.other\ndead-letter: bad.json";
    shell.save_job(Job { source, rules: &rules, ..Job::default() });
    let before = files_in(&shell.path(""));
    let plan = shell.ok("run job.yaml --check");
    for part in ["shop.item: ", "id BIGINT", "w STRING", "bucket=3", "Left out: shop.other"] {
        assert!(plan.contains(part), "{part} is not in {plan}");
    }
    assert_eq!(
        shell.json("run job.yaml --check --json")["tables"][0]["primary_key"],
        json!(["id"])
    );
    assert_eq!(files_in(&shell.path("")), before);
    assert!(!shell.path("warehouse").exists());

    shell.save_transform("projection: id, vv").exits("run job.yaml --check", 2, &["vv"]);
    shell.save_transform("primary-keys: idd").exits("run job.yaml --check", 2, &["idd"]);
    std::fs::remove_dir_all(shell.path("in")).unwrap();
    assert!(!shell.save_rules("").run("run job.yaml --check", b"").status.success());
}

#[test]
fn each_log_line_has_a_time_and_its_table() {
    let shell = with_events();
    let output = shell.save_rules("").run("run job.yaml --log-format json", b"");
    let text = String::from_utf8(output.stderr).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let lines = Vec::from_iter(lines);
    assert!(lines.iter().all(|own| own["time"].as_str().unwrap().ends_with('Z')), "{text}");
    for word in ["started writing", "committed"] {
        let says = |own: &&serde_json::Value| own["message"].as_str().unwrap().contains(word);
        let mut tables = Vec::from_iter(lines.iter().filter(says).map(|own| own["table"].as_str()));
        tables.sort();
        assert_eq!(tables, [Some("shop.item"), Some("shop.other")], "{word}: {text}");
    }
}
