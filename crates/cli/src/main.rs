//! The `alluvium` command: it parses arguments and prints; the other crates do the work.

mod alter;
mod arguments;
mod compact;
mod describe;
mod ingest;
mod read;
mod signals;
mod terminal;

use std::process::ExitCode;

use alluvium::{Catalog, Context, ErrorKind, Result};
use alluvium_core::catch_panic;
use clap::Parser;

use arguments::{Arguments, Command};

// Batches are allocated on one thread and freed on another, which glibc's arenas turn into
// resident memory and page faults.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    terminal::start_logging(arguments.verbose);
    // Panics are caught and reported as errors; only their place is worth a log line.
    std::panic::set_hook(Box::new(|panic| tracing::debug!("{panic}")));
    let Err(error) = catch_panic(ErrorKind::Internal, || run(arguments)) else {
        return ExitCode::SUCCESS;
    };
    let label = if error.kind() == ErrorKind::Internal { "internal error" } else { "error" };
    terminal::note(&format!("{label}: {error}"));
    ExitCode::from(match error.kind() {
        ErrorKind::InvalidArgument => 2,
        ErrorKind::Conflict => 3,
        _ => 1,
    })
}

fn run(arguments: Arguments) -> Result<()> {
    let mut builder = Context::builder().memory_bytes(arguments.memory);
    if let Some(directory) = arguments.temp_dir {
        builder = builder.temp_dir(directory);
    }
    let context = builder.build()?;
    let catalog = Catalog::with_context(&context, arguments.warehouse)?;
    let shows_progress = arguments.verbose == 0;
    match arguments.command {
        Command::Ingest(command) => ingest::run(*command, &catalog, &context, shows_progress),
        Command::Read(command) => read::run(command, &catalog),
        Command::Compact(command) => compact::run(command, &catalog, shows_progress),
        Command::Alter(command) => alter::run(command, &catalog),
        Command::Describe(command) => describe::run(&command, &catalog),
    }
}
