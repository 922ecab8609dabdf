//! Publishes a table's next schema, if its stored records read rightly under it.
//!
//! A writer may be publishing meanwhile. So where a change depends on what the table holds:
//!
//! 1. Check the stored records, and publish the schema. Commits that start now are refused.
//! 2. Publish an empty snapshot. A commit that had started has landed before it, or starts again.
//! 3. Check once more, and undo the change if a commit has brought records that forbid it.

pub(crate) mod backfill;
pub(crate) mod narrowing;

use alluvium_commit::Committer;
use alluvium_core::options::IcebergOptions;
use alluvium_core::{Error, ErrorKind, Filter, Result, TableContent, TableSchema};
use alluvium_meta::{TableEntry, TableVersion};
use alluvium_write::BucketRouter;

use crate::location::{refuse_catalog_options, warn_of_unknown_options};
use crate::{Alteration, Table, TableLocation};
use narrowing::TypeCheck;

/// A change that is allowed on such a table is allowed on any.
const ANY_CONTENT: TableContent = TableContent {
    has_data: true,
    has_orc_files: true,
    has_unmerged_records: true,
    has_retractions: true,
};

impl TableLocation {
    /// Stores changed columns and options as the table's next schema. Open [`Table`]s keep the old
    /// one. A change of type that a stored value would not survive is refused.
    pub fn alter(&self, alteration: &Alteration) -> Result<TableSchema> {
        refuse_catalog_options(alteration.new_options())?;
        let entry = &self.entry()?;
        // Read first, as a schema is older than the snapshots that have it.
        let snapshot = entry.snapshots.latest()?;
        let current = self.metastore.latest_schema(entry)?.ok_or_else(|| self.not_found())?;
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.schema_id > current.id) {
            return Err(entry.lost_schema(snapshot.schema_id));
        }
        let content = self.content(entry)?;
        let time_millis = entry.storage.context().clock().now_millis();
        let next = current.altered(alteration, content, time_millis)?;
        if (&next.options, &next.fields) == (&current.options, &current.fields)
            && next.comment == current.comment
        {
            return Ok(TableSchema::clone(&current));
        }
        let at = |schema| self.table_at(entry, schema);
        let regroups = next.sequence_groups() != current.sequence_groups();
        let mut type_check = None;
        if next.fields != current.fields {
            // Refuses column defaults that do not parse.
            BucketRouter::new(at(next.clone().into())?.loaded().layout(), 1)?;
            type_check = TypeCheck::new(at(current.clone())?.loaded(), &next);
        }
        let mut check_records = |content: TableContent| {
            if content.has_data && regroups {
                check_sequence_groups(&at(current.clone())?, &next)?;
            }
            type_check.iter_mut().try_for_each(TypeCheck::of_latest)
        };
        check_records(content)?;
        self.check_iceberg(entry, Some(&current), &next)?;
        self.publish(entry, &next)?;

        // Some of Iceberg's readers see new columns only in a version with a new number.
        let needs_new_version = !self.is_stand_in
            && matches!(IcebergOptions::of(&next), Ok(Some(_)))
            && entry.snapshots.latest()?.is_some_and(|latest| {
                let committed = self.open().and_then(|table| table.schema_at(latest.schema_id));
                committed.is_ok_and(|own| own.fields != next.fields)
            });
        let needs_fence = regroups
            || needs_new_version
            || next.narrowed_since(&current).next().is_some()
            || current.altered(alteration, ANY_CONTENT, time_millis).is_err();
        let mut check_again = || {
            if needs_fence && self.fence_writers(entry)? {
                let content = self.content(entry)?;
                current.altered(alteration, content, time_millis)?;
                return check_records(content);
            }
            check_records(content)
        };
        if let Err(error) = check_again() {
            self.publish(entry, &next.undone(&current))?;
            return Err(error);
        }
        warn_of_unknown_options(alteration.new_options());
        if !self.is_stand_in {
            self.update_iceberg(entry, &current, &next);
        }
        Ok(next)
    }

    fn publish(&self, entry: &TableEntry, schema: &TableSchema) -> Result<()> {
        let conflict = || {
            Error::conflict(format!(
                "another job altered table {} meanwhile; try again",
                self.name()
            ))
        };
        self.metastore.alter_table(entry, schema)?.then_some(()).ok_or_else(conflict)
    }

    /// Returns whether any commit has come before the fence.
    fn fence_writers(&self, entry: &TableEntry) -> Result<bool> {
        // A writer has its files in place before it publishes. An empty table is spared the
        // snapshot, which would freeze its options.
        let directories = entry.storage.list_directories("")?;
        if !directories.iter().any(|name| name.starts_with("bucket-") || name.contains('=')) {
            return Ok(false);
        }
        match self.open().and_then(|table| Committer::new(table.loaded(), None)) {
            Ok(mut committer) => Ok(committer.fence()? > Some(1)),
            // No writer of ours can commit to such a table either.
            Err(error)
                if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::InvalidArgument) =>
            {
                Ok(false)
            }
            Err(error) => Err(error),
        }
    }

    fn content(&self, entry: &TableEntry) -> Result<TableContent> {
        if entry.snapshots.latest()?.is_none() {
            return Ok(TableContent::default());
        }
        let found = self.open().and_then(|table| table.loaded().with_latest(TableVersion::content));
        // A table that cannot be opened may have any files, and only an alteration can open it.
        Ok(found.unwrap_or(TableContent {
            has_data: true,
            has_orc_files: true,
            ..TableContent::default()
        }))
    }
}

/// A merge passes over a group's values in a record that has no sequence, and so would lose them.
fn check_sequence_groups(table: &Table, next: &TableSchema) -> Result<()> {
    let is_null = |name: &&str| {
        let field = next.fields.iter().find(|field| field.name == *name)?;
        Some(Filter::is_null(&table.schema().field_by_id(field.id)?.name))
    };
    for (key, [ordering, covered]) in next.sequence_groups() {
        let Some(is_empty) = covered.iter().filter_map(is_null).reduce(Filter::and) else {
            continue;
        };
        let unordered = ordering.iter().filter_map(is_null).fold(!is_empty, Filter::and);
        for rows in table.scan().filter(unordered).limit(1).read()? {
            if rows?.num_rows() > 0 {
                return Err(Error::invalid_input(format!(
                    "option '{}': stored rows have values in the group but no sequence, and would lose them; write their sequence first",
                    key.escape_debug()
                )));
            }
        }
    }
    Ok(())
}
