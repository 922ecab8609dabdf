use std::str::FromStr;

use alluvium_core::{Error, Result};

use super::Dialect;

/// How to read change events. Each default refuses what would otherwise be a guess or a loss.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ChangeOptions {
    /// Patterns, with `*` and `?`, for the source tables to take. With none, all are.
    pub source_tables: Vec<String>,
    /// Debezium's messages are plain rows, and `__deleted` or a tombstone is a delete.
    pub is_flattened: bool,
    /// `--on-truncate`
    pub on_truncate: OnTruncate,
    /// Of Debezium's decimals, where no schema says it.
    pub decimal_encoding: Option<DecimalEncoding>,
    /// Of Debezium's times and timestamps, where no schema says it. The default follows the
    /// column's precision.
    pub time_unit: Option<TimeUnit>,
    /// MySQL's zero dates and PostgreSQL's infinite ones.
    pub invalid_dates: OnBadValue,
    /// What Debezium writes for an unchanged value, if not its default.
    pub unavailable_value: Option<String>,
    /// Unchanged values of a row that the table does not have.
    pub lost_values: OnBadValue,
}

impl ChangeOptions {
    /// Refuses what the input would ignore. Files of rows have no dialect.
    pub(crate) fn check_fits(&self, dialect: Option<Dialect>) -> Result<()> {
        let is_change = dialect.is_some_and(|dialect| dialect != Dialect::Plain);
        let [any, debezium] = [
            (is_change, "debezium-json, canal-json or maxwell-json"),
            (dialect.is_some_and(Dialect::is_debezium), "debezium-json"),
        ];
        let flags = [
            ("--source-table", !self.source_tables.is_empty(), any),
            ("--on-truncate", self.on_truncate != OnTruncate::Fail, any),
            ("--invalid-dates", self.invalid_dates != OnBadValue::Fail, any),
            ("--flattened", self.is_flattened, debezium),
            ("--decimal-encoding", self.decimal_encoding.is_some(), debezium),
            ("--time-unit", self.time_unit.is_some(), debezium),
            ("--unavailable-value", self.unavailable_value.is_some(), debezium),
            ("--lost-values", self.lost_values != OnBadValue::Fail, debezium),
        ];
        match flags.iter().find(|(_, is_given, (fits, _))| *is_given && !fits) {
            Some((flag, _, (_, formats))) => {
                Err(Error::invalid_argument(format!("{flag} needs --format {formats}")))
            }
            None if self.unavailable_value.as_deref() == Some("") => {
                Err(Error::invalid_argument("--unavailable-value cannot be empty"))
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
        /// Its digits, as with `decimal.handling.mode=string`.
        "text" => Text,
    }
    /// What a number in a time or timestamp column counts.
    TimeUnit {
        /// As in Debezium's `Time` and `Timestamp`.
        #[default]
        "millis" => Millis,
        /// As in `MicroTime` and `MicroTimestamp`.
        "micros" => Micros,
        /// As in `NanoTime` and `NanoTimestamp`.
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
