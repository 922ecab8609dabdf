//! What a query that is kept current needs of the tables that it reads and writes.

use alluvium_core::options::{ScanMode, TableOptions};
use alluvium_core::{ErrorKind, Field, Result, SnapshotIdentity, TableSchema};
use alluvium_format::Snapshot;
use alluvium_io::unless;
use alluvium_read::ChangedFiles;

use crate::{OverwriteScope, Table, TableLocation, TableWriter};

#[doc(hidden)]
impl Table {
    /// `None` if nothing has been committed.
    pub fn latest_snapshot(&self) -> Result<Option<Snapshot>> {
        self.loaded().snapshots().latest()
    }

    /// What differs in these columns between two snapshots. `None` if the history does not tell: it
    /// has expired or was rolled back, or a change of schema has given stored rows another meaning.
    pub fn changed_files(
        &self,
        before: Option<&SnapshotIdentity>,
        last_id: i64,
        fields: &[Field],
    ) -> Result<Option<ChangedFiles>> {
        let mut first = None;
        if let Some(before) = before {
            first = self.loaded().snapshots().find(before.id)?;
            let Some(first) = first.as_ref().filter(|own| own.identity() == *before) else {
                return Ok(None);
            };
            if !self.reads_like(&*self.schema_at(first.schema_id)?, fields)? {
                return Ok(None);
            }
        }
        unless(ErrorKind::NotFound, ChangedFiles::between(self.loaded(), first, last_id))
    }

    fn reads_like(&self, earlier: &TableSchema, fields: &[Field]) -> Result<bool> {
        let schema = self.schema();
        if earlier.id == schema.id {
            return Ok(true);
        }
        let is_kept = |field: &Field| {
            let old = earlier.field_by_id(field.id);
            old.is_some_and(|old| (&old.name, &old.data_type) == (&field.name, &field.data_type))
        };
        let (options, _) =
            TableOptions::parse_usable(earlier, &earlier.options, &Default::default())?;
        Ok(fields.iter().all(is_kept)
            && !schema.is_keyed_unlike(earlier)
            && !schema.merges_unlike(earlier)
            && options.reads_without_level0() == self.options().reads_without_level0())
    }

    /// The snapshot that a scan in this mode reads.
    pub fn snapshot_in(&self, mode: &ScanMode) -> Result<Option<Snapshot>> {
        alluvium_read::snapshot_in(self.loaded(), mode)
    }

    /// `None` if it has expired, or is yet to come.
    pub fn find_snapshot(&self, id: i64) -> Result<Option<Snapshot>> {
        self.loaded().snapshots().find(id)
    }

    /// What a job has committed with a snapshot's rows.
    pub fn position_in(snapshot: &Snapshot) -> Option<&str> {
        snapshot.property(alluvium_commit::SOURCE_POSITION)
    }

    /// Whether it has been altered since it was opened.
    pub fn has_newer_schema(&self) -> Result<bool> {
        Ok(self.layout().schemas().latest_id()? > Some(self.schema().id))
    }

    /// Keeps a snapshot and the later ones from every engine's expiry, as a consumer. `None` lets go.
    pub fn hold_snapshots(&self, consumer: &str, first_id: Option<i64>) -> Result<()> {
        let consumers = self.loaded().consumers();
        consumers.place(consumer)?;
        match first_id {
            Some(id) => consumers.set(consumer, id),
            None => consumers.delete(consumer),
        }
    }

    /// A writer for a job, whose one commit replaces all rows.
    pub fn overwriter_as(&self, commit_user: &str) -> Result<TableWriter> {
        TableWriter::new(self, Some(commit_user), Some(OverwriteScope::WholeTable.resolve(self)?))
    }

    /// The place of a job's own table within this one's directory, which no catalog lists.
    pub fn inner_table(&self, path: &str) -> TableLocation {
        let directory = self.subdirectory(path);
        TableLocation::at(directory.clone()).stand_in(directory)
    }
}
