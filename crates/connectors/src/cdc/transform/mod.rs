//! Changes events before they are applied: drops, renames and computes columns, and filters rows.
//!
//! A transform takes many events at once, on the threads that decode them:
//!
//! 1. Each change is taken apart into its *images*: the row before it, and the row after.
//! 2. Each expression is evaluated on Arrow batches of the columns that it reads.
//! 3. Each image gets the projection's columns, and the filter's verdict.
//! 4. The images become changes again. An update whose new row fails the filter becomes a delete.
//!
//! What comes out looks like the events of a source that has just these columns and rows. So the step
//! that applies them knows nothing of transforms, and never sees a column that is dropped.

mod changes;
mod columns;
mod evaluation;
mod expression;
mod image;
mod projection;
mod values;

use std::sync::Arc;

use alluvium_core::{Error, Result, TypeKind};

use super::event::{ChangeEvent, Conventions};
use super::rules::{Converter, Effect, TablePolicy};
use changes::Reassembly;
use evaluation::{Computed, Evaluation};
pub use expression::{Evaluator, Expression, ExpressionParser};
use image::{Images, Metadata};
use projection::Written;

#[derive(Debug)]
pub(crate) struct Transform {
    items: Vec<Item>,
    /// The projection's expressions.
    computed: Vec<Computed>,
    filter: Option<Computed>,
    /// The filter reads the operation or its time, so it passes or drops an event, and not a row.
    filters_events: bool,
    converter: Option<Converter>,
    /// Which of the names without underscores mean metadata, even if the source has such a column.
    listed_metadata: Vec<String>,
    policy: Arc<TablePolicy>,
}

#[derive(Debug)]
enum Item {
    /// Those that no other item names.
    AllColumns,
    Named(String, Input),
}

/// Where a value comes from.
#[derive(Debug, Clone)]
enum Input {
    Column {
        name: String,
        /// The type that the user has given it.
        kind: Option<TypeKind>,
    },
    Metadata(Metadata),
    /// The index of one of the projection's expressions.
    Computed(usize),
}

/// The part of a transform that an error is about.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Part {
    Projection,
    Filter,
}

impl Transform {
    /// Without a parser, it can only drop and rename columns.
    pub(crate) fn new(
        effect: &Effect,
        policy: Arc<TablePolicy>,
        listed_metadata: &[String],
        parser: Option<&dyn ExpressionParser>,
    ) -> Result<Self, (Part, Error)> {
        let mut transform = Self {
            items: Vec::new(),
            computed: Vec::new(),
            filter: None,
            filters_events: false,
            converter: effect.converter,
            listed_metadata: listed_metadata.to_vec(),
            policy,
        };
        let parse = |text: &str| match parser {
            Some(parser) => parser.parse(text, effect.time_zone.as_deref()),
            None => Err(Error::unsupported("expressions need a build with the feature `sql`")),
        };
        let projection = effect.projection.as_deref().unwrap_or("*");
        transform.add_items(projection, &parse).map_err(|error| (Part::Projection, error))?;
        if let Some(text) = &effect.filter {
            let expression = parse(text).map_err(|error| (Part::Filter, error))?;
            // As in Flink, a name in the filter means the projection's column if there is one.
            let input = |name: &String| match transform.item_named(name) {
                Some(input) => input.clone(),
                None => transform.input_named(name, name),
            };
            let inputs = Vec::from_iter(expression.inputs().iter().map(input));
            transform.filters_events = inputs.iter().any(|own| transform.is_volatile(own));
            let reads_row = !inputs.iter().all(|own| transform.is_of_event(own));
            if transform.filters_events && reads_row && !transform.is_log() {
                return Err((Part::Filter, mixed_filter()));
            }
            transform.filter = Some(Computed::new("the filter".into(), expression, inputs));
        }
        transform.policy = transform.projected_policy().into();
        Ok(transform)
    }

    /// That of its tables, in the terms of the projection's columns.
    pub(crate) fn policy(&self) -> &Arc<TablePolicy> {
        &self.policy
    }

    /// Whether every value of this source column reaches the table as it is.
    pub(crate) fn reveals(&self, column: &str) -> bool {
        let is_replaced =
            |item: &Item| matches!(item, Item::Named(name, _) if name.eq_ignore_ascii_case(column));
        let passes = |item: &Item| match item {
            Item::AllColumns => !self.items.iter().any(is_replaced),
            Item::Named(_, input) => matches!(input, Input::Column { name, .. } if name == column),
        };
        self.filter.is_none() && self.items.iter().any(passes)
    }

    fn is_log(&self) -> bool {
        self.converter == Some(Converter::AppendOnly)
    }

    fn add_items(
        &mut self,
        projection: &str,
        parse: &dyn Fn(&str) -> Result<Box<dyn Expression>>,
    ) -> Result<()> {
        for written in projection::parse(projection)? {
            let item = match written {
                Written::AllColumns => Item::AllColumns,
                Written::Column { source, name } => {
                    let input = self.input_named(&source, &name);
                    Item::Named(name, input)
                }
                Written::Expression { text, name } => {
                    let expression =
                        parse(text).map_err(|error| error.context(format!("column {name}")))?;
                    let inputs = expression.inputs().iter().map(|own| self.input_named(own, own));
                    let inputs = inputs.collect();
                    self.computed.push(Computed::new(
                        format!("column {name:?}"),
                        expression,
                        inputs,
                    ));
                    Item::Named(name, Input::Computed(self.computed.len() - 1))
                }
            };
            self.items.push(item);
        }
        Ok(())
    }

    /// A type may be given for a column under its name in the source, or under its `new_name`.
    fn input_named(&self, name: &str, new_name: &str) -> Input {
        if let Some(metadata) = Metadata::named(name, &self.listed_metadata) {
            return Input::Metadata(metadata);
        }
        let spec = &self.policy.spec;
        let kind = spec.type_of(new_name).or(spec.type_of(name)).map(|own| own.kind.clone());
        Input::Column { name: name.to_owned(), kind }
    }

    fn named_items(&self) -> impl Iterator<Item = (&str, &Input)> {
        self.items.iter().filter_map(|item| match item {
            Item::AllColumns => None,
            Item::Named(name, input) => Some((name.as_str(), input)),
        })
    }

    fn item_named(&self, name: &str) -> Option<&Input> {
        self.named_items().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, input)| input)
    }

    fn has_all_columns(&self) -> bool {
        self.items.iter().any(|item| matches!(item, Item::AllColumns))
    }

    /// Whether some value of the source may be missing from its table, or be there only in a changed
    /// form, such as a hash.
    pub(in crate::cdc) fn drops_columns(&self) -> bool {
        let replaces_itself = |(name, input): (&str, &Input)| match input {
            Input::Computed(index) => self.computed[*index].reads(name),
            _ => false,
        };
        !self.has_all_columns() || self.named_items().any(replaces_itself)
    }

    /// Takes the rows out of the events, and returns what each event has become.
    pub(in crate::cdc) fn apply<'a>(
        &'a self,
        events: &mut [ChangeEvent<'a>],
        conventions: &dyn Conventions,
    ) -> Vec<Result<ChangeEvent<'a>>> {
        let images = Images::take(events, self.policy.options.has_whole_old_rows);
        let mut evaluation = Evaluation::new(self, events, images, conventions);
        evaluation.compute();
        let mut reassembly = Reassembly::new(self, evaluation);
        (0..events.len()).map(|index| reassembly.event(index)).collect()
    }
}

fn mixed_filter() -> Error {
    Error::unsupported(
        "it reads both the row's columns and the event's operation or time, so it cannot tell which \
         rows the table has; read only one of the two, or make the table APPEND_ONLY",
    )
}
