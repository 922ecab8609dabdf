//! `CALL sys.*`, with the arguments and results that Paimon's procedures have in Flink.

mod history;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use alluvium::{Alteration, Table, TableLocation};
use alluvium_core::{Error, Result, TypeKind, excerpt};
use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::TimestampMillisecondType;

use crate::Rows;
use crate::environment::Environment;
use crate::environment::namespace::Place;
use crate::named_values::NamedValues;
use crate::syntax::Options;
use crate::types::assignment::assign;
use Procedure::{OfCatalog, OfTable};

enum Procedure {
    /// Its first argument is `table`.
    OfTable(fn(&mut Call) -> Result<Rows>),
    OfCatalog(fn(&Environment, &str, NamedValues) -> Result<Rows>),
}

/// Each with its arguments after `table`, in order.
const PROCEDURES: [(&str, &str, Procedure); 14] = [
    ("alter_column_default_value", "column default_value", OfTable(alter_column_default_value)),
    (
        "compact",
        "partitions order_strategy order_by options where partition_idle_time compact_strategy",
        OfTable(upkeep::compact),
    ),
    (
        "compact_database",
        "including_databases mode including_tables excluding_tables table_options partition_idle_time compact_strategy",
        OfCatalog(upkeep::compact_database),
    ),
    ("create_tag", "tag snapshot_id time_retained", OfTable(history::create_tag)),
    (
        "create_tag_from_timestamp",
        "tag timestamp time_retained",
        OfTable(history::create_tag_from_timestamp),
    ),
    ("delete_tag", "tag", OfTable(history::delete_tag)),
    (
        "expire_partitions",
        "expiration_time timestamp_formatter timestamp_pattern expire_strategy max_expires options",
        OfTable(upkeep::expire_partitions),
    ),
    (
        "expire_snapshots",
        "retain_max retain_min older_than max_deletes options",
        OfTable(upkeep::expire_snapshots),
    ),
    ("expire_tags", "older_than", OfTable(history::expire_tags)),
    (
        "remove_orphan_files",
        "older_than dry_run parallelism mode",
        OfTable(upkeep::remove_orphan_files),
    ),
    ("rescale", "bucket_num partition scan_parallelism sink_parallelism", OfTable(upkeep::rescale)),
    ("reset_consumer", "consumer_id next_snapshot_id", OfTable(history::reset_consumer)),
    ("rollback_to", "tag snapshot_id", OfTable(history::rollback_to)),
    ("rollback_to_timestamp", "timestamp", OfTable(history::rollback_to_timestamp)),
];

struct Call<'a> {
    environment: &'a Environment,
    location: TableLocation,
    table: Table,
    /// The arguments that are given, and not read yet.
    arguments: NamedValues,
}

pub(crate) fn names() -> Vec<String> {
    PROCEDURES.iter().map(|(name, ..)| name.to_string()).collect()
}

pub(crate) fn call(
    environment: &Environment,
    name: &[String],
    given: Vec<(Option<String>, Option<String>)>,
) -> Result<Rows> {
    let name = environment.namespace.current.table(name)?;
    let found = PROCEDURES
        .iter()
        .find(|(own, ..)| name.database == "sys" && own.eq_ignore_ascii_case(&name.table));
    let Some((own_name, parameters, procedure)) = found else {
        let written = excerpt(&format!("{}.{}", name.database, name.table));
        return Err(Error::unsupported(format!(
            "the procedure {written} is not supported, only sys.{}",
            names().join(", sys.")
        )));
    };
    let table = matches!(procedure, OfTable(_)).then_some("table");
    let parameters: Vec<_> = table.into_iter().chain(parameters.split(' ')).collect();
    let run = || {
        let mut arguments = named(&parameters, given)?;
        let procedure = match procedure {
            OfTable(procedure) => procedure,
            OfCatalog(procedure) => return procedure(environment, &name.catalog, arguments),
        };
        let table: String = arguments.require("table")?;
        if table.ends_with('*') {
            return Err(Error::unsupported("a pattern of tables is not supported; name one"));
        }
        let options = arguments
            .take::<String>("options")?
            .map(|text| pairs(&text))
            .transpose()?
            .unwrap_or_default();
        let place =
            Place { catalog: name.catalog.clone(), ..environment.namespace.current.clone() };
        let parts: Vec<_> =
            table.split('.').map(|part| part.trim_matches('`').to_owned()).collect();
        let name = place.table(&parts)?;
        procedure(&mut Call {
            environment,
            location: environment.namespace.location(&name)?,
            table: environment.open(&name, options)?,
            arguments,
        })
    };
    run().map_err(|error| error.context(format!("sys.{own_name}")))
}

/// As in Flink, NULL and empty text stand for an argument that is left out.
fn named(
    parameters: &[&'static str],
    given: Vec<(Option<String>, Option<String>)>,
) -> Result<NamedValues> {
    let mut arguments = BTreeMap::new();
    for (position, (name, value)) in given.into_iter().enumerate() {
        let parameter = match &name {
            Some(name) => parameters.iter().find(|own| own.eq_ignore_ascii_case(name)),
            None => parameters.get(position),
        };
        let parameter = parameter.ok_or_else(|| {
            let name = name.map_or(format!("number {}", position + 1), |name| excerpt(&name));
            Error::invalid_argument(format!(
                "there is no argument {name}, only {}",
                parameters.join(", ")
            ))
        })?;
        if let Some(value) = value.filter(|value| !value.is_empty())
            && arguments.insert(parameter.to_string(), value).is_some()
        {
            return Err(Error::invalid_argument(format!(
                "the argument {parameter} is given twice"
            )));
        }
    }
    Ok(NamedValues::of_arguments(arguments))
}

/// `a=1,b=2`
fn pairs(text: &str) -> Result<Options> {
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=').ok_or_else(|| {
            Error::invalid_argument(format!("{} is not key=value", excerpt(pair)))
        })?;
        Ok((key.trim().to_owned(), value.trim().to_owned()))
    };
    text.split(',').map(pair).collect()
}

impl Call<'_> {
    /// How long ago the time in `older_than` was.
    fn take_age(&mut self) -> Result<Option<Duration>> {
        let Some(text) = self.arguments.take::<String>("older_than")? else { return Ok(None) };
        let text: ArrayRef = Arc::new(StringArray::from(vec![text]));
        let zone = self.environment.settings.time_zone()?;
        let time = assign(&text, &TypeKind::TimestampLtz(3), &zone)
            .map_err(|error| error.context("the argument older_than"))?;
        let age_millis = self.environment.context.clock().now_millis()
            - time.as_primitive::<TimestampMillisecondType>().value(0);
        Ok(Some(Duration::from_millis(age_millis.try_into().unwrap_or(0))))
    }

    /// The table, once every argument has been understood.
    fn table(&self) -> Result<&Table> {
        check_understood(&self.arguments).map(|()| &self.table)
    }
}

fn check_understood(arguments: &NamedValues) -> Result<()> {
    arguments
        .first_untaken()
        .map_or(Ok(()), |own| Err(Error::unsupported(format!("{own} is not supported"))))
}

fn alter_column_default_value(call: &mut Call) -> Result<Rows> {
    let column = call.arguments.require::<String>("column")?;
    let value = call.arguments.take("default_value")?;
    call.location.alter(&Alteration::default().set_default(column, value)).and_then(|_| success())
}

/// A row for each text, or one that says that there is none.
fn texts(mut texts: Vec<String>, none: &str) -> Result<Rows> {
    texts.extend(texts.is_empty().then(|| none.into()));
    Rows::of_columns([("result", Arc::new(StringArray::from(texts)) as _)])
}

fn success() -> Result<Rows> {
    Rows::of_columns([("result", Arc::new(StringArray::from(vec!["Success"])) as _)])
}

fn numbers<const N: usize>(columns: [(&str, i64); N]) -> Result<Rows> {
    Rows::of_columns(
        columns.map(|(name, value)| (name, Arc::new(Int64Array::from(vec![value])) as _)),
    )
}
