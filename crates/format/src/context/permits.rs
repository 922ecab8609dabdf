use parking_lot::{Condvar, Mutex};

/// A counting semaphore.
#[derive(Debug)]
pub(super) struct Permits {
    free_count: Mutex<usize>,
    freed: Condvar,
}

pub(super) struct Permit<'a>(&'a Permits);

impl Permits {
    pub(super) fn new(count: usize) -> Self {
        Self { free_count: Mutex::new(count), freed: Condvar::new() }
    }

    pub(super) fn acquire(&self) -> Permit<'_> {
        let mut free_count = self.free_count.lock();
        self.freed.wait_while(&mut free_count, |count| *count == 0);
        *free_count -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free_count.lock() += 1;
        self.0.freed.notify_one();
    }
}
