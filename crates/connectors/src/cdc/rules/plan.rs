//! The rules of a job, ready to be applied, and the part of them that one run applies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use alluvium::{Catalog, TableLocation};
use alluvium_core::Result;
use parking_lot::RwLock;

use super::{Branch, Evolution, Routing};
use crate::cdc::SourceName;
use crate::cdc::transform::Transform;
use crate::{ChangeOptions, TableSpec};

/// How one table is created and kept.
#[derive(Debug, Clone, Default)]
pub(crate) struct TablePolicy {
    pub spec: TableSpec,
    pub options: ChangeOptions,
    pub evolution: Evolution,
    /// Whether the spec's key is only for tables whose messages name none.
    pub prefers_source_key: bool,
    /// The computed columns whose value for an old row cannot be computed again.
    pub volatile_columns: Vec<String>,
    /// The source's key where its events name none, if the table is given another.
    pub assumed_source_key: Option<Arc<[String]>>,
    /// A filter drops events, so a row may stay that the source has deleted or moved.
    pub drops_events: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Rules {
    pub routing: Routing,
    /// By the index of their rules. `None` for a rule that leaves events as they are.
    pub transforms: Arc<[Option<Transform>]>,
    /// By the same index.
    pub policies: Vec<Arc<TablePolicy>>,
    /// For a table that no transform is about.
    pub default_policy: Arc<TablePolicy>,
    /// By table, the partition columns that the sink gives it.
    pub partition_keys: BTreeMap<String, Vec<String>>,
}

/// Which of a job's tables a run writes.
#[derive(Debug, Clone)]
pub(crate) enum Selection {
    AllBut(BTreeSet<String>),
    Only(BTreeSet<String>),
    /// One table, in a place apart.
    Draft(TableLocation, Arc<TablePolicy>),
}

#[derive(Debug)]
pub(crate) struct Plan {
    pub rules: Arc<Rules>,
    pub selection: Selection,
    catalog: Catalog,
    /// Matching patterns for each event would take longer than decoding it.
    branches: RwLock<HashMap<SourceName, Arc<[Branch]>>>,
}

impl Rules {
    /// The same, with tables named as the catalog lists them, since a run compares their names.
    pub(crate) fn in_catalog(&self, catalog: &Catalog) -> Arc<Self> {
        let mut rules = self.clone();
        rules.routing.text.has_lower_case_names = catalog.has_lower_case_names();
        let keys = self.partition_keys.iter();
        rules.partition_keys =
            keys.map(|(table, keys)| (catalog.canonical_name(table), keys.clone())).collect();
        rules.into()
    }

    pub(crate) fn policy(&self, branch: &Branch) -> Arc<TablePolicy> {
        let mut policy =
            branch.transform.map_or(&self.default_policy, |index| &self.policies[index]).clone();
        if let Some(columns) = self.partition_keys.get(&branch.table) {
            Arc::make_mut(&mut policy).spec.partition_by.clone_from(columns);
        }
        policy
    }

    pub(in crate::cdc) fn transform(&self, branch: &Branch) -> Option<&Transform> {
        self.transforms[branch.transform?].as_ref()
    }

    /// Whether a message of this source table may have a value that must not be shown. One that cannot
    /// be read may be of any table.
    pub(in crate::cdc) fn hides_columns(&self, source: Option<&SourceName>) -> bool {
        let Some(source) = source.filter(|source| source.has_table()) else {
            return self.routing.leaves_tables_out()
                || self.transforms.iter().flatten().any(Transform::drops_columns);
        };
        let branches = self.routing.branches(source);
        branches.iter().filter_map(|branch| self.transform(branch)).any(Transform::drops_columns)
    }
}

impl Plan {
    pub(crate) fn new(rules: Arc<Rules>, catalog: Catalog, selection: Selection) -> Arc<Self> {
        Arc::new(Self { rules, selection, catalog, branches: RwLock::default() })
    }

    /// Those that this run writes.
    pub(in crate::cdc) fn branches(&self, source: &SourceName) -> Arc<[Branch]> {
        if let Some(known) = self.branches.read().get(source) {
            return known.clone();
        }
        let mut all = self.rules.routing.branches(source);
        all.retain(|branch| match &self.selection {
            Selection::AllBut(names) => !names.contains(&branch.table),
            Selection::Only(names) => names.contains(&branch.table),
            Selection::Draft(location, _) => location.name() == branch.table,
        });
        self.branches.write().entry(source.clone()).or_insert(all.into()).clone()
    }

    pub(in crate::cdc) fn table(
        &self,
        branch: &Branch,
    ) -> Result<(TableLocation, Arc<TablePolicy>)> {
        branch.check_rules()?;
        match &self.selection {
            Selection::Draft(location, policy) => Ok((location.clone(), policy.clone())),
            _ => Ok((self.catalog.location(&branch.table)?, self.rules.policy(branch))),
        }
    }

    /// How many tables the run is confined to. `None` for the job's first run, which meets each message
    /// before any other does.
    pub(in crate::cdc) fn table_count(&self) -> Option<usize> {
        match &self.selection {
            Selection::AllBut(_) => None,
            Selection::Only(names) => Some(names.len()),
            Selection::Draft(..) => Some(1),
        }
    }
}
