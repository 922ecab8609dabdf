//! Writes two partitions from two tokio tasks, within one memory budget, and commits both at once.
//!
//! `cargo run -p alluvium --example in_tokio`

use alluvium::arrow::array::record_batch;
use alluvium::{Catalog, Context, PreparedCommit, Table, TableDefinition};

type Failure = Box<dyn std::error::Error + Send + Sync>;

fn write_region(table: &Table, region: &str) -> Result<PreparedCommit, Failure> {
    let mut writer = table.writer()?;
    writer.write(&record_batch!(("region", Utf8, [region, region]), ("id", Int32, [1, 2]))?)?;
    Ok(writer.prepare_commit(1, true)?)
}

async fn run() -> Result<(), Failure> {
    let warehouse = tempfile::tempdir()?;
    let context = Context::builder().memory_bytes(128 << 20).build()?;
    let definition = TableDefinition::from_columns([("region", "STRING"), ("id", "INT")])?
        .primary_key(["region", "id"])
        .partition_by(["region"])
        .option("bucket", "1");
    // A short call can be made in place; longer ones belong on the blocking pool.
    let table =
        Catalog::with_context(&context, warehouse.path())?.create_table("visits", definition)?;

    let tasks = ["eu", "us"].map(|region| {
        let table = table.clone();
        tokio::task::spawn_blocking(move || write_region(&table, region))
    });
    let mut prepared = Vec::new();
    for task in tasks {
        prepared.push(task.await??);
    }
    let outcome = table.committer(None)?.commit(prepared)?;

    let mut row_count = 0;
    for batch in table.scan().read()? {
        row_count += batch?.num_rows();
    }
    println!("{row_count} rows in snapshot {:?}", outcome.snapshot_id());
    assert_eq!((row_count, outcome.snapshot_id()), (4, Some(1)));
    Ok(())
}

fn main() -> Result<(), Failure> {
    tokio::runtime::Builder::new_current_thread().build()?.block_on(run())
}

#[test]
fn runs() {
    main().unwrap();
}
