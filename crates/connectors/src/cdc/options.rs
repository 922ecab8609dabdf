use std::str::FromStr;

use alluvium_core::setting::{parsed, parsed_some};
use alluvium_core::wall_clock::Zone;
use alluvium_core::{Error, Result};
use serde::Deserialize;

use super::Dialect;

/// How to read change events. Each default refuses what would otherwise be a guess or a loss.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct ChangeOptions {
    /// Patterns, with `*` and `?`, for the source tables to take. With none, all are.
    #[serde(rename = "source-table")]
    pub source_tables: Vec<String>,
    /// The columns of the source's primary key, in place of those that its messages name.
    pub source_key: Option<Vec<String>>,
    /// Every old row has its true values, as under PostgreSQL's `REPLICA IDENTITY FULL`.
    #[serde(rename = "whole-old-rows")]
    pub has_whole_old_rows: bool,
    /// The zone of the source's local times, for columns that hold instants.
    #[serde(deserialize_with = "parsed_some")]
    pub source_time_zone: Option<Zone>,
    /// Debezium's messages are plain rows, and `__deleted` or a tombstone is a delete.
    #[serde(rename = "flattened")]
    pub is_flattened: bool,
    /// What to do when a source table is emptied. By default a job over events fails, and one that
    /// reads a database applies it.
    #[serde(deserialize_with = "parsed_some")]
    pub on_truncate: Option<OnTruncate>,
    /// How Debezium's decimals are written, where no schema says it.
    #[serde(deserialize_with = "parsed_some")]
    pub decimal_encoding: Option<DecimalEncoding>,
    /// The unit of Debezium's times, where no schema says it. The default follows the column's precision.
    #[serde(deserialize_with = "parsed_some")]
    pub time_unit: Option<TimeUnit>,
    /// What to do about dates and times that Paimon lacks, such as `0000-00-00` and `24:00:00`.
    #[serde(deserialize_with = "parsed")]
    pub invalid_dates: OnBadValue,
    /// What Debezium writes for an unchanged value, if not its default.
    pub unavailable_value: Option<String>,
    /// What to do about unchanged values of a row that the table does not have.
    #[serde(deserialize_with = "parsed")]
    pub lost_values: OnBadValue,
}

impl ChangeOptions {
    /// Refuses what the input would ignore. Files of rows have no dialect.
    pub(crate) fn check_fits(&self, dialect: Option<Dialect>) -> Result<()> {
        let messages = (dialect.is_some(), "of change events, or an input from Kafka");
        let changes = (
            dialect.is_some_and(|dialect| !dialect.has_plain_rows()),
            "debezium-json, debezium-avro, canal-json or maxwell-json",
        );
        let debezium =
            (dialect.is_some_and(Dialect::is_debezium), "debezium-json or debezium-avro");
        let debezium_json = (debezium.0 && !dialect.is_some_and(Dialect::is_avro), "debezium-json");
        let flags = [
            ("⟨source-key⟩", self.source_key.is_some(), messages),
            ("⟨source-time-zone⟩", self.source_time_zone.is_some(), messages),
            ("⟨invalid-dates⟩", self.invalid_dates != OnBadValue::Fail, messages),
            ("⟨source-table⟩", !self.source_tables.is_empty(), changes),
            ("⟨whole-old-rows⟩", self.has_whole_old_rows, changes),
            ("⟨on-truncate⟩", self.on_truncate.is_some_and(|own| own != OnTruncate::Fail), changes),
            ("⟨flattened⟩", self.is_flattened, debezium),
            ("⟨unavailable-value⟩", self.unavailable_value.is_some(), debezium),
            ("⟨lost-values⟩", self.lost_values != OnBadValue::Fail, debezium),
            ("⟨decimal-encoding⟩", self.decimal_encoding.is_some(), debezium_json),
            ("⟨time-unit⟩", self.time_unit.is_some(), debezium_json),
        ];
        match flags.iter().find(|(_, is_given, (fits, _))| *is_given && !fits) {
            Some((flag, _, (_, formats))) => {
                Err(Error::invalid_argument(format!("{flag} needs ⟨format: {formats}⟩")))
            }
            None if self.unavailable_value.as_deref() == Some("") => {
                Err(Error::invalid_argument("⟨unavailable-value⟩ cannot be empty"))
            }
            None => Ok(()),
        }
    }
}

macro_rules! choices {
    ($(#[$doc:meta] $name:ident { $($(#[$mark:meta])* $word:literal => $variant:ident,)* })*) => {$(
        #[$doc]
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name { $($(#[$mark])* $variant),* }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                match text {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(Error::invalid_argument(format!("expected {}", [$($word),*].join(" or ")))),
                }
            }
        }
    )*};
}

choices! {
    /// What to do when a source table is emptied.
    OnTruncate {
        /// Stop the job.
        #[default]
        "fail" => Fail,
        /// Keep the table's rows.
        "ignore" => Ignore,
        /// Empty the table too, if it has no other source and the order of messages is known.
        "apply" => Apply,
    }
    /// How a decimal is written in a JSON string.
    DecimalEncoding {
        /// The bytes of the unscaled integer, as with `decimal.handling.mode=precise`.
        #[default]
        "base64" => Base64,
        /// A decimal comes as its digits, as with `decimal.handling.mode=string`.
        "text" => Text,
    }
    /// What a number in a time or timestamp column counts.
    TimeUnit {
        /// Milliseconds, as in Debezium's `Time` and `Timestamp`.
        #[default]
        "millis" => Millis,
        /// Microseconds, as in `MicroTime` and `MicroTimestamp`.
        "micros" => Micros,
        /// Nanoseconds, as in `NanoTime` and `NanoTimestamp`.
        "nanos" => Nanos,
    }
    /// What to do about a value that a table cannot have.
    OnBadValue {
        /// Refuse its message.
        #[default]
        "fail" => Fail,
        /// Store null in its place.
        "null" => Null,
    }
}

impl TimeUnit {
    pub(super) fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }

    pub(super) fn of_precision(precision: u8) -> Self {
        match precision {
            0..=3 => Self::Millis,
            4..=6 => Self::Micros,
            _ => Self::Nanos,
        }
    }
}
