//! An input that lacks some of the table's columns.

use crate::support::{CREATE, Shell};

const PEOPLE: &str = "id,name,city\n1,Ada,Oslo\n2,Bo,Rome\n";
const STORED: &str = "1,Ada,Oslo 2,Bo,Rome";

fn people(flags: &str) -> Shell {
    let shell = Shell::new();
    shell.save("people.csv", PEOPLE).save("moved.csv", "id,city\n1,Bergen\n3,Pune\n");
    shell.ok(&format!("ingest t people.csv --create {flags}"));
    shell
}

#[test]
fn stored_values_are_erased_only_on_request() {
    let shell = people("--primary-key id");
    shell.ok("ingest moved moved.csv --create");
    shell.save("moved.parquet", shell.pipe("read moved --output parquet", b""));
    for input in ["moved.csv", "moved.parquet", "moved.csv --dead-letter bad.jsonl"] {
        shell.exits(
            &format!("ingest t {input}"),
            4,
            &["moved.", "\"name\"", "--missing-columns keep"],
        );
        assert_eq!(shell.sorted_rows("t"), STORED);
    }
    shell.exits(&format!("ingest new people.csv moved.csv {CREATE}"), 4, &["\"name\""]);
    shell.ok("ingest t moved.parquet --missing-columns keep");
    assert_eq!(shell.sorted_rows("t"), "1,Ada,Bergen 2,Bo,Rome 3,,Pune");
    shell.ok("ingest t moved.csv --missing-columns null");
    assert_eq!(shell.sorted_rows("t"), "1,,Bergen 2,Bo,Rome 3,,Pune");
}

#[test]
fn values_are_kept_across_flushes_in_every_layout() {
    let ids = || 0..6_000;
    let all: String = ids().map(|id| format!("{id},n{id},old\n")).collect();
    let some: String = ids().step_by(3).map(|id| format!("{id},new\n")).collect();
    let mut expected = Vec::from_iter(
        ids().map(|id| format!("{id},n{id},{}", if id % 3 == 0 { "new" } else { "old" })),
    );
    expected.sort();
    for options in [
        "",
        "-o bucket=3 -o changelog-producer=input",
        "-o bucket=2 -o deletion-vectors.enabled=true",
        "-o bucket=1 -o file.format=avro",
    ] {
        let shell = Shell::new();
        shell
            .save("all.csv", format!("id,name,city\n{all}"))
            .save("some.csv", format!("id,city\n{some}"));
        shell.ok(&format!(
            "ingest t all.csv some.csv --create --primary-key id {options} --missing-columns keep --commit-rows 3500"
        ));
        assert!(shell.sorted_rows("t") == expected.join(" "), "{options}");
    }
}

#[test]
fn json_keeps_what_an_object_leaves_out_and_erases_its_nulls() {
    let shell = people("--primary-key id -o bucket=1");
    let lines = "{\"id\":1}\n{\"id\":\"x\"}\n{\"id\":2,\"name\":null}\n{\"id\":1,\"city\":\"Bergen\"}\n{\"id\":3,\"name\":\"Cy\"}\n{\"id\":3,\"city\":\"Goa\"}\n";
    shell
        .save("a.jsonl", lines)
        .ok("ingest t a.jsonl --missing-columns keep --dead-letter bad.jsonl");
    assert_eq!(shell.sorted_rows("t"), "1,Ada,Bergen 2,,Rome 3,Cy,Goa");
    shell.save("a.jsonl", "{\"id\":1,\"city\":\"Oslo\"}").ok("ingest t a.jsonl");
    assert_eq!(shell.sorted_rows("t"), "1,,Oslo 2,,Rome 3,Cy,Goa");
}

#[test]
fn a_column_that_takes_no_nulls_is_kept_but_a_new_row_needs_it() {
    let shell = Shell::new();
    shell.save("people.csv", PEOPLE).save("moved.csv", "id,city\n1,Bergen\n");
    let create = format!("alluvium ingest t people.csv {CREATE} --column 'name=STRING NOT NULL'");
    assert!(shell.script(&create).output().unwrap().status.success());
    shell.ok("ingest t moved.csv --missing-columns keep --dead-letter bad.jsonl");
    shell.save("new.csv", "id,city\n2,Goa\n3,Pune\n");
    shell.exits("ingest t new.csv --missing-columns keep", 4, &["\"name\" is NOT NULL", "\"3\""]);
    assert_eq!(shell.sorted_rows("t"), "1,Ada,Bergen 2,Bo,Rome");
}

#[test]
fn a_stale_row_lends_no_value() {
    let shell = Shell::new();
    shell
        .save("a.csv", "id,v,name\n1,3,stored\n2,3,stored\n")
        .ok(&format!("ingest t a.csv {CREATE} -o sequence.field=v"));
    shell.save("b.csv", "id,v,name\n1,1,stale\n2,4,newer\n").save("c.csv", "id,v\n1,5\n2,5\n");
    shell.ok("ingest t b.csv c.csv --missing-columns keep");
    assert_eq!(shell.sorted_rows("t"), "1,5,stored 2,5,newer");
    shell.save("d.csv", "id,name\n1,x\n").exits(
        "ingest t d.csv --missing-columns keep",
        4,
        &["'sequence.field'"],
    );
}

#[test]
fn no_flag_is_needed_where_nothing_is_at_stake() {
    for engine in ["partial-update", "aggregation"] {
        let shell = people(&format!("--primary-key id -o merge-engine={engine}"));
        let output = shell.run("ingest t moved.csv --json", b"");
        assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));
        assert_eq!(shell.sorted_rows("t"), "1,Ada,Bergen 2,Bo,Rome 3,,Pune");
    }
    let shell = people("");
    shell.exits("ingest t moved.csv", 0, &["[\"name\"] are missing"]);
    assert_eq!(shell.sorted_rows("t"), "1,,Bergen 1,Ada,Oslo 2,Bo,Rome 3,,Pune");

    shell.save("ops.csv", "id,op,name,added\n1,+I,Ada,\n2,+I,Bo,\n");
    shell.ok(&format!("ingest ops ops.csv {CREATE} -o rowkind.field=op"));
    shell.save("ops.csv", "id,op,name\n2,+U,Bob\n").save("gone.csv", "id,op\n1,-D\n");
    shell.ok("ingest ops ops.csv gone.csv");
    assert_eq!(shell.sorted_rows("ops"), "2,+U,Bob,");
}

#[test]
fn an_overwrite_erases_a_column_only_on_request() {
    for flags in ["", "--primary-key id", "--primary-key id -o merge-engine=partial-update"] {
        let shell = people(flags);
        let remedy = "add the columns, or pass --missing-columns null";
        shell.exits("ingest t moved.csv --overwrite", 4, &["\"name\"", remedy]);
        shell.exits("ingest t moved.csv --overwrite --missing-columns keep", 2, &["overwrite"]);
        assert_eq!(shell.sorted_rows("t"), STORED);
        shell.ok("ingest t moved.csv --overwrite --missing-columns null");
        shell.ok("ingest t moved.csv --overwrite");
        assert_eq!(shell.sorted_rows("t"), "1,,Bergen 3,,Pune");
    }
}

#[test]
fn an_overwrite_is_refused_only_for_the_partitions_that_it_replaces() {
    for key in ["", "--primary-key id,dt"] {
        let shell = Shell::new();
        shell.save("all.csv", "id,dt,x\n1,old,\n2,new,X\n");
        shell.ok(&format!("ingest t all.csv --create --partition-by dt {key}"));
        for day in ["old", "later", "new"] {
            shell.save("day.csv", format!("id,dt\n3,{day}\n"));
            for scope in [String::new(), format!("--partition dt={day}")] {
                let exit_code = if day == "new" { 4 } else { 0 };
                shell.exits(
                    &format!("ingest t day.csv --overwrite {scope}"),
                    exit_code,
                    &["\"x\""],
                );
            }
        }
        assert_eq!(shell.sorted_rows("t"), "2,new,X 3,later, 3,old,");
    }
}

#[test]
fn what_cannot_be_kept_is_refused() {
    for (flags, cause) in [
        ("--partition-by city", "cross-partition"),
        ("-o merge-engine=aggregation -o fields.name.aggregate-function=last_value", "last_value"),
    ] {
        let shell = people(&format!("--primary-key id {flags}"));
        shell.exits("ingest t moved.csv", 4, &["add the columns, or pass --missing-columns null"]);
        shell.exits("ingest t moved.csv --missing-columns keep", 4, &[cause]);
        assert_eq!(shell.sorted_rows("t"), STORED);
    }
}

#[test]
fn a_missing_member_of_a_row_is_erased_only_on_request() {
    let shell = Shell::new();
    shell.save("whole.jsonl", r#"{"id":1,"r":[{"a":1,"b":2}]}"#);
    shell.save("part.jsonl", r#"{"id":1,"r":[{"a":5}]}"#).ok("ingest part part.jsonl --create");
    shell.save("part.parquet", shell.pipe("read part --output parquet", b""));
    shell.ok(&format!("ingest t whole.jsonl {CREATE}"));
    for flag in ["", "--missing-columns keep"] {
        shell.exits(&format!("ingest t part.parquet {flag}"), 4, &["lacks the member \"b\""]);
    }
    shell.ok("ingest t part.parquet --missing-columns null");
    assert_eq!(shell.json("read t --output jsonl")["r"][0]["b"], serde_json::Value::Null);
}
