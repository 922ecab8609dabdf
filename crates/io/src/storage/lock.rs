//! What keeps two processes from creating the same file, beside the store's own conditional put.

use std::fmt::{Debug, Formatter};
use std::sync::{Arc, Weak};
use std::time::Duration;

use alluvium_core::{Error, Result};
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};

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

/// `None` once it is lost.
type SharedLease = Option<Box<dyn Lease>>;

/// A lock that can be taken ahead of the files that need it. They then share one lease, in turns.
pub struct ReservableLock {
    lock: Arc<dyn Lock>,
    reserved: Mutex<Weak<Mutex<SharedLease>>>,
}

/// Keeps other processes from a lock until it is dropped, or its lease has ended.
pub struct Reservation {
    _lease: Arc<Mutex<SharedLease>>,
}

/// One file's use of a reserved lease.
struct Turn(ArcMutexGuard<RawMutex, SharedLease>);

impl ReservableLock {
    /// The storages that are given the result share its reservations.
    pub fn new(lock: Arc<dyn Lock>) -> Arc<Self> {
        Arc::new(Self { lock, reserved: Mutex::default() })
    }

    fn reserve(&self) -> Result<Reservation> {
        if let Some(lease) = self.reserved.lock().upgrade() {
            return Ok(Reservation { _lease: lease });
        }
        let lease = Arc::new(Mutex::new(Some(self.lock.acquire()?)));
        *self.reserved.lock() = Arc::downgrade(&lease);
        Ok(Reservation { _lease: lease })
    }

    pub(super) fn acquire(&self) -> Result<Box<dyn Lease>> {
        let reserved = self.reserved.lock().upgrade();
        if let Some(mut lease) = reserved.map(|own| own.lock_arc()) {
            if lease.as_mut().is_some_and(|own| own.renew().is_ok()) {
                return Ok(Box::new(Turn(lease)));
            }
            // The server may still have it, and would make this process wait for itself.
            *lease = None;
        }
        self.lock.acquire()
    }
}

impl Debug for ReservableLock {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        self.lock.fmt(f)
    }
}

impl Debug for Reservation {
    fn fmt(&self, f: &mut Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reservation").finish_non_exhaustive()
    }
}

impl Lease for Turn {
    fn renew(&mut self) -> Result<()> {
        self.0.as_mut().ok_or_else(|| Error::conflict("the lock is lost"))?.renew()
    }

    fn renewal_interval(&self) -> Duration {
        self.0.as_ref().map_or(Duration::MAX, |own| own.renewal_interval())
    }
}

#[derive(Debug, Clone)]
pub(super) enum Exclusion {
    /// The store has to enforce conditional puts.
    Store,
    /// Other programs rely on the lock alone.
    Lock(Arc<ReservableLock>),
    /// The lock stands in for conditional puts that the store does not enforce.
    StoreOrLock(Arc<ReservableLock>),
    /// A server decides on commits, so a race for another file loses no rows.
    Server,
}

impl Storage {
    /// The same directory, where [`Self::create_if_absent`] takes the lock. So do its children.
    #[must_use]
    pub fn under_lock(self, lock: Arc<ReservableLock>) -> Self {
        Self { exclusion: Exclusion::Lock(lock), ..self }
    }

    /// Like [`Self::under_lock`], but only on a store that does not enforce conditional puts.
    #[must_use]
    pub fn with_spare_lock(self, lock: Arc<ReservableLock>) -> Self {
        Self { exclusion: Exclusion::StoreOrLock(lock), ..self }
    }

    /// Takes the lock now, if it is [under](Self::under_lock) one.
    pub fn reserve_lock(&self) -> Result<Option<Reservation>> {
        match &self.exclusion {
            // The probe must not prolong the lock.
            Exclusion::Lock(lock) => {
                self.enforces_creation().and_then(|_| lock.reserve()).map(Some)
            }
            _ => Ok(None),
        }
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
