//! Keeps tables equal to those of a database: a copy of each first, and then the database's log.
//!
//! One *follower* reads the log and writes the running tables. Beside it, *copiers* load the tables
//! that are new, or whose rows have changed in a way that the log does not tell. The follower then
//! goes back to where such a copy stands, and the other tables pass over what they have:
//!
//! ```text
//! log        ──────1────2────3────4────5────6────7──▶
//! follower   a, b ───────────────────────┐ ┌─ a, b, c ──▶
//! copier           └── copies c at 1 ──┐ └─┘ back to 4
//!                   catches up to 4 ───┘
//! ```
//!
//! The server may discard its log only up to the earliest of these. A stopped table holds nothing
//! back, as it is copied again after its repair.
//!
//! | A table is | Written by | Until |
//! |---|---|---|
//! | Waiting | nobody | a copier takes it |
//! | Copying | a copier, in place if it is new and otherwise in a draft | its rows are those of one moment |
//! | Loaded | a copier | it is near the follower |
//! | Following | the follower | it needs a new copy, fails, or loses its source |
//! | Stopped, Removed | nobody | it is tried again, or its source is back |

mod applier;
mod catch_up;
mod check;
mod chunks;
mod columns;
mod comparison;
mod copier;
mod drift;
mod follower;
mod inspect;
mod job;
mod job_record;
mod positions;
mod records;
mod reshaping;
mod scan;
mod schedule;
mod setup;
mod supervisor;
mod survey;
mod tables;
mod target;

pub use comparison::DatabaseSide;
pub(crate) use inspect::StoredMirror;
pub use job::DatabaseOptions;
pub(crate) use job::{MirrorJob, StartMode};
pub(crate) use supervisor::run;

use alluvium_core::Error;

/// Why a table cannot take a transaction.
#[derive(Debug, Clone)]
enum Halt {
    /// Only a new copy would keep it equal, for this reason.
    Copy(String),
    Failure(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failure(error)
    }
}
