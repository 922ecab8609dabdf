//! What a write does about columns that its input lacks.

use std::collections::HashSet;
use std::str::FromStr;

use alluvium_commit::Overwrite;
use alluvium_core::cast::{cast_batch, cast_input, match_names};
use alluvium_core::options::{AggregateFunction, ColumnRule, MergeEngine, TableKind};
use alluvium_core::{BinaryRow, Error, Result, RowKind, TypeKind, excerpt};
use alluvium_write::{BucketRouter, UnchangedValues};
use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType as ArrowType;

use super::added_columns::AddedColumns;
use super::stored_values::StoredValues;
use crate::{OverwriteScope, Table};

const MAX_LISTED_COLUMN_COUNT: usize = 10;

/// What a row that replaces another does to the columns that its input lacks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MissingColumns {
    /// The write fails if the table has values in such a column that it could erase.
    #[default]
    Refuse,
    /// They keep their stored values. In a new row they are null.
    Keep,
    /// They become null.
    Null,
}

impl FromStr for MissingColumns {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "keep" => Ok(Self::Keep),
            "null" => Ok(Self::Null),
            _ => Err(Error::invalid_argument("missing columns are either keep or null")),
        }
    }
}

/// How an interface spells [`MissingColumns::Keep`] and [`MissingColumns::Null`], for its errors.
#[derive(Debug, Clone, Copy)]
pub struct MissingColumnsAdvice {
    /// How the interface spells the choice, as in `missing_columns="keep"`.
    pub keep: &'static str,
    /// How the interface spells the choice, as in `missing_columns="null"`.
    pub null: &'static str,
}

/// Applies [`MissingColumns`] to the batches of one write.
#[derive(Debug)]
pub struct ColumnGuard {
    table: Table,
    policy: MissingColumns,
    advice: MissingColumnsAdvice,
    overwrite: Option<Overwrite>,
    stored: StoredValues,
    added: AddedColumns,
    /// By column, whether this write has had a value that its later rows may replace.
    has_written_values: Vec<bool>,
}

impl ColumnGuard {
    /// Refuses [`MissingColumns::Keep`] where the writer could not find a key's previous row.
    pub fn new(
        table: &Table,
        policy: MissingColumns,
        overwrite: Option<&OverwriteScope>,
        advice: MissingColumnsAdvice,
    ) -> Result<Self> {
        let overwrite = overwrite.map(|scope| scope.resolve(table)).transpose()?;
        Self::of_overwrite(table, policy, overwrite, advice)
    }

    pub(crate) fn of_overwrite(
        table: &Table,
        policy: MissingColumns,
        overwrite: Option<Overwrite>,
        advice: MissingColumnsAdvice,
    ) -> Result<Self> {
        if policy == MissingColumns::Keep && overwrite.is_some() {
            return Err(Error::invalid_argument(format!(
                "an overwrite replaces rows whole, so it does not take {}",
                advice.keep
            )));
        }
        Ok(Self {
            table: table.clone(),
            policy,
            advice,
            overwrite,
            stored: StoredValues::default(),
            added: AddedColumns::default(),
            has_written_values: vec![false; table.schema().fields.len()],
        })
    }

    pub(crate) fn with_policy(&self, policy: MissingColumns) -> Result<Self> {
        Self::of_overwrite(&self.table, policy, self.overwrite.clone(), self.advice)
    }

    /// Whether the table's merge engine fills missing columns from earlier rows by itself.
    pub fn is_merged_by_column(&self) -> bool {
        self.table.loaded().options().merge.engine.rules().is_some()
    }

    /// Checks a batch, and returns the values that the writer is to keep. A batch of JSON objects has
    /// `absent`: the rows and columns that they leave out. That is a usual way to write null there,
    /// so it is never refused.
    pub fn check(
        &mut self,
        rows: &RecordBatch,
        kinds: Option<&[RowKind]>,
        absent: Option<&[(u32, usize)]>,
    ) -> Result<Option<UnchangedValues>> {
        let has_key = self.table.kind().has_key();
        if self.policy == MissingColumns::Null || !(has_key || self.overwrite.is_some()) {
            return Ok(None);
        }
        let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
        let sources = match_names(names, &self.table.schema().fields)?;
        let mut missing = Vec::new();
        let mut table_columns = vec![0; rows.num_columns()];
        for (column, source) in sources.iter().enumerate() {
            match *source {
                Some(source) => {
                    table_columns[source] = column;
                    let has_values = rows.column(source).logical_null_count() < rows.num_rows();
                    self.has_written_values[column] |=
                        has_values && has_key && self.is_erased_by_merge(column);
                }
                None => missing.push(column),
            }
        }
        if absent.is_none() || self.policy == MissingColumns::Keep {
            self.check_added_columns(rows, kinds, &sources)?;
        }
        if absent.is_none() {
            self.check_members(rows, &sources)?;
        } else if self.policy == MissingColumns::Refuse {
            return Ok(None);
        }
        let absent = absent.unwrap_or_default();
        // The table's own rules refuse such rows, and say more.
        if missing.iter().any(|&column| self.is_required(column)) {
            return Ok(None);
        }
        missing.retain(|&column| self.is_erased_by_null(column));
        if missing.is_empty() && absent.is_empty() || self.only_retracts(rows, kinds, &sources)? {
            return Ok(None);
        }
        if self.policy == MissingColumns::Refuse {
            return self.refuse_erasure(rows, &missing).map(|()| None);
        }
        let mut cells = Vec::from_iter(absent.iter().map(|&(row, own)| (row, table_columns[own])));
        cells.retain(|&(_, column)| !self.is_required(column) && self.is_erased_by_null(column));
        for column in missing.iter().copied().chain(cells.iter().map(|cell| cell.1)) {
            if let Some(obstacle) = self.obstacle_to_keeping(column) {
                let name = excerpt(&self.table.schema().fields[column].name);
                return Err(Error::invalid_input(format!(
                    "column {name} is missing, and cannot be kept, as {obstacle}; add it to the input"
                )));
            }
        }
        for row in 0..rows.num_rows() as u32 {
            cells.extend(missing.iter().map(|&column| (row, column)));
        }
        cells.sort_unstable();
        Ok((!cells.is_empty()).then_some(UnchangedValues { cells, ..UnchangedValues::default() }))
    }

    /// Only a write that is started again can refuse such a column by name, or keep its values.
    fn check_added_columns(
        &mut self,
        rows: &RecordBatch,
        kinds: Option<&[RowKind]>,
        sources: &[Option<usize>],
    ) -> Result<()> {
        if self.only_retracts(rows, kinds, sources)? {
            return Ok(());
        }
        let Some((latest, added)) = self.added.look(&self.table)? else { return Ok(()) };
        let mut guard =
            Self::of_overwrite(&latest, self.policy, self.overwrite.clone(), self.advice)?;
        for column in added {
            if guard.is_erased_by_null(column) && guard.replaces_stored_values(rows, &[column])? {
                return Err(Error::conflict(format!(
                    "the table has got the column {} since it was opened, and this write would erase \
                     its values in the rows that it replaces; open the table and write again, or pass {}",
                    excerpt(&latest.schema().fields[column].name),
                    self.advice.null
                )));
            }
        }
        Ok(())
    }

    /// A nested value is replaced whole, so a member that it lacks cannot be kept.
    fn check_members(&mut self, rows: &RecordBatch, sources: &[Option<usize>]) -> Result<()> {
        let table = self.table.clone();
        for (column, field) in table.schema().fields.iter().enumerate() {
            let Some(source) = sources[column] else { continue };
            let given = rows.column(source).data_type();
            if let Some(member) = missing_member(given, &field.data_type.kind)
                && self.is_erased_by_null(column)
                && self.replaces_stored_values(rows, &[column])?
            {
                return Err(Error::invalid_input(format!(
                    "the input's column {} lacks the member {}, which would be erased in the rows \
                     that it replaces; add the member, or pass {}",
                    excerpt(&field.name),
                    excerpt(member),
                    self.advice.null
                )));
            }
        }
        Ok(())
    }

    fn is_required(&self, column: usize) -> bool {
        let schema = self.table.schema();
        let name = &schema.fields[column].name;
        let is_confined =
            matches!(&self.overwrite, Some(Overwrite::Selected(own)) if !own.selects_all());
        schema.primary_keys.contains(name)
            || is_confined && schema.partition_keys.contains(name)
            || self.table.loaded().options().rows.kind_column == Some(column)
    }

    fn is_erased_by_null(&self, column: usize) -> bool {
        self.overwrite.is_some() || self.is_erased_by_merge(column)
    }

    fn is_erased_by_merge(&self, column: usize) -> bool {
        match &self.table.loaded().options().merge.engine {
            MergeEngine::Deduplicate => true,
            MergeEngine::FirstRow | MergeEngine::PartialUpdate(_) => false,
            MergeEngine::Aggregation(rules) => matches!(
                &rules.columns[column],
                ColumnRule::Aggregated { aggregate, .. } if aggregate.function == AggregateFunction::LastValue
            ),
        }
    }

    fn obstacle_to_keeping(&self, column: usize) -> Option<&'static str> {
        let schema = self.table.schema();
        if self.overwrite.is_some() {
            Some("an overwrite replaces rows whole")
        } else if self.table.loaded().options().merge.sequence_columns.contains(&column) {
            Some("it is the 'sequence.field', which orders the rows")
        } else if self.is_merged_by_column() {
            Some("its aggregate function, last_value, takes nulls too")
        } else if self.table.kind() == TableKind::CrossPartition {
            Some("a key of a cross-partition table may move away from its previous row")
        } else if schema.partition_keys.contains(&schema.fields[column].name) {
            Some("it is a partition column, by which the previous row is found")
        } else {
            None
        }
    }

    /// A delete needs only its key.
    fn only_retracts(
        &self,
        rows: &RecordBatch,
        kinds: Option<&[RowKind]>,
        sources: &[Option<usize>],
    ) -> Result<bool> {
        let retracts = |kind: RowKind| RowKind::is_retract_code(kind as i8);
        let kind_column = self.table.loaded().options().rows.kind_column;
        let Some(source) = kind_column.and_then(|column| sources[column]) else {
            return Ok(kinds.is_some_and(|kinds| kinds.iter().copied().all(retracts)));
        };
        let names = cast_input(rows.column(source), &TypeKind::STRING)?;
        let names = names.as_string::<i32>().iter().flatten();
        Ok(names.filter_map(RowKind::from_short_name).all(retracts))
    }

    fn refuse_erasure(&mut self, rows: &RecordBatch, missing: &[usize]) -> Result<()> {
        let has_written_values = missing.iter().any(|&column| self.has_written_values[column]);
        if !has_written_values && !self.replaces_stored_values(rows, missing)? {
            return Ok(());
        }
        let fields = &self.table.schema().fields;
        let listed = missing.iter().take(MAX_LISTED_COLUMN_COUNT);
        let mut names = Vec::from_iter(listed.map(|&column| excerpt(&fields[column].name)));
        names.extend((missing.len() > names.len()).then(|| "...".to_owned()));
        let MissingColumnsAdvice { keep, null } = self.advice;
        let can_keep = missing.iter().all(|&column| self.obstacle_to_keeping(column).is_none());
        let can_erase = missing.iter().all(|&column| fields[column].data_type.nullable);
        let remedy = match (can_keep, can_erase) {
            (true, true) => {
                format!("pass {keep} to keep the stored values, or {null} to erase them")
            }
            (true, false) => format!("add the columns, or pass {keep} to keep the stored values"),
            (false, true) => format!("add the columns, or pass {null}"),
            (false, false) => "add the columns".to_owned(),
        };
        Err(Error::invalid_input(format!(
            "the input lacks {}, which would be erased in the rows that it replaces; {remedy}",
            names.join(", ")
        )))
    }

    /// A column that was just added has none, so an input from before it still fits.
    fn replaces_stored_values(&mut self, rows: &RecordBatch, columns: &[usize]) -> Result<bool> {
        let written = match &self.overwrite {
            Some(Overwrite::WrittenPartitions) => self.partitions_of(rows)?,
            _ => None,
        };
        let selects = |partition: &BinaryRow| match (&self.overwrite, &written) {
            (Some(Overwrite::Selected(filter)), _) => filter.selects(partition),
            (_, Some(written)) => Ok(written.contains(partition)),
            _ => Ok(true),
        };
        for &column in columns {
            if self.stored.are_in(&self.table, column, &selects)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `None` if the rows lack a partition column, and so are not meant for the partition of nulls.
    fn partitions_of(&self, rows: &RecordBatch) -> Result<Option<HashSet<BinaryRow>>> {
        let schema = self.table.schema();
        let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
        let sources = match_names(names, &schema.fields)?;
        let columns = schema.column_indices(&schema.partition_keys)?;
        let Some(given) = columns.iter().map(|&own| sources[own]).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let typed = cast_batch(&rows.project(&given)?, &schema.fields)?;
        let partitions =
            BucketRouter::new(self.table.loaded().layout(), 1)?.partitions_of(&typed)?;
        Ok(Some(partitions.into_iter().collect()))
    }
}

/// The name of a ROW's member, at any depth, that a column of the `given` type has no place for.
fn missing_member<'a>(given: &ArrowType, kind: &'a TypeKind) -> Option<&'a str> {
    match (given, kind) {
        (ArrowType::Struct(own), TypeKind::Row(members)) => {
            let sources = match_names(own.iter().map(|own| own.name().as_str()), members).ok()?;
            members.iter().zip(sources).find_map(|(member, source)| match source {
                Some(source) => missing_member(own[source].data_type(), &member.data_type.kind),
                None => Some(&member.name),
            })
        }
        (ArrowType::List(own) | ArrowType::LargeList(own), TypeKind::Array(element)) => {
            missing_member(own.data_type(), &element.kind)
        }
        (ArrowType::Map(entries, _), TypeKind::Map(_, value)) => {
            let ArrowType::Struct(entry) = entries.data_type() else { return None };
            missing_member(entry.get(1)?.data_type(), &value.kind)
        }
        _ => None,
    }
}
