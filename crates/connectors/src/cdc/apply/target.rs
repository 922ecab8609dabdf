//! One table that changes go to, and what its kind demands of them.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium::{Table, TableKind, TableLocation};
use alluvium_core::cast::{by_loose_name, loose_name, storable_name};
use alluvium_core::options::{Access, ChangelogProducer, MergeEngine, NEEDS_NEW_COPY};
use alluvium_core::{Error, Field, Result, TableSchema, TypeKind};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value as Json};

use super::Place;
use super::rows::stored_rows::StoredRows;
use super::rows::temporal::Fitting;
use super::schema::alteration::is_untyped;
use super::source_facts::{ColumnFacts, SourceFacts};
use super::table_position::Ordinals;
use crate::TableSpec;
use crate::cdc::ChangeOptions;
use crate::cdc::event::{ChangeEvent, Conventions, Reader};
use crate::cdc::rules::{Action, Evolution, TablePolicy};

pub(in crate::cdc) struct Target {
    pub location: TableLocation,
    pub(super) policy: Arc<TablePolicy>,
    /// `None` until it is created, and after it has stopped.
    pub table: Option<Table>,
    /// The pipeline takes its rows.
    pub(super) is_open: bool,
    /// How far the table has got, known only in a job of several tables.
    pub(super) ordinals: Ordinals,
    pub(super) columns: Vec<Column>,
    pub(super) retractions: Retractions,
    pub(super) engine: Engine,
    /// Its columns are under their present names.
    pub(super) facts: SourceFacts,
    pub(super) needs_new_copy: bool,
    /// The job gives it rows of several source tables, or of several topics.
    pub(super) is_shared: bool,
    /// Why it has missed events, until the table is marked as needing a new copy.
    pub(super) gap: Option<Gap>,
    /// The chunk's message for which it has just been emptied.
    pub(super) truncated_at: Option<usize>,
    pub(super) stored: StoredRows,
    pub(super) names: ColumnNames,
    /// The table's schemas before its present one, which an alteration need not read again.
    pub(super) earlier_schemas: Vec<Arc<TableSchema>>,
}

pub(crate) struct Column {
    pub field: Field,
    /// The reader of values that no schema describes.
    pub reader: Option<Reader>,
    pub is_key: bool,
    pub is_partition: bool,
    /// `column` has chosen its type, or the job follows no change of it.
    pub is_pinned: bool,
    pub is_untyped: bool,
    /// Its values, or those within them, are checked against Paimon's range and the source's zone.
    pub needs_fitting: bool,
    /// The table's own default, as the cast reads it.
    pub default: Option<String>,
    /// Stands in for a value that a NOT NULL column must have, but that nobody will see.
    pub filler: Option<String>,
    pub facts: ColumnFacts,
}

/// What a table does with the values of a row that is taken back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retractions {
    /// Nothing, so an update needs no row from before it.
    ByKey,
    /// Compares `sequence.field`.
    BySequence,
    /// Puts them in its changelog.
    Logged,
    /// Subtracts them.
    ByValue,
    /// It has no key, and so takes no row back.
    Refused,
    /// It passes over them.
    Ignored,
}

/// What a table does with a value that an update leaves out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Engine {
    /// The writer takes it from the key's previous row.
    Deduplicate,
    Aggregation,
    /// A null in its place changes nothing.
    Other,
}

/// One event, and all that it is applied with.
pub(crate) struct Scope<'s, 'a> {
    pub target: &'s Target,
    /// The event, without its changes.
    pub event: &'s ChangeEvent<'a>,
    pub place: Place<'a>,
    pub spec: &'s TableSpec,
    /// Whether `primary-key` is only for tables whose messages name none.
    pub prefers_source_key: bool,
    pub options: &'s ChangeOptions,
    pub evolution: Evolution,
    pub conventions: &'s dyn Conventions,
}

#[derive(Default)]
pub(crate) struct ColumnNames {
    exact: HashMap<String, usize>,
    loose: HashMap<String, Option<usize>>,
    /// Loose too. Events from before a rename may still come.
    former: HashMap<String, usize>,
}

impl Target {
    pub(super) fn missing(location: TableLocation, policy: Arc<TablePolicy>) -> Self {
        Self {
            location,
            policy,
            table: None,
            is_open: false,
            ordinals: Ordinals::default(),
            columns: Vec::new(),
            retractions: Retractions::ByKey,
            engine: Engine::Deduplicate,
            facts: SourceFacts::default(),
            needs_new_copy: false,
            is_shared: false,
            gap: None,
            truncated_at: None,
            stored: StoredRows::default(),
            names: ColumnNames::default(),
            earlier_schemas: Vec::new(),
        }
    }

    pub(super) fn new(
        location: TableLocation,
        table: Table,
        known_schemas: &[Arc<TableSchema>],
        policy: Arc<TablePolicy>,
        conventions: &dyn Conventions,
    ) -> Result<Self> {
        let in_table = |error: Error| error.context(format!("table {}", table.name()));
        table.check_support(Access::Write)?;
        if !conventions.has_plain_rows() {
            check_takes_changes(&table).map_err(in_table)?;
        }
        let schema = table.schema();
        let schema_of = |id: i64| match known_schemas.get(id as usize) {
            Some(known) => Ok(known.clone()),
            None => table.schema_at(id),
        };
        let earlier_schemas = (0..schema.id).map(schema_of).collect::<Result<Vec<_>>>()?;
        let earlier = Vec::from_iter(earlier_schemas.iter().map(AsRef::as_ref));
        let mut target = Self::missing(location, policy.clone());
        target.names = ColumnNames::new(schema, &earlier);
        target.columns = schema
            .fields
            .iter()
            .map(|own| Column::new(own, schema, &earlier, &policy, conventions))
            .collect();
        target.adopt(SourceFacts::of(schema).map_err(in_table)?);
        target.retractions = Retractions::of(&table);
        target.engine = match table.options().merge.engine {
            MergeEngine::Deduplicate => Engine::Deduplicate,
            MergeEngine::Aggregation(_) => Engine::Aggregation,
            MergeEngine::FirstRow | MergeEngine::PartialUpdate(_) => Engine::Other,
        };
        target.needs_new_copy = schema.options.contains_key(NEEDS_NEW_COPY);
        target.earlier_schemas = earlier_schemas;
        target.table = Some(table);
        Ok(target)
    }

    /// A person may have renamed or dropped columns since the facts were stored.
    fn adopt(&mut self, mut facts: SourceFacts) {
        for (name, own) in std::mem::take(&mut facts.columns) {
            let Some(position) = self.position(&name) else { continue };
            if let Some(source_name) = &own.source_name {
                self.names.exact.insert(source_name.clone(), position);
                self.names.loose.insert(loose_name(source_name), Some(position));
            }
            facts.columns.insert(self.columns[position].field.name.clone(), own.clone());
            self.columns[position].facts = own;
        }
        facts.key = facts.key.map(|names| self.present_names(&names));
        self.facts = facts;
    }

    /// The column of exactly this name, which is usually at `guess`.
    #[inline]
    pub(super) fn exact_position(&self, name: &str, guess: usize) -> Option<usize> {
        if self.columns.get(guess).is_some_and(|column| column.field.name == name) {
            return Some(guess);
        }
        self.names.exact.get(name).copied()
    }

    /// The column that has this name now, perhaps in other letter case.
    pub(super) fn present_position(&self, name: &str) -> Option<usize> {
        let name = storable_name(name);
        self.exact_position(&name, 0).or_else(|| *self.names.loose.get(&loose_name(&name))?)
    }

    /// The column that has this name, or else the last that had it.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        let former = || self.names.former.get(&loose_name(&storable_name(name))).copied();
        self.present_position(name).or_else(former)
    }

    /// The names as the table spells them. A name that it lacks stays as it is.
    pub(super) fn present_names(&self, names: &[String]) -> Vec<String> {
        let present = |name: &String| match self.position(name) {
            Some(position) => self.columns[position].field.name.clone(),
            None => storable_name(name).into_owned(),
        };
        names.iter().map(present).collect()
    }

    #[inline]
    pub(super) fn awaits_opening(&self) -> bool {
        !self.is_open && self.table.is_some()
    }

    pub(super) fn is_cross_partition(&self) -> bool {
        self.table.as_ref().is_some_and(|table| table.kind() == TableKind::CrossPartition)
    }

    pub(super) fn has_key(&self) -> bool {
        self.columns.iter().any(|column| column.is_key)
    }

    /// Whether a key's last change is its row, so that it matters which of two rows a delete means.
    pub(super) fn replaces_rows(&self) -> bool {
        self.engine == Engine::Deduplicate
            && !matches!(self.retractions, Retractions::Refused | Retractions::Ignored)
    }

    pub(super) fn sequence_columns(&self) -> &[usize] {
        self.table.as_ref().map_or(&[], |table| &table.options().merge.sequence_columns)
    }
}

impl Column {
    fn new(
        field: &Field,
        schema: &TableSchema,
        earlier: &[&TableSchema],
        policy: &TablePolicy,
        conventions: &dyn Conventions,
    ) -> Self {
        let kind = &field.data_type.kind;
        let is_pinned = policy.spec.type_of(&field.name).is_some()
            || policy.evolution.retype == Action::Skip && !is_untyped(field);
        let is_key = schema.primary_keys.contains(&field.name);
        let earlier = earlier.iter().filter_map(|own| own.field_by_id(field.id));
        let earlier_kinds = earlier.filter(|_| !is_pinned).map(|own| &own.data_type.kind);
        let default = field.default_value.as_deref().map(|text| {
            let text =
                text.strip_prefix('\'').and_then(|own| own.strip_suffix('\'')).unwrap_or(text);
            if kind.is_binary() { BASE64_STANDARD.encode(text) } else { text.to_owned() }
        });
        Self {
            reader: conventions.reader(kind, &Vec::from_iter(earlier_kinds)),
            is_key,
            is_partition: schema.partition_keys.contains(&field.name),
            is_pinned,
            is_untyped: is_untyped(field),
            needs_fitting: kind.is_nested() || kind.to_arrow().is_temporal(),
            default,
            filler: (!is_key && !field.data_type.nullable).then(|| zero(kind)),
            facts: ColumnFacts::default(),
            field: field.clone(),
        }
    }

    pub(super) fn kind(&self) -> &TypeKind {
        &self.field.data_type.kind
    }

    /// Its value decides where a row is stored, so its type cannot change.
    pub(super) fn is_placing(&self) -> bool {
        self.is_key || self.is_partition
    }

    pub(super) fn fitting<'f>(
        &'f self,
        options: &'f ChangeOptions,
        conventions: &'f dyn Conventions,
        is_unit_guessed: bool,
    ) -> Fitting<'f> {
        let is_pinned = self.is_pinned;
        let name = &self.field.name;
        Fitting { options, conventions, name, kind: self.kind(), is_pinned, is_unit_guessed }
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.facts.dropped_millis.is_some()
    }
}

impl ColumnNames {
    fn new(schema: &TableSchema, earlier: &[&TableSchema]) -> Self {
        let names = || schema.fields.iter().map(|field| field.name.as_str()).zip(0..);
        let by_id: HashMap<_, usize> =
            schema.fields.iter().map(|field| field.id).zip(0..).collect();
        let mut former = HashMap::new();
        for field in earlier.iter().flat_map(|own| &own.fields) {
            if let Some(&position) = by_id.get(&field.id)
                && field.name != schema.fields[position].name
            {
                former.insert(loose_name(&field.name), position);
            }
        }
        let exact = names().map(|(name, position)| (name.to_owned(), position)).collect();
        Self { exact, loose: by_loose_name(names()), former }
    }
}

impl Retractions {
    fn of(table: &Table) -> Self {
        let options = table.options();
        match options.merge.engine {
            _ if options.rows.ignore_delete => Self::Ignored,
            _ if table.schema().primary_keys.is_empty() => Self::Refused,
            MergeEngine::Aggregation(_) => Self::ByValue,
            _ if !options.merge.sequence_columns.is_empty() => Self::BySequence,
            MergeEngine::Deduplicate if options.changelog.producer == ChangelogProducer::Input => {
                Self::Logged
            }
            _ => Self::ByKey,
        }
    }
}

impl std::fmt::Debug for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Target").field("table", &self.location.name()).finish_non_exhaustive()
    }
}

fn check_takes_changes(table: &Table) -> Result<()> {
    let schema = table.schema();
    if table.options().rows.kind_column.is_some() {
        return Err(Error::invalid_argument(
            "option 'rowkind.field' would override the kinds of the change events",
        ));
    }
    match schema.partition_keys.iter().find(|name| !schema.primary_keys.contains(name)) {
        Some(name) if table.kind() == TableKind::FixedBucket => {
            Err(Error::invalid_argument(format!(
                "a change may not tell a row's old {name:?}, so the row could not be found; use \
                 'bucket' = '-1'"
            )))
        }
        _ => Ok(()),
    }
}

pub(in crate::cdc) fn zero(kind: &TypeKind) -> String {
    match kind {
        TypeKind::Date | TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_) => "1970-01-01".into(),
        TypeKind::Time(_) => "00:00".into(),
        TypeKind::Row(fields) => {
            let member = |field: &Field| (field.name.clone(), zero(&field.data_type.kind).into());
            Json::from(fields.iter().map(member).collect::<Map<_, _>>()).to_string()
        }
        _ if kind.is_nested() => "[]".into(),
        _ if kind.is_string() || kind.is_binary() => String::new(),
        _ => "0".into(),
    }
}

/// Events that a table has missed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Gap {
    FirstTombstones,
    StartOfTopic,
}

impl Gap {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::FirstTombstones => {
                "its topic starts with tombstones, which came before the job knew their table"
            }
            Self::StartOfTopic => {
                "retention had deleted the start of its topic when the job came to it"
            }
        }
    }
}
