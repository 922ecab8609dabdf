//! What a program takes from its surroundings: memory, threads, time, ids and storage.
//!
//! Nothing here knows of tables. Nothing is global either: a [`Context`] owns it all, and a test can
//! give one a clock and ids of its own.
//!
//! This crate is a part of `alluvium`, and its items may change in any release.

mod backoff;
mod clock;
mod context;
mod ids;
mod numbered_log;
mod spill;
mod storage;
mod versioned;

pub use backoff::{Backoff, RetryPolicy};
pub use clock::{Clock, millis_of};
pub use context::{
    BackgroundTask, CacheShare, Context, ContextBuilder, MemoryAccount, MemoryHolder, MemoryPlan,
    MemoryPool, Permit, StoreHealth,
};
pub use ids::Ids;
pub use numbered_log::{LogEntry, NumberedLog};
pub use spill::{SpillSpace, SpilledBytes, SpilledRun};
pub use storage::{
    DirectoryWatch, Lease, Lock, PendingWrite, ReadableFile, ReservableLock, Reservation, Storage,
    StoredFile, TokenSource, TrailingWrites, Upload, is_storage_option, unless,
};
pub use versioned::Versioned;
