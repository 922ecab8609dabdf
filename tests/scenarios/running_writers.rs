//! A writer goes on while its table is altered and compacted by others.

use std::time::Duration;

use alluvium::{Alteration, DataType, ErrorKind, MissingColumns, TableDefinition};
use alluvium_tests::catalogs::{Arbiter, SharedWarehouse};
use alluvium_tests::*;

fn string() -> DataType {
    "STRING".parse().unwrap()
}

#[test]
fn a_writer_compacts_files_of_a_newer_schema_without_losing_their_column() {
    let add = || Alteration::default().add_column("w", string());
    let cases: [(&[&str], Options, Alteration); 5] = [
        (&["k"], &[], add().set("target-file-size", "64 mb")),
        (&["k"], &[("deletion-vectors.enabled", "true")], add()),
        (&["k"], &[("changelog-producer", "lookup")], add()),
        (
            &["k"],
            &[("merge-engine", "aggregation")],
            add().set("fields.w.aggregate-function", "max"),
        ),
        (&[], &[("bucket-key", "k")], add()),
    ];
    for (key, options, alteration) in cases {
        for write_only in ["false", "true"] {
            let warehouse = Warehouse::new();
            let mut definition = TableDefinition::from_columns([("k", "BIGINT"), ("v", "STRING")])
                .unwrap()
                .primary_key(key.to_vec())
                .option("bucket", "1");
            for (key, value) in options {
                definition = definition.option(*key, *value);
            }
            let table = warehouse.catalog.create_table("t", definition).unwrap();
            let running = table.with_options([
                ("write-only", write_only),
                ("compaction.total-size-threshold", "1 gb"),
                ("commit.force-compact", "true"),
            ]);
            let writer = running.unwrap().writer().unwrap();
            let mut writer = writer.missing_columns(MissingColumns::Null).unwrap();
            writer.write(&batch([(0, "old")])).unwrap();
            writer.commit().unwrap();

            let wider = warehouse.catalog.alter_table("t", &alteration).unwrap();
            commit(wider.writer().unwrap(), &text_batch("k|v|w", &["1|new|kept"])).unwrap();
            wider.compaction().full().run().unwrap();
            let theirs = live_files(&wider).remove(0).file_name.clone();
            // A checkpoint without rows closes the bucket's writer, so the next one restores it.
            writer.commit().unwrap();
            for key in 2..14 {
                writer.write(&batch([(key, "old")])).unwrap();
                writer.commit().unwrap();
            }
            writer.finish().unwrap();

            let is_rewritten = live_files(&wider).iter().all(|file| file.file_name != theirs);
            assert_eq!(is_rewritten, write_only == "false", "{options:?}");
            wider.compaction().full().run().unwrap();
            let row = |key| if key == 1 { "1 new kept".into() } else { format!("{key} old null") };
            assert_eq!(lines(wider.scan()), Vec::from_iter((0..14).map(row)), "{options:?}");
            assert_eq!(wider.verify(None).unwrap().problems, [""; 0]);
        }
    }
}

#[test]
fn a_writer_does_not_erase_the_values_of_a_column_that_is_newer_than_it() {
    for policy in [MissingColumns::Refuse, MissingColumns::Keep] {
        let warehouse = SharedWarehouse::new(Arbiter::ConditionalPut, 1);
        let (catalog, _) = warehouse.process();
        let wait = || warehouse.simulation.clock.sleep(Duration::from_secs(1));
        let table = catalog.create_table("t", definition(&[])).unwrap();
        let open = || table.writer().unwrap().missing_columns(policy).unwrap();
        let mut running = open();
        running.write(&batch([(1, "old")])).unwrap();
        running.commit().unwrap();

        let wider = catalog.alter_table("t", &Alteration::default().add_column("w", string()));
        let wider = wider.unwrap();
        wait();
        running.write(&batch([(2, "old")])).unwrap();
        running.commit().unwrap();
        commit(wider.writer().unwrap(), &text_batch("k|v|w", &["1|new|kept"])).unwrap();
        wait();
        for mut writer in [running, open()] {
            let error = writer.write(&batch([(1, "old")])).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Conflict);
            assert!(error.to_string().contains("column \"w\""), "{error}");
        }
        assert_eq!(lines(wider.scan()), ["1 new kept", "2 old null"]);
    }
}

#[test]
fn a_rescale_keeps_a_column_that_was_added_after_the_table_was_opened() {
    let warehouse = Warehouse::new();
    put(&warehouse.table("t", &[]), [0], "old");
    let alter = |alteration| warehouse.catalog.alter_table("t", &alteration).unwrap();
    let opened = alter(Alteration::default().set("bucket", "2"));
    let wider = alter(Alteration::default().add_column("w", string()).set("bucket", "1"));
    commit(wider.writer().unwrap(), &text_batch("k|v|w", &["0|new|kept"])).unwrap();
    let wider = alter(Alteration::default().set("bucket", "2"));
    opened.compaction().rescale().unwrap();
    assert_eq!(lines(wider.scan()), ["0 new kept"]);
}

#[test]
fn a_running_writer_expires_by_the_retention_of_today() {
    let warehouse = Warehouse::new();
    let brief = [("snapshot.num-retained.min", "1"), ("snapshot.num-retained.max", "1")];
    let table = warehouse.table("t", &brief);
    let mut writer = table.writer().unwrap();
    for key in 0..4 {
        if key == 2 {
            let longer = Alteration::default().reset("snapshot.num-retained.max");
            warehouse.catalog.alter_table("t", &longer).unwrap();
        }
        writer.write(&batch([(key, "v")])).unwrap();
        writer.commit().unwrap();
    }
    assert_eq!(table.internals().snapshots().ids().unwrap(), [2, 3, 4]);
}
