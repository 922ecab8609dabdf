//! The paths of SQL's JSON functions. A value stays text, so that a number keeps its digits.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result, excerpt};
use serde_json::value::RawValue;

#[derive(Debug)]
pub(super) struct Path {
    /// A member that is missing is no error, but an empty result.
    pub is_lax: bool,
    steps: Vec<Step>,
}

#[derive(Debug)]
enum Step {
    Member(String),
    /// A negative one counts from the end.
    Index(isize),
    All,
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

impl Path {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let (mode, rest) = text.split_once('$').unwrap_or(("?", ""));
        let mode = mode.trim().to_lowercase();
        let steps = steps_of(rest).filter(|_| ["", "lax", "strict"].contains(&&*mode));
        let steps = steps.ok_or_else(|| {
            Error::unsupported(format!(
                "the JSON path {} is not supported; after lax or strict and $, it may have .name, ['name'], [0] and [*]",
                excerpt(text)
            ))
        })?;
        Ok(Self { is_lax: mode == "lax", steps })
    }

    /// The JSON that the path leads to. With a `*`, that is an array of all that it finds.
    pub(super) fn find(&self, document: &RawValue) -> Option<String> {
        let mut found = vec![document];
        for step in &self.steps {
            if found.is_empty() {
                return None;
            }
            found = found.into_iter().flat_map(|value| step.follow(value)).collect();
        }
        if self.steps.iter().any(|step| matches!(step, Step::All)) {
            return Some(array_of(found));
        }
        found.first().map(|value| compact(value))
    }
}

fn steps_of(mut rest: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step;
        if let Some(inner) = rest.strip_prefix('.').unwrap_or(rest).strip_prefix('[') {
            (step, rest) = match inner.chars().next()? {
                quote @ ('\'' | '"') => {
                    let (name, after) = inner[1..].split_once(quote)?;
                    (Step::Member(name.into()), after.strip_prefix(']')?)
                }
                _ => match inner.split_once(']')? {
                    ("*", after) => (Step::All, after),
                    (index, after) => (Step::Index(index.trim().parse().ok()?), after),
                },
            };
        } else {
            let after_dot = rest.strip_prefix('.')?;
            let name;
            (name, rest) =
                after_dot.split_at(after_dot.find(['.', '[']).unwrap_or(after_dot.len()));
            step = match name {
                "*" => Step::All,
                _ if name.is_empty() || name.contains('(') => return None,
                _ => Step::Member(name.into()),
            };
        }
        steps.push(step);
    }
    Some(steps)
}

fn members(value: &RawValue) -> Option<Members<'_>> {
    serde_json::from_str(value.get()).ok()
}

fn elements(value: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(value.get()).ok()
}

impl Step {
    fn follow<'a>(&self, value: &'a RawValue) -> Vec<&'a RawValue> {
        match self {
            Self::Member(name) => {
                members(value).and_then(|mut own| own.remove(name)).into_iter().collect()
            }
            Self::Index(index) => {
                let all = elements(value).unwrap_or_default();
                let position =
                    usize::try_from(*index).ok().or(all.len().checked_add_signed(*index));
                position.and_then(|own| all.get(own).copied()).into_iter().collect()
            }
            Self::All => elements(value)
                .or_else(|| Some(members(value)?.into_values().collect()))
                .unwrap_or_default(),
        }
    }
}

fn array_of(values: Vec<&RawValue>) -> String {
    format!("[{}]", Vec::from_iter(values.into_iter().map(compact)).join(","))
}

/// Without blanks, and with members in the order of their names, as Flink prints JSON.
fn compact(value: &RawValue) -> String {
    if let Some(members) = members(value) {
        let member = |(name, value): (String, &RawValue)| {
            format!("{}:{}", serde_json::Value::from(name), compact(value))
        };
        return format!("{{{}}}", Vec::from_iter(members.into_iter().map(member)).join(","));
    }
    elements(value).map_or_else(|| value.get().into(), array_of)
}
