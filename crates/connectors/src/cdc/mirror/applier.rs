//! Turns the log's transactions into batches for the tables that have not had them.
//!
//! It stops before a transaction that a table cannot take as it is, and leaves that *obstacle* to its
//! user. A long transaction is handed on in parts.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result};
use alluvium_runtime::SourceBatch;

use super::Halt;
use super::positions::TablePosition;
use super::records::{Mapping, Records};
use super::tables::Source;
use super::target::Target;
use crate::OnTruncate;
use crate::cdc::database::{
    Content, Layout, Log, Notice, Point, Position, RowDecoder, Transaction,
};
use crate::cdc::event::Statement;
use crate::cdc::rules::Converter;

/// How long to wait for more transactions, to make batches of a good size.
const PATIENCE: Duration = Duration::from_millis(25);
/// A batch ends with the transaction that brings it past one of these, or within one at twice that.
const MAX_VALUE_COUNT: usize = 96 << 10;
const MAX_SIZE_BYTES: usize = 1 << 20;

pub(super) struct Applier {
    log: Option<Log>,
    pending: VecDeque<Transaction>,
    /// How far the first of those has been handed on, if in part: a segment, and an offset in that.
    cursor: Option<(usize, usize)>,
    /// The tables that have rows of that part.
    begun: BTreeSet<usize>,
    /// After the last transaction that has been handed on whole.
    pub position: Position,
    pub tables: Vec<Followed>,
    /// By the log's name of a source table, its tables and their inlets.
    routes: HashMap<String, Vec<(usize, usize)>>,
    /// The log has told of a statement that may have made or dropped a table.
    pub has_seen_statement: bool,
}

pub(super) struct Followed {
    pub target: Target,
    /// By inlet.
    pub sources: Vec<Source>,
    /// It passes over the transactions that this covers.
    pub has: Point,
    /// No survey from before this is news to it.
    pub since: Instant,
    pub is_active: bool,
    /// Its record says that it has rows that its source has lost.
    pub has_history: bool,
    /// What becomes of it once it has the log up to this point.
    pub deferred: Option<(Point, Deferred)>,
    bindings: Vec<Option<Arc<Binding>>>,
}

/// What the catalog has shown ahead of the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Deferred {
    /// Its source is gone.
    Removal,
    /// Its source has changed, and no statement has explained that yet.
    Copy,
}

/// How the rows of one layout get into one table.
struct Binding {
    table: usize,
    layout: Arc<dyn Layout>,
    decoder: Box<dyn RowDecoder>,
    mapping: Mapping,
    /// The layout is of an earlier shape, which no later transaction has.
    until: Option<Point>,
}

/// By layout of one transaction.
type Bindings = Vec<Vec<Arc<Binding>>>;

pub(super) enum Step {
    Rows(Rows),
    /// The next transaction, which has this mark and end, cannot go to a table.
    Obstacle {
        table: usize,
        cause: Cause,
        mark: Point,
        end: Position,
    },
    Idle,
}

pub(super) enum Cause {
    Halt(Halt),
    /// A statement has replaced its rows. All earlier changes were visible by then.
    Replaced(String),
    /// A statement has altered the source table of this inlet.
    Statement(usize, Box<Statement>),
    /// Its rows have other columns or partitions than any known shape.
    UnknownLayout,
    /// Its source is truncated, and it is to keep its rows.
    KeptRows,
}

#[derive(Default)]
pub(super) struct Rows {
    pub batches: Vec<SourceBatch>,
    /// Those that have moved.
    pub positions: Vec<(Arc<str>, String)>,
    /// The tables that have got none of these rows, and are no longer active.
    pub halts: Vec<(usize, Halt)>,
    /// One of those has a part of a transaction, which must not be committed.
    pub is_spoilt: bool,
}

impl Followed {
    pub(super) fn new(target: Target, sources: Vec<Source>, has: Point) -> Self {
        Self {
            bindings: vec![None; sources.len()],
            target,
            sources,
            has,
            since: Instant::now(),
            is_active: true,
            has_history: false,
            deferred: None,
        }
    }

    pub(super) fn name(&self) -> &str {
        self.target.table.name()
    }

    fn needs(&self, transaction: &Transaction) -> bool {
        self.is_active && !self.has.covers(&transaction.mark)
    }

    fn cause(&self, notice: &Notice) -> Option<Cause> {
        let wanted = &self.target.wanted;
        let inlet = wanted.shapes().position(|shape| notice.affected().includes(shape))?;
        let is_log = wanted.effect(&wanted.inlets[inlet]).converter == Some(Converter::AppendOnly);
        Some(match (notice, wanted.policy.options.on_truncate) {
            (Notice::Truncated(_), _) if is_log => return None,
            (Notice::Truncated(_), _) if !wanted.applies_truncation() && !self.has_history => {
                Cause::KeptRows
            }
            (Notice::Truncated(_), Some(OnTruncate::Ignore)) => return None,
            (Notice::Truncated(_), Some(OnTruncate::Fail)) => {
                Cause::Halt(Halt::Failure(Error::unsupported(
                    "the source table was truncated; to empty the table too, resync it",
                )))
            }
            (Notice::Truncated(_), _) => Cause::Replaced("its source was truncated".into()),
            (Notice::Altered(_, statement), _) => Cause::Statement(inlet, statement.clone()),
            (Notice::Replaced(_, reason), _) => Cause::Replaced(reason.clone()),
            (Notice::Partition(_, oid), _) if self.sources[inlet].shape.files.contains_key(oid) => {
                return None;
            }
            (Notice::Partition(..), _) => Cause::UnknownLayout,
            (Notice::Unlogged(_, reason), _) => Cause::Halt(Halt::Copy(reason.clone())),
        })
    }

    fn bind(
        &mut self,
        table: usize,
        inlet: usize,
        layout: &Arc<dyn Layout>,
        mark: &Point,
    ) -> Option<Arc<Binding>> {
        let fits = |own: &&Arc<Binding>| {
            Arc::ptr_eq(&own.layout, layout)
                && own.until.as_ref().is_none_or(|until| until.covers(mark))
        };
        if let Some(known) = self.bindings[inlet].as_ref().filter(fits) {
            return Some(known.clone());
        }
        let Source { shape, earlier, .. } = &self.sources[inlet];
        let same = Vec::from_iter((0..shape.columns.len()).map(Some));
        let earlier = earlier.iter().rev().filter(|own| own.until.covers(mark));
        let mut shapes = [(shape, &same, None)]
            .into_iter()
            .chain(earlier.map(|own| (&own.shape, &own.places, Some(&own.until))));
        let binding = shapes.find_map(|(shape, places, until)| {
            let decoder = layout.decoder(shape)?;
            let mapping = Mapping::new(&self.target, inlet, places.iter().copied());
            Some(Binding { table, layout: layout.clone(), decoder, mapping, until: until.cloned() })
        });
        Some(self.bindings[inlet].insert(binding?.into()).clone())
    }
}

impl Applier {
    pub(super) fn new(position: Position) -> Self {
        Self {
            log: None,
            pending: VecDeque::new(),
            cursor: None,
            begun: BTreeSet::new(),
            position,
            tables: Vec::new(),
            routes: HashMap::new(),
            has_seen_statement: false,
        }
    }

    pub(super) fn is_reading(&self) -> bool {
        self.log.is_some()
    }

    /// The log must start at the applier's position.
    pub(super) fn read(&mut self, log: Log) {
        self.log = Some(log);
    }

    /// Ends the reading, so that it can start again at an earlier position.
    pub(super) fn go_back(&mut self, position: Position) {
        self.log = None;
        self.pending.clear();
        self.position = position;
    }

    pub(super) fn is_within_transaction(&self) -> bool {
        self.cursor.is_some()
    }

    /// It takes the place of any table of its name.
    pub(super) fn add(&mut self, table: Followed) {
        let index = self
            .tables
            .iter()
            .position(|own| own.name() == table.name())
            .unwrap_or(self.tables.len());
        for source in self.tables.get(index).into_iter().flat_map(|own| &own.sources) {
            self.routes
                .entry(source.shape.id.clone())
                .or_default()
                .retain(|(own, _)| *own != index);
        }
        for (inlet, source) in table.sources.iter().enumerate() {
            self.routes.entry(source.shape.id.clone()).or_default().push((index, inlet));
        }
        self.tables.splice(index..self.tables.len().min(index + 1), [table]);
    }

    /// It goes no further than the transaction that brings its position to `end`.
    pub(super) fn step(&mut self, end: Option<&Point>) -> Result<Step> {
        let is_at_end = |position: &Position| end.is_some_and(|end| position.point.covers(end));
        if is_at_end(&self.position) {
            std::thread::sleep(PATIENCE);
            return Ok(Step::Idle);
        }
        if let Some(log) = self.log.as_ref().filter(|_| self.pending.is_empty()) {
            self.pending = log.take(PATIENCE)?;
        }
        let mut pending = std::mem::take(&mut self.pending);
        let mut plans = Vec::new();
        let mut size_bytes = 0;
        let mut step = Step::Idle;
        for transaction in &pending {
            let is_spilled = transaction.content.segment_count() > 1;
            if !plans.is_empty() && (is_spilled || size_bytes > MAX_SIZE_BYTES) {
                break;
            }
            match self.plan(transaction) {
                Ok(bindings) => plans.push(bindings),
                Err((table, cause)) => {
                    step = Step::Obstacle {
                        table,
                        cause,
                        mark: transaction.mark.clone(),
                        end: transaction.end.clone(),
                    };
                    break;
                }
            }
            size_bytes += transaction.content.size_bytes();
            if is_spilled || is_at_end(&transaction.end) {
                break;
            }
        }
        if !plans.is_empty() {
            let (rows, count) = self.convert(&pending, &plans)?;
            pending.drain(..count);
            step = Step::Rows(rows);
        }
        self.pending = pending;
        Ok(step)
    }

    fn plan(&mut self, transaction: &Transaction) -> Result<Bindings, (usize, Cause)> {
        for notice in &transaction.content.notices {
            self.has_seen_statement |= matches!(notice, Notice::Altered(..) | Notice::Replaced(..));
            for (index, table) in
                self.tables.iter().enumerate().filter(|(_, own)| own.needs(transaction))
            {
                table.cause(notice).map_or(Ok(()), |cause| Err((index, cause)))?;
            }
        }
        let mut all = Vec::new();
        for layout in &transaction.content.layouts {
            let bindings = all.push_mut(Vec::new());
            for &(index, inlet) in self.routes.get(layout.table_id()).into_iter().flatten() {
                let table = &mut self.tables[index];
                if table.needs(transaction) {
                    bindings.push(
                        table
                            .bind(index, inlet, layout, &transaction.mark)
                            .ok_or((index, Cause::UnknownLayout))?,
                    );
                }
            }
        }
        Ok(all)
    }

    /// Returns how many of the transactions it has finished.
    fn convert(
        &mut self,
        transactions: &VecDeque<Transaction>,
        plans: &[Bindings],
    ) -> Result<(Rows, usize)> {
        let (segment, offset) = self.cursor.unwrap_or_default();
        let first = transactions[0].content.segment(segment)?;
        let others =
            transactions.iter().take(plans.len()).skip(1).map(|own| own.content.segment(0));
        let others = others.collect::<Result<Vec<_>>>()?;
        let segments = [&first[offset..]].into_iter().chain(others.iter().map(AsRef::as_ref));
        let mut batch = Batch { tables: &self.tables, records: BTreeMap::new(), value_count: 0 };
        let mut count = 0usize;
        let was_begun = self.begun.clone();
        for ((transaction, bindings), mut rest) in transactions.iter().zip(plans).zip(segments) {
            let length = rest.len();
            batch.add(&mut rest, bindings, transaction.time_millis);
            let is_split = self.cursor.is_some();
            let (segment, offset) = self.cursor.unwrap_or_default();
            self.cursor = match rest.len() {
                0 => {
                    (segment + 1 < transaction.content.segment_count()).then_some((segment + 1, 0))
                }
                left => Some((segment, offset + length - left)),
            };
            let tables = bindings.iter().flatten().map(|own| own.table);
            batch.end_transaction(tables.clone(), !is_split && self.cursor.is_none());
            if self.cursor.is_some() {
                self.begun = tables.collect();
                break;
            }
            self.begun.clear();
            count += 1;
            if batch.value_count > MAX_VALUE_COUNT {
                break;
            }
        }
        let mut rows = Rows::default();
        let mut moved = was_begun.clone();
        for (index, records) in batch.records {
            match records.and_then(Records::finish) {
                Ok(batch) => {
                    moved.extend(batch.as_ref().map(|_| index));
                    rows.batches.extend(batch);
                }
                Err(halt) => rows.halts.push((index, halt)),
            }
        }
        for (index, _) in &rows.halts {
            self.tables[*index].is_active = false;
            rows.is_spoilt |= was_begun.contains(index);
        }
        if let Some(last) = count.checked_sub(1) {
            self.position = transactions[last].end.clone();
        }
        for table in moved.iter().map(|&index| &self.tables[index]).filter(|own| own.is_active) {
            let mut has = table.has.clone();
            has.add(&self.position.point);
            rows.positions.push((table.name().into(), TablePosition::text(Some(&has), None)));
        }
        Ok((rows, count))
    }
}

/// The records of some transactions, by table.
struct Batch<'a> {
    tables: &'a [Followed],
    records: BTreeMap<usize, Result<Records<'a>, Halt>>,
    value_count: usize,
}

impl<'a> Batch<'a> {
    /// Takes records from a segment until the batch is full.
    fn add(&mut self, segment: &mut &'a [u8], bindings: &Bindings, time_millis: Option<i64>) {
        let mut values = Vec::new();
        let mut operations = Vec::new();
        while self.value_count < 2 * MAX_VALUE_COUNT
            && let Some((layout, record)) = Content::next_record(segment)
        {
            for binding in &bindings[layout] {
                let target = &self.tables[binding.table].target;
                let slot =
                    self.records.entry(binding.table).or_insert_with(|| Ok(Records::new(target)));
                let Ok(records) = slot else { continue };
                records.time_millis = time_millis;
                values.clear();
                operations.clear();
                let decoded = binding
                    .decoder
                    .decode(record, &mut values, &mut operations)
                    .map_err(Halt::from);
                self.value_count += values.len().max(operations.len() * target.fields().len());
                if let Err(halt) =
                    decoded.and_then(|()| records.add(&binding.mapping, &operations, &mut values))
                {
                    *slot = Err(halt);
                }
            }
        }
    }

    fn end_transaction(&mut self, tables: impl Iterator<Item = usize>, is_whole: bool) {
        for table in tables {
            let Some(slot) = self.records.get_mut(&table) else { continue };
            if let Ok(Err(halt)) = slot.as_mut().map(|own| own.end_transaction(is_whole)) {
                *slot = Err(halt);
            }
        }
    }
}

impl Cause {
    /// For a user that does not follow changes of columns.
    pub(super) fn into_halt(self) -> Halt {
        match self {
            Self::Halt(halt) => halt,
            Self::Replaced(reason) => Halt::Copy(reason),
            Self::KeptRows => Halt::Copy("its source was truncated".into()),
            Self::Statement(..) | Self::UnknownLayout => {
                Halt::Copy("its columns have changed".into())
            }
        }
    }
}
