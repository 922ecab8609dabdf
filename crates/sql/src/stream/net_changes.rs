//! The changes that remain once a row that comes has cancelled an equal one that goes.
//!
//! Rows are equal if their bytes are. So any type can be compared, and the two zeros differ.

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::Result;
use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::error::Result as PlanResult;
use datafusion::logical_expr::LogicalPlan;

use super::plans::{self, WEIGHT, nullable_schema, sorted};
use crate::error::own;
use crate::plan::Runner;
use crate::types::plain_types::{plain_schema, relabelled};

const BYTES: &str = "#bytes";
/// The place of a row that comes, from 1. It is 0 for one that goes.
const ORDINAL: &str = "#ordinal";

/// Turns a batch's first columns into bytes and back.
#[derive(Debug)]
struct Codec {
    schema: SchemaRef,
    converter: RowConverter,
}

/// Some of the net changes.
pub(super) struct Chunk {
    pub gone: Gone,
    /// The rows that come, in their order.
    pub come: RecordBatch,
}

/// Rows that go, to be ticked off as they are found among the stored ones.
pub(super) struct Gone {
    /// Each of them once.
    pub rows: RecordBatch,
    counts: HashMap<Box<[u8]>, i64>,
    codec: Arc<Codec>,
}

/// The weight must be the last column of the changes. All rows that go precede the first that comes.
pub(super) fn net_changes(
    runner: &Runner,
    changes: LogicalPlan,
) -> Result<impl Iterator<Item = Result<Chunk>> + use<>> {
    let mut fields = nullable_schema(&changes).fields().to_vec();
    fields.pop();
    let codec = Arc::new(Codec::new(plain_schema(&Schema::new(fields)))?);
    let encoded = encoded(runner, changes, codec.clone()).map_err(own)?;
    let net = cancelled(runner, encoded).map_err(own)?;
    Ok(plans::chunks(runner, &net)?.map(move |chunk| {
        let chunk = chunk?;
        let bytes = chunk.column(0).as_binary::<i32>();
        let weights = chunk.column(1).as_primitive::<Int64Type>().values();
        let gone_count = weights.partition_point(|own| *own < 0);
        let gone = bytes.slice(0, gone_count);
        let counts = gone.iter().flatten().zip(weights).map(|(row, own)| (row.into(), -own));
        Ok(Chunk {
            gone: Gone {
                counts: counts.collect(),
                rows: codec.decode(gone)?,
                codec: codec.clone(),
            },
            come: codec.decode(bytes.slice(gone_count, chunk.num_rows() - gone_count))?,
        })
    }))
}

impl Gone {
    /// The bytes of each stored row's first columns, for [`Self::take`].
    pub(super) fn encode(&self, stored: &RecordBatch) -> Result<BinaryArray> {
        self.codec.encode(stored)
    }

    /// Says whether such a row has yet to go, and ticks it off.
    pub(super) fn take(&mut self, row: &[u8]) -> bool {
        let Some(count) = self.counts.get_mut(row) else { return false };
        *count -= 1;
        if *count == 0 {
            self.counts.remove(row);
        }
        true
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }
}

fn encoded_schema() -> SchemaRef {
    let types = [(BYTES, DataType::Binary), (WEIGHT, DataType::Int64), (ORDINAL, DataType::Int64)];
    Schema::new(Vec::from(types.map(|(name, own)| Field::new(name, own, true)))).into()
}

fn encoded_batch(bytes: BinaryArray, weights: Vec<i64>, ordinals: Vec<i64>) -> Result<RecordBatch> {
    let [weights, ordinals] = [weights, ordinals].map(|own| Arc::new(Int64Array::from(own)) as _);
    Ok(RecordBatch::try_new(encoded_schema(), vec![Arc::new(bytes), weights, ordinals])?)
}

/// Equal rows are together, and those that go are first among them.
fn encoded(runner: &Runner, changes: LogicalPlan, codec: Arc<Codec>) -> PlanResult<LogicalPlan> {
    let rows = plans::computed(runner, &encoded_schema(), move |runner, send| {
        let mut next = 1;
        for batch in runner.rows(&changes)? {
            let batch = batch?;
            let weights = batch.column(batch.num_columns() - 1).as_primitive::<Int64Type>();
            let numbered = weights.values().iter().zip(next..);
            let ordinals = numbered.map(|(&weight, own)| if weight > 0 { own } else { 0 });
            next += batch.num_rows() as i64;
            let bytes = codec.encode(&batch)?;
            send(encoded_batch(bytes, weights.values().to_vec(), ordinals.collect())?)?;
        }
        Ok(())
    })?;
    sorted(rows, &[BYTES, ORDINAL])
}

/// A row that goes several times is there once, with their weight.
fn cancelled(runner: &Runner, encoded: LogicalPlan) -> PlanResult<LogicalPlan> {
    let rows = plans::computed(runner, &encoded_schema(), move |runner, send| {
        let mut last = Vec::new();
        // How often the last row goes, and is not yet cancelled.
        let mut gone_count = 0;
        for batch in runner.rows(&encoded)? {
            let batch = batch?;
            let mut kept = Kept::default();
            let ordinals = batch.column(2).as_primitive::<Int64Type>().values();
            for (row, &ordinal) in batch.column(0).as_binary::<i32>().iter().flatten().zip(ordinals)
            {
                if row != last {
                    kept.push(&last, -std::mem::take(&mut gone_count), 0);
                    row.clone_into(&mut last);
                }
                if ordinal == 0 {
                    gone_count += 1;
                } else if gone_count > 0 {
                    gone_count -= 1;
                } else {
                    kept.push(row, 1, ordinal);
                }
            }
            send(kept.finish()?)?;
        }
        let mut kept = Kept::default();
        kept.push(&last, -gone_count, 0);
        send(kept.finish()?)
    })?;
    sorted(rows, &[ORDINAL, BYTES])
}

#[derive(Default)]
struct Kept {
    bytes: arrow::array::BinaryBuilder,
    weights: Vec<i64>,
    ordinals: Vec<i64>,
}

impl Kept {
    fn push(&mut self, row: &[u8], weight: i64, ordinal: i64) {
        if weight != 0 {
            self.bytes.append_value(row);
            self.weights.push(weight);
            self.ordinals.push(ordinal);
        }
    }

    fn finish(mut self) -> Result<RecordBatch> {
        encoded_batch(self.bytes.finish(), self.weights, self.ordinals)
    }
}

impl Codec {
    /// The converter has a constant column first, as it cannot count rows without any.
    fn new(schema: SchemaRef) -> Result<Self> {
        let types = schema.fields().iter().map(|own| own.data_type().clone());
        let types = [DataType::Boolean].into_iter().chain(types).map(SortField::new);
        Ok(Self { converter: RowConverter::new(types.collect())?, schema })
    }

    fn encode(&self, rows: &RecordBatch) -> Result<BinaryArray> {
        let constant: ArrayRef = Arc::new(BooleanArray::new_null(rows.num_rows()));
        let columns = [&[constant], relabelled(rows, &self.schema)?.columns()].concat();
        Ok(self.converter.convert_columns(&columns)?.try_into_binary()?)
    }

    fn decode(&self, bytes: BinaryArray) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        let rows = bytes.iter().flatten().map(|own| parser.parse(own));
        let columns = self.converter.convert_rows(rows)?.split_off(1);
        let options = RecordBatchOptions::new().with_row_count(Some(bytes.iter().len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)
    }
}
