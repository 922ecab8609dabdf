//! A table that is ready for the rows of its source tables, and their way into Arrow.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium::Table;
use alluvium_core::cast::{cast_input, storable_name};
use alluvium_core::options::ChangelogProducer;
use alluvium_core::{Error, Field, Result, RowKind, TypeKind, excerpt};
use alluvium_runtime::{RowOrigin, SourceBatch};
use alluvium_write::{UnchangedCause, UnchangedValues};
use arrow::array::{ArrayRef, RecordBatch};

use super::survey::{Inlet, Wanted};
use crate::cdc::apply::{Fitting, array_of, zero};
use crate::cdc::database::Shape;
use crate::cdc::event::{ChangeEvent, Conventions, Coverage, Reader, SourceColumn, SourceSchema};
use crate::cdc::value::{Clock, Value};
use crate::cdc::{OnBadValue, TimeUnit};

/// The microseconds from 1970 to the year 10000.
const MAX_MICROS: i64 = 253_402_300_800_000_000;

pub(super) struct Target {
    pub table: Table,
    pub wanted: Arc<Wanted>,
    /// By inlet.
    pub schemas: Vec<Arc<SourceSchema>>,
    positions: HashMap<String, usize>,
    /// The columns of the key and the partition, which decide where a row is stored.
    pub placing: Vec<usize>,
    pub needs_whole_old_rows: bool,
    /// Its changelog takes the row before an update from its input.
    pub logs_old_rows: bool,
    /// A value that is left out as unchanged may belong to a row that the table lacks.
    pub may_lack_rows: bool,
}

/// A database declares every type, and its times have a zone only if their type does.
#[derive(Debug)]
pub(super) struct SourceConventions;

impl Conventions for SourceConventions {
    fn has_plain_rows(&self) -> bool {
        false
    }

    fn clock_of_text(&self) -> Clock {
        Clock::Local
    }

    fn kind_of(&self, _: &Value) -> Option<TypeKind> {
        None
    }

    fn reader(&self, _: &TypeKind, _: &[&TypeKind]) -> Option<Reader> {
        None
    }
}

pub(super) fn schema_of(shape: &Shape) -> SourceSchema {
    shape
        .columns
        .iter()
        .map(|own| (own.name.clone(), SourceColumn::plain(own.codec.kind())))
        .collect()
}

/// One without changes, for a transform.
pub(super) fn event_of<'a>(
    inlet: &'a Inlet,
    schema: &Arc<SourceSchema>,
    time_millis: Option<i64>,
) -> ChangeEvent<'a> {
    ChangeEvent {
        table: inlet.name.parts().map(|part| part.map(Into::into)),
        schema: Some(schema.clone()),
        key: Some(inlet.source.shape.key[..].into()),
        // As in Flink CDC, a copied row has the time 0.
        time_millis: time_millis.or(Some(0)),
        coverage: Coverage::AllColumns,
        ..ChangeEvent::default()
    }
}

impl Target {
    /// It gets the job's options.
    pub(super) fn new(
        table: &Table,
        wanted: Arc<Wanted>,
        needs_whole_old_rows: bool,
    ) -> Result<Self> {
        let table = table.with_options(wanted.policy.spec.options.iter().cloned())?;
        let schema = table.schema();
        let names = || schema.fields.iter().map(|field| &field.name).zip(0..);
        let is_placing =
            |name| schema.primary_keys.contains(name) || schema.partition_keys.contains(name);
        Ok(Self {
            schemas: wanted.shapes().map(|own| schema_of(own).into()).collect(),
            positions: names().map(|(name, position)| (name.clone(), position)).collect(),
            placing: names()
                .filter(|(name, _)| is_placing(name))
                .map(|(_, position)| position)
                .collect(),
            needs_whole_old_rows,
            logs_old_rows: table.options().changelog.producer == ChangelogProducer::Input,
            may_lack_rows: wanted.policy.options.lost_values == OnBadValue::Null,
            wanted,
            table,
        })
    }

    pub(super) fn fields(&self) -> &[Field] {
        &self.table.schema().fields
    }

    pub(super) fn has_key(&self) -> bool {
        !self.table.schema().primary_keys.is_empty()
    }

    /// The column for one of a source table or of a transform.
    pub(super) fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(&*storable_name(name)).copied()
    }

    /// Like [`Self::position`], for a column that is usually at `guess`.
    #[inline]
    pub(super) fn position_near(&self, name: &str, guess: usize) -> Option<usize> {
        if self.fields().get(guess).is_some_and(|own| own.name == name) {
            Some(guess)
        } else {
            self.position(name)
        }
    }

    /// Makes a batch of rows that are `width` values long. `places` has the place there of each of the
    /// table's columns. Without kinds, all are inserts.
    pub(super) fn batch(
        &self,
        values: &mut [Value],
        (width, places): (usize, &[Option<usize>]),
        kinds: Option<Vec<RowKind>>,
    ) -> Result<SourceBatch> {
        let mut arrays = Vec::new();
        for (field, place) in self.fields().iter().zip(places) {
            let array = match place {
                Some(place) => self.array(field, values, width, *place),
                None => array_of(&vec![&Value::Null; values.len() / width], &field.data_type.kind),
            };
            arrays.push((
                &field.name,
                array.map_err(|error| error.context(format!("column {}", excerpt(&field.name))))?,
            ));
        }
        Ok(SourceBatch {
            table: self.table.name().into(),
            schema_id: self.table.schema().id,
            rows: RecordBatch::try_from_iter(arrays)?,
            unchanged: Some(self.unchanged(values, kinds.as_deref().unwrap_or_default())),
            kinds,
            origin: RowOrigin::Computed,
            source_time_millis: None,
        })
    }

    fn array(
        &self,
        field: &Field,
        values: &mut [Value],
        width: usize,
        place: usize,
    ) -> Result<ArrayRef> {
        let kind = &field.data_type.kind;
        if kind.is_nested() || kind.to_arrow().is_temporal() {
            let policy = &self.wanted.policy;
            let is_pinned = policy.spec.type_of(&field.name).is_some();
            let fitting = Fitting {
                options: &policy.options,
                conventions: &SourceConventions,
                name: &field.name,
                kind,
                is_pinned,
                is_unit_guessed: false,
            };
            for value in
                values.iter_mut().skip(place).step_by(width).filter(|own| !is_ordinary(own, kind))
            {
                fitting.fit(value, kind)?;
            }
        }
        // A NOT NULL column needs a value even where nobody will see it.
        let filler = Value::of_text((!field.data_type.nullable).then(|| zero(kind)));
        let column = values
            .iter()
            .skip(place)
            .step_by(width)
            .map(|own| if own.is_left_out() { &filler } else { own });
        cast_input(&array_of(&Vec::from_iter(column), kind)?, kind).map_err(|error: Error| {
            if *kind == TypeKind::Boolean && self.wanted.policy.spec.type_of(&field.name).is_none() {
                return error.followed_by(
                    "; to keep the numbers of a tinyint(1), set `treat-tinyint1-as-boolean.enabled: false` in \
                     the job file, or tinyInt1isBit=false in the address",
                );
            }
            error.followed_by(&format!(
                "; mend the value in the source, or pass ⟨column: {}=STRING⟩",
                field.name
            ))
        })
    }

    /// The values that the writer takes from each key's previous row.
    fn unchanged(&self, values: &[Value], kinds: &[RowKind]) -> UnchangedValues {
        let mut unchanged =
            UnchangedValues { cause: UnchangedCause::Change, ..UnchangedValues::default() };
        for ((index, row), kind) in (0..).zip(values.chunks(self.fields().len())).zip(kinds) {
            if RowKind::is_retract_code(*kind as i8) && !self.logs_old_rows {
                continue;
            }
            for (position, value) in row.iter().enumerate().filter(|(_, own)| own.is_left_out()) {
                unchanged.cells.push((index, position));
                if *value == Value::Unchanged && !self.may_lack_rows {
                    unchanged.unchanged_columns.insert(position);
                }
            }
        }
        unchanged
    }
}

/// Whether a time needs no closer look.
#[inline]
fn is_ordinary(value: &Value, kind: &TypeKind) -> bool {
    match value {
        Value::Timestamp { ticks: 0..MAX_MICROS, unit: TimeUnit::Micros, clock } => {
            *clock == Clock::Utc || !matches!(kind, TypeKind::TimestampLtz(_))
        }
        _ => false,
    }
}
