//! Compares a table's rows with those of another table, a file or a database, in bounded memory.
//!
//! Each row becomes its key and a digest of its other values. These go to temporary files by the key's
//! hash, so that each file's keys fit in memory and can be compared apart from all others.

mod buckets;
mod fingerprint;

use std::path::PathBuf;

use alluvium::Table;
use alluvium_core::cast::{cast_batch, find_field, match_names};
use alluvium_core::{Error, Field, Result, excerpt};
use alluvium_runtime::{Source, SourceEvent};
use alluvium_text::{Format, InputOptions};
use arrow::array::RecordBatch;
use serde::Serialize;

use crate::files::infer::infer_fields;
use crate::files::source::Target;
use crate::{DatabaseSide, FileSource, Inputs, TableSpec};
use buckets::{Buckets, Side};
use fingerprint::Fingerprinter;

/// What a table is compared with.
#[derive(Debug)]
pub enum OtherSide {
    /// Its latest rows.
    Table(Table),
    /// A file, or a directory of files. Of two rows with one key the later counts, as in an ingest.
    Files(PathBuf, InputOptions),
    /// The table's source, as it is now.
    Database(Box<DatabaseSide>),
}

/// Two sides, and the columns by which they are compared.
#[derive(Debug)]
pub struct Comparison {
    table: Table,
    other: OtherSide,
    /// Those of the key come first.
    fields: Vec<Field>,
    key_count: usize,
    /// The user has named the columns, so either side may have others.
    is_partial: bool,
}

/// How the rows of one key differ.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Difference {
    /// The other side lacks it.
    OnlyInTable,
    /// The table lacks it.
    OnlyInOther,
    /// Both have it, with other values.
    Changed,
    /// It differs by a change that the table's job has yet to apply.
    Lag,
}

/// How many keys there are of each kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct DifferenceCounts {
    /// Both sides have the same row.
    pub equal: u64,
    /// The other side lacks them.
    pub only_in_table: u64,
    /// The table lacks them.
    pub only_in_other: u64,
    /// Both have them, with other values.
    pub changed: u64,
    /// They differ by changes that the table's job has yet to apply.
    pub lag: u64,
}

impl DifferenceCounts {
    /// The number of keys that differ, other than by lag.
    pub fn differing(self) -> u64 {
        self.only_in_table + self.only_in_other + self.changed
    }
}

impl Comparison {
    /// By default it compares all columns, which both sides must then have. Without a primary key, the
    /// whole row is the key, and equal rows are counted.
    pub fn new(table: Table, other: OtherSide, columns: Option<&[String]>) -> Result<Self> {
        let schema = table.schema();
        let mut fields = schema.fields_named(&schema.primary_keys);
        // With fixed buckets, a key that lacks a partition column is unique only within a partition.
        if !fields.is_empty() && table.kind() != alluvium::TableKind::CrossPartition {
            let partition = schema.fields_named(&schema.partition_keys).into_iter();
            fields.extend(partition.filter(|own| !schema.primary_keys.contains(&own.name)));
        }
        let key_count = fields.len();
        let chosen = match columns {
            Some(names) => {
                let find = |name: &String| {
                    find_field(name, &schema.fields).map_err(Error::invalid_argument)
                };
                schema.project(&names.iter().map(find).collect::<Result<Vec<_>>>()?)
            }
            None => schema.fields.clone(),
        };
        for field in chosen {
            if !fields.contains(&field) {
                fields.push(field);
            }
        }
        for field in &mut fields {
            field.data_type.nullable = true;
        }
        if let (OtherSide::Table(other), None) = (&other, columns)
            && let Some(extra) =
                other.schema().fields.iter().find(|own| find_field(&own.name, &fields).is_err())
        {
            return Err(lacks_column(table.name(), &extra.name));
        }
        if let OtherSide::Database(source) = &other {
            let names = source.column_names()?;
            if let Some(field) = fields.iter().find(|own| !names.contains(&own.name)) {
                return Err(lacks_column("the source", &field.name));
            }
            if let Some(name) =
                names.iter().find(|own| columns.is_none() && find_field(own, &fields).is_err())
            {
                return Err(lacks_column(table.name(), name));
            }
        }
        Ok(Self { table, other, fields, key_count, is_partial: columns.is_some() })
    }

    /// The names of the columns that each difference is reported with.
    pub fn key_names(&self) -> Vec<&str> {
        let count = if self.key_count == 0 { self.fields.len() } else { self.key_count };
        self.fields[..count].iter().map(|field| field.name.as_str()).collect()
    }

    /// The other side, if it is a database.
    pub fn database(&self) -> Option<&DatabaseSide> {
        if let OtherSide::Database(source) = &self.other { Some(source) } else { None }
    }

    /// Reports each key that differs other than by lag, in no order, with its values as text.
    pub fn run(
        &mut self,
        report: &mut dyn FnMut(Difference, Vec<Option<String>>) -> Result<()>,
    ) -> Result<DifferenceCounts> {
        let context = self.table.context();
        let fingerprinter = Fingerprinter { key_count: self.key_names().len() };
        let is_last_wins = matches!(self.other, OtherSide::Files(..)) && self.key_count > 0;
        let mut buckets = Buckets::new(context, 0);
        self.read_table(&self.table, &mut |rows| {
            fingerprinter.add(&rows, Side::Table, &mut buckets)
        })?;
        let mut add = |rows| fingerprinter.add(&rows, Side::Other, &mut buckets);
        match &self.other {
            OtherSide::Table(other) => self.read_table(other, &mut add)?,
            OtherSide::Files(path, options) => self.read_files(path, options, &mut add)?,
            OtherSide::Database(source) => {
                source.read_rows(&mut |rows| add(selected(&rows, &self.fields)?))?
            }
        }
        if let OtherSide::Database(source) = &mut self.other {
            source.read_lag(&mut |rows| {
                fingerprinter.add(&selected(&rows, &self.fields)?, Side::Lag, &mut buckets)
            })?;
        }
        let mut counts = DifferenceCounts::default();
        buckets.compare(is_last_wins, &mut |key, equal_count, difference| {
            counts.equal += equal_count;
            let Some((difference, count)) = difference else { return Ok(()) };
            *match difference {
                Difference::OnlyInTable => &mut counts.only_in_table,
                Difference::OnlyInOther => &mut counts.only_in_other,
                Difference::Changed => &mut counts.changed,
                Difference::Lag => &mut counts.lag,
            } += count;
            let count = if difference == Difference::Lag { 0 } else { count };
            (0..count).try_for_each(|_| report(difference, fingerprint::values_of(key)))
        })?;
        Ok(counts)
    }

    fn read_table(
        &self,
        table: &Table,
        add: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let stored = &table.schema().fields;
        let mut names = Vec::new();
        for field in &self.fields {
            let position = find_field(&field.name, stored)
                .map_err(|_| lacks_column(table.name(), &field.name))?;
            names.push(&stored[position].name);
        }
        for batch in table.scan().columns(names).read()? {
            let typed = cast_batch(&batch?, &self.fields);
            add(typed.map_err(|error| error.context(format!("table {}", table.name())))?)?;
        }
        Ok(())
    }

    /// A file is read as an ingest into the table would read it.
    fn read_files(
        &self,
        path: &std::path::Path,
        options: &InputOptions,
        add: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let mut fields = self.table.schema().fields.clone();
        for field in &mut fields {
            field.data_type.nullable = true;
        }
        if !matches!(options.format, None | Some(Format::Csv | Format::JsonLines | Format::Parquet))
        {
            return Err(Error::invalid_argument(
                "change events cannot be compared; ingest them into another table, and compare that",
            ));
        }
        let context = self.table.context().clone();
        let mut inputs = Inputs::resolve(&[path.to_owned()], options.clone(), &context)?;
        crate::files::disguised_events::refuse(&inputs)?;
        let extra = extra_fields(&mut inputs, &fields);
        if let Some(field) = extra.first().filter(|_| !self.is_partial) {
            return Err(lacks_column(self.table.name(), &field.name));
        }
        fields.extend(extra);
        let is_json = inputs.list.iter().any(|own| own.format == Format::JsonLines);
        let table = self.table.name().into();
        let target = Target {
            table,
            schema_id: 0,
            fields: fields.clone(),
            input_fields: fields.clone(),
            context,
        };
        inputs.options.missing_columns = alluvium::MissingColumns::Null;
        let mut source = FileSource::of_target(target, inputs, None);
        loop {
            let batch = match source.next_event(usize::MAX)? {
                SourceEvent::Rows(batch) => batch,
                SourceEvent::End => return Ok(()),
                _ => continue,
            };
            let names = batch.rows.schema_ref().fields().iter().map(|own| own.name().as_str());
            let sources = match_names(names, &fields)?;
            let typed =
                cast_batch(&batch.rows, &fields).map_err(|error| batch.origin.locate(error))?;
            let mut positions = Vec::new();
            for field in &self.fields {
                let position = find_field(&field.name, &fields).map_err(Error::internal)?;
                // JSON writes null by leaving a member out.
                if sources[position].is_none() && !is_json {
                    return Err(lacks_column(&path.to_string_lossy(), &field.name));
                }
                positions.push(position);
            }
            add(typed.project(&positions)?)?;
        }
    }
}

fn selected(rows: &RecordBatch, fields: &[Field]) -> Result<RecordBatch> {
    let positions = fields.iter().map(|field| rows.schema_ref().index_of(&field.name));
    Ok(rows.project(&positions.collect::<Result<Vec<_>, _>>()?)?)
}

/// The columns of some files that a table lacks. Reading their rows reports any fault, with its place.
fn extra_fields(inputs: &mut Inputs, known: &[Field]) -> Vec<Field> {
    let types = known.iter().map(|field| (field.name.clone(), field.data_type.clone()));
    let spec = TableSpec { column_types: types.collect(), ..TableSpec::default() };
    let mut fields = infer_fields(inputs, &spec).unwrap_or_default();
    fields.retain(|field| find_field(&field.name, known).is_err());
    fields
}

fn lacks_column(side: &str, column: &str) -> Error {
    Error::invalid_argument(format!(
        "{side} has no column {}; name the columns to compare with ⟨columns⟩",
        excerpt(column)
    ))
}
