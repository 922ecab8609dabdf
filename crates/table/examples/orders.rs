//! Creates a table, applies inserts, an update and a delete, compacts it and reads it back.
//!
//! `cargo run -p alluvium --example orders`

use alluvium::arrow::array::record_batch;
use alluvium::arrow::util::display::array_value_to_string;
use alluvium::{Catalog, RowKind, TableDefinition};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let warehouse = tempfile::tempdir()?;
    let definition = TableDefinition::from_columns([("order_id", "BIGINT"), ("status", "STRING")])?
        .primary_key(["order_id"])
        .option("bucket", "2");
    let table = Catalog::open(warehouse.path())?.create_table("shop.orders", definition)?;

    let mut writer = table.writer()?;
    writer.write(&record_batch!(
        ("order_id", Int64, [1, 2, 3]),
        ("status", Utf8, ["new", "new", "new"])
    )?)?;
    writer.commit()?;
    let changes =
        record_batch!(("order_id", Int64, [1, 2]), ("status", Utf8, [Some("paid"), None]))?;
    writer.write_changes(&changes, &[RowKind::UpdateAfter, RowKind::Delete])?;
    writer.finish()?;
    table.compaction().full().run()?;

    let mut lines = Vec::new();
    for batch in table.scan().read()? {
        let batch = batch?;
        for row in 0..batch.num_rows() {
            let text = |column| array_value_to_string(batch.column(column), row);
            lines.push(format!("order {} is {}", text(0)?, text(1)?));
        }
    }
    println!("{}", lines.join("\n"));
    assert_eq!(lines, ["order 1 is paid", "order 3 is new"]);
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
