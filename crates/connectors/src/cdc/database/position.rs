//! Places in a database's log. Jobs store them.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::gtid_set::GtidSet;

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
        /// When the file was begun, if that is known. A log that is reset uses its names again.
        created_seconds: Option<u32>,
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
    pub last_commit: Option<LastCommit>,
}

/// A file of MySQL's log. A log that is reset uses its file names and its GTIDs again, so only the
/// file's age tells the new log from the old.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Landmark {
    pub file: String,
    pub created_seconds: u32,
    /// No later file has any of these transactions.
    pub written: Point,
}

/// The last transaction that PostgreSQL has sent up to a byte. It tells one history from another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LastCommit {
    pub end: u64,
    pub time_millis: i64,
    pub until: u64,
}

impl Point {
    pub(crate) fn of_gtids(text: &str) -> alluvium_core::Result<Self> {
        text.parse().map(Self::Gtids)
    }

    /// Whether it has every transaction of the other.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Lsn(own), Self::Lsn(other)) => own >= other,
            (Self::File { name, offset, .. }, Self::File { name: other, offset: end, .. }) => {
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
        let last_commit = if point == self.point { self.last_commit } else { other.last_commit };
        Self { reread_from: (start != point).then_some(start), point, last_commit }
    }
}

impl From<Point> for Position {
    fn from(point: Point) -> Self {
        Self { point, reread_from: None, last_commit: None }
    }
}

/// As its database writes it.
impl Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lsn(lsn) => write!(f, "{:X}/{:X}", lsn >> 32, *lsn as u32),
            Self::File { name, offset, .. } => write!(f, "{name}:{offset}"),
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
