//! Decides which key and types a table gets when it is rebuilt.
//!
//! Its events are applied from the first on, but under the key and the types that the source has at
//! the last. Otherwise the rebuild would stop where the table has.

use alluvium::Table;
use alluvium_core::cast::find_field;
use alluvium_core::options::{NEEDS_NEW_COPY, SOURCE_FACTS};
use alluvium_core::{Error, Redefinition, Result, TableSchema};

use super::apply::SourceFacts;
use super::rules::TablePolicy;
use super::survey::TableSurvey;
use super::widening::widened;

/// The policy of a table's draft. If the table exists, also how the draft differs from it at the start.
pub(crate) fn plan(
    current: Option<&Table>,
    policy: &TablePolicy,
    survey: &TableSurvey,
) -> Result<(TablePolicy, Option<Redefinition>)> {
    let schema = current.map(Table::schema);
    let mut draft = policy.clone();
    draft.evolution = policy.evolution.of_rebuild();
    draft.prefers_source_key = false;
    draft.spec.create = true;
    draft.spec.primary_key = key(schema, policy, survey);
    for (name, seen) in
        survey.columns.iter().filter(|(name, _)| policy.spec.type_of(name).is_none())
    {
        let is_new_key = schema.is_none() && draft.spec.primary_key.contains(name);
        let declared = seen.declared.clone().filter(|_| seen.has_changed || is_new_key);
        let wider = seen.inferred.as_ref().and_then(|own| seen.wider_than(own));
        if let Some(kind) = declared.or(wider.filter(|_| is_new_key)) {
            draft.spec.column_types.push((name.clone(), kind.nullable()));
        }
    }
    let Some(schema) = schema else { return Ok((draft, None)) };
    let partition_by = &policy.spec.partition_by;
    if !partition_by.is_empty() && *partition_by != schema.partition_keys {
        return Err(Error::unsupported(format!(
            "its partition columns are {:?}, not {partition_by:?}, and Paimon cannot change them; \
             remove it with SQL's DROP TABLE and resync it again, or route its source to another table",
            schema.partition_keys
        )));
    }
    let redefinition = redefinition(schema, &draft, survey);
    Ok((draft, Some(redefinition)))
}

/// The job file's key, or else the source's if that has changed, or else the table's.
fn key(schema: Option<&TableSchema>, policy: &TablePolicy, survey: &TableSurvey) -> Vec<String> {
    let given = &policy.spec.primary_key;
    let source = policy.options.source_key.as_ref().or(survey.key.as_ref());
    let known = schema.and_then(|schema| SourceFacts::of(schema).ok()?.key);
    match (source, schema) {
        _ if !given.is_empty() && !policy.prefers_source_key => given.clone(),
        // The job file asks for a table without a key.
        (Some(source), _) if source.is_empty() && policy.options.source_key.is_some() => {
            given.clone()
        }
        (Some(source), Some(schema)) if !source.is_empty() => {
            let stored = &schema.primary_keys;
            let fits = source.iter().all(|name| stored.contains(name));
            if fits && known.is_none_or(|known| known == *source) {
                return stored.clone();
            }
            let partition = schema.partition_keys.iter();
            let partition = partition.filter(|own| stored.contains(own) && !source.contains(own));
            source.iter().chain(partition).cloned().collect()
        }
        (Some(source), None) if !source.is_empty() => source.clone(),
        (_, Some(schema)) if given.is_empty() => schema.primary_keys.clone(),
        _ => given.clone(),
    }
}

fn redefinition(schema: &TableSchema, draft: &TablePolicy, survey: &TableSurvey) -> Redefinition {
    let spec = &draft.spec;
    let mut primary_key =
        spec.with_partition_columns(spec.primary_key.clone(), &schema.partition_keys);
    let mut columns = Vec::new();
    let mut is_seen = vec![false; schema.fields.len()];
    for (name, seen) in &survey.columns {
        let chosen = spec.type_of(name).map(|own| own.kind.clone());
        let Ok(position) = find_field(name, &schema.fields) else {
            // The other new columns are added as their events come.
            let kind = chosen.or(seen.kind().cloned()).filter(|_| primary_key.contains(name));
            columns.extend(kind.map(|kind| (name.clone(), kind.nullable())));
            continue;
        };
        is_seen[position] = true;
        let field = &schema.fields[position];
        let declared = seen.declared.as_ref();
        let declared =
            declared.map(|own| widened(&field.data_type.kind, own).unwrap_or(own.clone()));
        // Other columns widen as their values come.
        let is_key = primary_key.iter().any(|own| own.eq_ignore_ascii_case(name));
        let wider = seen.wider_than(&field.data_type.kind).filter(|_| is_key);
        columns.extend(
            chosen.or(declared).or(wider).map(|kind| (field.name.clone(), kind.nullable())),
        );
    }
    for name in &mut primary_key {
        if let Ok(position) = find_field(name, &schema.fields) {
            name.clone_from(&schema.fields[position].name);
        }
    }
    // Without a row, nothing is known of the columns.
    let is_gone = |(field, is_seen): &(&alluvium::Field, bool)| {
        let is_placing =
            primary_key.contains(&field.name) || schema.partition_keys.contains(&field.name);
        !is_seen && !is_placing && !survey.columns.is_empty()
    };
    let dropped = schema.fields.iter().zip(is_seen).filter(is_gone);
    let dropped = dropped.map(|(field, _)| field.name.clone()).collect();
    let forgotten = [SOURCE_FACTS, NEEDS_NEW_COPY].map(|key| (key.to_owned(), None));
    let options = spec.options.iter().map(|(key, value)| (key.clone(), Some(value.clone())));
    Redefinition { columns, dropped, primary_key, options: options.chain(forgotten).collect() }
}
