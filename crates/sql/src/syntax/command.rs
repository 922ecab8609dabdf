//! What a statement asks for, once it is parsed.

use alluvium_core::{ColumnPosition, DataType, Field, Result, TableSchema};
use datafusion::sql::sqlparser::ast::{Expr, Merge, Query, TableFactor};

use super::{Name, Options, PartitionSpec, flink_schema};

#[derive(Debug)]
pub(crate) enum Command {
    Query(Box<Query>),
    Explain(Explain),
    /// One, or those of a STATEMENT SET.
    Inserts(Vec<Insert>),
    RowLevel(Box<RowLevelStatement>),
    Define(Definition),
    Show(Show),
    Call {
        procedure: Name,
        arguments: Vec<(Option<String>, Option<String>)>,
    },
    Set(String, String),
    /// Without a key, every setting.
    Reset(Option<String>),
    UseCatalog(String),
    UseDatabase(Name),
}

#[derive(Debug)]
pub(crate) struct Explain {
    /// DataFusion's EXPLAIN of the query.
    pub statement: Box<datafusion::sql::sqlparser::ast::Statement>,
    /// The query, unless it is to be run.
    pub query: Option<Box<Query>>,
    pub insert: Option<Insert>,
}

#[derive(Debug, Clone)]
pub(crate) struct Insert {
    pub table: Name,
    pub options: Options,
    pub is_overwrite: bool,
    pub partition: PartitionSpec,
    pub columns: Option<Vec<String>>,
    pub query: Box<Query>,
    /// The query as it was written, without blanks and comments.
    pub text: String,
}

/// A statement that changes the rows which it reads.
#[derive(Debug, Clone)]
pub(crate) enum RowLevelStatement {
    Update { table: TableFactor, assignments: Vec<(Name, Expr)>, condition: Option<Expr> },
    Delete { table: TableFactor, condition: Option<Expr> },
    Merge(Box<Merge>),
}

/// `is_lenient` stands for IF EXISTS or IF NOT EXISTS.
#[derive(Debug)]
pub(crate) enum Definition {
    CreateCatalog { name: String, options: Options, is_lenient: bool },
    DropCatalog { name: String, is_lenient: bool },
    CreateDatabase { name: Name, is_lenient: bool },
    DropDatabase { name: Name, is_lenient: bool, cascades: bool },
    CreateTable(Box<CreateTable>),
    CreateView(Box<CreateView>),
    CreateFileTable { name: Name, path: String, options: Options, is_lenient: bool },
    Drop { name: Name, is_lenient: bool, is_temporary: bool },
    DropView { name: Name, is_lenient: bool },
    Alter { name: Name, change: TableChange, is_lenient: bool },
    Truncate(Name),
}

#[derive(Debug)]
pub(crate) struct CreateView {
    pub name: Name,
    /// None if it takes the query's names.
    pub columns: Vec<String>,
    pub comment: Option<String>,
    pub query: Box<Query>,
    /// As in an [`Insert`].
    pub text: String,
    /// The query as it was typed, for other engines to read.
    pub source: String,
    pub is_lenient: bool,
    pub is_temporary: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct CreateTable {
    pub name: Name,
    pub is_lenient: bool,
    pub is_temporary: bool,
    pub columns: Vec<Column>,
    pub primary_key: Vec<String>,
    /// Its column, and its expression as it was typed.
    pub watermark: Option<(String, String)>,
    pub comment: Option<String>,
    pub partition_keys: Vec<String>,
    pub options: Options,
    pub like: Option<Like>,
    /// With its text, as in an [`Insert`].
    pub query: Option<(Box<Query>, String)>,
}

#[derive(Debug, Clone)]
pub(crate) enum Column {
    Stored(Field),
    Computed(Box<Computed>),
}

#[derive(Debug, Clone)]
pub(crate) struct Computed {
    pub name: String,
    /// Flink may have stored one that only it can parse.
    pub value: Result<Expr>,
    /// `None` unless it is read from a table's options.
    pub stored_type: Option<DataType>,
    /// The value as it was typed.
    pub source: String,
    pub comment: Option<String>,
}

/// What CREATE TABLE LIKE copies besides the columns.
#[derive(Debug, Clone)]
pub(crate) struct Like {
    pub table: Name,
    pub primary_key: bool,
    pub partitions: bool,
    pub options: bool,
    pub generated: bool,
    pub watermarks: bool,
}

#[derive(Debug)]
pub(crate) enum TableChange {
    Add(Vec<(Field, Option<ColumnPosition>)>),
    Modify(Vec<(Field, Option<ColumnPosition>)>),
    Drop(Vec<Name>),
    RenameColumn(Name, String),
    RenameTable(Name),
    Set(Options),
    Reset(Vec<String>),
    DropPartitions { partitions: Vec<PartitionSpec>, is_lenient: bool },
}

#[derive(Debug)]
pub(crate) enum Show {
    Catalogs,
    CurrentCatalog,
    CurrentDatabase,
    Databases { catalog: Option<String>, pattern: Option<Pattern> },
    Tables { database: Option<Name>, pattern: Option<Pattern>, only_views: bool },
    Columns(Name),
    CreateTable(Name),
    CreateView(Name),
    Partitions(Name, PartitionSpec),
    Procedures,
    Settings,
}

/// `[NOT] LIKE 'text'`
#[derive(Debug)]
pub(crate) struct Pattern {
    pub text: String,
    pub is_negated: bool,
}

impl CreateTable {
    pub(crate) fn of_schema(schema: &TableSchema) -> Self {
        let mut options = schema.options.clone();
        Self {
            columns: flink_schema::take_columns(schema, &mut options),
            watermark: flink_schema::take_watermark(&mut options),
            primary_key: schema.primary_keys.clone(),
            comment: schema.comment.clone(),
            partition_keys: schema.partition_keys.clone(),
            options: options.into_iter().collect(),
            ..Self::default()
        }
    }
}
