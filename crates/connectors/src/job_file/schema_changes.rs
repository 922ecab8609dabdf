//! `schema.change.behavior`, and the sink's lists of the changes that it is to get.

use alluvium_core::Result;

use super::block::Block;
use crate::OnTruncate;
use crate::cdc::rules::{Action, Evolution, TablePolicy};

const EVENTS: [&str; 7] = [
    "add.column",
    "alter.column.type",
    "rename.column",
    "drop.column",
    "create.table",
    "drop.table",
    "truncate.table",
];

#[derive(Clone, Copy, PartialEq)]
enum Behavior {
    Lenient,
    Evolve,
    TryEvolve,
    Ignore,
    Exception,
}

/// Without a behavior, the policy keeps its own.
pub(super) fn read([source, sink, pipeline]: [Block; 3], policy: &mut TablePolicy) -> Result<()> {
    use Behavior::*;
    let choices = [
        ("lenient", Lenient),
        ("evolve", Evolve),
        ("try_evolve", TryEvolve),
        ("ignore", Ignore),
        ("exception", Exception),
    ];
    let behavior = pipeline.choice("schema.change.behavior", &choices)?;
    let behavior =
        if source.flag("schema-change.enabled")? == Some(false) { Some(Ignore) } else { behavior };
    let included = events(sink, "include.schema.changes")?;
    let excluded = events(sink, "exclude.schema.changes")?;
    let (evolution, on_truncate) = match behavior {
        None => (policy.evolution, OnTruncate::Fail),
        Some(Lenient) => {
            // As in Flink CDC, a list of exclusions replaces the one that has truncation in it.
            let truncation =
                if excluded.is_some() { OnTruncate::Apply } else { OnTruncate::Ignore };
            (Evolution { rename: Action::Skip, ..Evolution::default() }, truncation)
        }
        Some(Evolve) => (Evolution::all(Action::Apply), OnTruncate::Apply),
        Some(TryEvolve) => (
            Evolution { converts_unfit_types: true, ..Evolution::all(Action::Apply) },
            OnTruncate::Apply,
        ),
        Some(Ignore) => (Evolution::all(Action::Skip), OnTruncate::Ignore),
        Some(Exception) => (Evolution::all(Action::Refuse), OnTruncate::Fail),
    };
    policy.evolution = evolution;
    policy.options.on_truncate = behavior.map(|_| on_truncate);
    let is_excluded = |event| excluded.as_ref().is_some_and(|all| all.contains(&event));
    let is_skipped =
        |event| is_excluded(event) || included.as_ref().is_some_and(|all| !all.contains(&event));
    let Evolution { add, retype, rename, drop, .. } = &mut policy.evolution;
    for (event, action) in EVENTS.into_iter().zip([add, retype, rename, drop]) {
        if is_skipped(event) {
            *action = Action::Skip;
        }
    }
    if is_skipped("truncate.table") {
        policy.options.on_truncate = Some(OnTruncate::Ignore);
    }
    policy.spec.create = !is_excluded("create.table");
    Ok(())
}

/// A word such as `drop` or `column` stands for every event that has it.
fn events(sink: Block, key: &str) -> Result<Option<Vec<&'static str>>> {
    let Some(entry) = sink.get(key) else { return Ok(None) };
    let mut events = Vec::new();
    for name in entry.names()? {
        let is_meant = |event: &&str| *event == name || event.split('.').any(|word| word == name);
        if !EVENTS.iter().any(is_meant) {
            return entry.refuse(&format!("expected some of {}", EVENTS.join(", ")));
        }
        events.extend(EVENTS.into_iter().filter(is_meant));
    }
    Ok(Some(events))
}
