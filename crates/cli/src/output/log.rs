//! Log lines and notes on standard error, as text or as JSON.

use std::fmt::Debug;
use std::io::{self, Write};
use std::sync::OnceLock;

use alluvium_connectors::JOB_LOG;
use alluvium_text::{printable, printable_json};
use serde_json::{Map, Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use super::progress;
use super::spelling::{about_table, with_flags};
use crate::arguments::LogFormat;

static FORMAT: OnceLock<LogFormat> = OnceLock::new();
/// The table of a command that has only one. It is that of each line which names no other.
static TABLE: OnceLock<String> = OnceLock::new();

struct Lines {
    shows_threads: bool,
}

#[derive(Default)]
struct Fields(Map<String, Value>);

/// A long job tells of its commits and tables even without `-v`.
pub(crate) fn start(verbosity: u8, format: LogFormat, is_long: bool) {
    _ = FORMAT.set(format);
    let level = [Level::WARN, Level::INFO, Level::DEBUG][usize::from(verbosity.min(2))];
    let job_level = if is_long { level.max(Level::INFO) } else { level };
    let filter = Targets::new().with_default(level).with_target(JOB_LOG, job_level);
    tracing_subscriber::registry().with(filter).with(Lines { shows_threads: verbosity > 0 }).init();
}

pub(crate) fn set_table(name: &str) {
    _ = TABLE.set(name.to_owned());
}

pub(super) fn is_json() -> bool {
    FORMAT.get() == Some(&LogFormat::Json)
}

/// As text, a note is for the person at the terminal, and has no time.
pub(super) fn note(level: Level, label: &str, text: &str) {
    if !is_json() {
        return write(&printable(&format!("{label}{}", with_flags(text))));
    }
    write_event(level, Map::from_iter([("message".to_owned(), text.into())]));
}

fn write_event(level: Level, mut fields: Map<String, Value>) {
    #[expect(clippy::disallowed_methods, reason = "a log has the real time")]
    let time = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
    let mut take = |name| fields.shift_remove(name).map(|value| plain(&value));
    let table = take("table").or(TABLE.get().cloned());
    let message = take("message").unwrap_or_default();
    let message =
        table.as_ref().map_or_else(|| with_flags(&message), |own| about_table(&message, own));
    if is_json() {
        let mut line =
            json!({"time": time, "level": level.as_str(), "table": table, "message": message});
        for (name, value) in fields {
            line[name] = value;
        }
        return write(&printable_json(&line.to_string()));
    }
    let table = table.map(|name| format!("table {name}: ")).unwrap_or_default();
    let details =
        String::from_iter(fields.iter().map(|(name, value)| format!(" {name}={}", plain(value))));
    write(&printable(&format!("{time} {level:>5} {table}{message}{details}")));
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn write(line: &str) {
    // There is nowhere left to report that standard error has failed.
    progress::above_bars(|| _ = io::stderr().write_all(format!("{line}\n").as_bytes()));
}

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if let Some(name) = std::thread::current().name().filter(|_| self.shows_threads) {
            fields.0.insert("thread".into(), name.into());
        }
        write_event(*event.metadata().level(), fields.0);
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.0.insert(field.name().into(), format!("{value:?}").into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }
}
