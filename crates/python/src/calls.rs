//! Blocking calls that release the GIL and notice Ctrl-C.
//!
//! Python runs signal handlers only on its main thread, and only when asked. So the work gets a
//! thread of its own, and the caller stays free to ask.

use std::time::Duration;

use alluvium::{Error, ErrorKind, Result};
use alluvium_core::catch_panic;
use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::logging;

pub(crate) const SIGNAL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

/// Work that is under way. It goes on if this is dropped.
#[derive(Debug)]
pub(crate) struct Call<T>(Receiver<Result<T>>);

impl<T: Send + 'static> Call<T> {
    pub(crate) fn start(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (sender, result) = bounded(1);
        std::thread::Builder::new()
            .name("alluvium".into())
            .spawn(move || drop(sender.send(catch_panic(ErrorKind::Internal, work))))
            .map_err(Error::io)?;
        Ok(Self(result))
    }

    /// The outer error is a signal handler's.
    pub(crate) fn wait(&self, py: Python<'_>) -> PyResult<Result<T>> {
        loop {
            let received = py.detach(|| self.0.recv_timeout(SIGNAL_CHECK_INTERVAL));
            logging::forward(py)?;
            match received {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Ok(Err(Error::invalid_argument("the work has ended already")));
                }
            }
        }
    }
}

/// Work that changes no table. An interrupt does not wait for it, so a silent store cannot hold the
/// program.
pub(crate) fn read<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    read_or_stop(py, || (), work)
}

pub(crate) fn read_or_stop<T: Send + 'static>(
    py: Python<'_>,
    stop: impl FnOnce(),
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    Call::start(work).or_raise(py)?.wait(py).inspect_err(|_| stop())?.or_raise(py)
}

/// Work that may change a table. An interrupt waits for it to end, so that nothing changes after
/// the exception. A second interrupt gives up on that.
pub(crate) fn write<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    write_or_stop(py, || (), work)
}

pub(crate) fn write_or_stop<T: Send + 'static>(
    py: Python<'_>,
    stop: impl FnOnce(),
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let call = Call::start(work).or_raise(py)?;
    let interrupt = match call.wait(py) {
        Ok(result) => return result.or_raise(py),
        Err(interrupt) => interrupt,
    };
    stop();
    if call.wait(py)?.is_ok() {
        interrupt.add_note(py, "Alluvium had completed the call")?;
    }
    Err(interrupt)
}
