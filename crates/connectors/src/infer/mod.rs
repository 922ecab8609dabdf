//! The columns of a table that is created from its input.

mod shape;

use std::io::Read;

use alluvium_core::cast::find_field;
use alluvium_core::{Error, Field, Result, TypeKind, excerpt};
use arrow::array::AsArray;
use indexmap::IndexMap;

use crate::input::{Content, Input, read_error};
use crate::text::{JsonValues, TextEvent, TextReader};
use crate::{Format, InputOptions, Inputs, TableSpec};
use shape::Shape;

const BATCH_SIZE_BYTES: usize = 1 << 20;

/// Parquet gives the first file's columns. Text is read whole, all files of it, so that the types
/// fit every row; of a pipe, only the start can be seen.
pub(crate) fn infer_fields(inputs: &mut Inputs, spec: &TableSpec) -> Result<Vec<Field>> {
    if let Some(first) = inputs.list.first().filter(|first| first.format == Format::Parquet) {
        let fields = first.open_parquet()?.schema().fields().clone();
        let fields = fields.iter().map(|field| Field::from_arrow(field));
        return fields.collect::<Result<_>>().map_err(|error| error.context(&first.name));
    }
    let mut shapes = IndexMap::new();
    for input in inputs.list.iter_mut().filter(|input| input.format != Format::Parquet) {
        observe(input, &inputs.options, &mut shapes)?;
    }
    if shapes.is_empty() {
        return Err(Error::invalid_input(
            "the input is empty, so it has no columns to create a table from",
        ));
    }
    let field = |(name, shape): (&String, &Shape)| {
        Field::new(0, name, shape.clone().into_kind().nullable())
    };
    let mut fields: Vec<_> = shapes.iter().map(field).collect();
    if shapes.values().all(|shape| *shape == Shape::Unknown)
        && spec.column_types.len() < fields.len()
    {
        return Err(Error::invalid_input(
            "the input has no rows to find types from; give each column one with --column",
        ));
    }
    for key in spec.primary_key.iter().chain(&spec.partition_by) {
        if let Some(index) =
            find_field(key, &fields).ok().filter(|&index| shapes[index].may_merge_spellings())
        {
            fields[index].data_type.kind = TypeKind::STRING;
        }
    }
    Ok(fields)
}

fn observe(
    input: &mut Input,
    options: &InputOptions,
    shapes: &mut IndexMap<String, Shape>,
) -> Result<()> {
    let bytes: Box<dyn Read + Send> = match &mut input.content {
        Content::Pipe(pipe) => {
            Box::new(pipe.preview().map_err(|error| read_error(&input.name, &error))?)
        }
        _ => Box::new(input.open_file()?),
    };
    let mut reader = TextReader::new(&input.name, input.format, bytes, options, JsonValues::Json)?;
    let shape_of = if input.format == Format::JsonLines { Shape::of_json } else { Shape::of_csv };
    loop {
        let event = reader.next_event(usize::MAX, BATCH_SIZE_BYTES)?;
        for (name, _) in reader.new_columns() {
            shapes.entry(name).or_default();
        }
        let TextEvent::Rows(batch) = event else { return Ok(()) };
        for (field, column) in batch.rows.schema_ref().fields().iter().zip(batch.rows.columns()) {
            let shape = &mut shapes[field.name()];
            for value in column.as_string::<i32>().iter().flatten() {
                if *shape == Shape::Text {
                    break;
                }
                let was_typed = *shape != Shape::Unknown;
                shape.widen(shape_of(value));
                if *shape == Shape::Text && (was_typed || looks_typed(value)) {
                    let (name, value) = (excerpt(field.name()), excerpt(value));
                    tracing::warn!(
                        "column {name} is kept as STRING because of {value}; --column sets a type"
                    );
                }
            }
        }
    }
}

/// A date or a number in a local spelling, such as `02/03/2026`, `59,00` or `$59.00`.
fn looks_typed(value: &str) -> bool {
    let has_separator = value.contains(['/', '.', ',']);
    has_separator && value.chars().filter(|c| c.is_numeric()).count() * 2 > value.chars().count()
}
