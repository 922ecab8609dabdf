//! Which columns and key a table must have, and how an existing one gets them.

use std::sync::Arc;

use alluvium::Alteration;
use alluvium_core::cast::storable_name;
use alluvium_core::options::{
    MIRROR_COPYING, MIRROR_SOURCE, NEEDS_NEW_COPY, OptionMap, SOURCE_FACTS,
};
use alluvium_core::{
    Error, Field, Redefinition, Result, TableDefinition, TableSchema, TypeKind, excerpt,
    quoted_name,
};
use indexmap::IndexMap;

use super::survey::{Inlet, Wanted};
use super::target::{SourceConventions, event_of, schema_of};
use crate::TableSpec;
use crate::cdc::event::Change;
use crate::cdc::rules::{Action, Converter, Evolution};
use crate::cdc::value::Value;
use crate::cdc::widening::widened;

#[derive(Debug)]
pub(super) struct Columns {
    pub fields: Vec<Field>,
    pub key: Vec<String>,
    pub partition: Vec<String>,
    /// A change cannot be applied by the source's key alone.
    pub needs_whole_old_rows: bool,
    /// Two rows of the source may have the same key here.
    pub may_collide: bool,
}

/// A source table's columns and key, after its transform.
pub(super) struct Projected {
    pub columns: IndexMap<String, TypeKind>,
    key: Vec<String>,
}

impl Projected {
    /// A row of nulls shows the types of the expressions.
    pub(super) fn of(wanted: &Wanted, inlet: &Inlet) -> Result<Self> {
        let shape = &inlet.source.shape;
        let mut event = event_of(inlet, &Arc::new(schema_of(shape)), None);
        if let Some(transform) = wanted.transform(inlet) {
            event.changes.push(Change::Insert(
                shape.columns.iter().map(|own| (own.name.as_str().into(), Value::Null)).collect(),
            ));
            let mut results = transform.apply(&mut [event], &SourceConventions);
            event =
                results.pop().ok_or_else(|| Error::internal("a transform has lost an event"))??;
        }
        let columns = event.schema.iter().flat_map(|schema| schema.iter());
        let stored = |name: &String| storable_name(name).into_owned();
        Ok(Self {
            columns: columns.map(|(name, own)| (stored(name), own.kind.clone())).collect(),
            key: event.key.iter().flat_map(|key| key.iter()).map(stored).collect(),
        })
    }
}

impl Columns {
    /// `stored` is the table's schema, whose changes the `evolution` limits.
    pub(super) fn of(
        wanted: &Wanted,
        stored: Option<&TableSchema>,
        evolution: Evolution,
    ) -> Result<Self> {
        let all = wanted
            .inlets
            .iter()
            .map(|own| Projected::of(wanted, own))
            .collect::<Result<Vec<_>>>()?;
        let mut fields = united(&all, &wanted.policy.spec)?;
        let (key, partition) = keys(wanted, &all, &fields, stored)?;
        if let Some(stored) = stored {
            fields = evolved(fields, stored, &wanted.policy.spec, evolution, &key)?;
        }
        wanted.policy.check_key(&key)?;
        let is_found_by =
            |own: &Projected| key.iter().chain(&partition).all(|name| own.key.contains(name));
        let is_told_apart =
            |own: &Projected| !own.key.is_empty() && own.key.iter().all(|name| key.contains(name));
        let reads_old_rows = |own: &Inlet| {
            let effect = wanted.effect(own);
            effect.filter.is_some() || effect.converter == Some(Converter::SoftDelete)
        };
        let own = Self {
            needs_whole_old_rows: !key.is_empty()
                && (!all.iter().all(is_found_by) || wanted.inlets.iter().any(reads_old_rows)),
            may_collide: !key.is_empty() && (all.len() > 1 || !all.iter().all(is_told_apart)),
            fields,
            key,
            partition,
        };
        own.check(wanted, &all).map(|()| own)
    }

    fn check(&self, wanted: &Wanted, all: &[Projected]) -> Result<()> {
        let is_soft = |own: &Inlet| wanted.effect(own).converter == Some(Converter::SoftDelete);
        if self.key.is_empty() && wanted.inlets.iter().any(is_soft) {
            return Err(Error::invalid_argument(
                "SOFT_DELETE needs a key; give the transform ⟨primary-key⟩",
            ));
        }
        let may_move = |name: &&String| {
            self.key.contains(name) && all.iter().any(|own| !own.key.contains(name))
        };
        if let Some(name) =
            self.partition.iter().find(may_move).filter(|_| wanted.policy.drops_events)
        {
            return Err(crate::cdc::apply::stays_in_two_partitions(name));
        }
        let statements = wanted.inlets.iter().flat_map(|own| &own.source.whole_row_statements);
        let statements = Vec::from_iter(statements.map(String::as_str));
        if !self.needs_whole_old_rows || statements.is_empty() {
            return Ok(());
        }
        Err(Error::unsupported(format!(
            "its key, partitions or filter need the old values of a changed row; run: {}",
            statements.join(" ")
        )))
    }

    pub(super) fn definition(&self, wanted: &Wanted) -> Result<TableDefinition> {
        let spec = TableSpec {
            primary_key: self.key.clone(),
            partition_by: self.partition.clone(),
            ..wanted.policy.spec.clone()
        };
        Ok(spec.definition_of(self.fields.clone())?.option(MIRROR_SOURCE, source_name(wanted)))
    }

    /// For a table whose rows are replaced.
    pub(super) fn redefinition(&self, wanted: &Wanted, stored: &TableSchema) -> Redefinition {
        let given = wanted
            .policy
            .spec
            .options
            .iter()
            .map(|(key, value)| (key.clone(), Some(value.clone())));
        let forgotten =
            [MIRROR_COPYING, SOURCE_FACTS, NEEDS_NEW_COPY].map(|key| (key.to_owned(), None));
        Redefinition {
            columns: self
                .fields
                .iter()
                .map(|own| (own.name.clone(), own.data_type.clone()))
                .collect(),
            dropped: self.dropped(stored).cloned().collect(),
            primary_key: self.key.clone(),
            options: given
                .chain(forgotten)
                .chain([(MIRROR_SOURCE.to_owned(), Some(source_name(wanted)))])
                .collect(),
        }
    }

    /// Adds what a table lacks of these columns. `None` if its rows would not hold under them.
    pub(super) fn alteration(
        &self,
        stored: &TableSchema,
        mut alteration: Alteration,
    ) -> Option<Alteration> {
        if self.key != stored.primary_keys {
            return None;
        }
        for name in self.dropped(stored) {
            alteration = alteration.drop_column(quoted_name(name));
        }
        for Field { name, data_type, .. } in &self.fields {
            let is_placing = self.key.contains(name) || self.partition.contains(name);
            match stored.fields.iter().find(|own| own.name == *name).map(|own| &own.data_type.kind)
            {
                None => {
                    alteration =
                        alteration.add_column(quoted_name(name), data_type.kind.clone().nullable())
                }
                Some(kind) if kind.to_string() == data_type.kind.to_string() => {}
                Some(kind) if !is_placing && !kind.is_nested() && holds(&data_type.kind, kind) => {
                    alteration =
                        alteration.retype_column(quoted_name(name), data_type.kind.clone());
                }
                Some(_) => return None,
            }
        }
        Some(alteration)
    }

    pub(super) fn fit(&self, stored: &TableSchema) -> bool {
        self.alteration(stored, Alteration::default()).is_some_and(|own| own.is_empty())
    }

    fn dropped<'s>(&self, stored: &'s TableSchema) -> impl Iterator<Item = &'s String> {
        stored
            .fields
            .iter()
            .map(|own| &own.name)
            .filter(|name| self.fields.iter().all(|own| own.name != **name))
    }
}

pub(super) fn source_name(wanted: &Wanted) -> String {
    wanted.shapes().next().map(|own| own.name.dotted()).unwrap_or_default()
}

/// Refuses the options under which a table would not equal its source.
pub(super) fn check_options(options: &OptionMap) -> Result<()> {
    let differs = |key: &str, harmless: &str| {
        options.get(key).is_some_and(|own| !own.eq_ignore_ascii_case(harmless))
    };
    let given = [
        ("merge-engine", differs("merge-engine", "deduplicate")),
        ("sequence.field", differs("sequence.field", "")),
        ("rowkind.field", differs("rowkind.field", "")),
        (
            "ignore-delete",
            differs("ignore-delete", "false") || differs("deduplicate.ignore-delete", "false"),
        ),
    ];
    match given.iter().find(|(_, is_given)| *is_given) {
        None => Ok(()),
        Some((key, _)) => Err(Error::invalid_argument(format!(
            "option '{key}' would keep the table from equalling its source; leave it out"
        ))),
    }
}

fn holds(room: &TypeKind, need: &TypeKind) -> bool {
    let is_instant = |kind: &TypeKind| matches!(kind, TypeKind::TimestampLtz(_));
    is_instant(room) == is_instant(need) && widened(room, need).as_ref() == Some(room)
}

/// Shards have the union of their columns, each in a type that holds all of theirs.
fn united(all: &[Projected], spec: &TableSpec) -> Result<Vec<Field>> {
    let mut kinds = IndexMap::<&String, TypeKind>::new();
    for (name, kind) in all.iter().flat_map(|own| &own.columns) {
        let known = kinds.entry(name).or_insert_with(|| kind.clone());
        match widened(known, kind) {
            Some(wider) => *known = wider,
            None if spec.type_of(name).is_some() => {}
            None => {
                return Err(Error::unsupported(format!(
                    "column {} is {known} in one source table and {kind} in another; choose its type with ⟨column⟩",
                    excerpt(name)
                )));
            }
        }
    }
    let field = |(name, kind): (&String, TypeKind)| {
        Field::new(0, name, spec.type_of(name).cloned().unwrap_or(kind.nullable()))
    };
    Ok(kinds.into_iter().map(field).collect())
}

/// The primary key and the partition columns.
fn keys(
    wanted: &Wanted,
    all: &[Projected],
    fields: &[Field],
    stored: Option<&TableSchema>,
) -> Result<(Vec<String>, Vec<String>)> {
    let policy = &wanted.policy;
    let of_source = all.first().map(|own| &own.key[..]);
    let chosen = policy.key_of_new_table(of_source, true)?;
    if Some(chosen) == of_source && all.iter().any(|own| own.key != chosen) {
        return Err(Error::unsupported(
            "its source tables have different keys; choose one with ⟨primary-key⟩",
        ));
    }
    let key = crate::job::table_spec::exact_names("⟨primary-key⟩", chosen, fields)?;
    let given = &policy.spec.partition_by;
    let partition = stored.filter(|_| given.is_empty()).map_or(given, |own| &own.partition_keys);
    let partition = crate::job::table_spec::exact_names("⟨partition-by⟩", partition, fields)?;
    let mut key = policy.spec.with_partition_columns(key, &partition);
    let Some(stored) = stored else { return Ok((key, partition)) };
    if partition != stored.partition_keys {
        return Err(Error::invalid_argument(format!(
            "its partition columns are {:?}, and Paimon cannot change them; remove it with SQL's DROP TABLE, \
             or leave ⟨partition-by⟩ out",
            stored.partition_keys
        )));
    }
    let joined = partition
        .iter()
        .filter(|own| stored.primary_keys.contains(own) && !key.is_empty() && !key.contains(own));
    key.extend(Vec::from_iter(joined.cloned()));
    let is_same = key.len() == stored.primary_keys.len()
        && key.iter().all(|own| stored.primary_keys.contains(own));
    Ok((if is_same { stored.primary_keys.clone() } else { key }, partition))
}

/// A stored column keeps a type that holds the source's.
fn evolved(
    fields: Vec<Field>,
    stored: &TableSchema,
    spec: &TableSpec,
    evolution: Evolution,
    key: &[String],
) -> Result<Vec<Field>> {
    let mut all = Vec::new();
    for field in &stored.fields {
        let Some(new) = fields.iter().find(|own| own.name == field.name) else {
            evolution.drop.check("dropped", &field.name)?;
            all.extend((evolution.drop == Action::Skip).then(|| field.clone()));
            continue;
        };
        let is_chosen = spec.type_of(&field.name).is_some();
        if !is_chosen
            && (evolution.retype == Action::Skip
                || holds(&field.data_type.kind, &new.data_type.kind))
        {
            all.push(field.clone());
            continue;
        }
        if !is_chosen {
            evolution.retype.check("changed the type of", &field.name)?;
        }
        all.push(new.clone());
    }
    for field in
        fields.into_iter().filter(|own| stored.fields.iter().all(|known| known.name != own.name))
    {
        evolution.add.check("added", &field.name)?;
        all.extend((evolution.add == Action::Apply || key.contains(&field.name)).then_some(field));
    }
    Ok(all)
}
