//! Reads events without writing them, to learn which tables they are for and what those look like.

use std::collections::{BTreeMap, BTreeSet};

use alluvium::Context;
use alluvium_core::cast::storable_name;
use alluvium_core::{Cancellation, Error, Result, TypeKind};
use indexmap::IndexMap;

use super::event::{Change, ChangeEvent, Conventions};
use super::inferred::widened_for_value;
use super::reading::{Read, Reading, windows};
use super::rules::Plan;
use super::transport::{Feed, FeedState, Messages};
use super::value::Value;
use super::widening::{digit_counts, widened};
use super::{Decoder, SourceName};

const WINDOW_MESSAGE_COUNT: usize = 1024;

#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// Also those that are left out.
    pub sources: BTreeSet<SourceName>,
    pub tables: BTreeMap<String, TableSurvey>,
    pub message_count: u64,
    /// The error of the first message that cannot be read.
    pub failure: Option<Error>,
}

/// What a table's events show, after their transform.
#[derive(Debug, Default)]
pub(crate) struct TableSurvey {
    /// The last that they name.
    pub key: Option<Vec<String>>,
    pub columns: IndexMap<String, SeenColumn>,
    /// The first error of a transform.
    pub failure: Option<Error>,
}

#[derive(Debug, Default)]
pub(crate) struct SeenColumn {
    /// The widest type that a schema has declared, or the last if none holds the others.
    pub declared: Option<TypeKind>,
    /// The declared type has changed to one that does not hold the earlier values.
    pub has_changed: bool,
    /// The type that its first value suggests.
    pub inferred: Option<TypeKind>,
    /// Of the values that no schema describes: the least and the greatest integer, and the longest
    /// other number.
    integer_range: [i64; 2],
    longest_number: String,
}

/// What a survey reads.
pub(crate) struct SurveyInput<'p> {
    pub feed: Box<dyn Feed>,
    pub decoder: Decoder,
    pub plan: &'p Plan,
    pub max_message_count: u64,
}

impl Survey {
    pub(crate) fn run(
        mut input: SurveyInput,
        context: &Context,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let mut survey = Self::default();
        let mut chunk = Messages::default();
        while survey.message_count < input.max_message_count {
            cancellation.check()?;
            let room = (input.max_message_count - survey.message_count) as usize;
            chunk.reset(room, 2 * context.memory_plan().input_batch_size_bytes);
            let state = input.feed.fill(&mut chunk)?;
            #[cfg(feature = "kafka")]
            input.decoder.prepare(&chunk)?;
            let reading =
                Reading { chunk: &chunk, decoder: &input.decoder, plan: Some(input.plan) };
            let conventions = input.decoder.conventions();
            for indices in windows(0..chunk.len(), WINDOW_MESSAGE_COUNT) {
                for read in reading.read(context, indices)?.into_iter().flatten() {
                    survey.add(read, &chunk, input.plan, &*conventions);
                }
            }
            input.feed.consume(&chunk, 0..chunk.len())?;
            survey.message_count += chunk.len() as u64;
            if state == FeedState::End {
                break;
            }
        }
        Ok(survey)
    }

    fn add(&mut self, read: Read, chunk: &Messages, plan: &Plan, conventions: &dyn Conventions) {
        let message = chunk.get(read.index);
        let placed = |error: &Error| error.clone().context(message.input.place_of(message.number));
        let event = match &read.event {
            Ok(event) if event.changes.is_empty() || event.is_transformed_alone() => return,
            Ok(event) if event.table[2].is_some() => event,
            Ok(_) => {
                let error = Error::invalid_input("the message names no table");
                self.failure.get_or_insert_with(|| placed(&error));
                return;
            }
            Err(error) => {
                self.failure.get_or_insert_with(|| placed(error));
                return;
            }
        };
        let source = SourceName::of(event.table_name());
        for (index, branch) in plan.branches(&source).iter().enumerate() {
            let table = self.tables.entry(branch.table.clone()).or_default();
            match read.transformed.get(index).and_then(Option::as_ref) {
                None => table.add(event, conventions),
                Some(Ok(transformed)) => table.add(transformed, conventions),
                Some(Err(error)) => _ = table.failure.get_or_insert_with(|| placed(error)),
            }
        }
        self.sources.insert(source);
    }
}

impl TableSurvey {
    fn add(&mut self, event: &ChangeEvent, conventions: &dyn Conventions) {
        if let Some(key) = event.key.as_deref().filter(|key| !key.is_empty() || self.key.is_none())
            && self.key.as_deref() != Some(key)
        {
            self.key = Some(key.to_vec());
        }
        for change in &event.changes {
            let (Change::Insert(row)
            | Change::Upsert(row)
            | Change::Replace(row)
            | Change::Delete(row)
            | Change::Update { after: row, .. }) = change
            else {
                continue;
            };
            for (name, value) in row {
                let declared = event.schema.as_ref().and_then(|schema| schema.get(&**name));
                let name = storable_name(name);
                let column = match self.columns.get_mut(&*name) {
                    Some(known) => known,
                    None => self.columns.entry(name.into_owned()).or_default(),
                };
                if declared.is_none() {
                    column.note_number(value);
                }
                match declared {
                    Some(declared) if !declared.is_open => column.declare(&declared.kind),
                    _ if column.inferred.is_some() => {}
                    Some(open) => column.inferred = Some(open.kind.clone()),
                    None => column.inferred = conventions.kind_of(value),
                }
            }
        }
    }
}

impl SeenColumn {
    fn declare(&mut self, kind: &TypeKind) {
        if self.declared.as_ref() == Some(kind) {
            return;
        }
        let wider = self.declared.as_ref().map(|known| widened(known, kind));
        self.has_changed |= wider == Some(None);
        self.declared = Some(wider.flatten().unwrap_or_else(|| kind.clone()));
    }

    fn note_number(&mut self, value: &Value) {
        let [least, greatest] = self.integer_range;
        match value {
            &Value::Integer(own) => self.integer_range = [least.min(own), greatest.max(own)],
            Value::Number(own) if own.len() > self.longest_number.len() => {
                self.longest_number = own.to_string();
            }
            _ => {}
        }
    }

    /// A type that holds the numbers which `kind` is too narrow for, if there are any.
    pub(crate) fn wider_than(&self, kind: &TypeKind) -> Option<TypeKind> {
        digit_counts(kind)?;
        let longest = Some(&*self.longest_number).filter(|own| !own.is_empty());
        let longest = longest.map(Value::Number);
        let mut wider = None;
        for value in self.integer_range.map(Value::Integer).into_iter().chain(longest) {
            wider = widened_for_value(wider.as_ref().unwrap_or(kind), &value).ok()?.or(wider);
        }
        wider
    }

    pub(crate) fn kind(&self) -> Option<&TypeKind> {
        self.declared.as_ref().or(self.inferred.as_ref())
    }
}
