//! The `alluvium` command: it parses arguments and prints; the other crates do the work.

#[cfg(target_os = "linux")]
mod allocator;
mod arguments;
mod commands;
mod output;
mod signals;

use std::process::ExitCode;

use alluvium::{Context, ErrorKind, Result, SystemTable, is_storage_option};
use alluvium_core::catch_panic;

use arguments::{AnyCommand, Arguments, CatalogFlags, Command, StoreFlags};
use commands::many_tables::Tables;
use commands::{
    alter, compact, completions, consumer, describe, diff, ingest, job, lookup, read, tables, tag,
    tail, upkeep, verify,
};
use output::advice::{self, Work};
use output::{log, terminal};

fn main() -> ExitCode {
    let arguments =
        Arguments::of_process().unwrap_or_else(|error| terminal::exit_with_usage(&error));
    log::start(arguments.verbose, arguments.log_format, arguments.command.is_long());
    let is_diff =
        matches!(&arguments.command, AnyCommand::OfTable(own) if matches!(**own, Command::Diff(_)));
    // Panics are caught and reported as errors; only their place is worth a log line.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let error = match catch_panic(ErrorKind::Internal, || run(arguments)) {
        Ok(code) => return code,
        Err(error) => error,
    };
    terminal::note_error(&error);
    // A supervisor starts a job again after 1, so any stop that needs a person has another code.
    ExitCode::from(match error.kind() {
        ErrorKind::InvalidArgument => 2,
        ErrorKind::Conflict => 3,
        // Of `diff`, 1 says that the two sides differ.
        _ if error.is_transient() && !is_diff => 1,
        _ => 4,
    })
}

fn run(arguments: Arguments) -> Result<ExitCode> {
    #[cfg(target_os = "linux")]
    allocator::keep_within(arguments.memory.unwrap_or(Context::DEFAULT_MEMORY_BYTES));
    let mut builder = Context::builder();
    if let Some(memory_bytes) = arguments.memory {
        builder = builder.memory_bytes(memory_bytes);
    }
    if let Some(directory) = arguments.temp_dir {
        builder = builder.temp_dir(directory);
    }
    let context = builder.build()?;
    let warehouse = |store: &StoreFlags| arguments.catalog.open(&context, store.options.clone());
    let shows_progress = arguments.verbose == 0;
    match arguments.command {
        AnyCommand::OfTable(command) => {
            return run_on_table(*command, &arguments.catalog, &context, shows_progress);
        }
        AnyCommand::Run(command) => {
            commands::run::run(command, &context, &arguments.catalog, shows_progress)?;
        }
        AnyCommand::Job(command) => {
            job::run(&command, warehouse(&command.flags().store)?, shows_progress)?;
        }
        AnyCommand::Tables(command) => tables::run(&command, &warehouse(&command.store)?)?,
        AnyCommand::Completions { shell } => completions::run(shell)?,
        #[cfg(feature = "sql")]
        AnyCommand::Sql(command) => {
            let catalog = warehouse(&command.store)?;
            commands::sql::run(command, catalog)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn run_on_table(
    mut command: Command,
    flags: &CatalogFlags,
    context: &Context,
    shows_progress: bool,
) -> Result<ExitCode> {
    let is_read = matches!(command, Command::Read(_));
    let target = command.target();
    let written_name = target.table.clone();
    // Any later error would show it, with its password.
    if alluvium_connectors::DatabaseAddress::is_meant(&written_name) {
        return Err(alluvium::Error::invalid_argument(
            "the table comes first, and then the database's address",
        ));
    }
    let (name, system_table) = if is_read {
        SystemTable::split_name(&written_name)?
    } else {
        (written_name.as_str(), None)
    };
    let (storage_options, options): (Vec<_>, Vec<_>) =
        target.options.drain(..).partition(|(key, _)| is_storage_option(key));
    let catalog = flags.open(context, storage_options)?;
    let tables = Tables { catalog: &catalog, name, options: &options };
    if tables.is_pattern()
        && let Some(outcome) = run_on_each(&command, &tables, shows_progress)
    {
        return outcome.map(|()| ExitCode::SUCCESS);
    }
    let location = catalog.resolve(name)?;
    if !name.contains('{') {
        log::set_table(location.name());
    }
    let table = || tables.open(name);
    let work = Work::of(&command);
    let run = || {
        match command {
            Command::Ingest(command) => {
                ingest::run(*command, &catalog, options.clone(), shows_progress)?;
            }
            Command::Read(command) => read::run(command, &table()?, system_table)?,
            Command::Tail(command) => tail::run(command, &table()?)?,
            Command::Lookup(command) => lookup::run(command, &table()?, context)?,
            Command::Diff(command) => {
                return Ok(ExitCode::from(u8::from(!diff::run(&command, table()?, &catalog)?)));
            }
            Command::Alter(command) => alter::run(command, &location, options.clone())?,
            Command::Describe(command) => describe::run(&command, &table()?)?,
            Command::Tag(command) => tag::run(&command, &table()?)?,
            Command::Consumer(command) => consumer::run(&command, &table()?)?,
            Command::Rollback(command) => upkeep::rollback(&command, &table()?)?,
            Command::Compact(_) | Command::Verify(_) | Command::Expire(_) | Command::Clean(_) => {
                run_on_each(&command, &tables, shows_progress).transpose()?;
            }
        }
        Ok(ExitCode::SUCCESS)
    };
    run().map_err(|error| advice::completed(error, &location, work))
}

/// `None` for a command that takes only one table.
fn run_on_each(command: &Command, tables: &Tables, shows_progress: bool) -> Option<Result<()>> {
    Some(match command {
        Command::Compact(command) => compact::run(command, tables, shows_progress),
        Command::Verify(command) => {
            tables.each(|table| verify::run(command, table, shows_progress))
        }
        Command::Expire(command) => tables.each(|table| upkeep::expire(command, table)),
        Command::Clean(command) => tables.each(|table| upkeep::clean(command, table)),
        _ => return None,
    })
}
