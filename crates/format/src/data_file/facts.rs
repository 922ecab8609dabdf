//! What a manifest entry tells of a data file's values, in terms of today's columns.

use std::sync::Arc;

use alluvium_core::cast::keeps_values;
use alluvium_core::options::FileFormat;
use alluvium_core::{
    BucketId, ColumnFacts, ColumnTest, DataFileMeta, Datum, Field, Predicate, Result, SimpleStats,
    TableSchema, TypeKind,
};
use roaring::RoaringBitmap;

use crate::{FileIndex, TableLayout};

/// What is known of a data file's columns without opening it.
#[derive(Debug)]
pub struct FileFacts {
    schema: Arc<TableSchema>,
    is_orc: bool,
    /// The facts, by field id; where there are two, the first is better.
    columns: Vec<(i32, ColumnFacts)>,
}

impl FileFacts {
    /// The facts of a file, from its statistics and its partition, under the schema that wrote it.
    pub fn of(table: &TableLayout, bucket: &BucketId, file: &DataFileMeta) -> Result<Self> {
        let schema = table.schemas().get(file.schema_id)?;
        let mut columns = of_statistics(
            &schema.fields_named(&schema.trimmed_primary_keys()),
            &file.key_stats,
            file.row_count,
        );
        columns.extend(of_statistics(
            &file.counted_fields(&schema),
            &file.value_stats,
            file.row_count,
        ));
        let is_orc =
            FileFormat::of_file(&file.file_name).is_ok_and(|format| format == FileFormat::Orc);
        let partition = bucket.partition.decode(table.partitions().types())?;
        let partition = schema.fields_named(&schema.partition_keys).into_iter().zip(partition);
        columns
            .splice(..0, partition.map(|(field, value)| (field.id, ColumnFacts::constant(value))));
        Ok(Self { schema, is_orc, columns })
    }

    /// About what it takes in memory.
    pub fn size_bytes(&self) -> usize {
        size_of_val(&self.columns[..])
    }

    /// The facts for a field of any schema. One that was added after the file is all null.
    pub fn column(&self, field: &Field) -> ColumnFacts {
        if self.schema.field_by_id(field.id).is_none() {
            return ColumnFacts::constant(Datum::Null);
        }
        let is_partition = self.schema.partition_keys.contains(&field.name);
        let known = self.columns.iter().find(|(id, _)| *id == field.id);
        known
            .filter(|_| is_partition || self.comparable(field).is_some())
            .map_or(ColumnFacts::UNKNOWN, |(_, facts)| facts.clone())
    }

    /// Whether a record of the file may pass, by its statistics and its index.
    pub fn may_pass(&self, predicate: &Predicate, index: &FileIndex) -> bool {
        let may_be_listed = |test: &ColumnTest| {
            let verdicts = test
                .listed_values()
                .and_then(|values| self.may_contain(index, &test.field, values));
            verdicts.is_none_or(|verdicts| verdicts.contains(&true))
        };
        predicate
            .may_pass(&mut |test| test.may_pass(&self.column(&test.field)) && may_be_listed(test))
    }

    /// The only rows that may pass, by the index's bitmaps; `None` if they rule none out.
    pub(super) fn indexed_rows(
        &self,
        predicate: &Predicate,
        index: &FileIndex,
    ) -> Option<RoaringBitmap> {
        let of_part = |part| self.indexed_rows(part, index);
        match predicate {
            Predicate::All(parts) => parts.iter().filter_map(of_part).reduce(|all, own| all & own),
            Predicate::Any(parts) => {
                parts.iter().try_fold(RoaringBitmap::new(), |any, part| Some(any | of_part(part)?))
            }
            Predicate::Column(test) => {
                index.rows_with(self.comparable(&test.field)?, test.listed_values()?)
            }
        }
    }

    /// Which of some values may be in a column; `None` if the index cannot tell.
    pub fn may_contain(
        &self,
        index: &FileIndex,
        field: &Field,
        values: &[Datum],
    ) -> Option<Vec<bool>> {
        index.may_contain(self.comparable(field)?, values)
    }

    /// The column as the file stores it, if its values there are the [`Datum`]s that a read gives.
    pub(super) fn comparable(&self, field: &Field) -> Option<&Field> {
        let stored = self.schema.field_by_id(field.id)?;
        let from = &stored.data_type.kind;
        let to = &field.data_type.kind;
        let is_same_datum = match (from, to) {
            (TypeKind::Decimal { scale: from, .. }, TypeKind::Decimal { scale: to, .. }) => {
                from == to
            }
            (_, TypeKind::Decimal { .. } | TypeKind::Double) => from == to,
            _ => !to.is_nested(),
        };
        (is_same_datum && keeps_values(from, to) && reads_back(stored, self.is_orc))
            .then_some(stored)
    }
}

/// ORC pads a CHAR, and Java's bounds of its timestamps depend on the writer's time zone.
fn reads_back(field: &Field, is_orc: bool) -> bool {
    !is_orc
        || !matches!(
            field.data_type.kind,
            TypeKind::Char(_) | TypeKind::Timestamp(_) | TypeKind::TimestampLtz(_)
        )
}

/// Statistics that do not match their columns are no use, and no reason to fail a read.
fn of_statistics(fields: &[Field], stats: &SimpleStats, row_count: u64) -> Vec<(i32, ColumnFacts)> {
    let types: Vec<_> = fields.iter().map(|field| field.data_type.kind.clone()).collect();
    let facts = stats.facts(&types, row_count).unwrap_or_default();
    fields.iter().map(|field| field.id).zip(facts).collect()
}
