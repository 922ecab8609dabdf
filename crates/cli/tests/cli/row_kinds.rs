//! The column `rowkind`, which `tail` prints and Paimon reserves.

use crate::support::{CREATE, Shell};

#[test]
fn what_tail_prints_rebuilds_the_table() {
    let shell = Shell::new();
    shell.save("a.csv", "id,rowkind\n1,x\n2,y\n3,z\n");
    shell.ok(&format!("ingest t a.csv {CREATE} -o changelog-producer=lookup"));
    let events = r#"{"op":"u","after":{"id":1,"rowkind":"+I"}} {"op":"d","before":{"id":2}}"#;
    shell.save("e.json", events.replace(' ', "\n")).ok("ingest t e.json --format debezium-json");
    assert_eq!(shell.ok("read t"), "id,rowkind_\n1,+I\n3,z\n");

    for format in ["csv", "jsonl", "parquet"] {
        for (name, columns) in [("whole", "id,rowkind_"), ("keys", "id")] {
            let tail = format!(
                "tail t --from-snapshot 1 --until-end --columns {columns} --output {format}"
            );
            let ingest = format!("ingest {name}_{format} - --format {format} {CREATE}");
            shell.pipe(&ingest, &shell.pipe(&tail, b""));
            assert_eq!(
                shell.ok(&format!("read {name}_{format}")),
                shell.ok(&format!("read t --columns {columns}"))
            );
        }
    }
}

#[test]
fn a_value_that_is_no_kind_names_its_line() {
    let shell = Shell::new();
    shell.save("a.csv", "id\n1\n").ok(&format!("ingest t a.csv {CREATE}"));
    shell.save("b.csv", "rowkind,id\n-D,1\nx,2\n").exits(
        "ingest t b.csv",
        4,
        &["line 3", "rowkind_"],
    );
    shell.save("b.csv", "rowkind,id\n+I,x\n-D,1\n+I,2\n").ok("ingest t b.csv --dead-letter bad");
    assert_eq!(shell.sorted_rows("t"), "2");
}
