//! `run` and `job`, on events in files.

mod edits;
mod routes;
mod schema_changes;
mod stops;
mod syntax;
#[cfg(feature = "sql")]
mod transforms;

use serde_json::Value;

use crate::support::Shell;

const RUN: &str = "run job.yaml";

/// Moves an event to another table of database `shop`.
fn of(table: &str, mut event: Value) -> Value {
    event["source"]["table"] = table.into();
    event
}

/// The parts of a job file that a test adds to the least that runs.
#[derive(Default)]
struct Job<'t> {
    source: &'t str,
    sink: &'t str,
    rules: &'t str,
    pipeline: &'t str,
}

impl Shell {
    /// Job `j` reads directory `in`, and its tables are keyed by `id`.
    fn save_job(&self, job: Job) -> &Self {
        let indented = |text: &str| String::from_iter(text.lines().map(|own| format!("  {own}\n")));
        let format = if job.source.contains("format:") { "" } else { "format: debezium-json\n" };
        let text = format!(
            "source:\n{}sink:\n{}{}\npipeline:\n{}",
            indented(&format!("type: files\npath: in\nprimary-key: id\n{format}{}", job.source)),
            indented(&format!("type: paimon\n{}", job.sink)),
            job.rules,
            indented(&format!("name: j\n{}", job.pipeline)),
        );
        self.save("job.yaml", text)
    }

    fn save_rules(&self, rules: &str) -> &Self {
        self.save_job(Job { rules, ..Job::default() })
    }

    /// One transform of `shop.item`, with a key on each line.
    fn save_transform(&self, keys: &str) -> &Self {
        self.save_rules(&transform(keys))
    }

    /// Adds a file to the job's input.
    fn send(&self, events: impl IntoIterator<Item = Value>) -> &Self {
        let count = std::fs::read_dir(self.path("in")).map_or(0, Iterator::count);
        self.save_events(&format!("in/{count:03}.json"), events)
    }

    /// As `shop.a=running shop.b=stopped`.
    fn states(&self) -> String {
        let job = self.json("job show j --json");
        let state = |own: &Value| format!("{}={}", own["table"], own["state"]).replace('"', "");
        Vec::from_iter(job["tables"].as_array().unwrap().iter().map(state)).join(" ")
    }
}

fn transform(keys: &str) -> String {
    let keys = String::from_iter(keys.lines().map(|own| format!("    {}\n", own.trim())));
    format!("transform:\n  - source-table: shop.item\n{keys}")
}
