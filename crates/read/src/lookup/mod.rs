//! Point lookups in a table: sends each key to the buckets that may have it.

mod view;

use std::collections::VecDeque;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use alluvium_core::cast::cast_input;
use alluvium_core::options::ScanMode;
use alluvium_core::{Error, ErrorKind, Field, Result, arrow_schema, excerpt};
use alluvium_format::{RecordLayout, Snapshot};
use alluvium_mergetree::{Matches, PointLookup};
use alluvium_meta::LoadedTable;
use arrow::array::{Array, RecordBatch, RecordBatchOptions, new_empty_array};
use arrow::compute::interleave;
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;

use crate::output::{chosen_fields, layout_for};
use crate::plan::buckets::warn_of_hidden;
use crate::plan::history::State;
use view::{KeyColumns, Route, View};

/// The rows of some keys.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Found {
    /// The rows, in the order of their keys. A key that is not in the table has none.
    pub rows: RecordBatch,
    /// For each row, the index of its key among those asked for.
    pub key_indices: Vec<usize>,
}

/// Finds rows by primary key, and keeps what it has learnt of the files between calls.
#[derive(Debug)]
pub struct TableLookup {
    table: Arc<LoadedTable>,
    fields: Vec<Field>,
    layout: RecordLayout,
    search: Arc<PointLookup>,
    state: State,
    refresh_interval: Duration,
    /// The snapshot that is searched, and when it was last known to be current.
    view: Mutex<Option<(Arc<View>, Instant)>>,
    /// Tells of rows that are out of sight.
    warning: Once,
}

impl TableLookup {
    /// Without `columns`, all are returned. A newer snapshot is looked for at most once in
    /// `refresh_interval`.
    pub fn new(
        table: &Arc<LoadedTable>,
        mode: &ScanMode,
        columns: Option<&[String]>,
        refresh_interval: Duration,
    ) -> Result<Self> {
        if !table.layout().record_layout().has_key() {
            return Err(Error::invalid_argument(
                "the table has no primary key to look up; read it with a filter",
            ));
        }
        let state = State::of(table, mode)?;
        let table = state.table(table)?;
        let fields = chosen_fields(&table.schema().fields, columns)?;
        let layout = layout_for(table.layout(), fields.iter())?;
        let search = PointLookup::new(table.layout(), layout.clone())?.into();
        Ok(Self {
            table,
            fields,
            layout,
            search,
            state,
            refresh_interval,
            view: Mutex::default(),
            warning: Once::new(),
        })
    }

    /// The schema of [`Found::rows`].
    pub fn schema(&self) -> SchemaRef {
        arrow_schema(&self.fields)
    }

    /// The columns of the primary key.
    pub fn key_fields(&self) -> Vec<Field> {
        self.table.schema().fields_named(&self.table.schema().primary_keys)
    }

    /// About how many keys' rows fit in the memory budget at once.
    pub fn batch_key_count(&self) -> Result<usize> {
        let row_size_bytes = self.with_view(|view| view.row_size_bytes())?;
        let size_bytes = self.table.context().memory_plan().lookup_cache_size_bytes / 4;
        Ok((size_bytes / row_size_bytes.max(64)).max(1))
    }

    /// `keys` has the primary key's columns by name, in any types that convert to them.
    pub fn get(&self, keys: &RecordBatch) -> Result<Found> {
        let keys = self.key_columns(keys)?;
        self.in_order_of_keys(&self.with_view(|view| self.find(view, &keys))?)
    }

    fn with_view<T>(&self, work: impl Fn(&Arc<View>) -> Result<T>) -> Result<T> {
        let mut view = self.view(self.refresh_interval)?;
        loop {
            match work(&view) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    // Its files may have expired with their snapshot.
                    let newer = self.view(Duration::ZERO)?;
                    view =
                        Some(newer).filter(|newer| newer.snapshot != view.snapshot).ok_or(error)?;
                }
                result => {
                    if view.hidden_count() > 0 {
                        self.warning.call_once(|| warn_of_hidden(view.hidden_count()));
                    }
                    return result;
                }
            }
        }
    }

    /// By name, as the table's types.
    fn key_columns(&self, keys: &RecordBatch) -> Result<KeyColumns> {
        let column = |field: Field| {
            let name = excerpt(&field.name);
            let given = keys
                .column_by_name(&field.name)
                .ok_or_else(|| Error::invalid_input(format!("the keys lack column {name}")))?;
            let column = cast_input(given, &field.data_type.kind)
                .map_err(|error| error.context(format!("column {name}")))?;
            Ok((field.name, column))
        };
        self.key_fields().into_iter().map(column).collect()
    }

    fn view(&self, max_age: Duration) -> Result<Arc<View>> {
        let mut known = self.view.lock();
        let now = self.table.context().clock().instant();
        if let Some((view, _)) = known.as_ref().filter(|(_, time)| now - *time < max_age) {
            return Ok(view.clone());
        }
        let view = loop {
            let snapshot = self.state.snapshot(&self.table)?;
            let identity = snapshot.as_ref().map(Snapshot::identity);
            if let Some((view, _)) = known.as_ref().filter(|(view, _)| view.snapshot == identity) {
                break view.clone();
            }
            let checked =
                snapshot.as_ref().map_or(Ok(()), |snapshot| self.check_schema_of(snapshot));
            match checked.and_then(|()| self.table.version(snapshot.as_ref())) {
                Err(_) if self.state.snapshot(&self.table)? != snapshot => {}
                version => break Arc::new(View::new(version?, self.state.clone())),
            }
        };
        Ok(known.insert((view, now)).0.clone())
    }

    /// Answers keep the columns of the start, so a change to one of those cannot be followed.
    fn check_schema_of(&self, snapshot: &Snapshot) -> Result<()> {
        if snapshot.schema_id <= self.table.schema().id {
            return self.table.check_keyed_alike(snapshot);
        }
        let newer = self.table.layout().schemas().get(snapshot.schema_id)?;
        let has_changed = |field: &&Field| {
            newer.field_by_id(field.id).is_none_or(|now| now.data_type != field.data_type)
        };
        match self.fields.iter().find(has_changed) {
            Some(field) => Err(Error::conflict(format!(
                "column {} has changed since the table was opened; start again",
                excerpt(&field.name)
            ))),
            None => self.table.check_merges_alike(snapshot),
        }
    }

    fn find(&self, view: &Arc<View>, keys: &KeyColumns) -> Result<Vec<Matches>> {
        let trimmed = self.table.schema().trimmed_primary_keys();
        let sought =
            Arc::new(self.search.sought(trimmed.iter().map(|name| keys[name].clone()).collect())?);
        let job = |route: Route| {
            let view = view.clone();
            let search = self.search.clone();
            let sought = sought.clone();
            move || view.find(&search, &sought, route)
        };
        let routes = view.routes(keys)?;
        if let [only] = &routes[..] {
            return job(only.clone())();
        }
        let context = self.table.context();
        let mut routes = routes.into_iter();
        let mut running = VecDeque::new();
        let mut matches = Vec::new();
        loop {
            let room = 2 * context.thread_count() - running.len();
            running.extend(routes.by_ref().take(room).map(|route| context.spawn_read(job(route))));
            let Some(task) = running.pop_front() else { return Ok(matches) };
            matches.extend(task.wait()?);
        }
    }

    fn in_order_of_keys(&self, matches: &[Matches]) -> Result<Found> {
        let located = |(batch, found): (usize, &Matches)| {
            Vec::from_iter(found.pairs.iter().map(|&(probe, row)| (probe, (batch, row))))
        };
        let mut pairs: Vec<_> = matches.iter().enumerate().flat_map(located).collect();
        pairs.sort_unstable();
        let (key_indices, positions): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        let column = |field: &Field| {
            let position = self.layout.position_of_field(field)?;
            let sources: Vec<&dyn Array> =
                matches.iter().map(|found| found.records.column(position).as_ref()).collect();
            Ok(if sources.is_empty() {
                new_empty_array(&field.data_type.kind.to_arrow())
            } else {
                interleave(&sources, &positions)?
            })
        };
        let columns = self.fields.iter().map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(positions.len()));
        Ok(Found {
            rows: RecordBatch::try_new_with_options(self.schema(), columns, &options)?,
            key_indices,
        })
    }
}
