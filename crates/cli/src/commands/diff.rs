//! `diff`: prints the keys in which a table differs from another, a file or a database.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use alluvium::{Catalog, Error, ErrorKind, Result, Table};
use alluvium_connectors::{
    Comparison, DatabaseAddress, DatabaseSide, Difference, DifferenceCounts, OtherSide,
};
use alluvium_text::{printable, printable_json};
use indicatif::HumanCount;
use serde_json::{Map, json};

use crate::arguments::DiffCommand;
use crate::output::terminal::{self, counted, unless_closed};

/// Says whether the two are equal.
pub(crate) fn run(command: &DiffCommand, table: Table, catalog: &Catalog) -> Result<bool> {
    let name = table.name().to_owned();
    let (other, other_name) = other_side(command, &table, catalog)?;
    let mut comparison = Comparison::new(table, other, command.columns.as_deref())?;
    let key_names = Vec::from_iter(comparison.key_names().into_iter().map(str::to_owned));
    let mut output = BufWriter::new(io::stdout());
    let mut room = command.limit.unwrap_or(u64::MAX);
    let counts = comparison.run(&mut |difference, values| {
        if room == 0 {
            return Ok(());
        }
        room -= 1;
        let key = key_names.iter().zip(values);
        let line = if command.json {
            let key = Map::from_iter(key.map(|(name, value)| (name.clone(), value.into())));
            printable_json(&json!({"difference": difference, "key": key}).to_string())
        } else {
            let key =
                key.map(|(name, value)| format!("{name}={}", value.as_deref().unwrap_or("NULL")));
            let label = match difference {
                Difference::OnlyInTable => format!("only in {name}"),
                Difference::OnlyInOther => format!("only in {other_name}"),
                Difference::Changed | Difference::Lag => "differs".to_owned(),
            };
            printable(&format!("{label}: {}", Vec::from_iter(key).join(",")))
        };
        unless_closed(writeln!(output, "{line}"))
    })?;
    unless_closed(output.flush())?;
    if command.json {
        terminal::print(
            &json!({"table": name, "other": other_name, "counts": counts}).to_string(),
        )?;
    } else {
        terminal::note(&summary(counts, &name, &other_name));
    }
    let source = comparison.database();
    if let Some(doubt) =
        source.and_then(|own| own.doubt.as_ref()).filter(|_| counts.differing() > 0)
    {
        terminal::note(&format!("Some of that may be lag, which cannot be told here: {doubt}"));
    }
    let lag_remains = counts.lag > 0 && source.is_some_and(|own| !own.is_followed);
    if lag_remains {
        terminal::note("The table's job is not running");
    }
    Ok(counts.differing() == 0 && !lag_remains)
}

/// A table's directory has files too, so a table is looked for first unless the path is a file.
fn other_side(
    command: &DiffCommand,
    table: &Table,
    catalog: &Catalog,
) -> Result<(OtherSide, String)> {
    let other = &command.other;
    if DatabaseAddress::is_meant(other) {
        let address: DatabaseAddress = other.parse()?;
        let name = address.to_string();
        let source =
            DatabaseSide::open(catalog, table, address, &command.source_table, super::run::PARSER)?;
        return Ok((OtherSide::Database(source.into()), name));
    }
    if !command.source_table.is_empty() {
        return Err(Error::invalid_argument("--source-table needs a database as the other side"));
    }
    let path = Path::new(other);
    let files = || Ok((OtherSide::Files(path.into(), command.input.options()), other.clone()));
    if other == "-" || path.exists() && !path.is_dir() {
        return files();
    }
    let table = catalog.resolve(other).and_then(|location| location.find());
    match table {
        Ok(Some(table)) if path.is_dir() && !other.contains('/') => Err(Error::invalid_argument(
            format!("{other} is both a directory and a table; write ./{other} or {}", table.name()),
        )),
        Ok(Some(table)) => Ok((OtherSide::Table(table.clone()), table.name().to_owned())),
        _ if path.is_dir() => files(),
        Ok(None) => Err(Error::not_found(format!("there is neither a table nor a file {other}"))),
        Err(error) if other.contains("://") && error.kind() == ErrorKind::Unsupported => {
            Err(error.followed_by("; a database's address starts with postgres:// or mysql://"))
        }
        Err(error) => Err(error),
    }
}

fn summary(counts: DifferenceCounts, table: &str, other: &str) -> String {
    let lag = match counts.lag {
        0 => String::new(),
        count => format!(
            "; it lags in {}, whose changes its job has yet to apply",
            counted(count, "key")
        ),
    };
    if counts.differing() == 0 {
        let relation = if counts.lag == 0 { "equals" } else { "has no difference from" };
        return format!("{table} {relation} {other}: {}{lag}", counted(counts.equal, "row"));
    }
    format!(
        "{table} differs from {other} in {}: {} only in the first, {} only in the second, {} with other values; {} equal{lag}",
        counted(counts.differing(), "key"),
        HumanCount(counts.only_in_table),
        HumanCount(counts.only_in_other),
        HumanCount(counts.changed),
        HumanCount(counts.equal)
    )
}
