//! Checks that a table's stored values survive a change of their columns' types.
//!
//! No file is rewritten: each read converts straight from the file's type to the newest. So beside
//! fitting the new type, a value that has been through an earlier change must come out of the one
//! step as it would out of the two.

use std::collections::HashSet;

use alluvium_core::cast::{Loss, cast_stored, first_null, is_readable};
use alluvium_core::{
    BucketId, DataFileMeta, Error, ErrorKind, Field, Result, TableSchema, excerpt,
};
use alluvium_format::{DataFileReader, RecordLayout};
use alluvium_read::plan_latest;
use arrow::array::{ArrayRef, new_null_array};

use crate::Table;

const REWRITE: &str = "`alluvium compact --full -o compaction.force-rewrite-all-files=true`";

pub(crate) struct TypeCheck {
    table: Table,
    /// Each column whose type changes, as it is and as it will be.
    changes: Vec<(Field, Field)>,
    checked_files: HashSet<String>,
}

impl TypeCheck {
    /// `None` if no type changes.
    pub(crate) fn new(table: Table, next: &TableSchema) -> Option<Self> {
        let pairs = next
            .fields
            .iter()
            .filter_map(|to| Some((table.schema().field_by_id(to.id)?.clone(), to.clone())));
        let changes: Vec<_> = pairs.filter(|(from, to)| from.data_type != to.data_type).collect();
        (!changes.is_empty()).then_some(Self { table, changes, checked_files: HashSet::new() })
    }

    /// Checks the latest snapshot, but no file twice. Records that are superseded or deleted count
    /// too, as reads convert them before they merge.
    pub(crate) fn run(&mut self) -> Result<()> {
        let checked_count = self.checked_files.len();
        for split in plan_latest(self.table.store())? {
            for file in &split.files {
                if self.checked_files.insert(file.file_name.clone()) {
                    self.changes.iter().try_for_each(|(from, to)| {
                        self.check_file(&split.bucket, file, from, to).map_err(refusal(to))
                    })?;
                }
            }
        }
        let folds = self.table.store().options().merge.engine.rules().is_some();
        let narrowed =
            self.changes.iter().filter(|(from, to)| !from.data_type.fits_in(&to.data_type));
        // A sum may not fit where its parts do.
        for (from, to) in narrowed.filter(|_| folds && self.checked_files.len() > checked_count) {
            let mut batches = self.table.scan().columns([&from.name]).read()?;
            batches
                .try_for_each(|batch| converted(batch?.column(0), from, to).map(drop))
                .map_err(refusal(to))?;
        }
        Ok(())
    }

    fn check_file(
        &self,
        bucket: &BucketId,
        file: &DataFileMeta,
        from: &Field,
        to: &Field,
    ) -> Result<()> {
        if file.schema_id > self.table.schema().id {
            return Ok(());
        }
        let schema = self.table.store().schemas().get(file.schema_id)?;
        let Some(stored) = schema.field_by_id(from.id) else {
            return converted(&new_null_array(&from.data_type.kind.to_arrow(), 1), from, to)
                .map(drop);
        };
        let (stored_kind, to_kind) = (&stored.data_type.kind, &to.data_type.kind);
        let outdated = || {
            Error::invalid_input(format!(
                "files from when it was {stored_kind} would not read rightly as {to_kind}; first run {REWRITE}"
            ))
        };
        if !is_readable(stored_kind, to_kind) {
            return Err(outdated());
        }
        if stored.data_type.fits_in(&from.data_type) && from.data_type.fits_in(&to.data_type) {
            return Ok(());
        }
        let store = self.table.store().at_schema(file.schema_id)?;
        let layout = RecordLayout::new(
            &schema,
            &store.options().merge,
            Some(&[schema.column_index(&stored.name)?]),
        )?;
        let mut reader = DataFileReader::open(&store, bucket, file, &layout)?;
        while let Some(records) = reader.next_batch()? {
            let read_as = |kind| {
                cast_stored(
                    records.column(RecordLayout::FIRST_VALUE),
                    stored_kind,
                    kind,
                    Loss::Accepted,
                )
            };
            let expected = converted(&read_as(&from.data_type.kind)?, from, to)?;
            if *stored_kind != from.data_type.kind && read_as(to_kind).ok() != Some(expected) {
                return Err(outdated());
            }
        }
        Ok(())
    }
}

fn converted(values: &ArrayRef, from: &Field, to: &Field) -> Result<ArrayRef> {
    let converted = match first_null(values).filter(|_| !to.data_type.nullable) {
        Some(_) => Err(Error::invalid_input(format!("null does not fit {}", to.data_type))),
        None => cast_stored(values, &from.data_type.kind, &to.data_type.kind, Loss::Refused),
    };
    converted.map_err(|error| {
        Error::invalid_input(format!(
            "the stored value {error}; replace or delete it, and run `alluvium compact --full`"
        ))
    })
}

fn refusal(field: &Field) -> impl Fn(Error) -> Error {
    |error| match error.kind() {
        ErrorKind::InvalidInput => error.context(format!("column {}", excerpt(&field.name))),
        _ => error,
    }
}
