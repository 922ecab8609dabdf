//! A part of a query whose rows are kept in a Paimon table of their own, and its refresh.
//!
//! It records its own position, so it is right whatever becomes of the commit above it.

use std::sync::Arc;

use alluvium::Table;
use alluvium_connectors::QueryPosition;
use alluvium_core::Result;

use super::arrivals::Arrivals;
use super::grouping::Grouping;
use super::refresh::{Input, Refresh, Round};
use super::state_table::StateTable;
use super::winners::Winners;
use crate::error::own;
use crate::plan::Runner;

#[derive(Debug)]
pub(super) struct State {
    pub name: String,
    /// Tells its plan from any other.
    pub plan_id: String,
    pub content: Content,
    pub inputs: Vec<Input>,
    pub rows: StateTable,
    /// One for changes, and one for whole tables.
    pub runners: [Runner; 2],
}

#[derive(Debug)]
pub(super) enum Content {
    Groups(Arc<Grouping>),
    Winners(Winners),
    Arrivals(Arrivals),
}

impl State {
    pub(super) fn table(&self) -> &Table {
        &self.rows.output.table
    }

    pub(super) fn position(&self) -> Option<&QueryPosition> {
        self.rows.output.position.as_ref()
    }

    /// Whether it has never committed rows which cannot be computed again.
    pub(super) fn lacks_arrivals(&self) -> bool {
        matches!(self.content, Content::Arrivals(_)) && self.position().is_none()
    }

    pub(super) fn finish(self) -> Result<()> {
        self.rows.output.finish().map(drop)
    }

    /// Says whether it has committed.
    pub(super) fn refresh(&mut self, round: &mut Round, basis: &str) -> Result<bool> {
        let basis = format!("{basis} {}", self.plan_id);
        let recorded = self.position().filter(|own| own.basis == basis);
        let refresh = Refresh::new(&self.runners[0], &self.inputs, recorded, round)?;
        if refresh.is_idle() {
            return Ok(false);
        }
        let mut position = QueryPosition::new(self.name.clone(), String::new());
        position.basis = basis;
        position.sources =
            self.inputs.iter().map(|own| round.position_of(&own.table)).collect::<Result<_>>()?;
        let refresh = refresh.with_table(self.table())?;
        round.forget(self.table());
        if refresh.is_incremental {
            let followed = match &self.content {
                Content::Groups(grouping) => grouping.follow(&refresh, &mut self.rows),
                Content::Winners(winners) => winners.follow(&refresh, &mut self.rows),
                Content::Arrivals(arrivals) => arrivals.follow(&refresh, &mut self.rows),
            };
            match followed {
                Ok(()) => return self.rows.output.commit(position).map(|()| true),
                Err(error) if Refresh::may_recompute_after(&error) => {
                    self.rows.output.abandon(&error);
                }
                Err(error) => return Err(error),
            }
        }
        match &self.content {
            Content::Groups(grouping) => {
                let groups = grouping.all_groups(&refresh).map_err(own)?;
                self.rows.overwrite(self.runners[1].rows(&groups)?, position)?;
            }
            Content::Winners(winners) => {
                let rows = winners.all(&refresh).map_err(own)?;
                self.rows.overwrite(self.runners[1].rows(&rows)?, position)?;
            }
            Content::Arrivals(arrivals) => {
                arrivals.compare_all(&refresh, &mut self.rows)?;
                self.rows.output.commit(position)?;
            }
        }
        Ok(true)
    }
}
