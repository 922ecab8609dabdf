//! SQL: the files in `scripts`, and what a script cannot show.
//!
//! These are a package of their own, so that the other tests build without DataFusion.

#![cfg(test)]

mod differential;
mod embedding;
mod large_joins;
mod races;
mod script_runner;
mod streamed_rows;
mod streams;

use alluvium::Result;
use alluvium::arrow::array::RecordBatch;
use alluvium::arrow::util::display::{ArrayFormatter, FormatOptions};
use alluvium_sql::{Outcome, Rows, Session};

fn cells(rows: Rows) -> Result<Vec<Vec<String>>> {
    let mut all = Vec::new();
    for batch in rows {
        all.extend(batch_cells(&batch?));
    }
    Ok(all)
}

fn batch_cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns = batch.columns().iter().map(|own| ArrayFormatter::try_new(own, &options).unwrap());
    let columns = Vec::from_iter(columns);
    let cells = |row| columns.iter().map(|column| column.value(row).to_string()).collect();
    (0..batch.num_rows()).map(cells).collect()
}

/// Each row's values, with spaces between.
fn query(session: &mut Session, text: &str) -> Vec<String> {
    match session.run(text).unwrap_or_else(|error| panic!("{text}: {error}")) {
        Outcome::Rows(rows) => cells(rows).unwrap().iter().map(|row| row.join(" ")).collect(),
        other => panic!("{text}: {other:?}"),
    }
}
