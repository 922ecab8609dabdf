//! Publishes a table's next schema, if its stored records read rightly under it.

use alluvium_core::{Error, Filter, Result, TableContent, TableSchema};
use alluvium_format::{SchemaStore, SnapshotStore};
use alluvium_write::BucketRouter;

use crate::location::{refuse_storage_options, warn_of_unknown_options};
use crate::narrowing::TypeCheck;
use crate::{Alteration, Table, TableLocation};

impl TableLocation {
    /// Stores changed columns and options as the table's next schema. Open [`Table`]s keep the old
    /// one. A change of type that a stored value would not survive is refused.
    pub fn alter(&self, alteration: &Alteration) -> Result<TableSchema> {
        let schemas = SchemaStore::new(self.storage.clone());
        refuse_storage_options(alteration.new_options())?;
        // Read first, as a schema is older than the snapshots that have it.
        let snapshot = SnapshotStore::new(self.storage.clone()).latest()?;
        let current = self.latest_schema(&schemas)?.ok_or_else(|| self.not_found())?;
        if let Some(snapshot) = snapshot.filter(|snapshot| snapshot.schema_id > current.id) {
            return Err(self.lost_schema(snapshot.schema_id));
        }
        let (content, time_millis) = (self.content()?, chrono::Utc::now().timestamp_millis());
        let next = current.altered(alteration, content, time_millis)?;
        if (&next.options, &next.fields) == (&current.options, &current.fields)
            && next.comment == current.comment
        {
            return Ok(TableSchema::clone(&current));
        }
        let at = |schema| self.table(SchemaStore::new(self.storage.clone()), schema);
        if content.has_data && next.sequence_groups() != current.sequence_groups() {
            check_sequence_groups(&at(current.clone())?, &next)?;
        }
        let mut type_check = None;
        if next.fields != current.fields {
            // Refuses column defaults that do not parse.
            BucketRouter::new(at(next.clone().into())?.store(), 1)?;
            type_check = TypeCheck::new(at(current.clone())?.store(), &next);
        }
        type_check.iter_mut().try_for_each(TypeCheck::of_latest)?;
        self.publish(&schemas, &next)?;
        // From now on writers of the old schema are refused, but some may have committed meanwhile.
        if let Err(error) = type_check.iter_mut().try_for_each(TypeCheck::of_latest) {
            self.publish(&schemas, &next.undone(&current))?;
            return Err(error);
        }
        warn_of_unknown_options(alteration.new_options());
        Ok(next)
    }

    fn publish(&self, schemas: &SchemaStore, schema: &TableSchema) -> Result<()> {
        let conflict = || {
            Error::conflict(format!(
                "another job altered table {} meanwhile; try again",
                self.name()
            ))
        };
        schemas.create(schema)?.then_some(()).ok_or_else(conflict)
    }

    fn content(&self) -> Result<TableContent> {
        if SnapshotStore::new(self.storage.clone()).latest()?.is_none() {
            return Ok(TableContent::default());
        }
        let found = self.open().and_then(|table| {
            table.store().with_latest_files(|_, live| Ok(live.content(table.kind())))
        });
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
