//! What a message means because of those before it in its sequence, which is a partition or all files.
//!
//! Debezium writes a delete as an event and a tombstone, and a change of key as those two and an
//! insert. Such a tombstone says nothing new, and must not delete a row that has taken the key. Any
//! other is all that compaction has left of its delete.
//!
//! After a crash, a connector sends its last transactions again. Their inserts then meet their own
//! rows in the table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

use crate::cdc::event::{Change, ChangeEvent};
use crate::cdc::transport::Message;

/// By sequence, what its messages so far have left. A job stores it with its position.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::cdc) struct Sequences(BTreeMap<String, Sequence>);

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(in crate::cdc) struct Sequence {
    /// The last event, if that is a delete.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_delete: Option<LastDelete>,
    /// The insert that is latest in the source's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest_insert: Option<LogPlace>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastDelete {
    key_hash: u64,
    transaction: Option<u64>,
    log_position: Option<u64>,
}

/// Transactions come in the order of their commits, and each one's changes in that of the log.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogPlace {
    time_millis: i64,
    log_position: u64,
}

impl Sequences {
    pub(in crate::cdc) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Completes an event. Returns what [`Self::note`] is to hear once the event is taken.
    #[inline]
    pub(in crate::cdc) fn explain(&self, message: &Message, event: &mut ChangeEvent) -> Sequence {
        let mut sequence = self.0.get(message.input.sequence()).copied().unwrap_or_default();
        sequence.explain_after_delete(message, event);
        sequence.explain_insert(event);
        sequence
    }

    #[inline]
    pub(in crate::cdc) fn note(&mut self, message: &Message, sequence: Sequence) {
        let name = message.input.sequence();
        if sequence == Sequence::default() {
            self.0.remove(name);
        } else if let Some(known) = self.0.get_mut(name) {
            *known = sequence;
        } else {
            self.0.insert(name.to_owned(), sequence);
        }
    }
}

impl Sequence {
    fn explain_after_delete(&mut self, message: &Message, event: &mut ChangeEvent) {
        let key_hash = || XxHash64::oneshot(0, message.key);
        self.last_delete = match (event.changes.first(), self.last_delete) {
            (Some(Change::Delete(_)), _) => Some(LastDelete {
                key_hash: key_hash(),
                transaction: event.transaction,
                log_position: event.log_position,
            }),
            (Some(Change::Tombstone(_)), Some(last)) if last.key_hash == key_hash() => {
                event.changes.clear();
                Some(last)
            }
            (Some(Change::Insert(_)), Some(last)) => {
                event.is_move |= last.transaction == event.transaction
                    && last.log_position == event.log_position;
                None
            }
            (None, last) => last,
            _ => None,
        };
    }

    fn explain_insert(&mut self, event: &mut ChangeEvent) {
        let (Some(Change::Insert(_)), Some(time_millis), Some(log_position)) =
            (event.changes.first(), event.time_millis, event.log_position)
        else {
            return;
        };
        let place = Some(LogPlace { time_millis, log_position });
        event.is_repeated = place <= self.latest_insert;
        if !event.is_repeated {
            self.latest_insert = place;
        }
    }
}
