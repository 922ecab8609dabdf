//! What keeps two processes from creating the same file, beside the store's own conditional put.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use alluvium_core::Result;

use super::Storage;

/// Excludes other processes, as a catalog's lock does.
pub trait Lock: Debug + Send + Sync {
    /// Waits for the lock. It is held until the result is dropped.
    fn acquire(&self) -> Result<Box<dyn Lease>>;
}

/// A lock that is held. It passes to others if its holder is silent for too long.
pub trait Lease: Send {
    /// Extends the lease. It fails if the lock may have passed to another.
    fn renew(&mut self) -> Result<()>;

    /// How often that is due.
    fn renewal_interval(&self) -> Duration;
}

#[derive(Debug, Clone)]
pub(super) enum Exclusion {
    /// The store has to enforce conditional puts.
    Store,
    /// Other programs rely on the lock alone.
    Lock(Arc<dyn Lock>),
    /// The lock stands in for conditional puts that the store does not enforce.
    StoreOrLock(Arc<dyn Lock>),
    /// A server decides on commits, so a race for another file loses no rows.
    Server,
}

impl Storage {
    /// The same directory, where [`Self::create_if_absent`] takes the lock. So do its children.
    #[must_use]
    pub fn under_lock(self, lock: Arc<dyn Lock>) -> Self {
        Self { exclusion: Exclusion::Lock(lock), ..self }
    }

    /// Like [`Self::under_lock`], but only on a store that does not enforce conditional puts.
    #[must_use]
    pub fn with_spare_lock(self, lock: Arc<dyn Lock>) -> Self {
        Self { exclusion: Exclusion::StoreOrLock(lock), ..self }
    }

    /// The same directory, of a table whose commits a server takes. Any store will do for that.
    #[must_use]
    pub fn under_server(self) -> Self {
        Self { exclusion: Exclusion::Server, ..self }
    }
}

/// Keeps a lease while the work lasts, which is long during an outage of the store.
pub(super) fn while_renewing<T>(lease: &mut dyn Lease, work: impl FnOnce() -> T) -> T {
    let (working, has_ended) = crossbeam_channel::bounded::<()>(0);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let interval = lease.renewal_interval();
            while has_ended.recv_timeout(interval).is_err_and(|own| own.is_timeout())
                && lease.renew().is_ok()
            {}
        });
        let _working = working;
        work()
    })
}
