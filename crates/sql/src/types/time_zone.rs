//! The session's time zone, in which an instant has a date and a time of day.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use alluvium_core::{Error, Result, excerpt};
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use chrono::{DateTime, Local, NaiveDateTime, Offset, TimeZone as _};

#[derive(Debug, Clone)]
pub(crate) struct TimeZone {
    name: Arc<str>,
    rules: Tz,
}

impl PartialEq for TimeZone {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for TimeZone {}

impl Hash for TimeZone {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl TimeZone {
    /// A name such as `Asia/Shanghai`, or an offset such as `GMT+08:00`.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let offset = ["GMT", "UTC"]
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix))
            .filter(|rest| rest.starts_with(['+', '-']));
        // Java takes an hour of one digit too.
        let is_short = |own: &&str| own.split(':').next().is_some_and(|hour| hour.len() == 2);
        let padded = offset.filter(is_short).map(|own| format!("{}0{}", &own[..1], &own[1..]));
        let name = padded.as_deref().or(offset).unwrap_or(text);
        let rules = name.parse().map_err(|_| {
            Error::invalid_argument(format!(
                "{} is no time zone, such as UTC, Europe/Oslo or GMT+08:00",
                excerpt(text)
            ))
        })?;
        Ok(Self { name: name.into(), rules })
    }

    pub(crate) fn of_process() -> Result<Self> {
        let name = std::env::var("TZ")
            .ok()
            .or_else(|| iana_time_zone::get_timezone().ok())
            .unwrap_or_default();
        // In TZ, an offset has the opposite sign.
        let name = match name.trim_start_matches(':') {
            "Etc/UTC" => "UTC",
            other if other.contains(['+', '-']) && !other.contains('/') => "",
            other => other,
        };
        Self::parse(name).or_else(|_| Self::parse(&Local::now().offset().to_string()))
    }

    pub(crate) fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub(crate) fn offset_seconds(&self, instant_seconds: i64) -> i64 {
        let offset = |time: DateTime<_>| {
            self.rules.offset_from_utc_datetime(&time.naive_utc()).fix().local_minus_utc()
        };
        DateTime::from_timestamp(instant_seconds, 0).map_or(0, offset).into()
    }

    /// The offset under which a wall clock shows this time. A time that it skips keeps the offset from before.
    pub(crate) fn offset_at_wall(&self, time: NaiveDateTime) -> i64 {
        match self.rules.offset_from_local_datetime(&time).earliest() {
            Some(offset) => offset.fix().local_minus_utc().into(),
            None => self.offset_seconds(time.and_utc().timestamp() - 86_400),
        }
    }

    /// The type, with its instants shown in this zone.
    pub(crate) fn labelled(&self, data_type: &DataType) -> DataType {
        match data_type {
            DataType::Timestamp(unit, Some(_)) => {
                DataType::Timestamp(*unit, Some(self.name.clone()))
            }
            other => other.clone(),
        }
    }

    pub(crate) fn label(&self, schema: &Schema) -> SchemaRef {
        let label =
            |field: &FieldRef| Field::clone(field).with_data_type(self.labelled(field.data_type()));
        Arc::new(Schema::new(schema.fields().iter().map(label).collect::<Vec<_>>()))
    }
}
