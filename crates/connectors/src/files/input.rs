//! Turns the arguments that name inputs into a list of things to read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use alluvium_core::{Error, Result};
use alluvium_io::{Context, ReadableFile};
use alluvium_text::{Conventions, Format, InputOptions, RecordLimit};

use super::directory::{self, DirectoryValue};
use super::pipe::PipeReader;

/// The inputs of a job, in order.
#[derive(Debug)]
pub struct Inputs {
    pub(crate) list: Vec<Input>,
    pub(crate) options: InputOptions,
    /// What the inference of types has found.
    pub(crate) conventions: Conventions,
    pub(crate) record_limit: RecordLimit,
    pub(crate) context: Context,
    /// The arguments that are directories without a file to read.
    pub(crate) empty_directories: Vec<PathBuf>,
    /// The arguments that are directories which no `_SUCCESS` marks as complete.
    pub(crate) unmarked_directories: Vec<PathBuf>,
}

#[derive(Debug)]
pub(crate) struct Input {
    pub name: Arc<str>,
    pub format: Format,
    pub content: Content,
    /// What the `name=value` directories on its path say.
    pub directory_values: Vec<DirectoryValue>,
    /// It lies in a directory that its writer has marked with `_SUCCESS`, so it may be empty on purpose.
    pub is_of_finished_export: bool,
}

#[derive(Debug)]
pub(crate) enum Content {
    File {
        path: PathBuf,
        size_bytes: u64,
    },
    /// Can be read only once.
    Pipe(PipeReader),
    /// A pipe's Parquet, which has to be read from its end, copied to a temporary file.
    Spooled(ReadableFile),
}

impl Inputs {
    /// Each argument is a file, a tree of files, a pipe, or `-` for standard input.
    pub fn resolve(
        arguments: &[PathBuf],
        options: InputOptions,
        context: &Context,
    ) -> Result<Self> {
        if arguments.iter().filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err(Error::invalid_argument("standard input (-) can be read only once"));
        }
        if let Some(path) = &options.dead_letter {
            check_apart(path, arguments)?;
        }
        let mut list = Vec::new();
        let mut empty_directories = Vec::new();
        let mut unmarked_directories = Vec::new();
        for path in arguments {
            // The rest of an address may have a password.
            if let Some((scheme, _)) = path.to_string_lossy().split_once("://") {
                return Err(Error::unsupported(format!(
                    "{scheme}:// is not supported here; inputs are local files, or one kafka://, \
                     postgres:// or mysql:// address"
                )));
            }
            let is_directory = path.as_os_str() != "-" && path.is_dir();
            let files = if is_directory {
                directory::data_files(path, options.format)?
            } else {
                vec![path.clone()]
            };
            if files.is_empty() {
                empty_directories.push(path.clone());
            }
            let is_of_finished_export = is_directory && path.join("_SUCCESS").exists();
            if is_directory && !is_of_finished_export {
                unmarked_directories.push(path.clone());
            }
            for file in files {
                let directory_values = directory::values_of(&file, path)?;
                let input = Input::new(file, options.format, context)?;
                list.push(Input { directory_values, is_of_finished_export, ..input });
            }
        }
        let record_limit = RecordLimit::of(context);
        Ok(Self {
            list,
            options,
            conventions: Conventions::new(),
            record_limit,
            context: context.clone(),
            empty_directories,
            unmarked_directories,
        })
    }

    /// `None` if one is a pipe.
    pub(crate) fn size_bytes(&self) -> Option<u64> {
        self.list.iter().map(Input::size_bytes).sum()
    }

    /// Whether an input is a pipe, which may never end.
    pub(crate) fn has_pipe(&self) -> bool {
        self.list.iter().any(|input| matches!(input.content, Content::Pipe(_)))
    }
}

impl Input {
    pub(crate) fn new(path: PathBuf, format: Option<Format>, context: &Context) -> Result<Self> {
        let is_stdin = path.as_os_str() == "-";
        let name: Arc<str> =
            if is_stdin { "standard input".into() } else { path.to_string_lossy().into() };
        let failed = |error| read_error(&name, error);
        let metadata = (!is_stdin).then(|| fs::metadata(&path)).transpose().map_err(failed)?;
        let format = format.or_else(|| format_of(&path)).ok_or_else(|| {
            Error::invalid_argument(format!(
                "{name}: no extension tells its format; pass ⟨format⟩, as in parquet, csv, jsonl or debezium-json"
            ))
        })?;
        let content = match metadata.filter(fs::Metadata::is_file) {
            Some(metadata) => Content::File { path, size_bytes: metadata.len() },
            None => {
                let mut pipe: Box<dyn Read + Send> = if is_stdin {
                    Box::new(io::stdin())
                } else {
                    Box::new(File::open(&path).map_err(failed)?)
                };
                match format {
                    Format::Parquet => Content::Spooled(spool(&mut pipe, context).map_err(failed)?),
                    _ => Content::Pipe(PipeReader::start(pipe).map_err(failed)?),
                }
            }
        };
        Ok(Self {
            name,
            format,
            content,
            directory_values: Vec::new(),
            is_of_finished_export: false,
        })
    }

    /// The path of an input that can be read again.
    pub(crate) fn path(&self) -> Result<&Path> {
        match &self.content {
            Content::File { path, .. } => Ok(path),
            _ => Err(Error::invalid_argument(format!(
                "{} cannot be read again, so ⟨job⟩ cannot resume it; save it to a file",
                self.name
            ))),
        }
    }

    /// `None` for a pipe.
    pub(crate) fn size_bytes(&self) -> Option<u64> {
        match &self.content {
            Content::File { size_bytes, .. } => Some(*size_bytes),
            Content::Spooled(file) => Some(file.size_bytes()),
            Content::Pipe(_) => None,
        }
    }

    pub(crate) fn into_bytes(self) -> Result<Box<dyn Read + Send>> {
        match self.content {
            Content::Pipe(pipe) => Ok(Box::new(pipe)),
            _ => Ok(Box::new(self.open_file()?)),
        }
    }

    pub(crate) fn open_file(&self) -> Result<ReadableFile> {
        match &self.content {
            Content::File { path, .. } => File::open(path)
                .and_then(|file| Ok((file.metadata()?.len(), file)))
                .map(|(size_bytes, file)| ReadableFile::new(file, size_bytes))
                .map_err(|error| read_error(&self.name, error)),
            Content::Spooled(file) => Ok(file.clone()),
            Content::Pipe(_) => Err(Error::internal("a pipe is not a file")),
        }
    }
}

/// Dead letters must not be read as input, by this run or the next.
fn check_apart(dead_letter: &Path, inputs: &[PathBuf]) -> Result<()> {
    let path = std::path::absolute(dead_letter).map_err(Error::io)?;
    // A directory's hidden entries are not read, nor is anything within them.
    let mut places = Vec::new();
    for (depth, place) in path.ancestors().enumerate() {
        places.push(place.canonicalize().ok());
        if depth > 0 && directory::is_hidden(place) {
            break;
        }
    }
    match inputs
        .iter()
        .find(|input| input.canonicalize().is_ok_and(|input| places.contains(&Some(input))))
    {
        Some(input) => Err(Error::invalid_argument(format!(
            "⟨dead-letter⟩ must be apart from the input {}",
            input.display()
        ))),
        None => Ok(()),
    }
}

pub(crate) fn read_error(name: &str, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            let path = std::path::absolute(name).unwrap_or_else(|_| name.into());
            let port = name.split_once(':').and_then(|(_, rest)| rest.split_once('/'));
            let is_address = port.is_some_and(|(port, _)| port.parse::<u16>().is_ok());
            let remedy =
                if is_address { "for a topic, start with kafka://" } else { "check the path" };
            let message = format!("there is no file or directory {}; {remedy}", path.display());
            Error::not_found(message).caused_by(error).context(name)
        }
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput | io::ErrorKind::UnexpectedEof => {
            Error::invalid_input(error).context(name)
        }
        _ => Error::of_io(error).context(name),
    }
}

fn spool(pipe: &mut dyn Read, context: &Context) -> io::Result<ReadableFile> {
    let mut file = tempfile::tempfile_in(context.temp_dir())?;
    let size_bytes = io::copy(pipe, &mut file)?;
    Ok(ReadableFile::new(file, size_bytes))
}

/// The lower-case extension, looking past that of a compressed file.
pub(crate) fn extension_of(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let name = [".gz", ".zst"].iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name);
    Some(name.rsplit_once('.')?.1.to_owned())
}

pub(crate) fn format_of(path: &Path) -> Option<Format> {
    match extension_of(path)?.as_str() {
        "parquet" | "pq" => Some(Format::Parquet),
        "csv" | "tsv" => Some(Format::Csv),
        "jsonl" | "ndjson" | "json" => Some(Format::JsonLines),
        _ => None,
    }
}
