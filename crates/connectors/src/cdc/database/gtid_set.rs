//! MySQL's set of global transaction identifiers.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;
use std::str::FromStr;

use alluvium_core::{Error, Result, excerpt};
use serde::{Deserialize, Serialize};

/// By `UUID` or `UUID:TAG`, ranges of numbers that are in order and do not touch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct GtidSet(pub BTreeMap<String, Vec<Range<u64>>>);

impl GtidSet {
    pub(super) fn insert(&mut self, origin: &str, mut range: Range<u64>) {
        let ranges = self.0.entry(origin.to_owned()).or_default();
        let first = ranges.partition_point(|own| own.end < range.start);
        let last = ranges.partition_point(|own| own.start <= range.end);
        for own in &ranges[first..last] {
            range = own.start.min(range.start)..own.end.max(range.end);
        }
        ranges.splice(first..last, [range]);
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        other.ranges().all(|(origin, range)| {
            self.of(origin).iter().any(|own| own.start <= range.start && range.end <= own.end)
        })
    }

    pub(super) fn add(&mut self, other: &Self) {
        for (origin, range) in other.ranges() {
            self.insert(origin, range.clone());
        }
    }

    pub(super) fn shared_with(&self, other: &Self) -> Self {
        let mut shared = Self::default();
        for (origin, range) in other.ranges() {
            for own in self.of(origin) {
                let overlap = own.start.max(range.start)..own.end.min(range.end);
                if !overlap.is_empty() {
                    shared.insert(origin, overlap);
                }
            }
        }
        shared
    }

    fn of(&self, origin: &str) -> &[Range<u64>] {
        self.0.get(origin).map_or(&[], Vec::as_slice)
    }

    fn ranges(&self) -> impl Iterator<Item = (&String, &Range<u64>)> {
        self.0.iter().flat_map(|(origin, ranges)| ranges.iter().map(move |own| (origin, own)))
    }
}

impl FromStr for GtidSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || Error::invalid_argument(format!("{} is no GTID set", excerpt(text)));
        let mut set = Self::default();
        for member in text.to_ascii_lowercase().split(',').filter(|own| !own.trim().is_empty()) {
            let (uuid, parts) = member.trim().split_once(':').ok_or_else(malformed)?;
            let mut origin = uuid.to_owned();
            for part in parts.split(':') {
                if !part.starts_with(|first: char| first.is_ascii_digit()) {
                    origin = format!("{uuid}:{part}");
                    continue;
                }
                let (first, last) = part.split_once('-').unwrap_or((part, part));
                match (first.parse::<i64>(), last.parse::<i64>()) {
                    (Ok(first @ 1..), Ok(last)) if first <= last => {
                        set.insert(&origin, first as u64..last as u64 + 1);
                    }
                    _ => return Err(malformed()),
                }
            }
        }
        Ok(set)
    }
}

impl Display for GtidSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (origin, ranges)) in self.0.iter().enumerate() {
            write!(f, "{}{origin}", if index == 0 { "" } else { "," })?;
            for range in ranges {
                write!(f, ":{}-{}", range.start, range.end - 1)?;
            }
        }
        Ok(())
    }
}

impl From<GtidSet> for String {
    fn from(set: GtidSet) -> Self {
        set.to_string()
    }
}

impl TryFrom<String> for GtidSet {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_join_and_tags_stay_apart() {
        let set = |text: &str| text.parse::<GtidSet>().unwrap();
        let mut own = set("A:1-3:7:blue:2,\nb:5");
        own.add(&set("a:4-6,b:7"));
        assert_eq!(own.to_string(), "a:1-7,a:blue:2-2,b:5-5:7-7");
        assert!(own.covers(&set("a:2-7:blue:2")) && !own.covers(&set("b:5-7")));
        assert_eq!(own.shared_with(&set("a:6-9,b:1-6,c:1")), set("a:6-7,b:5"));
    }
}
