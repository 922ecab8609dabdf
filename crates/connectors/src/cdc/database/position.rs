//! Places in a database's log. Jobs store them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::gtid_set::GtidSet;
use super::history::Landmark;

/// A set of transactions. All points of one job are of one kind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Point {
    /// PostgreSQL's transactions whose commit records end at or before this byte.
    Lsn(u64),
    /// The same in MySQL's files, on a server without GTIDs.
    File {
        name: String,
        offset: u64,
    },
    Gtids(GtidSet),
    /// MariaDB's GTIDs: by domain, the last sequence number and its server.
    Domains(BTreeMap<u32, (u64, u32)>),
}

/// The transactions that have been applied, and where to read from for the others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Position {
    pub point: Point,
    /// Lies before the rows of XA transactions that are prepared and not yet committed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reread_from: Option<Point>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landmark: Option<Landmark>,
}

impl Point {
    pub(crate) fn of_gtids(text: &str) -> alluvium_core::Result<Self> {
        text.parse().map(Self::Gtids)
    }

    /// Whether it has every transaction of the other.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Lsn(own), Self::Lsn(other)) => own >= other,
            (Self::File { name, offset }, Self::File { name: other, offset: end }) => {
                // A file's number gains a digit after 999999.
                (name.len(), name, offset) >= (other.len(), other, end)
            }
            (Self::Gtids(own), Self::Gtids(other)) => own.covers(other),
            (Self::Domains(own), Self::Domains(other)) => other
                .iter()
                .all(|(domain, last)| own.get(domain).is_some_and(|own| own.0 >= last.0)),
            _ => false,
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::Gtids(own), Self::Gtids(other)) => own.add(other),
            (Self::Domains(own), Self::Domains(other)) => {
                for (&domain, &last) in other {
                    let known = own.entry(domain).or_insert(last);
                    *known = last.max(*known);
                }
            }
            (own, _) if other.covers(own) => own.clone_from(other),
            _ => {}
        }
    }

    /// The transactions that both have.
    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Gtids(own), Self::Gtids(other)) => Self::Gtids(own.shared_with(other)),
            (Self::Domains(own), Self::Domains(other)) => {
                let earlier = |(domain, last): (&u32, &(u64, u32))| {
                    Some((*domain, *last.min(other.get(domain)?)))
                };
                Self::Domains(own.iter().filter_map(earlier).collect())
            }
            _ if other.covers(self) => self.clone(),
            _ => other.clone(),
        }
    }
}

impl Position {
    pub(crate) fn start_of_reading(&self) -> &Point {
        self.reread_from.as_ref().unwrap_or(&self.point)
    }

    /// A reader from there gets all that one from either would.
    pub(crate) fn earlier(&self, other: &Self) -> Self {
        let point = self.point.shared_with(&other.point);
        let start = self.start_of_reading().shared_with(other.start_of_reading());
        let same = [self, other].into_iter().find(|own| own.point == point);
        let landmark = same.and_then(|own| own.landmark.clone());
        Self { reread_from: (start != point).then_some(start), point, landmark }
    }

    /// The position of a table that also has these transactions.
    pub(crate) fn including(&self, point: &Point) -> Self {
        let mut own = self.clone();
        if !own.point.covers(point) {
            own.point.add(point);
            own.landmark = None;
        }
        own
    }
}

impl From<Point> for Position {
    fn from(point: Point) -> Self {
        Self { point, reread_from: None, landmark: None }
    }
}

/// As its database writes it.
impl Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lsn(lsn) => write!(f, "{:X}/{:X}", lsn >> 32, *lsn as u32),
            Self::File { name, offset } => write!(f, "{name}:{offset}"),
            Self::Gtids(set) => set.fmt(f),
            Self::Domains(domains) => {
                let gtids = domains
                    .iter()
                    .map(|(domain, (last, server))| format!("{domain}-{server}-{last}"));
                f.write_str(&Vec::from_iter(gtids).join(","))
            }
        }
    }
}
