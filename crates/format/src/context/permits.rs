use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

/// A counting semaphore.
#[derive(Debug)]
pub(super) struct Permits {
    free_count: Mutex<usize>,
    freed: Condvar,
}

/// A share of the memory budget, taken until this is dropped.
#[derive(Debug)]
pub struct Permit(Arc<Permits>);

impl Permits {
    pub(super) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self { free_count: Mutex::new(count), freed: Condvar::new() })
    }

    pub(super) fn acquire(self: &Arc<Self>) -> Permit {
        let mut free_count = self.free_count.lock();
        self.freed.wait_while(&mut free_count, |count| *count == 0);
        *free_count -= 1;
        Permit(self.clone())
    }

    pub(super) fn try_acquire(self: &Arc<Self>) -> Option<Permit> {
        let mut free_count = self.free_count.lock();
        *free_count = free_count.checked_sub(1)?;
        Some(Permit(self.clone()))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.0.free_count.lock() += 1;
        self.0.freed.notify_one();
    }
}
