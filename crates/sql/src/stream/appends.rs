//! Writes changes to a table that cannot replace a row by its key.

use std::sync::Arc;

use alluvium::EditTarget;
use alluvium_core::Result;
use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::logical_expr::LogicalPlan;
use roaring::RoaringTreemap;

use super::net_changes::{Gone, net_changes};
use super::output::Output;
use super::plans::{columns, numbered};
use super::refresh::{Refresh, record_count};
use super::restriction::Restriction;
use crate::PaimonTable;
use crate::error::own;

/// Once the search for the rows that go has read the table so often, overwriting it is cheaper.
const MAX_PASS_COUNT: u64 = 3;

/// The search for the rows that go from a table without a key.
struct Search {
    target: EditTarget,
    /// Its last column has each row's number.
    rows: PaimonTable,
    record_count: u64,
    read_count: u64,
    found: RoaringTreemap,
}

/// Says no if the table must be overwritten, as a row goes that cannot be taken out.
pub(super) fn write_changes(
    refresh: &Arc<Refresh>,
    changes: LogicalPlan,
    output: &mut Output,
) -> Result<bool> {
    let mut search = None;
    for chunk in net_changes(&refresh.runner, changes)? {
        let chunk = chunk?;
        if !chunk.gone.is_empty() {
            if output.table.kind().has_key() {
                return Ok(false);
            }
            let search = match &mut search {
                Some(search) => search,
                none => none.insert(Search::new(output)?),
            };
            if !search.find(refresh, chunk.gone)? {
                return Ok(false);
            }
        }
        if chunk.come.num_rows() > 0 {
            if let Some(search) = search.take() {
                output.remove(&search.target, &search.found)?;
            }
            output.append(&chunk.come)?;
        }
    }
    if let Some(search) = search {
        output.remove(&search.target, &search.found)?;
    }
    Ok(true)
}

impl Search {
    fn new(output: &Output) -> Result<Self> {
        let table = &output.table;
        let latest = table.latest_snapshot()?;
        let target = EditTarget::new(table, latest.as_ref().map(|own| own.id))?;
        let rows = PaimonTable::of_request(target.request.clone(), table.clone())?;
        Ok(Self {
            rows: rows.numbered(target.row_numbers.clone()),
            target,
            record_count: record_count(latest.as_ref()),
            read_count: 0,
            found: RoaringTreemap::new(),
        })
    }

    /// Says whether it has found them all.
    fn find(&mut self, refresh: &Refresh, mut gone: Gone) -> Result<bool> {
        if self.read_count > MAX_PASS_COUNT * self.record_count {
            return Ok(false);
        }
        let stored = Vec::from_iter(self.rows.fields().iter().map(|own| own.name.clone()));
        let names = numbered("column", stored.len());
        let restriction = Restriction::new(&columns(&stored), gone.rows.columns());
        let found = restriction.scan(
            &refresh.runner,
            self.rows.clone(),
            self.record_count,
            &stored,
            &names,
        );
        for batch in refresh.runner.rows(&found.map_err(own)?.plan)? {
            let batch = batch?;
            self.read_count += batch.num_rows() as u64;
            let numbers = batch.column(stored.len() - 1).as_primitive::<Int64Type>().values();
            for (row, &number) in gone.encode(&batch)?.iter().flatten().zip(numbers) {
                if gone.take(row) {
                    self.found.insert(number as u64);
                }
            }
            if gone.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
