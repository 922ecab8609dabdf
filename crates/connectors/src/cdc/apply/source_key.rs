//! Compares the source's primary key with the table's, and with what it was before.

use std::collections::BTreeSet;

use alluvium_core::{Error, Result, excerpt};

use super::schema::watch::SchemaWatch;
use super::source_facts::SourceFacts;
use super::target::{Engine, Scope};
use crate::cdc::event::Change;
use crate::cdc::rules::TablePolicy;

/// How the table's key stands to the source's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum KeyFit {
    Same,
    /// Nothing names the source's, and the table's has no partition column that it could have gained.
    AssumedSame,
    /// The table's also has this column, so a row can be stored under several keys.
    Longer(usize),
    /// The table's has this partition column, and nothing tells whether the source's does.
    PerhapsLonger(usize),
    /// The table's has this column in place of one of the source's.
    Other(usize),
}

impl KeyFit {
    /// Fails where a row whose delete is dropped would stay beside its successor in another partition.
    pub(super) fn checked(scope: &Scope) -> Result<Self> {
        let fit = Self::of(scope);
        let (Self::Longer(position) | Self::PerhapsLonger(position)) = fit else { return Ok(fit) };
        let column = &scope.target.columns[position];
        if !scope.target.policy.drops_events || !column.is_partition {
            return Ok(fit);
        }
        Err(stays_in_two_partitions(&column.field.name))
    }

    pub(super) fn of(scope: &Scope) -> Self {
        let target = scope.target;
        let mut key = target.columns.iter().enumerate().filter(|(_, column)| column.is_key);
        let source = scope.options.source_key.as_ref().or(target.facts.key.as_ref());
        let Some(source) = source.filter(|names| !names.is_empty()) else {
            let partition = key.find(|(_, column)| column.is_partition);
            return partition
                .map_or(Self::AssumedSame, |(position, _)| Self::PerhapsLonger(position));
        };
        let source = Vec::from_iter(source.iter().map(|name| target.position(name)));
        let has_all = source.iter().all(|own| own.is_some_and(|at| target.columns[at].is_key));
        match key.find(|(position, _)| !source.contains(&Some(*position))) {
            Some((position, _)) if has_all => Self::Longer(position),
            Some((position, _)) => Self::Other(position),
            None if has_all => Self::Same,
            None => Self::AssumedSame,
        }
    }
}

pub(in crate::cdc) fn stays_in_two_partitions(column: &str) -> Error {
    Error::invalid_argument(format!(
        "the filter drops events, and partition column {} is in the table's key, so a row of the source \
         could stay in two partitions; use 'bucket' = '-1', or if the source's key has that column, name \
         the key with ⟨source-key⟩",
        excerpt(column)
    ))
}

/// Stops at a key that has changed, and remembers one that is new. Says whether it has compared them.
pub(super) fn check(watch: &mut SchemaWatch, scope: &Scope, change: &Change) -> Result<bool> {
    let (Some(key), None) = (&scope.event.key, &scope.options.source_key) else { return Ok(true) };
    let target = scope.target;
    // A topic of plain rows may be keyed by anything.
    if scope.conventions.has_plain_rows() && target.table.is_some() {
        return Ok(true);
    }
    let key = target.present_names(key);
    // A minimal log, and a producer that only imitates the format, name no key where there is one.
    let is_told = !key.is_empty()
        || scope.event.time_millis.is_some()
            && matches!(change, Change::Insert(_) | Change::Upsert(_));
    match watch.facts(target).key.clone() {
        _ if !is_told && target.table.is_some() => return Ok(false),
        Some(known) if !is_told || as_set(&known) == as_set(&key) => {}
        Some(_) if scope.conventions.has_plain_rows() => {}
        // Only a table that has its columns can tell a renamed key from a new one.
        Some(_) if target.table.is_none() => watch.needed.is_ordered = true,
        Some(known) if known.is_empty() && is_tables(scope, &key) => {
            watch.facts_mut(target).key = Some(key)
        }
        // The table has kept its rows apart by the wider key all along.
        Some(known) if is_widened_within_table(scope, &known, &key) => {
            watch.facts_mut(target).key = Some(key);
            watch.needed.is_ordered = true;
        }
        Some(known) => watch.refuse(scope, changed(scope, &known, &key)),
        None => {
            check_first(scope, &key)?;
            watch.facts_mut(target).key = Some(key);
        }
    }
    Ok(true)
}

fn is_tables(scope: &Scope, key: &[String]) -> bool {
    let table = scope.target.table.as_ref();
    table.is_some_and(|table| as_set(&table.schema().primary_keys) == as_set(key))
}

fn is_widened_within_table(scope: &Scope, known: &[String], key: &[String]) -> bool {
    let is_within =
        |table: &alluvium::Table| as_set(key).is_subset(&as_set(&table.schema().primary_keys));
    !known.is_empty()
        && as_set(known).is_subset(&as_set(key))
        && scope.target.table.as_ref().is_some_and(is_within)
}

/// A table that has never noted its source's key may have been made for an earlier one.
fn check_first(scope: &Scope, key: &[String]) -> Result<()> {
    let Some(table) = &scope.target.table else { return Ok(()) };
    let own = &table.schema().primary_keys;
    let is_meant = !scope.spec.primary_key.is_empty() && !scope.prefers_source_key
        || scope.target.engine != Engine::Deduplicate;
    if is_meant || own.is_empty() || as_set(key).is_subset(&as_set(own)) {
        return Ok(());
    }
    Err(Error::unsupported(format!(
        "the source's primary key is {}, and that of table {} is {}, so its rows could overwrite each \
         other; load a new table, or if the table's key does identify them, pass ⟨source-key: {}⟩",
        listed(key),
        table.name(),
        listed(own),
        own.join(","),
    )))
}

fn changed(scope: &Scope, known: &[String], key: &[String]) -> Error {
    Error::unsupported(format!(
        "the source's primary key has changed from {} to {}, so rows of table {} could overwrite each \
         other or stay behind; load a new table from a new snapshot, or if the old key still \
         identifies the rows, pass ⟨source-key: '{}'⟩",
        listed(known),
        listed(key),
        scope.target.location.name(),
        known.join(","),
    ))
}

/// The key that a new table gets. `None` if nothing says whether it should have one.
pub(super) fn of_new_table<'k>(
    scope: &Scope<'k, '_>,
    facts: &'k SourceFacts,
) -> Option<&'k [String]> {
    scope.target.policy.chosen_key(facts.key.as_deref())
}

impl TablePolicy {
    /// `told` is the key that the messages name. Plain rows need none.
    pub(crate) fn key_of_new_table<'k>(
        &'k self,
        told: Option<&'k [String]>,
        has_plain_rows: bool,
    ) -> Result<&'k [String]> {
        self.chosen_key(told).or(has_plain_rows.then_some(&[])).ok_or_else(|| {
            Error::invalid_argument(
                "neither its messages nor their keys name a primary key; pass ⟨primary-key⟩, or \
                 ⟨source-key: ''⟩ if the source has none",
            )
        })
    }

    fn chosen_key<'k>(&'k self, told: Option<&'k [String]>) -> Option<&'k [String]> {
        let given = Some(&self.spec.primary_key[..]).filter(|names| !names.is_empty());
        let source = self.options.source_key.as_deref().or(told);
        if self.prefers_source_key {
            source.filter(|names| !names.is_empty()).or(given).or(source)
        } else {
            given.or(source)
        }
    }
}

fn as_set(names: &[String]) -> BTreeSet<&String> {
    names.iter().collect()
}

fn listed(names: &[String]) -> String {
    if names.is_empty() {
        return "none".into();
    }
    format!("({})", Vec::from_iter(names.iter().map(|name| excerpt(name))).join(", "))
}
