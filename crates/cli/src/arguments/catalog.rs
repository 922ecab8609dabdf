//! The flags that say which catalog a command works on.

use std::ffi::OsString;
use std::path::{Path, PathBuf, absolute};

use alluvium::{Catalog, Context, Error, Result};
use alluvium_connectors::{JobFile, read_catalog_config};
use clap::Args;
use clap::parser::ValueSource;

type Options = Vec<(String, String)>;

#[derive(Args)]
pub(crate) struct CatalogFlags {
    /// The directory that holds the databases: a path, or an s3, oss, gs, abfs or hdfs URL. In a REST
    /// catalog, it is a name
    #[arg(
        short,
        long,
        global = true,
        value_name = "DIR|URL",
        env = "ALLUVIUM_WAREHOUSE",
        default_value = "./warehouse",
        help_heading = "Global options"
    )]
    warehouse: PathBuf,

    #[arg(skip)]
    pub(super) warehouse_source: Option<ValueSource>,

    /// One of Paimon's catalog options, such as metastore=hive or uri=thrift://HOST:9083
    #[arg(long, global = true, value_name = "KEY=VALUE", help_heading = "Global options")]
    catalog: Vec<String>,

    /// A .properties or .yaml file of such options, which is the place for tokens and passwords
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "ALLUVIUM_CATALOG_CONFIG",
        help_heading = "Global options"
    )]
    catalog_config: Option<OsString>,
}

impl CatalogFlags {
    /// `store` has the options that the command was given with `-o`.
    pub(crate) fn open(&self, context: &Context, store: Options) -> Result<Catalog> {
        let options = self.options(store)?;
        Catalog::with_options(context, self.warehouse(options.iter()), options)
    }

    /// The flags outrank the file's options.
    pub(crate) fn open_for(
        &self,
        file: &JobFile,
        context: &Context,
        store: Options,
    ) -> Result<Catalog> {
        let is_other = |own: &Path| absolute(own).ok() != absolute(&self.warehouse).ok();
        if self.warehouse_source == Some(ValueSource::CommandLine)
            && file.warehouse().is_some_and(is_other)
        {
            return Err(Error::invalid_argument(
                "--warehouse differs from the job file's `catalog.properties.warehouse`; leave one out",
            ));
        }
        // A variable of the shell must not send a job, and its token, to another catalog.
        for (key, value) in
            self.configured()?.iter().filter(|(key, _)| key == "metastore" || key == "uri")
        {
            let own = file.catalog_options().iter().find(|own| own.0 == *key).map(|own| &*own.1);
            let implied =
                (key == "metastore" && file.warehouse().is_some()).then_some("filesystem");
            if own.or(implied).is_some_and(|own| !own.eq_ignore_ascii_case(value)) {
                return Err(Error::invalid_argument(format!(
                    "'{key}' in --catalog-config or ALLUVIUM_CATALOG_CONFIG differs from the job file's \
                     `catalog.properties.{key}`; give the same in both"
                )));
            }
        }
        let options = self.options(store)?;
        let warehouse = self.warehouse(file.catalog_options().iter().chain(&options));
        file.catalog(context, warehouse, options)
    }

    fn configured(&self) -> Result<Options> {
        let path = self.catalog_config.as_deref().filter(|own| !own.is_empty());
        path.map_or(Ok(Vec::new()), |own| read_catalog_config(Path::new(own)))
    }

    fn options(&self, store: Options) -> Result<Options> {
        let mut all = self.configured()?;
        // As an argument's own error, this would show what may be a secret.
        for text in &self.catalog {
            all.push(super::values::pair(text).map_err(|error| error.context("--catalog"))?);
        }
        all.extend(store);
        Ok(all)
    }

    /// It is empty where the options or their server should decide.
    fn warehouse<'o>(&self, options: impl Iterator<Item = &'o (String, String)>) -> &Path {
        let mut is_listed = false;
        let mut has_server = false;
        for (key, value) in options {
            is_listed |= key == "warehouse";
            if key == "metastore" {
                has_server = !value.eq_ignore_ascii_case("filesystem");
            }
        }
        match self.warehouse_source {
            Some(ValueSource::CommandLine) => &self.warehouse,
            Some(ValueSource::EnvVariable) if !is_listed => &self.warehouse,
            _ if is_listed || has_server => Path::new(""),
            _ => &self.warehouse,
        }
    }
}

/// The options hold credentials.
impl std::fmt::Debug for CatalogFlags {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CatalogFlags").field("warehouse", &self.warehouse).finish_non_exhaustive()
    }
}
