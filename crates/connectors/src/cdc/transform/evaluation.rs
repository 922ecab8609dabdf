//! Evaluates a transform's expressions on batches of images.
//!
//! Events without a schema have the types that their values show. So the images are grouped by the
//! types of an expression's inputs, and no result depends on which events came together.

use std::borrow::Cow;
use std::sync::Arc;

use alluvium_core::cast::cast_input;
use alluvium_core::{Error, Result, TypeKind, excerpt};
use arrow::array::{ArrayRef, NullArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use parking_lot::RwLock;

use super::image::{Image, Images, Metadata, Standing, position_of};
use super::values::values_of;
use super::{Evaluator, Expression, Input, Transform};
use crate::cdc::apply::{Fitting, array_of};
use crate::cdc::event::{ChangeEvent, Conventions};
use crate::cdc::value::{Members, Value};

const MAX_LISTED_NAME_COUNT: usize = 20;

/// An expression, and where its inputs come from.
pub(super) struct Computed {
    /// Names it in errors.
    label: String,
    expression: Box<dyn Expression>,
    pub inputs: Vec<Input>,
    /// It is bound once for each list of types.
    bound: RwLock<Vec<(SchemaRef, Result<Arc<Evaluator>>)>>,
}

/// An expression's result for each image.
pub(super) struct Results<'a> {
    /// `Absent` for an image that does not tell it.
    pub values: Vec<Value<'a>>,
    /// By image, an index into `kinds`.
    kind_indices: Vec<usize>,
    kinds: Vec<Option<TypeKind>>,
    /// By image, in no order. An error matters only if the filter lets its row pass.
    errors: Vec<(usize, Error)>,
}

/// The images whose inputs have the same types.
struct Group<'v> {
    /// By input: its type, unless it is a null without one, and whether its values are still as their
    /// producer writes them.
    types: Vec<(Option<TypeKind>, bool)>,
    images: Vec<usize>,
    columns: Vec<Vec<Cow<'v, Value<'v>>>>,
}

struct Operand<'v> {
    value: Cow<'v, Value<'v>>,
    kind: Option<Cow<'v, TypeKind>>,
    is_raw: bool,
}

pub(super) struct Evaluation<'e, 'a> {
    transform: &'a Transform,
    pub events: &'e [ChangeEvent<'a>],
    pub images: Images<'a>,
    pub computed: Vec<Results<'a>>,
    pub verdicts: Option<Results<'a>>,
    pub conventions: &'e dyn Conventions,
    /// An empty list, which spares each row an allocation.
    pub spare_row: Members<'a>,
}

impl Computed {
    pub(super) fn new(label: String, expression: Box<dyn Expression>, inputs: Vec<Input>) -> Self {
        Self { label, expression, inputs, bound: RwLock::default() }
    }

    pub(super) fn reads(&self, column: &str) -> bool {
        self.expression.inputs().iter().any(|own| own.eq_ignore_ascii_case(column))
    }

    pub(super) fn is_volatile(&self) -> bool {
        self.expression.is_volatile()
    }

    fn evaluator(&self, columns: &SchemaRef) -> Result<Arc<Evaluator>> {
        if let Some((_, bound)) = self.bound.read().iter().find(|(own, _)| own == columns) {
            return bound.clone();
        }
        let bound = self.expression.bind(columns);
        self.bound.write().push((columns.clone(), bound.clone()));
        bound
    }
}

impl std::fmt::Debug for Computed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.expression.fmt(f)
    }
}

impl Results<'_> {
    pub(super) fn kind(&self, image: usize) -> Option<&TypeKind> {
        self.kinds[self.kind_indices[image]].as_ref()
    }

    pub(super) fn forget_error(&mut self, image: usize) {
        self.errors.retain(|(own, _)| *own != image);
    }

    pub(super) fn check(&self, image: usize) -> Result<()> {
        let failure = self.errors.iter().find(|(own, _)| *own == image);
        failure.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

impl<'e, 'a> Evaluation<'e, 'a> {
    pub(super) fn new(
        transform: &'a Transform,
        events: &'e [ChangeEvent<'a>],
        images: Images<'a>,
        conventions: &'e dyn Conventions,
    ) -> Self {
        Self {
            transform,
            events,
            images,
            computed: Vec::new(),
            verdicts: None,
            conventions,
            spare_row: Vec::new(),
        }
    }

    pub(super) fn compute(&mut self) {
        for computed in &self.transform.computed {
            let results = self.results(computed, false);
            self.computed.push(results);
        }
        self.verdicts = self.transform.filter.as_ref().map(|filter| self.results(filter, true));
    }

    fn results(&self, computed: &Computed, is_filter: bool) -> Results<'a> {
        let image_count = self.images.list.len();
        let mut results = Results {
            values: vec![Value::Absent; image_count],
            kind_indices: vec![0; image_count],
            kinds: vec![None],
            errors: Vec::new(),
        };
        let is_volatile = is_filter && computed.is_volatile();
        let mut groups = Vec::new();
        let mut operands = Vec::new();
        for (index, image) in self.images.list.iter().enumerate() {
            // A verdict on made-up values would say nothing, and a clock's may since have changed.
            let is_unknown = match image.standing {
                Standing::Padded => true,
                Standing::Old => is_volatile && !self.transform.is_log(),
                Standing::Whole | Standing::Partial => false,
            };
            if is_filter && is_unknown && !self.transform.filters_events {
                continue;
            }
            match self.gather(computed, index, &mut operands) {
                Ok(None) => add_to_group(&mut groups, index, image_count, &mut operands),
                Ok(Some(_)) if is_filter && image.standing.is_new() => {
                    results.errors.push((index, left_out(computed)));
                }
                Ok(Some(left_out)) => results.values[index] = left_out,
                Err(error) => results.errors.push((index, error)),
            }
        }
        for group in &groups {
            self.evaluate(computed, group, 0..group.images.len(), &mut results);
        }
        // Only a new row has to have a result.
        results.errors.retain(|(index, _)| self.images.list[*index].standing.is_new());
        results
    }

    /// Puts an image's inputs in `operands`. If it leaves them out, returns what that makes the result.
    fn gather<'v>(
        &'v self,
        computed: &'v Computed,
        index: usize,
        operands: &mut Vec<Operand<'v>>,
    ) -> Result<Option<Value<'a>>> {
        operands.clear();
        for input in &computed.inputs {
            operands.push(self.operand(input, index)?);
        }
        let left_out_count = operands.iter().filter(|own| own.value.is_left_out()).count();
        if left_out_count == 0 {
            Ok(None)
        } else if !self.images.list[index].standing.is_new() {
            Ok(Some(Value::Absent))
        } else if left_out_count < operands.len() {
            Err(left_out(computed))
        } else if operands.iter().any(|own| *own.value == Value::Absent) {
            Ok(Some(Value::Absent))
        } else {
            Ok(Some(Value::Unchanged))
        }
    }

    fn operand<'v>(&'v self, input: &'v Input, index: usize) -> Result<Operand<'v>> {
        let image = &self.images.list[index];
        let event = &self.events[image.event];
        let typed = |value, kind: Option<&'v TypeKind>| Operand {
            value,
            kind: kind.map(Cow::Borrowed),
            is_raw: false,
        };
        let (name, given_kind) = match input {
            Input::Column { name, kind } => (name, kind.as_ref()),
            Input::Metadata(own) => {
                let value = match own.of(event, image) {
                    // A tombstone has no time, and must not fail a filter for that.
                    Value::Null if *own == Metadata::Time && !image.standing.is_new() => {
                        Value::Absent
                    }
                    value => value,
                };
                return Ok(typed(Cow::Owned(value), Some(own.kind())));
            }
            Input::Computed(own) => {
                let results = &self.computed[*own];
                results.check(index)?;
                return Ok(typed(Cow::Borrowed(&results.values[index]), results.kind(index)));
            }
        };
        let Some(position) = position_of(&image.members, name) else {
            return Ok(typed(Cow::Owned(self.lacking(image, name, given_kind)?), given_kind));
        };
        let (name, value) = &image.members[position];
        let declared = event.schema.as_ref().and_then(|schema| schema.get(&**name));
        let kind = match given_kind.or(declared.map(|own| &own.kind)) {
            Some(kind) => Some(Cow::Borrowed(kind)),
            None => self.inferred_kind(value).map(Cow::Owned),
        };
        let is_raw = declared.is_none() && given_kind.is_some();
        Ok(Operand { value: Cow::Borrowed(value), kind, is_raw })
    }

    /// `1.5` and `1.50` must have one type, or their results would have two.
    fn inferred_kind(&self, value: &Value) -> Option<TypeKind> {
        match self.conventions.kind_of(value) {
            Some(TypeKind::Decimal { scale: 1.., .. }) => Some(TypeKind::Double),
            other => other,
        }
    }

    /// What a column is in an image that lacks it. A misspelt name must not pass as a column of nulls.
    pub(super) fn lacking(
        &self,
        image: &Image,
        name: &str,
        given_kind: Option<&TypeKind>,
    ) -> Result<Value<'a>> {
        if image.standing != Standing::Whole {
            return Ok(Value::Absent);
        }
        if given_kind.is_some() || self.conventions.has_plain_rows() {
            return Ok(Value::Null);
        }
        let names = image.members.iter().map(|(own, _)| &**own);
        let hint = match crate::suggestion::nearest(name, names.clone()) {
            _ if ["op_ts", "table_name", "schema_name", "database_name"].contains(&name) => {
                format!("for the event's own, add `metadata.list: {name}` to the source.")
            }
            Some(nearest) => format!("did you mean {}?", excerpt(nearest)),
            None => {
                let names = Vec::from_iter(names.take(MAX_LISTED_NAME_COUNT).map(excerpt));
                format!("the row has {}.", names.join(", "))
            }
        };
        Err(Error::unsupported(format!(
            "the transform reads column {}, which the row lacks; {hint} If only some rows have it, give \
             its type under `column`. After a rename, do so for both names, and read COALESCE(NEW, OLD)",
            excerpt(name)
        )))
    }

    /// A failure is one row's, so the batch is halved until that row is alone.
    fn evaluate(
        &self,
        computed: &Computed,
        group: &Group,
        rows: std::ops::Range<usize>,
        results: &mut Results<'a>,
    ) {
        let images = &group.images[rows.clone()];
        match self.evaluate_batch(computed, group, rows.clone()) {
            Ok((values, kind)) => {
                results.kinds.push(kind);
                for (&image, value) in images.iter().zip(values) {
                    // The type that a null without one has led to is a guess.
                    let is_guess = value == Value::Null && group.has_untyped_input();
                    results.kind_indices[image] =
                        if is_guess { 0 } else { results.kinds.len() - 1 };
                    results.values[image] = value;
                }
            }
            Err(Failure::Value(_)) if rows.len() > 1 => {
                let middle = rows.start + rows.len() / 2;
                self.evaluate(computed, group, rows.start..middle, results);
                self.evaluate(computed, group, middle..rows.end, results);
            }
            Err(failure) => {
                let error = self.explained(failure, group).context(&computed.label);
                results.errors.extend(images.iter().map(|&image| (image, error.clone())));
            }
        }
    }

    fn evaluate_batch(
        &self,
        computed: &Computed,
        group: &Group,
        rows: std::ops::Range<usize>,
    ) -> Result<(Vec<Value<'a>>, Option<TypeKind>), Failure> {
        let mut fields = Vec::new();
        let mut arrays = Vec::new();
        for (index, name) in computed.expression.inputs().iter().enumerate() {
            let array = self.array(name, &group.types[index], &group.columns[index][rows.clone()]);
            let array = array.map_err(Failure::Value)?;
            fields.push(Field::new(name, array.data_type().clone(), true));
            arrays.push(array);
        }
        let columns = Arc::new(Schema::new(fields));
        let evaluate = computed.evaluator(&columns).map_err(Failure::Types)?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        let batch = RecordBatch::try_new_with_options(columns, arrays, &options);
        let array = batch.map_err(Error::from).and_then(|batch| evaluate(&batch));
        let array = array.map_err(Failure::Value)?;
        let is_filter =
            self.transform.filter.as_ref().is_some_and(|own| std::ptr::eq(own, computed));
        if is_filter && !matches!(array.data_type(), DataType::Boolean | DataType::Null) {
            return Err(Failure::Types(Error::unsupported("it is no condition")));
        }
        values_of(&array).map_err(Failure::Value)
    }

    fn array(
        &self,
        name: &str,
        (kind, is_raw): &(Option<TypeKind>, bool),
        values: &[Cow<Value>],
    ) -> Result<ArrayRef> {
        let Some(kind) = kind else { return Ok(Arc::new(NullArray::new(values.len()))) };
        let reader = is_raw.then(|| self.conventions.reader(kind, &[])).flatten();
        let mut values = Cow::Borrowed(values);
        if reader.is_some() || kind.to_arrow().is_temporal() {
            let fitting = Fitting {
                options: &self.transform.policy.options,
                conventions: self.conventions,
                name,
                kind,
                is_pinned: *is_raw,
                is_unit_guessed: reader.is_some(),
            };
            for value in values.to_mut().iter_mut().map(Cow::to_mut) {
                if let Some(read) = &reader {
                    *value = read(std::mem::take(value))?;
                }
                fitting.fit(value, kind)?;
            }
        }
        cast_input(&array_of(&Vec::from_iter(values.iter().map(AsRef::as_ref)), kind)?, kind)
    }

    fn explained(&self, failure: Failure, group: &Group) -> Error {
        match failure {
            // This is not a fault of one message, so dead letters do not take it.
            Failure::Types(error) => {
                let types = group.types.iter().map(|(kind, _)| match kind {
                    Some(kind) => kind.to_string(),
                    None => "null".into(),
                });
                Error::unsupported(format!(
                    "{error} (its inputs are {}; give a column another type under `column`)",
                    Vec::from_iter(types).join(", ")
                ))
            }
            Failure::Value(_) if self.transform.drops_columns() => Error::invalid_input(
                "it cannot be computed for this row; the values are not shown, as the transform drops columns",
            ),
            Failure::Value(error) => Error::invalid_input(error.to_string()),
        }
    }
}

enum Failure {
    /// The expression takes no inputs of these types.
    Types(Error),
    Value(Error),
}

impl Group<'_> {
    fn has_untyped_input(&self) -> bool {
        self.types.iter().any(|(kind, _)| kind.is_none())
    }
}

fn add_to_group<'v>(
    groups: &mut Vec<Group<'v>>,
    image: usize,
    image_count: usize,
    operands: &mut Vec<Operand<'v>>,
) {
    let fits = |group: &Group| {
        let mut pairs = group.types.iter().zip(&*operands);
        pairs.all(|((kind, is_raw), own)| {
            kind.as_ref() == own.kind.as_deref() && *is_raw == own.is_raw
        })
    };
    let position = groups.iter().position(fits).unwrap_or_else(|| {
        let types = operands.iter().map(|own| (own.kind.as_deref().cloned(), own.is_raw));
        // The first group usually gets all images.
        let room = if groups.is_empty() { image_count } else { 0 };
        let columns = operands.iter().map(|_| Vec::with_capacity(room)).collect();
        groups.push(Group { types: types.collect(), images: Vec::with_capacity(room), columns });
        groups.len() - 1
    });
    let group = &mut groups[position];
    group.images.push(image);
    for (column, operand) in group.columns.iter_mut().zip(operands.drain(..)) {
        column.push(operand.value);
    }
}

fn left_out(computed: &Computed) -> Error {
    Error::unsupported(format!(
        "{} needs a value that the update leaves out; make the source send whole rows, as with \
         PostgreSQL's REPLICA IDENTITY FULL or MySQL's binlog_row_image=FULL, and pass ⟨whole-old-rows⟩",
        computed.label
    ))
}
