//! With a key, a change is a newer record.

use alluvium::Table;
use alluvium_core::options::ChangelogProducer;
use alluvium_core::{Result, RowKind};
use arrow::compute::interleave_record_batch;

use super::changes::Changes;
use super::clause::Action;
use super::reinsertion::ReinsertionGuard;
use super::rules::Rules;
use crate::write::feed::Outlet;

pub(super) struct RecordMaker {
    rules: Rules,
    guard: Option<ReinsertionGuard>,
    /// The records are the changelog, whose readers need the row from before an update.
    writes_before: bool,
}

impl RecordMaker {
    pub(super) fn new(table: &Table, rules: Rules, guard: Option<ReinsertionGuard>) -> Self {
        let options = table.store().options();
        Self {
            rules,
            guard,
            writes_before: options.changelog.producer == ChangelogProducer::Input
                && options.merge.engine.rules().is_none(),
        }
    }

    pub(super) fn apply(&mut self, changes: &Changes, outlet: &Outlet) -> Result<()> {
        let deleted =
            self.rules.tombstones(changes.with_action(Action::Delete, &changes.stored)?)?;
        self.guard.iter_mut().try_for_each(|guard| guard.note_deleted(&deleted))?;
        outlet.send(deleted.clone(), Some(vec![RowKind::Delete; deleted.num_rows()]))?;
        let Some(new) = &changes.new else { return Ok(()) };
        let before = changes.with_action(Action::Update, &changes.stored)?;
        let after = self.rules.updates(&before, changes.with_action(Action::Update, new)?)?;
        let row_count = after.num_rows();
        if self.writes_before {
            let picks: Vec<_> = (0..row_count).flat_map(|row| [(0, row), (1, row)]).collect();
            let kinds = [RowKind::UpdateBefore, RowKind::UpdateAfter].repeat(row_count);
            outlet.send(interleave_record_batch(&[&before, &after], &picks)?, Some(kinds))?;
        } else {
            outlet.send(after, Some(vec![RowKind::UpdateAfter; row_count]))?;
        }
        let inserted = changes.with_action(Action::Insert, new)?;
        self.guard.iter().try_for_each(|guard| guard.check_inserted(&inserted))?;
        outlet.send(inserted, None)
    }
}
