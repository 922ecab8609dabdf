//! What a job file says about each source table: whether it is taken, which tables it goes to, and
//! what is done to its events on the way.
//!
//! ```text
//!                     ┌─ transform 0 ─▶ lake.orders
//! shop.public.orders ─┤                                each of these is a *branch*
//!                     └─ transform 2 ─▶ log.orders
//! ```

mod evolution;
mod pattern;
mod plan;
mod routing;

use serde::{Deserialize, Serialize};

pub(crate) use evolution::{Action, Evolution};
pub(crate) use pattern::TablePattern;
pub(crate) use plan::{Plan, Rules, Selection, TablePolicy};
pub(crate) use routing::{Branch, Routing};

/// The rules as they are written, as far as they decide which rows a table has. A job stores them, and
/// so can tell what an edit of its file has changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RulesText {
    pub tables: Option<String>,
    pub excluded_tables: Option<String>,
    /// Patterns as the flag of `ingest` has them.
    pub source_tables: Vec<String>,
    pub routes: Vec<RouteText>,
    pub takes_first_route: bool,
    /// The catalog lists tables in lower case, so branches name them in lower case too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lower_case_names: bool,
    pub transforms: Vec<TransformText>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RouteText {
    pub source_table: String,
    pub sink_table: String,
    pub replace_symbol: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct TransformText {
    pub source_table: String,
    /// Confines it to some of the source table's branches.
    pub sink_table: Option<String>,
    pub effect: Effect,
}

/// What a transform does to events. By default that is nothing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Effect {
    pub projection: Option<String>,
    pub filter: Option<String>,
    pub converter: Option<Converter>,
    /// The zone that the file gives for expressions, if there are any.
    pub time_zone: Option<String>,
}

/// What becomes of deletes and updates.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Converter {
    /// A deleted row stays.
    SoftDelete,
    /// Each event adds a row to a table without a key.
    AppendOnly,
}

impl Converter {
    /// As a job file has it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SoftDelete => "SOFT_DELETE",
            Self::AppendOnly => "APPEND_ONLY",
        }
    }
}
