//! From a source table's name to its branches. It needs no catalog and no expression.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result};
use regex::Captures;

use super::{Effect, RouteText, RulesText, TablePattern};
use crate::cdc::SourceName;

#[derive(Debug, Clone)]
pub(crate) struct Routing {
    pub text: RulesText,
    tables: Option<TablePattern>,
    excluded_tables: Option<TablePattern>,
    routes: Vec<TablePattern>,
    /// Each transform's patterns of source tables and of sink tables.
    transforms: Vec<(TablePattern, Option<TablePattern>)>,
}

/// One way of a source table's events.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Branch {
    /// `database.table`.
    pub table: String,
    /// The index of its transform.
    pub transform: Option<usize>,
    /// A route names the table, so other source tables are meant to be merged into it.
    pub is_routed: bool,
    /// Tells of a rule that names the source table without its first parts.
    missed_rule: Option<String>,
}

impl Branch {
    pub(crate) fn check_rules(&self) -> Result<()> {
        self.missed_rule.clone().map_or(Ok(()), |message| Err(Error::invalid_argument(message)))
    }
}

impl Routing {
    pub(crate) fn new(text: RulesText) -> Result<Self> {
        let optional = |text: &Option<String>| text.as_deref().map(TablePattern::parse).transpose();
        let routes = text.routes.iter().map(|own| TablePattern::parse(&own.source_table));
        let mut transforms = Vec::new();
        for own in &text.transforms {
            transforms.push((TablePattern::parse(&own.source_table)?, optional(&own.sink_table)?));
        }
        Ok(Self {
            tables: optional(&text.tables)?,
            excluded_tables: optional(&text.excluded_tables)?,
            routes: routes.collect::<Result<_>>()?,
            transforms,
            text,
        })
    }

    pub(super) fn leaves_tables_out(&self) -> bool {
        self.tables.is_some()
            || self.excluded_tables.is_some()
            || !self.text.source_tables.is_empty()
    }

    /// There are none if the table is left out.
    pub(crate) fn branches(&self, source: &SourceName) -> Vec<Branch> {
        let name = source.dotted();
        let flags = &self.text.source_tables;
        if !source.has_table()
            || self.tables.as_ref().is_some_and(|own| !own.matches(&name))
            || self.excluded_tables.as_ref().is_some_and(|own| own.matches(&name))
            || !flags.is_empty() && source.selected_from(flags).is_none()
        {
            return Vec::new();
        }
        let mut tables = Vec::new();
        for (pattern, route) in self.routes.iter().zip(&self.text.routes) {
            let table = pattern.captures(&name).map(|groups| sink_of(route, source, &groups));
            tables.extend(table.filter(|table| !tables.contains(table)));
        }
        if self.text.takes_first_route {
            tables.truncate(1);
        }
        let is_routed = !tables.is_empty();
        if !is_routed {
            tables.push(table_name(&name));
        }
        let branch = |table: String| {
            let transform = self.transforms.iter().position(|(source, sink)| {
                source.matches(&name) && sink.as_ref().is_none_or(|sink| sink.matches(&table))
            });
            let missed_rule = self.missed_rule(&name, transform);
            let table = if self.text.has_lower_case_names { table.to_lowercase() } else { table };
            Branch { table, transform, is_routed, missed_rule }
        };
        tables.into_iter().map(branch).collect()
    }

    /// A transform or an exclusion that matches a name only without its database was surely meant for
    /// it. Without that rule, its table would get columns or rows that the user wants to keep out.
    fn missed_rule(&self, name: &str, transform: Option<usize>) -> Option<String> {
        let is_missed = |(pattern, text): &(&TablePattern, &String)| {
            // With a wildcard, one word may well be meant for the names of databases.
            let may_mean = |end: &str| end.contains('.') || !text.contains(r"\.");
            let mut ends = name.match_indices('.').map(|(at, _)| &name[at + 1..]);
            !pattern.matches(name) && ends.any(|end| may_mean(end) && pattern.matches(end))
        };
        let exclusions = self.excluded_tables.iter().zip(&self.text.excluded_tables);
        let transforms = self.transforms.iter().zip(&self.text.transforms);
        let earlier = transforms.take(transform.unwrap_or(usize::MAX));
        let earlier = earlier.map(|((pattern, _), text)| (pattern, &text.source_table));
        let (_, text) = exclusions.chain(earlier).find(is_missed)?;
        Some(format!(
            "the pattern {text} matches only the end of {name}; write the whole name, with its database"
        ))
    }

    /// By table, the source tables that it gets, and what is done to each.
    pub(crate) fn inputs<'s>(
        &self,
        sources: impl IntoIterator<Item = &'s SourceName>,
    ) -> BTreeMap<String, BTreeMap<&'s SourceName, Effect>> {
        let mut inputs = BTreeMap::<_, BTreeMap<_, _>>::new();
        for source in sources {
            for Branch { table, transform, .. } in self.branches(source) {
                let effect = transform.map(|index| self.text.transforms[index].effect.clone());
                inputs.entry(table).or_default().insert(source, effect.unwrap_or_default());
            }
        }
        inputs
    }

    /// The routes and transforms that match none of these, which are probably misspelt.
    pub(crate) fn unused(&self, sources: &[&SourceName]) -> Vec<String> {
        let names = Vec::from_iter(sources.iter().map(|source| source.dotted()));
        let routes = self.routes.iter().zip(&self.text.routes);
        let routes = routes.map(|(pattern, own)| ("route", pattern, &own.source_table));
        let transforms = self.transforms.iter().zip(&self.text.transforms);
        let transforms = transforms.map(|((own, _), text)| ("transform", own, &text.source_table));
        let tables = self
            .tables
            .iter()
            .zip(&self.text.tables)
            .map(|(own, text)| ("key `tables`", own, text));
        let excluded = self.excluded_tables.iter().zip(&self.text.excluded_tables);
        let excluded = excluded.map(|(own, text)| ("key `tables.exclude`", own, text));
        let all = tables.chain(excluded).chain(routes).chain(transforms);
        all.filter(|(_, pattern, _)| !names.iter().any(|name| pattern.matches(name)))
            .map(|(kind, _, text)| format!("the {kind} for {text} has matched no source table"))
            .collect()
    }
}

fn sink_of(route: &RouteText, source: &SourceName, groups: &Captures) -> String {
    if let Some(symbol) = &route.replace_symbol {
        return table_name(&route.sink_table.replace(symbol, source.table()));
    }
    // As in Java, a group's number ends with its digits, so `$1_log` is no group's name.
    let mut parts = route.sink_table.split('$');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.trim_start_matches(|own: char| own.is_ascii_digit());
        match part[..part.len() - rest.len()].parse() {
            Ok(number) => name.extend(groups.get(number).map(|group| group.as_str())),
            Err(_) => name.push('$'),
        }
        name += rest;
    }
    table_name(&name)
}

/// Paimon's names have two parts, so of three the first is dropped, as in Flink CDC.
fn table_name(dotted: &str) -> String {
    let mut parts = dotted.rsplit('.');
    let table = parts.next().unwrap_or_default();
    format!("{}.{table}", parts.next().unwrap_or("default"))
}
