//! The tables that a job's changes go to, and what it remembers of each.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use alluvium::{Table, TableLocation};
use alluvium_core::cast::find_field;
use alluvium_core::options::SOURCE_FACTS;
use alluvium_core::{Error, Result};

use super::destination::{Destination, Outlet, Router};
use super::routes::Routes;
use super::rows::doubled_keys::TableKeys;
use super::rows::stored_rows::Progress;
use super::schema::watch::becomes_text;
use super::source_tables::SourceTable;
use super::table_position::TablePosition;
use super::target::{Scope, Target};
use super::{DoubledKeys, Place};
use crate::cdc::Decoder;
use crate::cdc::event::{ChangeEvent, Conventions};
use crate::cdc::rules::TablePolicy;
use crate::cdc::value::Value;
use crate::{InputProgress, TableSpec};

/// What a noted key takes, with its share of the map's spare room.
const NOTED_KEY_SIZE_BYTES: usize = 32;

#[derive(Debug)]
pub(crate) struct Targets {
    pub(in crate::cdc) router: Router,
    pub(in crate::cdc) routes: Routes,
    pub(in crate::cdc) doubled: DoubledKeys,
    /// In a named job of several tables, each commits a position of its own.
    pub(in crate::cdc) has_table_positions: bool,
    /// By table, when the job took it over with rows. An earlier job may have applied the changes from
    /// before then.
    pub(in crate::cdc) inherited_millis: BTreeMap<String, i64>,
    pub(in crate::cdc) conventions: Arc<dyn Conventions>,
    /// The tables that have failed, and get no more events.
    pub(in crate::cdc) stopped: BTreeSet<String>,
    pub(super) list: Vec<Target>,
    indices: HashMap<String, usize>,
    /// The most that a segment may hold. Short messages can make wide rows.
    pub(super) max_value_count: usize,
    /// The most keys in the notes of all tables.
    max_key_count: usize,
    pub(super) progress: InputProgress,
}

impl Targets {
    pub(crate) fn new(
        router: Router,
        decoder: &Decoder,
        batch_size_bytes: usize,
        progress: InputProgress,
    ) -> Result<Self> {
        let mut targets = Self {
            router,
            routes: Routes::default(),
            doubled: DoubledKeys::new(),
            has_table_positions: false,
            inherited_millis: BTreeMap::new(),
            conventions: decoder.conventions(),
            stopped: BTreeSet::new(),
            list: Vec::new(),
            indices: HashMap::new(),
            max_value_count: 3 * batch_size_bytes / size_of::<Value>(),
            max_key_count: 2 * batch_size_bytes / NOTED_KEY_SIZE_BYTES,
            progress,
        };
        if let Router::Flags(Destination::Table(location), policy) = targets.router.clone() {
            let index = targets.add(location, policy)?;
            // The pipeline starts with it.
            targets.list[index].is_open = targets.list[index].table.is_some();
        }
        Ok(targets)
    }

    pub(crate) fn tables(&self) -> Vec<Table> {
        self.list.iter().filter_map(|target| target.table.clone()).collect()
    }

    #[inline]
    pub(super) fn scope<'s, 'a>(
        &'s self,
        route: usize,
        event: &'s ChangeEvent<'a>,
        place: Place<'a>,
    ) -> Scope<'s, 'a> {
        let target = &self.list[route];
        Scope {
            target,
            event,
            place,
            spec: &target.policy.spec,
            prefers_source_key: target.policy.prefers_source_key,
            options: &target.policy.options,
            evolution: target.policy.evolution,
            conventions: &*self.conventions,
        }
    }

    pub(super) fn index_of(&self, table: &str) -> Option<usize> {
        self.indices.get(table).copied()
    }

    /// Makes it a target if it is none yet.
    pub(super) fn target_of(&mut self, Outlet { table, place, .. }: Outlet) -> Result<usize> {
        if let Some(index) = self.index_of(&table) {
            return Ok(index);
        }
        let added = place.and_then(|(location, policy)| self.add(location, policy));
        added.map_err(|error| error.of_table(&table))
    }

    /// Flags that have had no effect are probably misspelt.
    pub(in crate::cdc) fn warn_of_unused_flags(&self) {
        let Router::Flags(_, policy) = &self.router else { return };
        for pattern in self.router.patterns() {
            let selects =
                |own: &SourceTable| own.name.selected_from(std::slice::from_ref(pattern)).is_some();
            if !self.routes.sources.0.iter().any(selects) {
                tracing::warn!("⟨source-table⟩ {pattern:?} has matched no table");
            }
        }
        let tables = self.tables();
        for (name, _) in policy.spec.column_types.iter().filter(|_| !tables.is_empty()) {
            if tables.iter().all(|table| find_field(name, &table.schema().fields).is_err()) {
                tracing::warn!("⟨column⟩ {name:?} has matched no column");
            }
        }
    }

    /// Makes a table a target before any event is routed to it.
    pub(in crate::cdc) fn reopen(&mut self, name: &str) -> Result<()> {
        if let Router::Flags(Destination::Routed { catalog, .. }, policy) = &self.router {
            return self.add(catalog.location(name)?, policy.clone()).map(drop);
        }
        let Some(source) = self.routes.sources_of(name).first() else { return Ok(()) };
        let outlet = self.router.outlets(&source.name)?.into_iter().find(|own| own.table == name);
        outlet.map_or(Ok(()), |outlet| self.target_of(outlet).map(drop))
    }

    /// Gives a table no more events. It must not be open.
    pub(in crate::cdc) fn stop(&mut self, name: &str) {
        self.stopped.insert(name.to_owned());
        self.routes.forget();
        self.doubled.remove(name);
        if let Some(index) = self.index_of(name) {
            let target = &mut self.list[index];
            *target = Target::missing(target.location.clone(), target.policy.clone());
        }
    }

    fn add(&mut self, location: TableLocation, policy: Arc<TablePolicy>) -> Result<usize> {
        let table = match location.find()? {
            None if policy.spec.create => None,
            None => Some(TableSpec::open_existing(&location)?),
            found => found,
        };
        let name = location.name().to_owned();
        let mut target = Target::missing(location, policy);
        if let Some(table) = &table {
            if self.routes.sources_of(&name).is_empty() && table.latest_snapshot_id()?.is_some() {
                self.inherited_millis.insert(name.clone(), table.context().clock().now_millis());
            }
            target = self.with_table(&target, table)?;
        }
        target.is_shared = self.routes.is_shared(&name);
        self.list.push(target);
        self.indices.insert(name, self.list.len() - 1);
        Ok(self.list.len() - 1)
    }

    /// The target, with its table as that is now.
    pub(super) fn with_table(&self, target: &Target, table: &Table) -> Result<Target> {
        let Target { location, policy, earlier_schemas, .. } = target;
        let table = policy.apply_to(table)?;
        Target::new(location.clone(), table, earlier_schemas, policy.clone(), &*self.conventions)
    }

    pub(in crate::cdc) fn is_routed(&self) -> bool {
        self.router.is_routed()
    }

    /// Comes when a segment's rows are handed on. Returns the table's own position, if that has to
    /// commit.
    pub(in crate::cdc) fn note(&mut self, progress: Progress) -> Option<(Arc<str>, String)> {
        let max_key_count = self.max_key_count / self.list.len();
        let target = &mut self.list[progress.target];
        target.stored.note(&progress, max_key_count);
        target.ordinals.extend(progress.ordinals);
        let name = target.location.name();
        let has_moved = progress.has_rows
            || progress.has_statement
            || self.doubled.get(name).unwrap_or(&TableKeys::default()) != &progress.doubled;
        let position = (has_moved && self.has_table_positions)
            .then(|| (name.into(), TablePosition::text_of(&target.ordinals, &progress.doubled)));
        if progress.doubled.is_empty() {
            self.doubled.remove(name);
        } else {
            self.doubled.insert(name.to_owned(), progress.doubled);
        }
        position
    }

    pub(in crate::cdc) fn note_commit(&mut self, table: &str) {
        if let Some(index) = self.index_of(table) {
            self.list[index].stored.note_commit();
        }
    }

    pub(in crate::cdc) fn awaits_opening(&self) -> bool {
        self.list.iter().any(Target::awaits_opening)
    }

    /// The name of a target's table, if that is open.
    pub(in crate::cdc) fn open_name(&self, index: usize) -> Option<Arc<str>> {
        let target = &self.list[index];
        target.is_open.then(|| target.location.name().into())
    }

    pub(in crate::cdc) fn is_open(&self, table: &str) -> bool {
        self.index_of(table).is_some_and(|index| self.list[index].is_open)
    }

    pub(in crate::cdc) fn forget_truncations(&mut self) {
        for target in &mut self.list {
            target.truncated_at = None;
        }
    }
}

impl TablePolicy {
    /// Fails unless a table is as the user says, and gives it the job's options. It may have got more
    /// columns since, and each of many has its own key.
    pub(crate) fn apply_to(&self, table: &Table) -> Result<Table> {
        self.check_key(&table.schema().primary_keys)?;
        let mut spec = self.spec.clone();
        let fields = &table.schema().fields;
        spec.column_types.retain(|(name, chosen)| {
            find_field(name, fields)
                .is_ok_and(|at| !becomes_text(&fields[at].data_type.kind, &chosen.kind))
        });
        // The source may have renamed a column of the key since the command was written.
        let is_gone = |name: &String| find_field(name, fields).is_err();
        let has_followed =
            table.schema().id > 0 && table.schema().options.contains_key(SOURCE_FACTS);
        if self.prefers_source_key || has_followed && spec.primary_key.iter().any(is_gone) {
            spec.primary_key.clear();
        }
        spec.apply_to(table)
    }

    /// Fails at a key under which no later change could find its row.
    pub(crate) fn check_key(&self, key: &[String]) -> Result<()> {
        let is_volatile =
            |name: &&String| self.volatile_columns.iter().any(|own| own.eq_ignore_ascii_case(name));
        let Some(name) = key.iter().find(is_volatile) else { return Ok(()) };
        Err(Error::invalid_argument(format!(
            "column {name:?} is in the primary key, but each event gives it another value, so an \
             update would add a second row; compute it from the row's columns, or partition by it \
             with 'bucket' = '-1', which keeps it out of the key"
        )))
    }
}
