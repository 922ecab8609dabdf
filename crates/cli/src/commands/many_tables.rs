//! A pattern such as `'shop.*'` in the place of one table.

use alluvium::{Catalog, Error, Result, Table};
use wildmatch::WildMatch;

use crate::output::spelling::about_table;
use crate::output::terminal::{self, counted};

/// The tables that a command is about, with the options that it gives each.
pub(crate) struct Tables<'c> {
    pub catalog: &'c Catalog,
    /// A table's name or path, or a pattern of names.
    pub name: &'c str,
    pub options: &'c [(String, String)],
}

impl Tables<'_> {
    pub(crate) fn is_pattern(&self) -> bool {
        self.name.contains(['*', '?']) && !self.name.contains('/')
    }

    /// The names of those that match now. A pattern without a dot is of the database `default`.
    pub(crate) fn list(&self) -> Result<Vec<String>> {
        if !self.is_pattern() {
            return Ok(vec![self.name.to_owned()]);
        }
        let pattern = self.catalog.canonical_name(self.name);
        let (databases, tables) = pattern.split_once('.').unwrap_or(("default", &pattern));
        let [databases, tables] = [databases, tables].map(WildMatch::new);
        let mut names = Vec::new();
        for database in self.catalog.databases()?.iter().filter(|own| databases.matches(own)) {
            let matching =
                self.catalog.tables(database)?.into_iter().filter(|own| tables.matches(own));
            names.extend(matching.map(|table| format!("{database}.{table}")));
        }
        Ok(names)
    }

    pub(crate) fn open(&self, name: &str) -> Result<Table> {
        self.catalog.resolve(name)?.open()?.with_options(self.options.iter().cloned())
    }

    /// Takes the tables in turn. One that fails keeps no other from its turn.
    pub(crate) fn each(&self, mut work: impl FnMut(&Table) -> Result<()>) -> Result<()> {
        if !self.is_pattern() {
            return work(&self.open(self.name)?);
        }
        let names = self.list()?;
        if names.is_empty() {
            let message = "no table matches; `alluvium tables` lists the tables, and --warehouse says where to look";
            return Err(Error::not_found(message));
        }
        let mut failures = Vec::new();
        for name in &names {
            let Err(error) = self.open(name).and_then(|table| work(&table)) else { continue };
            if error.kind() == alluvium::ErrorKind::Cancelled {
                return Err(error);
            }
            let message = format!("table {name}: {}", about_table(&error.to_string(), name));
            terminal::note_error(&Error::new(error.kind(), message));
            failures.push((name.as_str(), error));
        }
        // The exit code is that of a failure which needs a person, if there is one.
        let Some((_, worst)) = failures.iter().min_by_key(|(_, error)| error.is_transient()) else {
            return Ok(());
        };
        let failed = Vec::from_iter(failures.iter().map(|(name, _)| *name)).join(", ");
        let message = format!(
            "{} of {} failed: {failed}",
            failures.len(),
            counted(names.len() as u64, "table")
        );
        Err(Error::new(worst.kind(), message).with_transience(worst.is_transient()))
    }
}
