//! What SET has set. A key is honoured, or refused, or one of Flink's that cannot affect a result.

use std::collections::BTreeMap;
use std::time::Duration;

use alluvium_core::options::{is_known, parse_duration};
use alluvium_core::{Error, Result, excerpt};
use datafusion::prelude::SessionConfig;

use super::namespace::FullName;
use crate::error::own;
use crate::syntax::Options;
use crate::types::time_zone::TimeZone;

const COMMIT_INTERVAL: &str = "execution.checkpointing.interval";
const RUNTIME_MODE: &str = "execution.runtime-mode";
pub(crate) const TIME_ZONE: &str = "table.local-time-zone";
const DEFAULT_COMMIT_INTERVAL: Duration = Duration::from_secs(10);
const DEFAULT_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// They tune a cluster, its planner or its client.
const PREFIXES_WITHOUT_EFFECT: &str = "execution.batch. execution.checkpointing. jobmanager. parallelism.default \
    pipeline.name pipeline.operator-chaining rest. restart-strategy sql-client. state. table.display. table.dml-sync \
    table.dynamic-table-options.enabled table.exec.mini-batch. table.exec.resource. \
    table.exec.sink.keyed-shuffle table.exec.sink.upsert-materialize table.optimizer. taskmanager.";

/// Where Flink's SQL differs from DataFusion's defaults.
const DIALECT: [(&str, &str); 6] = [
    ("datafusion.sql_parser.enable_ident_normalization", "false"),
    ("datafusion.sql_parser.parse_float_as_decimal", "true"),
    ("datafusion.sql_parser.map_string_types_to_utf8view", "false"),
    ("datafusion.sql_parser.default_null_ordering", "nulls_min"),
    // It would shuffle the rows of a small result for nothing.
    ("datafusion.optimizer.enable_round_robin_repartition", "false"),
    ("datafusion.explain.physical_plan_only", "true"),
];

#[derive(Debug, Clone, Default)]
pub(crate) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(crate) fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let checked = match key {
            COMMIT_INTERVAL => match parse_duration(value) {
                Ok(Duration::ZERO) => Err(Error::invalid_argument("it must be above zero")),
                other => other.map(drop),
            },
            TIME_ZONE => TimeZone::parse(value).map(drop),
            RUNTIME_MODE => match value.to_lowercase().as_str() {
                "batch" | "streaming" | "automatic" => Ok(()),
                _ => Err(Error::invalid_argument("it must be batch, streaming or automatic")),
            },
            _ if key.starts_with("datafusion.") => {
                SessionConfig::new().options_mut().set(key, value).map_err(own)
            }
            _ if scoped_option(key).is_some() => Ok(()),
            _ if PREFIXES_WITHOUT_EFFECT.split(' ').any(|prefix| key.starts_with(prefix)) => Ok(()),
            _ => Err(Error::unsupported("it is not supported")),
        };
        checked.map_err(|error| error.context(format!("the setting {}", excerpt(key))))?;
        self.0.insert(key.into(), value.into());
        Ok(())
    }

    pub(crate) fn reset(&mut self, key: Option<&str>) {
        self.0.retain(|own, _| key.is_some_and(|key| key != own));
    }

    pub(crate) fn all(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    pub(crate) fn commit_interval(&self) -> Result<Duration> {
        self.0.get(COMMIT_INTERVAL).map_or(Ok(DEFAULT_COMMIT_INTERVAL), |text| parse_duration(text))
    }

    pub(crate) fn time_zone(&self) -> Result<TimeZone> {
        self.0.get(TIME_ZONE).map_or_else(TimeZone::of_process, |text| TimeZone::parse(text))
    }

    /// `None` unless a mode is set.
    pub(crate) fn is_streaming(&self) -> Option<bool> {
        self.0.get(RUNTIME_MODE).map(|mode| mode.eq_ignore_ascii_case("streaming"))
    }

    /// How often a query that follows tables looks for their commits.
    pub(crate) fn refresh_interval(&self) -> Result<Duration> {
        self.0
            .get(COMMIT_INTERVAL)
            .map_or(Ok(DEFAULT_REFRESH_INTERVAL), |text| parse_duration(text))
    }

    /// The Paimon options that are set for a table, those for all tables first.
    pub(crate) fn table_options(&self, table: &FullName) -> Options {
        let names = [&table.catalog, &table.database, &table.table];
        let mut options: Vec<_> = (self.0.iter())
            .filter_map(|(key, value)| scoped_option(key).map(|(scope, key)| (scope, key, value)))
            .filter(|(scope, ..)| {
                scope.iter().zip(names).all(|(part, name)| *part == "*" || part == name)
            })
            .collect();
        options.sort_by_key(|(scope, ..)| scope.iter().filter(|part| **part != "*").count());
        options.into_iter().map(|(_, key, value)| (key.into(), value.clone())).collect()
    }

    pub(crate) fn datafusion(
        &self,
        partition_count: usize,
        query_size_bytes: usize,
    ) -> Result<SessionConfig> {
        let mut config = SessionConfig::new().with_target_partitions(partition_count);
        // Each partition of a sort sets this aside, so all of them must leave room for the rows.
        let set_aside = &mut config.options_mut().execution.sort_spill_reservation_bytes;
        *set_aside = (*set_aside).min(query_size_bytes / 4 / partition_count);
        let zone = self.time_zone()?;
        let own_values = self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all = DIALECT
            .into_iter()
            .chain([("datafusion.execution.time_zone", &**zone.name())])
            .chain(own_values);
        for (key, value) in all.filter(|(key, _)| key.starts_with("datafusion.")) {
            config.options_mut().set(key, value).map_err(own)?;
        }
        Ok(config)
    }
}

/// `paimon.CATALOG.DATABASE.TABLE.OPTION`, with `*` for any; a bare option is for all tables.
fn scoped_option(key: &str) -> Option<([&str; 3], &str)> {
    match key.splitn(5, '.').collect::<Vec<_>>()[..] {
        ["paimon", catalog, database, table, option] if is_known(option) => {
            Some(([catalog, database, table], option))
        }
        _ => is_known(key).then_some((["*"; 3], key)),
    }
}
