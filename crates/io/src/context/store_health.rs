//! How the stores of a process are doing, as its metrics tell it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Counts failed requests, and times the wait for an object store.
#[derive(Debug, Default)]
pub struct StoreHealth(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    error_count: u64,
    /// The requests that are under way.
    open_count: usize,
    /// The start of the first request since the last answer.
    waiting_since: Option<Instant>,
    is_failing: bool,
}

/// A request, until it is answered, fails or is given up.
#[derive(Debug)]
pub(crate) struct OpenRequest<'h>(&'h StoreHealth);

#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "only object stores are timed"))]
impl StoreHealth {
    /// The failures so far, also those that a retry has mended.
    pub fn error_count(&self) -> u64 {
        self.0.lock().error_count
    }

    /// For how long requests have gone without a good answer. It is zero while none is waiting.
    pub fn wait_time(&self) -> Duration {
        self.0.lock().waiting_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    pub(crate) fn note_error(&self) {
        self.0.lock().error_count += 1;
    }

    pub(crate) fn start_request(&self) -> OpenRequest<'_> {
        let mut state = self.0.lock();
        state.open_count += 1;
        state.waiting_since.get_or_insert_with(Instant::now);
        OpenRequest(self)
    }
}

#[cfg_attr(not(feature = "cloud"), expect(dead_code, reason = "only object stores are timed"))]
impl OpenRequest<'_> {
    pub(crate) fn end(self, has_failed: bool) {
        let mut state = self.0.0.lock();
        state.is_failing = has_failed;
        if has_failed {
            state.error_count += 1;
        } else {
            state.waiting_since = Some(Instant::now());
        }
    }
}

impl Drop for OpenRequest<'_> {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.open_count -= 1;
        if state.open_count == 0 && !state.is_failing {
            state.waiting_since = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_lasts_through_retries_and_ends_with_an_answer() {
        let health = StoreHealth::default();
        let since = || health.0.lock().waiting_since;
        health.start_request().end(true);
        let first = since().unwrap();
        health.start_request().end(true);
        assert_eq!((since(), health.error_count()), (Some(first), 2));
        health.start_request().end(false);
        assert_eq!(since(), None);
    }
}
