//! Shows how a command is getting on: as bars on a terminal, and as metrics.

use std::sync::LazyLock;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use alluvium::Result;
use alluvium_connectors::{Monitor, TableFigures, TableState};
use alluvium_text::printable;
use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressStyle};

use super::log;
use super::terminal::{self, counted};

const REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const MAX_SHOWN_TABLE_COUNT: usize = 12;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Takes the bars away while a line is written, which they would otherwise cut up.
pub(super) fn above_bars(write: impl FnOnce()) {
    if BARS.is_hidden() { write() } else { BARS.suspend(write) }
}

pub(crate) fn serve_metrics(monitor: &Monitor, address: Option<&str>) -> Result<()> {
    if let Some(address) = address {
        terminal::note(&format!("Metrics are at http://{}/metrics", monitor.serve(address)?));
    }
    Ok(())
}

/// Runs `work` under a bar, or a spinner if there is no total. `status` gives the position and
/// the text. Nothing is drawn unless standard error is a terminal.
pub(crate) fn with_bar<T>(
    is_wanted: bool,
    total: Option<u64>,
    status: impl Fn() -> (u64, String) + Send,
    work: impl FnOnce() -> T,
) -> T {
    if !is_wanted || BARS.is_hidden() || log::is_json() {
        return work();
    }
    let (bar, template) = match total {
        Some(total) => {
            (ProgressBar::new(total), "{spinner} [{bar:30}] {percent:>3}% {elapsed}  {msg}")
        }
        None => (ProgressBar::new_spinner(), "{spinner} {elapsed}  {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = BARS.add(bar.with_style(style.progress_chars("=> ")));
    std::thread::scope(|scope| {
        let (_working, finished) = channel::<()>();
        scope.spawn(move || {
            while finished.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let (position, text) = status();
                bar.set_position(position);
                bar.set_message(text);
                bar.tick();
            }
            bar.finish_and_clear();
            BARS.remove(&bar);
        });
        work()
    })
}

/// Runs `work` under a line for each table. Of many, those that need attention or have just committed
/// are shown.
pub(crate) fn with_tables<T>(is_wanted: bool, monitor: &Monitor, work: impl FnOnce() -> T) -> T {
    with_bar(is_wanted, None, || (0, table_lines(monitor.tables())), work)
}

fn table_lines(mut tables: Vec<(String, TableFigures)>) -> String {
    let row_count = tables.iter().map(|(_, own)| own.row_count).sum();
    let mut text =
        format!("{} in {}", counted(row_count, "row"), counted(tables.len() as u64, "table"));
    tables.sort_by_key(|(_, own)| {
        (own.state == TableState::Running, std::cmp::Reverse(own.commit_millis))
    });
    let hidden_count = tables.split_off(tables.len().min(MAX_SHOWN_TABLE_COUNT)).len();
    tables.sort_by(|a, b| a.0.cmp(&b.0));
    let width = tables.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    for (name, own) in tables {
        text += &format!(
            "\n  {:<width$}  {:<11} {:>13} rows  {}",
            printable(&name),
            own.state.name(),
            HumanCount(own.row_count).to_string(),
            counted(own.commit_count, "commit")
        );
        if let Some([count, expected_count]) = own.copied_row_counts {
            text += &format!(
                "  read {} of about {}",
                HumanCount(count),
                HumanCount(expected_count.max(count))
            );
        }
    }
    if hidden_count > 0 {
        text += &format!("\n  and {hidden_count} more");
    }
    text
}
