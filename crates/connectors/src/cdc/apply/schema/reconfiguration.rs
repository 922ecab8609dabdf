//! Makes the changes that a segment has asked for, and opens the tables for its rows.

use alluvium::{Alteration, Table};
use alluvium_core::{Error, ErrorKind, Result};
use alluvium_runtime::TableOpener;

use super::alteration::{TableEdit, definition, fill_added_columns};
use super::changes::SchemaChanges;
use crate::cdc::apply::Targets;
use crate::cdc::apply::table_position::TablePosition;
use crate::cdc::apply::target::{Gap, Target};
use crate::cdc::rules::TablePolicy;

impl Targets {
    /// The targets that are new to the job, or have just been altered.
    pub(in crate::cdc) fn unopened(&self) -> Vec<usize> {
        (0..self.list.len()).filter(|&index| self.list[index].awaits_opening()).collect()
    }

    pub(in crate::cdc) fn open(
        &mut self,
        index: usize,
        opener: &mut dyn TableOpener,
    ) -> Result<()> {
        let target = &mut self.list[index];
        let Some(table) = &target.table else { return Ok(()) };
        let position = opener.open(table)?.filter(|_| self.has_table_positions);
        target.is_open = true;
        let Some(position) = position else { return Ok(()) };
        let position = TablePosition::parse(&position)
            .map_err(|error| error.context(format!("table {}", table.name())))?;
        target.ordinals = position.ordinals;
        // Its rows are the job's own, which is reading the topic's start a second time.
        target.gap.take_if(|gap| *gap == Gap::FirstTombstones);
        self.doubled.insert(table.name().to_owned(), position.doubled_keys);
        Ok(())
    }

    /// Creates or alters a table, and returns it if it is to be emptied. What another job has done to
    /// it meanwhile is taken up instead, and may leave nothing to change.
    pub(in crate::cdc) fn change(
        &mut self,
        index: usize,
        changes: SchemaChanges,
    ) -> Result<Option<Table>> {
        let location = self.list[index].location.clone();
        self.list[index].is_open = false;
        changes.refusal.clone().map_or(Ok(()), |error| Err(error.of_table(location.name())))?;
        let truncation = changes.truncation;
        let changed = self.changed(&self.list[index], changes);
        let changed = changed.map_err(|error| {
            error.context(format!("table {}", location.name())).of_table(location.name())
        })?;
        if truncation.is_some() {
            tracing::warn!(table = location.name(), "it is emptied, as its source was");
        }
        let target = &mut self.list[index];
        // A new table is marked only after it is created.
        let gap = target.gap.filter(|_| !changed.needs_new_copy);
        *target = Target { is_shared: target.is_shared, gap, truncated_at: truncation, ..changed };
        Ok(target.table.clone().filter(|_| truncation.is_some()))
    }

    fn changed(&self, target: &Target, changes: SchemaChanges) -> Result<Target> {
        let schema_id = |table: &Option<Table>| table.as_ref().map(|table| table.schema().id);
        let latest = target.location.find()?;
        if schema_id(&latest) != schema_id(&target.table) {
            return self.with_table(target, &target.location.open()?);
        }
        let Some(table) = latest else { return self.create(target, changes) };
        let is_truncation = changes.truncates();
        let TablePolicy { spec, options, .. } = &*target.policy;
        let altered = self.alter(target, &TableEdit::plan(target, &table, spec, changes)?)?;
        let filled = match fill_added_columns(&altered, options, &*self.conventions)? {
            Some(alteration) => self.alter(target, &alteration)?,
            None => altered,
        };
        if schema_id(&filled.table) == schema_id(&target.table) && !is_truncation {
            return Err(Error::internal("an alteration for new messages changed nothing"));
        }
        Ok(filled)
    }

    fn create(&self, target: &Target, changes: SchemaChanges) -> Result<Target> {
        let source_key = changes.facts.as_ref().and_then(|facts| facts.key.clone());
        let has_plain_rows = self.conventions.has_plain_rows();
        let key = target.policy.key_of_new_table(source_key.as_deref(), has_plain_rows)?;
        let definition = definition(changes, key, &target.policy.spec, has_plain_rows)?;
        let created = self.with_table(target, &target.location.stage(definition)?)?;
        self.progress.add_created_table(target.location.name());
        Ok(created)
    }

    fn alter(&self, target: &Target, alteration: &Alteration) -> Result<Target> {
        match target.location.alter(alteration) {
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                Err(error.with_kind(ErrorKind::InvalidInput))
            }
            Err(error) if error.kind() != ErrorKind::Conflict => Err(error),
            _ => self.with_table(target, &target.location.open()?),
        }
    }
}
