//! The lists `route` and `transform`: which tables there are, and what each gets.

use std::sync::Arc;

use alluvium::may_hold_secret;
use alluvium_core::options::check_spelling;
use alluvium_core::{Error, Result};

use super::block::{Block, Entry};
use crate::ExpressionParser;
use crate::cdc::rules::{Converter, Effect, RouteText, TablePattern, TablePolicy, TransformText};
use crate::cdc::transform::{Part, Transform};

/// The source has these for all tables, and a transform for its own.
pub(super) const TABLE_KEYS: &str =
    "column source-key whole-old-rows source-time-zone on-truncate invalid-dates lost-values";
const ROUTE_KEYS: &str = "source-table sink-table replace-symbol description";
const TRANSFORM_KEYS: &str = "source-table sink-table projection filter primary-keys partition-keys \
    table-options table-options.delimiter converter-after-transform description";

/// What all transforms of a file share.
pub(super) struct Common<'c> {
    pub policy: &'c TablePolicy,
    pub time_zone: Option<String>,
    pub listed_metadata: Vec<String>,
    pub parser: Option<&'c dyn ExpressionParser>,
}

pub(super) fn pattern(entry: Entry) -> Result<String> {
    let text = entry.texts()?.join(",");
    TablePattern::parse(&text).map_err(|error| entry.placed(error))?;
    Ok(text)
}

pub(super) fn route(block: Block) -> Result<RouteText> {
    block.check_keys(&[ROUTE_KEYS])?;
    let sink = block.require("sink-table")?;
    let route = RouteText {
        source_table: pattern(block.require("source-table")?)?,
        sink_table: sink.text()?.trim().to_owned(),
        replace_symbol: block.text("replace-symbol")?.filter(|symbol| !symbol.is_empty()),
    };
    if route.replace_symbol.is_none() && route.sink_table.contains(['<', '{']) {
        return sink.refuse("name what stands for the table's name, as in `replace-symbol: <>`");
    }
    Ok(route)
}

pub(super) fn transform(
    block: Block,
    common: &Common,
) -> Result<(TransformText, Arc<TablePolicy>, Option<Transform>)> {
    block.check_keys(&[TRANSFORM_KEYS, TABLE_KEYS])?;
    let mut policy = common.policy.clone();
    read_table_keys(block, &mut policy)?;
    let key = block.names("primary-keys")?;
    let converters =
        [("SOFT_DELETE", Converter::SoftDelete), ("APPEND_ONLY", Converter::AppendOnly)];
    let mut converter = block.choice("converter-after-transform", &converters)?;
    match (converter, &key) {
        // Without a key there is no row to mark, so each event adds one.
        (Some(_), Some(key)) if key.is_empty() => converter = Some(Converter::AppendOnly),
        (Some(Converter::AppendOnly), Some(_)) => {
            return block.require("primary-keys")?.refuse("an APPEND_ONLY table has no key");
        }
        _ => {}
    }
    if let Some(key) = key.or((converter == Some(Converter::AppendOnly)).then(Vec::new)) {
        if key.is_empty() {
            policy.options.source_key = Some(Vec::new());
        }
        let of_source = &policy.spec.primary_key;
        if policy.options.source_key.is_none() && !of_source.is_empty() && *of_source != key {
            policy.assumed_source_key = Some(of_source[..].into());
        }
        policy.spec.primary_key = key;
        policy.prefers_source_key = false;
    }
    if let Some(columns) = block.names("partition-keys")? {
        policy.spec.partition_by = columns;
    }
    if let Some(entry) = block.get("table-options") {
        let delimiter = block.text("table-options.delimiter")?.filter(|own| !own.is_empty());
        for (key, value) in entry.pairs(Some(delimiter.as_deref().unwrap_or(",")))? {
            check_option(&key).map_err(|error| entry.placed(error))?;
            policy.spec.options.retain(|(own, _)| *own != key);
            policy.spec.options.push((key, value));
        }
    }
    let policy = Arc::new(policy);
    let effect = effect(block, converter, common)?;
    let compiled =
        (effect != Effect::default() || policy.assumed_source_key.is_some()).then(|| {
            Transform::new(&effect, policy.clone(), &common.listed_metadata, common.parser).map_err(
                |(part, error)| {
                    let key = match part {
                        Part::Projection => "projection",
                        Part::Filter => "filter",
                    };
                    block.get(key).map_or(error.clone(), |entry| entry.placed(error))
                },
            )
        });
    let compiled = compiled.transpose()?;
    let policy = compiled.as_ref().map_or(policy, |own| own.policy().clone());
    let source_table = pattern(block.require("source-table")?)?;
    let sink_table = block.get("sink-table").map(pattern).transpose()?;
    Ok((TransformText { source_table, sink_table, effect }, policy, compiled))
}

/// The job stores its expressions, so they take no secret.
fn effect(block: Block, converter: Option<Converter>, common: &Common) -> Result<Effect> {
    let sql = |key| {
        let text = block.get(key).map(Entry::literal).transpose()?.map(str::trim);
        Ok::<_, Error>(text.filter(|text| !text.is_empty()).map(str::to_owned))
    };
    let projection = sql("projection")?.filter(|text| text != "*" && text != r"\*");
    let filter = sql("filter")?;
    let time_zone = common.time_zone.clone().filter(|_| projection.is_some() || filter.is_some());
    Ok(Effect { projection, filter, converter, time_zone })
}

pub(super) fn read_table_keys(block: Block, policy: &mut TablePolicy) -> Result<()> {
    let options = &mut policy.options;
    options.source_key = block.names("source-key")?.or(options.source_key.take());
    options.has_whole_old_rows =
        block.flag("whole-old-rows")?.unwrap_or(options.has_whole_old_rows);
    options.source_time_zone =
        block.parsed("source-time-zone")?.or(options.source_time_zone.take());
    options.on_truncate = block.parsed("on-truncate")?.or(options.on_truncate);
    options.invalid_dates = block.parsed("invalid-dates")?.unwrap_or(options.invalid_dates);
    options.lost_values = block.parsed("lost-values")?.unwrap_or(options.lost_values);
    let Some(entry) = block.get("column") else { return Ok(()) };
    for (name, text) in entry.pairs(None)? {
        let data_type = text.parse().map_err(|error| entry.placed(error))?;
        policy.spec.column_types.retain(|(own, _)| *own != name);
        policy.spec.column_types.push((name, data_type));
    }
    Ok(())
}

pub(super) fn check_option(key: &str) -> Result<()> {
    if may_hold_secret(key) {
        return Err(Error::invalid_argument(
            "an option of the catalog or its store goes under the sink's `catalog.properties.`, as a table would keep it",
        ));
    }
    check_spelling(key)
}
