//! Tells the log that a job has read from another that uses the same positions.
//!
//! A server that is restored from a copy of its files keeps its identity, and writes other transactions
//! under the LSNs or GTIDs that it has lost. So does one whose log is reset. A position therefore comes
//! with a *landmark*: a fact of the log at that place, which another history would not share.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Point, Position};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Landmark {
    /// PostgreSQL sends no transaction from `since` up to the position. With a time, one ends at `since`.
    Commit { since: u64, time_millis: Option<i64> },
    /// MySQL's file has this length at least, and no later one has a transaction of the position.
    File { file: Arc<LogFile>, length: u64, transaction: Option<DatedGtid> },
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogFile {
    pub server: String,
    pub name: String,
    pub created_seconds: u32,
}

/// One of MariaDB's transactions. Unrelated servers have the same GTIDs, but only a replica also has
/// the time of a transaction's first statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DatedGtid {
    pub domain: u32,
    pub server: u32,
    pub number: u64,
    pub seconds: u32,
}

/// The transactions that a job's rows may stem from. Jobs store it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct History {
    pub end: Point,
    /// The latest of its positions that has a landmark.
    pub marked: Position,
}

impl History {
    pub(crate) fn up_to(position: &Position) -> Self {
        Self { end: position.point.clone(), marked: position.clone() }
    }

    pub(crate) fn add(&mut self, position: &Position) {
        self.end.add(&position.point);
        let Some(mut landmark) = position.landmark.clone() else { return };
        if !position.point.covers(&self.marked.point) {
            return;
        }
        // What the new landmark does not know, the old one may.
        match (&mut landmark, &self.marked.landmark) {
            (&mut Landmark::Commit { since, time_millis: None }, Some(old))
                if self.marked.point.covers(&Point::Lsn(since)) =>
            {
                landmark = old.clone();
            }
            (Landmark::File { transaction, .. }, Some(Landmark::File { transaction: old, .. })) => {
                *transaction = transaction.or(*old);
            }
            _ => {}
        }
        self.marked = Position { landmark: Some(landmark), ..position.point.clone().into() };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(lsn: u64, since: u64, time_millis: Option<i64>) -> Position {
        Position {
            landmark: Some(Landmark::Commit { since, time_millis }),
            ..Point::Lsn(lsn).into()
        }
    }

    #[test]
    fn a_history_keeps_its_last_commit_until_a_later_one_comes() {
        let mut history = History::up_to(&at(20, 10, Some(7)));
        history.add(&at(15, 5, Some(6)));
        history.add(&at(30, 18, None));
        history.add(&Point::Lsn(35).into());
        assert_eq!(history, History { end: Point::Lsn(35), marked: at(30, 10, Some(7)) });
        history.add(&at(40, 38, Some(8)));
        assert_eq!(history, History::up_to(&at(40, 38, Some(8))));
    }
}
