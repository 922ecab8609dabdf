//! Decides how a running table follows a change of its source tables' columns.

use alluvium::Alteration;
use alluvium_core::cast::storable_name;
use alluvium_core::{Error, TableSchema, excerpt, quoted_name};

use super::Halt;
use super::applier::Followed;
use super::columns::Columns;
use super::survey::Wanted;
use super::tables::{EarlierShape, Source};
use crate::cdc::database::{Database, Point, Shape, ShapeChange};
use crate::cdc::event::Statement;
use crate::cdc::rules::Action;

/// A table's new shapes, under which its rows hold once it is altered.
pub(super) struct Reshaping {
    pub wanted: Wanted,
    pub sources: Vec<Source>,
    pub columns: Columns,
    pub alteration: Alteration,
}

/// What the catalog has shown.
pub(super) struct Finding<'f> {
    /// By inlet, the shapes that differ.
    pub shapes: Vec<(usize, &'f Shape)>,
    pub observed: &'f Point,
    /// MySQL's statement, which the log has brought at this very place. Without one, the catalog is
    /// ahead of the log, which may still bring rows of the old shapes.
    pub statement: Option<&'f Statement>,
}

/// `position` is the follower's.
pub(super) fn plan(
    table: &Followed,
    finding: &Finding,
    position: &Point,
    database: &dyn Database,
) -> Result<Reshaping, Halt> {
    let mut wanted = Wanted::clone(&table.target.wanted);
    let mut sources = table.sources.clone();
    let mut schema = table.target.table.schema().clone();
    let mut alteration = Alteration::default();
    for &(inlet, new) in &finding.shapes {
        let source = &mut sources[inlet];
        let places = match database.compare(&source.shape, new, finding.statement)? {
            ShapeChange::Columns(places) => places,
            ShapeChange::Rows(reason) => return Err(Halt::Copy(reason)),
        };
        source.earlier.retain(|own| !position.covers(&own.until));
        alteration = follow(&wanted, (source, new, &places), &mut schema, alteration)?;
        for place in source.earlier.iter_mut().flat_map(|own| &mut own.places) {
            *place = place.and_then(|own| places[own]);
        }
        let old = std::mem::replace(&mut source.shape, new.clone());
        if finding.statement.is_none() && old.columns != new.columns {
            source.earlier.push(EarlierShape {
                shape: old,
                until: finding.observed.clone(),
                places,
            });
        }
        source.observed = finding.observed.clone();
        wanted.inlets[inlet].source.shape = new.clone();
    }
    let columns = Columns::of(&wanted, Some(&schema), wanted.policy.evolution)?;
    let alteration = columns
        .alteration(&schema, alteration)
        .ok_or_else(|| Halt::Copy("its key or a type has changed".into()))?;
    Ok(Reshaping { wanted, sources, columns, alteration })
}

/// Makes the renames, in the schema too. It halts where a column would keep values that are not its own.
fn follow(
    wanted: &Wanted,
    (source, new, places): (&Source, &Shape, &[Option<usize>]),
    schema: &mut TableSchema,
    mut alteration: Alteration,
) -> Result<Alteration, Halt> {
    let old = &source.shape;
    let stored = |name: &str| storable_name(name).into_owned();
    let pairs = old
        .columns
        .iter()
        .zip(places)
        .filter_map(|(own, &at)| Some([stored(&own.name), stored(&new.columns[at?].name)]));
    let renames = Vec::from_iter(pairs.filter(|[old, new]| old != new));
    let has_dropped = places.contains(&None);
    let is_plain = wanted.inlets.len() == 1 && wanted.transform(&wanted.inlets[0]).is_none();
    if !is_plain && (has_dropped || !renames.is_empty()) {
        return Err(Halt::Copy("a source column has been dropped or renamed".into()));
    }
    let added = new.columns.iter().enumerate().filter(|(at, _)| !places.contains(&Some(*at)));
    let mut added = Vec::from_iter(added.map(|(_, own)| stored(&own.name)));
    if !added.is_empty() && source.earlier.iter().any(|own| own.places.contains(&None)) {
        return Err(Halt::Copy("columns have been both added and dropped".into()));
    }
    let action = wanted.policy.evolution.rename;
    let is_followed =
        |name: &String| action != Action::Skip && renames.iter().any(|[old, _]| old == name);
    added.extend(renames.iter().map(|[_, new]| new.clone()));
    let is_taken = |name: &&String| {
        wanted.inlets.len() == 1
            && !is_followed(name)
            && schema.fields.iter().any(|own| own.name == **name)
    };
    if let Some(name) = added.iter().find(is_taken) {
        return Err(Halt::Copy(format!("another column has taken the name {}", excerpt(name))));
    }
    let mut second_halves = Vec::new();
    for (index, field) in
        schema.fields.iter_mut().enumerate().filter(|(_, own)| is_followed(&own.name))
    {
        action.check("renamed", &field.name)?;
        if schema.partition_keys.contains(&field.name) {
            let cause = format!(
                "the source has renamed partition column {}, which Paimon cannot; rename it back",
                excerpt(&field.name)
            );
            return Err(Error::unsupported(cause).into());
        }
        // Each goes by way of a name of its own, so that two can swap.
        let interim = format!("{} (renamed {index})", field.name);
        alteration = alteration.rename_column(quoted_name(&field.name), &interim);
        field.name = renamed(&renames, &field.name);
        second_halves.push((interim, field.name.clone()));
    }
    for name in schema.primary_keys.iter_mut().filter(|own| is_followed(own)) {
        *name = renamed(&renames, name);
    }
    Ok(second_halves
        .into_iter()
        .fold(alteration, |all, (interim, name)| all.rename_column(quoted_name(&interim), name)))
}

fn renamed(renames: &[[String; 2]], name: &String) -> String {
    renames.iter().find(|[old, _]| old == name).map_or(name, |[_, new]| new).clone()
}
