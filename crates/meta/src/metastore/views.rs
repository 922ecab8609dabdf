//! The named queries that a catalog with a server stores beside its tables.

use std::fmt::Debug;

use alluvium_core::options::OptionMap;
use alluvium_core::{Field, Result};
use serde::{Deserialize, Serialize};

const FLINK_DIALECT: &str = "flink";

/// A view, as the REST and the JDBC catalog have it in JSON.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    /// Its columns.
    pub fields: Vec<Field>,
    query: String,
    #[serde(default)]
    dialects: Option<OptionMap>,
    /// What its author has said of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
    #[serde(default)]
    options: Option<OptionMap>,
}

/// What a reader needs of a view. The columns' types follow from the query.
#[derive(Debug, Clone)]
pub struct NamedQuery {
    /// The text that Flink would run.
    pub text: String,
    /// The names that its columns get.
    pub columns: Vec<String>,
    /// What its author has said of it.
    pub comment: Option<String>,
}

/// The views of a catalog. Its callers have checked the names.
pub trait ViewStore: Debug + Send + Sync {
    /// The names of a database's views, in any order.
    fn views(&self, database: &str) -> Result<Vec<String>>;

    /// `None` also if the name is a table's.
    fn find_view(&self, database: &str, name: &str) -> Result<Option<NamedQuery>>;

    /// Says whether the name was free. The database exists.
    fn create_view(&self, database: &str, name: &str, view: &View) -> Result<bool>;

    /// The view exists.
    fn drop_view(&self, database: &str, name: &str) -> Result<()>;
}

impl View {
    /// A view whose query is in Flink's SQL.
    pub fn new(fields: Vec<Field>, query: String, comment: Option<String>) -> Self {
        let dialects = Some(OptionMap::from([(FLINK_DIALECT.into(), query.clone())]));
        Self { fields, query, dialects, comment, options: Some(OptionMap::new()) }
    }

    /// The text that Flink would run.
    pub fn query(&self) -> &str {
        self.dialects.as_ref().and_then(|own| own.get(FLINK_DIALECT)).unwrap_or(&self.query)
    }
}

impl From<View> for NamedQuery {
    fn from(view: View) -> Self {
        let text = view.query().to_owned();
        let columns = view.fields.into_iter().map(|field| field.name).collect();
        Self { text, columns, comment: view.comment }
    }
}
