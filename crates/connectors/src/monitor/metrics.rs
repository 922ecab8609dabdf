//! A monitor's figures, as Prometheus's metrics.

use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};

use super::{Figures, Monitor, SourceFigures, TableFigures, TableState};

type Labels<'l> = Vec<(&'static str, &'l str)>;

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Monitor {
    pub(super) fn families(&self) -> Vec<MetricFamily> {
        let context = &self.0.context;
        let mut all = Families::default();
        let figures = self.0.figures.lock();
        all.add_totals(&figures);
        all.add_source(&figures);
        all.add_tables(&figures, context.clock().now_millis());
        drop(figures);

        let store = context.store_health();
        let help = "Requests to the store that failed, also if a retry then succeeded";
        all.counter("store_errors_total", help, [(vec![], store.error_count())]);
        let help = "For how long requests to an object store have gone without a good answer";
        all.gauge("store_wait_seconds", help, [(vec![], store.wait_time().as_secs_f64())]);
        let resident = memory_stats::memory_stats().map(|own| (vec![], own.physical_mem as f64));
        all.gauge("memory_resident_bytes", "The process's resident memory", resident);
        let buffered = context.write_buffers().used_bytes() as f64;
        all.gauge(
            "memory_write_buffer_bytes",
            "Memory of rows not yet flushed",
            [(vec![], buffered)],
        );
        all.0
    }
}

impl Families {
    fn add_totals(&mut self, figures: &Figures) {
        let runs = || figures.runs.values();
        let tables = || figures.tables.values().map(|own| &own.figures);
        let read = runs().map(|(control, _)| control.progress().read_row_count).sum::<u64>();
        let commit_count = tables().map(|own| own.commit_count).sum();
        for (name, help, value) in [
            ("rows_read_total", "Rows taken from the input", figures.read_row_count + read),
            ("rows_committed_total", "Rows in snapshots", tables().map(|own| own.row_count).sum()),
            ("dead_letters_total", "Bad records set aside", figures.all_dead_letter_count()),
            ("commits_total", "Commits that published a snapshot", commit_count),
        ] {
            self.counter(name, help, [(vec![], value)]);
        }
        let mut summary = proto::Summary::default();
        summary.set_sample_sum(figures.commit_time.as_secs_f64());
        summary.set_sample_count(commit_count);
        let mut sample = Metric::default();
        sample.set_summary(summary);
        self.add(
            "commit_duration_seconds",
            "The time of those commits",
            MetricType::SUMMARY,
            vec![sample],
        );
    }

    /// While the source is silent its lag is unknown, and is left out so that nobody takes it for 0.
    fn add_source(&mut self, figures: &Figures) {
        let source = figures.source.as_ref();
        let is_silent = source.is_some_and(SourceFigures::is_silent);
        let inputs = || figures.runs.values().map(|(_, input)| input);
        let unread = inputs().filter_map(|input| input.lag()).max().filter(|_| !is_silent);
        let unread = unread.map(|count| (vec![], count as f64));
        self.gauge("lag_messages", "Kafka's offsets that are not read yet", unread);
        let bytes =
            inputs().filter_map(|own| Some(own.total_bytes()?.saturating_sub(own.read_bytes())));
        let bytes = bytes.max().map(|count| (vec![], count as f64));
        self.gauge("lag_bytes", "Bytes of input files that are not read yet", bytes);
        let by_topic = source.filter(|_| !is_silent).into_iter().flat_map(|own| &own.lag);
        let by_topic =
            by_topic.map(|(topic, &count)| (vec![("topic", topic.as_str())], count as f64));
        self.gauge("topic_lag_messages", "A topic's offsets that are not committed yet", by_topic);
        let retained = source.and_then(|own| Some((vec![], own.retained_bytes? as f64)));
        self.gauge(
            "source_retained_log_bytes",
            "The log that a database holds for the job",
            retained,
        );
        let silence = source.map(|own| (vec![], own.answer_time.elapsed().as_secs_f64()));
        self.gauge("source_silence_seconds", "The time since the source last answered", silence);
        let errors = source.map(|own| (vec![], own.error_count));
        self.counter("source_errors_total", "Requests to the source that failed", errors);
    }

    fn add_tables(&mut self, figures: &Figures, now_millis: i64) {
        let tables = || {
            figures.tables.iter().map(|(name, own)| (vec![("table", name.as_str())], &own.figures))
        };
        let rows = tables().map(|(labels, own)| (labels, own.row_count));
        self.counter("table_rows_committed_total", "A table's rows in snapshots", rows);
        let mut gauge = |name, help, value: &dyn Fn(&TableFigures) -> Option<f64>| {
            self.gauge(
                name,
                help,
                tables().filter_map(|(labels, own)| Some((labels, value(own)?))),
            );
        };
        let seconds = |millis: i64| millis as f64 / 1_000.0;
        gauge(
            "table_last_commit_timestamp_seconds",
            "When the table last got a snapshot",
            &|own| own.commit_millis.map(seconds),
        );
        gauge(
            "table_event_age_seconds",
            "The age of the newest source event that is committed",
            &|own| own.source_millis.map(|millis| seconds(now_millis.saturating_sub(millis))),
        );
        gauge("sorted_runs", "Sorted runs in the bucket that has the most", &|own| {
            own.sorted_run_count.map(|count| count as f64)
        });
        gauge("table_copied_rows", "The rows that a running copy has read", &|own| {
            own.copied_row_counts.map(|[count, _]| count as f64)
        });
        gauge("needs_new_copy", "1 if the table differs from its source for good", &|own| {
            own.needs_new_copy.map(f64::from)
        });
        let states = tables().map(|(mut labels, own)| {
            labels.push(("state", own.state.name()));
            (labels, 1.0)
        });
        self.gauge("table_state", "1 for the state that the table is in", states);
        let stopped = tables().filter(|(_, own)| own.state == TableState::Stopped);
        let reasons = stopped.map(|(mut labels, own)| {
            labels.push(("reason", own.reason.as_deref().unwrap_or_default()));
            (labels, 1.0)
        });
        self.gauge("table_stop_reason", "1 for the reason why the table has stopped", reasons);
    }

    fn counter<'l>(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (Labels<'l>, u64)>,
    ) {
        let sample = |(labels, value)| {
            let mut counter = proto::Counter::default();
            counter.set_value(value as f64);
            let mut sample = labelled(labels);
            sample.set_counter(counter);
            sample
        };
        self.add(name, help, MetricType::COUNTER, values.into_iter().map(sample).collect());
    }

    fn gauge<'l>(
        &mut self,
        name: &str,
        help: &str,
        values: impl IntoIterator<Item = (Labels<'l>, f64)>,
    ) {
        let sample = |(labels, value)| {
            let mut gauge = proto::Gauge::default();
            gauge.set_value(value);
            let mut sample = labelled(labels);
            sample.set_gauge(gauge);
            sample
        };
        self.add(name, help, MetricType::GAUGE, values.into_iter().map(sample).collect());
    }

    fn add(&mut self, name: &str, help: &str, kind: MetricType, samples: Vec<Metric>) {
        // The encoder refuses a family without samples.
        if samples.is_empty() {
            return;
        }
        let family = self.0.push_mut(MetricFamily::default());
        family.set_name(format!("alluvium_{name}"));
        family.set_help(format!("{help}."));
        family.set_field_type(kind);
        family.set_metric(samples);
    }
}

fn labelled(labels: Labels) -> Metric {
    let pair = |(name, value): (&str, &str)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    };
    let mut sample = Metric::default();
    sample.set_label(labels.into_iter().map(pair).collect());
    sample
}
