//! A running ingest's figures, over HTTP in Prometheus's text format.

use std::fmt::{Display, Write as _};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::Duration;

use alluvium::{BucketSummary, Context, Table};
use alluvium_core::{Error, Result};
use alluvium_runtime::JobControl;

use crate::InputProgress;

/// One request is served at a time, so a silent client may hold up the others this long.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REQUEST_SIZE_BYTES: u64 = 16 << 10;

#[derive(Debug)]
pub(crate) struct Metrics {
    pub control: JobControl,
    pub input: InputProgress,
    pub context: Context,
}

impl Metrics {
    /// Serves until the process ends.
    pub(crate) fn serve(self, address: &str) -> Result<SocketAddr> {
        let listener = TcpListener::bind(address).map_err(|error| {
            Error::invalid_argument(format!("--metrics-address {address}: {error}"))
        })?;
        let bound = listener.local_addr().map_err(Error::io)?;
        let run = move || {
            for client in listener.incoming() {
                if let Err(error) = client.and_then(|client| self.answer(&client)) {
                    tracing::debug!("a request for metrics failed: {error}");
                }
            }
        };
        std::thread::Builder::new().name("metrics".into()).spawn(run).map_err(Error::io)?;
        Ok(bound)
    }

    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
        client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
        let lines = BufReader::new(client.take(MAX_REQUEST_SIZE_BYTES)).lines();
        let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let request: Vec<_> = head.iter().take(1).flat_map(|line| line.split([' ', '?'])).collect();
        let (status, body) = match request[..] {
            ["GET", "/" | "/metrics", ..] => ("200 OK", self.text()),
            _ => ("404 Not Found", "Only GET /metrics is served.\n".into()),
        };
        let head = "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nConnection: close";
        let size = body.len();
        let answer = format!("HTTP/1.1 {status}\r\n{head}\r\nContent-Length: {size}\r\n\r\n{body}");
        client.write_all(answer.as_bytes())
    }

    fn text(&self) -> String {
        let (job, input, mut page) = (self.control.progress(), &self.input, Page::default());
        page.counter("rows_read_total", "Rows taken from the input", job.read_row_count);
        page.counter("rows_committed_total", "Rows in snapshots", job.committed_row_count);
        page.counter("dead_letters_total", "Bad records set aside", input.dead_letter_count());
        page.counter("commits_total", "Commits that published a snapshot", job.commit_count);
        page.family("commit_duration_seconds", "summary", "The time of those commits");
        page.sample("commit_duration_seconds_sum", job.commit_time.as_secs_f64());
        page.sample("commit_duration_seconds_count", job.commit_count);
        page.gauge("lag_messages", "Kafka's offsets that are not read yet", input.lag());
        let unread_bytes =
            input.total_bytes().map(|total| total.saturating_sub(input.read_bytes()));
        page.gauge("lag_bytes", "Bytes of input files that are not read yet", unread_bytes);
        page.family("sorted_runs", "gauge", "Sorted runs in the bucket that has the most");
        let tables = self.control.tables();
        for table in &tables {
            if let Some(count) = max_run_count(table) {
                page.sample(&of_table("sorted_runs", table), count);
            }
        }
        page.family("needs_new_copy", "gauge", "1 if the table differs from its source for good");
        for table in &tables {
            let needs_copy = table.need_of_new_copy().is_some();
            page.sample(&of_table("needs_new_copy", table), u8::from(needs_copy));
        }
        let resident = memory_stats::memory_stats().map(|stats| stats.physical_mem);
        page.gauge("memory_resident_bytes", "The process's resident memory", resident);
        let buffered = self.context.write_buffers().used_bytes();
        page.gauge("memory_write_buffer_bytes", "Memory of rows not yet flushed", Some(buffered));
        page.0
    }
}

fn of_table(family: &str, table: &Table) -> String {
    let name = table.name().replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!("{family}{{table=\"{name}\"}}")
}

fn max_run_count(table: &Table) -> Option<u64> {
    let summary = table.summary().inspect_err(|error| tracing::debug!("no sorted runs: {error}"));
    let buckets = summary.ok()?.into_iter().flat_map(|summary| summary.buckets);
    Some(buckets.map(|bucket| BucketSummary::sorted_run_count(&bucket)).max().unwrap_or(0))
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        _ = writeln!(self.0, "# HELP alluvium_{name} {help}.\n# TYPE alluvium_{name} {kind}");
    }

    fn sample(&mut self, name: &str, value: impl Display) {
        _ = writeln!(self.0, "alluvium_{name} {value}");
    }

    fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.family(name, "counter", help);
        self.sample(name, value);
    }

    fn gauge(&mut self, name: &str, help: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.family(name, "gauge", help);
            self.sample(name, value);
        }
    }
}
