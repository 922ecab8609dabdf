use std::path::{Path, PathBuf};

use alluvium::Context;
use alluvium_core::cast::cast_batch;
use alluvium_core::{Error, Field, Result};
use alluvium_runtime::{Source, SourceEvent};
use arrow::array::RecordBatch;

use crate::file_source::Target;
use crate::infer::infer_fields;
use crate::spellings::Conventions;
use crate::{FileSource, Format, InputOptions, Inputs, TableSpec};

/// A file, or a directory of files, as rows of the types that a table made from it would have.
#[derive(Debug)]
pub struct FileTable {
    path: PathBuf,
    options: InputOptions,
    context: Context,
    fields: Vec<Field>,
    conventions: Conventions,
}

impl FileTable {
    /// Reads text to its end, so that the types fit every row.
    pub fn open(path: PathBuf, options: InputOptions, context: &Context) -> Result<Self> {
        let mut inputs = inputs_at(&path, &options, context)?;
        let fields = infer_fields(&mut inputs, &TableSpec::default())?;
        Ok(Self {
            path,
            options,
            context: context.clone(),
            fields,
            conventions: inputs.conventions,
        })
    }

    /// The inferred columns, in the order in which they first appear.
    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// The files at a path, if there are some and all are Parquet.
    pub fn parquet_paths(
        path: &Path,
        options: &InputOptions,
        context: &Context,
    ) -> Result<Option<Vec<PathBuf>>> {
        let inputs = inputs_at(path, options, context)?.list;
        let is_parquet =
            !inputs.is_empty() && inputs.iter().all(|input| input.format == Format::Parquet);
        is_parquet
            .then(|| inputs.iter().map(|input| input.path().map(PathBuf::from)).collect())
            .transpose()
    }

    /// The rows in their order. Every column is nullable.
    pub fn read(&self) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let (table, fields) = (self.path.to_string_lossy().into(), self.fields.clone());
        let target =
            Target { table, schema_id: 0, fields: fields.clone(), context: self.context.clone() };
        let inputs = inputs_at(&self.path, &self.options, &self.context)?;
        let inputs = Inputs { conventions: self.conventions.clone(), ..inputs };
        let mut source = FileSource::of_target(target, inputs);
        let mut next_batch = move || loop {
            match source.next_event(usize::MAX)? {
                SourceEvent::Rows(batch) => {
                    return cast_batch(&batch.rows, &fields)
                        .map(Some)
                        .map_err(|error| batch.origin.locate(error));
                }
                SourceEvent::End => return Ok(None),
                _ => {}
            }
        };
        Ok(std::iter::from_fn(move || next_batch().transpose()))
    }
}

fn inputs_at(path: &Path, options: &InputOptions, context: &Context) -> Result<Inputs> {
    if path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir() {
        return Err(Error::unsupported(format!("{}: a query cannot read a pipe", path.display())));
    }
    Inputs::resolve(&[path.into()], options.clone(), context)
}
