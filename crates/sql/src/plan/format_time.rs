//! `DATE_FORMAT` of a job file. A time without a zone is printed as it is, even one that the job's zone
//! skips, and a number is refused because its unit is unknown.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StringBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use chrono::format::{Item, Numeric, StrftimeItems};
use chrono::{DateTime, FixedOffset};
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::external;
use crate::types::time_zone::TimeZone;

const MICROS_PER_SECOND: i64 = 1_000_000;

/// Takes a time, a pattern of `strftime`, and perhaps a zone in place of the job's.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FormatTime {
    zone: TimeZone,
    signature: Signature,
}

impl FormatTime {
    pub(super) fn new(zone: TimeZone) -> Self {
        Self { zone, signature: Signature::variadic_any(Volatility::Immutable) }
    }
}

impl ScalarUDFImpl for FormatTime {
    fn name(&self) -> &str {
        "format_time"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match types.first() {
            Some(DataType::Timestamp(..) | DataType::Date32 | DataType::Utf8 | DataType::Null) => {
                Ok(DataType::Utf8)
            }
            _ => plan_err!("DATE_FORMAT takes a date, a timestamp or the text of one"),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let constant = |index: usize| match call.args.get(index) {
            Some(ColumnarValue::Scalar(text)) => Ok(text.try_as_str().flatten()),
            Some(_) => Err(exec_datafusion_err!("a pattern and a zone must be constants")),
            None => Ok(None),
        };
        let pattern = StrftimeItems::new(constant(1)?.unwrap_or_default()).parse();
        let pattern = pattern.map_err(|error| exec_datafusion_err!("{error}"))?;
        let zone = constant(2)?.map_or(Ok(self.zone.clone()), TimeZone::parse).map_err(external)?;
        let times = call.args[0].to_array(call.number_rows)?;
        let is_instant =
            matches!(times.data_type(), DataType::Utf8 | DataType::Timestamp(_, Some(_)));
        let micros =
            DataType::Timestamp(TimeUnit::Microsecond, is_instant.then(|| zone.name().clone()));
        let times =
            cast_with_options(&times, &micros, &CastOptions { safe: false, ..<_>::default() })?;

        let mut texts = StringBuilder::with_capacity(times.len(), 16 * times.len());
        // Events that come together mostly have one day, so the last text often fits the next time too.
        let step_micros = step_micros(&pattern);
        let (mut last_step, mut text) = (None, String::new());
        for micros in times.as_primitive::<TimestampMicrosecondType>() {
            let Some(micros) = micros else {
                texts.append_null();
                continue;
            };
            let seconds = micros.div_euclid(MICROS_PER_SECOND);
            let offset_seconds = if is_instant { zone.offset_seconds(seconds) } else { 0 };
            let local_micros = micros.saturating_add(offset_seconds * MICROS_PER_SECOND);
            let step = Some(local_micros.div_euclid(step_micros));
            if step != last_step || step_micros == 1 {
                let offset = FixedOffset::east_opt(offset_seconds as i32);
                let (time, offset) = DateTime::from_timestamp_micros(micros)
                    .zip(offset)
                    .ok_or_else(|| exec_datafusion_err!("the time is out of range"))?;
                text.clear();
                write!(text, "{}", time.with_timezone(&offset).format_with_items(pattern.iter()))?;
                last_step = step;
            }
            texts.append_value(&text);
        }
        Ok(ColumnarValue::Array(Arc::new(texts.finish())))
    }
}

/// For how long a local time keeps its text under a pattern.
fn step_micros(pattern: &[Item]) -> i64 {
    let of_item = |item: &Item| match item {
        Item::Literal(_) | Item::Space(_) | Item::OwnedLiteral(_) | Item::OwnedSpace(_) => i64::MAX,
        Item::Numeric(Numeric::Year | Numeric::YearMod100 | Numeric::Month | Numeric::Day, _) => {
            86_400 * MICROS_PER_SECOND
        }
        Item::Numeric(Numeric::Hour, _) => 3_600 * MICROS_PER_SECOND,
        _ => 1,
    };
    pattern.iter().map(of_item).min().unwrap_or(1)
}
