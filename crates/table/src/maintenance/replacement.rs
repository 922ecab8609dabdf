//! Rebuilds a table in a *draft*, which is a table in a directory apart, and then swaps that in.
//!
//! The swap copies the draft's rows into the table's own directory, and publishes them as one
//! overwrite. So readers see the old rows or the new ones, on any store, and the table keeps its
//! history, tags and consumers.
//!
//! Paimon cannot publish a schema and a snapshot at once. The schema comes a moment earlier, so the old
//! rows are read under it meanwhile. If it has another key, they are first compacted so that no reader
//! has to merge them.

use alluvium_core::{Cancellation, Error, ErrorKind, Redefinition, Result, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::Storage;

use crate::{OverwriteScope, Table, TableLocation, TableWriter};

#[doc(hidden)]
impl TableLocation {
    /// Starts a draft in an empty directory. It has the table's name, and if the table exists, its
    /// schemas, so that it knows every column's former names.
    pub fn start_draft(
        &self,
        directory: Storage,
        current: Option<(&Table, &Redefinition)>,
    ) -> Result<Self> {
        let draft = self.stand_in(directory.clone());
        let Some((table, redefinition)) = current else { return Ok(draft) };
        let next = table.schema().redefined(redefinition, table.context().clock().now_millis())?;
        let schemas = SchemaStore::new(directory);
        for id in 0..next.id {
            schemas.create(&*table.schema_at(id)?)?;
        }
        schemas.create(&next)?;
        Ok(draft)
    }

    /// Gives the table the draft's schema and rows, in a commit of `job` that has the position of
    /// that job in the draft. `current` is the table as the draft was started from it. Returns the
    /// commit's identifier.
    pub fn swap_in(
        &self,
        draft: &Table,
        current: Option<&Table>,
        job: &str,
        cancellation: &Cancellation,
    ) -> Result<i64> {
        let (table, is_new_schema) = match current {
            Some(current) => self.at_schema_of(draft, current)?,
            None => (self.stage_schema(draft.schema().as_first().into())?, false),
        };
        // A scan of such a table leaves out the rows that await their compaction.
        if draft.options().merge.uses_lookups {
            draft.compaction().cancellation(cancellation.clone()).run()?;
        }
        let whole = OverwriteScope::WholeTable;
        let mut writer = TableWriter::new(&table, Some(job), Some(whole.resolve(&table)?))?;
        for batch in draft.scan().read()? {
            cancellation.check()?;
            writer.write_stored(batch?)?;
        }
        let last = match writer.recover() {
            // What became of the job's earlier commits no longer matters.
            Err(error) if error.kind() == ErrorKind::CommitUnknown => {
                table.forget_job(job).map(|()| None)?
            }
            last => last?,
        };
        let identifier = last.map_or(0, |last| last.identifier) + 1;
        let mut prepared = writer.replacing(whole.replaced(&table)).prepare_finish(identifier)?;
        if let Some(position) = draft.recorded_commit(job)?.and_then(|(last, _)| last.position) {
            prepared = prepared.at_position(position);
        }
        if let Some(current) = current.filter(|_| is_new_schema) {
            if table.schema().is_keyed_unlike(current.schema()) && !is_half_swapped(current)? {
                current.compaction().full().cancellation(cancellation.clone()).run()?;
            }
            if !self.metastore.alter_table(&self.entry()?, table.schema())? {
                return Err(altered_meanwhile(self));
            }
            // A server gives it a time of its own, by which commits know their table.
            let schemas = table.layout().schemas();
            schemas.adopt(schemas.read(table.schema().id)?);
        }
        table.committer(Some(job))?.commit([prepared])?;
        Ok(identifier)
    }

    /// The table at the draft's columns, key and options, and whether that schema has yet to be stored.
    fn at_schema_of(&self, draft: &Table, current: &Table) -> Result<(Table, bool)> {
        let stored = current.schema();
        // Its field ids would otherwise mean two columns.
        if self.open()?.schema().id != stored.id {
            return Err(altered_meanwhile(self));
        }
        let mut next = TableSchema::clone(draft.schema());
        next.id = stored.id;
        next.time_millis = stored.time_millis;
        if next == *stored {
            return Ok((current.clone(), false));
        }
        next.id += 1;
        next.time_millis = current.context().clock().now_millis();
        Ok((self.table_at(&self.entry()?, next.into())?, true))
    }
}

/// Whether an earlier swap has ended between its schema and its snapshot.
fn is_half_swapped(table: &Table) -> Result<bool> {
    let latest = table.loaded().snapshots().latest()?;
    latest.map_or(Ok(false), |latest| table.loaded().is_keyed_unlike(&latest))
}

fn altered_meanwhile(location: &TableLocation) -> Error {
    let name = location.name();
    Error::conflict(format!("table {name} was altered while it was being rebuilt; try again"))
}
