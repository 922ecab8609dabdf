//! Times and durations in milliseconds, as Paimon's files count them.

pub(crate) fn now_millis() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// The longest durations become `i64::MAX`, so add to the result with saturation.
pub(crate) fn millis_of(duration: std::time::Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}
