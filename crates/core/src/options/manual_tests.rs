//! Compares the manual's page of options with the registry and the parsers.

use std::collections::BTreeSet;

use super::registry::{Blocks, Role, patterns, role_of};
use super::tests::{map, schema};
use super::{ScanOptions, TableOptions};

/// Between them, these settings switch on everything that has details.
const SETTINGS: [&[(&str, &str)]; 2] = [
    &[],
    &[
        ("changelog-producer", "lookup"),
        ("lookup-compact", "gentle"),
        ("file-index.bloom-filter.columns", "s"),
        ("partition.expiration-time", "1d"),
        ("tag.automatic-creation", "watermark"),
    ],
];

fn section(title: &str) -> String {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
    let page = std::fs::read_to_string(path).unwrap();
    page.split("\n## ").find(|section| section.starts_with(title)).unwrap().to_owned()
}

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

/// The first two cells of each row that names options.
fn rows(section: &str) -> impl Iterator<Item = (&str, &str)> {
    let rows = section.lines().filter(|line| line.starts_with('|') && line.contains('`'));
    rows.map(|row| (row.split('|').nth(1).unwrap(), row.split('|').nth(2).unwrap()))
}

/// Each key, with its default if it has one.
fn entries(section: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let entries = rows(section).flat_map(|(cell, _)| cell.split("<br>")).map(quoted);
    entries.map(|mut words| (words.next().unwrap(), words.next()))
}

fn keys(section: &str) -> BTreeSet<&str> {
    entries(section).map(|(key, _)| key).collect()
}

fn registered(has_role: impl Fn(Role) -> bool) -> BTreeSet<&'static str> {
    patterns().filter(|&(_, role)| has_role(role)).map(|(name, _)| name).collect()
}

fn parsed(pairs: &[(&str, &str)]) -> String {
    let options = map(pairs);
    let table = TableOptions::parse(&schema(), &options).unwrap();
    format!("{table:?} {:?}", [true, false].map(|key| ScanOptions::parse(&options, key).unwrap()))
}

fn is_default(key: &str, value: &str) -> bool {
    let key = key.replace('*', "s");
    let mut others = SETTINGS.iter().filter(|pairs| pairs.iter().all(|pair| pair.0 != key));
    others.all(|pairs| parsed(pairs) == parsed(&[pairs, &[(key.as_str(), value)][..]].concat()))
}

#[test]
fn each_option_stands_under_its_role() {
    assert_eq!(keys(&section("Stored")), registered(|role| matches!(role, Role::Stored { .. })));
    assert_eq!(keys(&section("Tuning")), registered(|role| role == Role::Tuning));
    assert_eq!(keys(&section("Iceberg")), registered(|role| role == Role::Iceberg));
    let ignored = section("Ignored");
    assert_eq!(BTreeSet::from_iter(quoted(&ignored)), registered(|role| role == Role::Inert));
    let refused = section("Refused");
    let listed = rows(&refused).map(|(_, keys)| BTreeSet::from_iter(quoted(keys)));
    let expected = [
        Blocks::Everything,
        Blocks::Writes,
        Blocks::WritesAndUpkeep,
        Blocks::Upkeep,
        Blocks::Reads,
    ]
    .map(|own| registered(|role| matches!(role, Role::Missing { blocks, .. } if blocks == own)));
    assert_eq!(Vec::from_iter(listed), expected);
}

#[test]
fn each_default_is_the_parsers() {
    assert!(!is_default("partition.expiration-max-num", "99"));
    let honoured = section("Stored") + &section("Tuning");
    for (key, value) in entries(&honoured) {
        assert!(value.is_none_or(|value| is_default(key, value)), "{key}");
        if let Some(Role::Stored { default }) = role_of(key) {
            assert_eq!(default, value, "{key}");
        }
    }
}
