use alluvium::{Error, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Calls `wind_down` at the first SIGINT or SIGTERM. A second one ends the process at once,
/// which is safe for the table and at worst leaves files that no snapshot names.
pub(crate) fn on_interrupt(wind_down: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::io)?;
    let wait = move || {
        let mut arrivals = signals.forever();
        arrivals.next();
        wind_down();
        arrivals.next();
        std::process::exit(1);
    };
    std::thread::Builder::new().name("signals".into()).spawn(wait).map(drop).map_err(Error::io)
}
