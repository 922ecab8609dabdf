//! Sizes and durations as Paimon spells them.

use std::time::Duration;

use crate::{Error, Result};

fn split_unit(text: &str) -> Option<(u64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

/// Reads a size as Paimon spells it, such as `512mb` or `2 g`. Units are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64> {
    let size_bytes = split_unit(text).and_then(|(number, unit)| {
        let shift = match unit.as_str() {
            "" | "b" | "bytes" => 0,
            "k" | "kb" | "kibibytes" => 10,
            "m" | "mb" | "mebibytes" => 20,
            "g" | "gb" | "gibibytes" => 30,
            "t" | "tb" | "tebibytes" => 40,
            _ => return None,
        };
        number.checked_mul(1 << shift)
    });
    size_bytes.ok_or_else(|| Error::invalid_argument("expected a size such as 512mb or 2gb"))
}

/// Reads a duration as Paimon spells it, such as `10s` or `1 h`. A bare number is milliseconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let duration = split_unit(text).and_then(|(number, unit)| {
        let seconds = |factor| number.checked_mul(factor).map(Duration::from_secs);
        match unit.strip_suffix('s').filter(|_| unit.len() > 2).unwrap_or(&unit) {
            "ns" | "nano" | "nanosecond" => Some(Duration::from_nanos(number)),
            "µ" | "micro" | "microsecond" => Some(Duration::from_micros(number)),
            "" | "ms" | "milli" | "millisecond" => Some(Duration::from_millis(number)),
            "s" | "sec" | "second" => seconds(1),
            "m" | "min" | "minute" => seconds(60),
            "h" | "hour" => seconds(3_600),
            "d" | "day" => seconds(86_400),
            _ => None,
        }
    });
    duration.ok_or_else(|| Error::invalid_argument("expected a duration such as 500ms, 10s or 1h"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_durations_read_as_in_java() {
        assert_eq!(parse_size("256 MB").unwrap(), 256 << 20);
        assert_eq!(parse_size("7").unwrap(), 7);
        assert!(parse_size("99999999999 tb").is_err());
        assert_eq!(parse_duration("10s").unwrap(), Duration::from_secs(10));
        assert_eq!(parse_duration("10 ms").unwrap(), Duration::from_millis(10));
        assert_eq!(parse_duration("2 minutes").unwrap(), Duration::from_secs(120));
        assert!(parse_duration("-1s").is_err());
    }
}
