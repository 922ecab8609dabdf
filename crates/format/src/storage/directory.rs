//! Whole directories: those of tables and databases.

use std::fs::{self, File};
use std::path::Path;

use alluvium_core::{Error, ErrorKind, Result};
use uuid::Uuid;

use super::location::Medium;
use super::{Storage, unless};

/// An object store has no empty directories.
const MARKER: &str = "_EXISTS";

impl Storage {
    /// Makes sure that listings show a directory.
    pub fn create_directory(&self, directory: &str) -> Result<()> {
        let marker = format!("{directory}/{MARKER}");
        self.write(&marker, Vec::new())?;
        if self.backend.medium == Medium::Local { self.delete(&marker) } else { Ok(()) }
    }

    /// Deletes a directory and all in it; on local disk, at one stroke.
    ///
    /// Elsewhere a table goes snapshots first and schemas last. One that is left half deleted is
    /// then whole or empty, can be dropped again, and passes no rows to a new table of its name.
    pub fn delete_directory(&self, directory: &str) -> Result<()> {
        if self.backend.medium == Medium::Local {
            let hidden = format!(".dropped-{}", Uuid::new_v4());
            let moved = unless(ErrorKind::NotFound, self.rename_directory(directory, &hidden))?;
            return moved.map_or(Ok(()), |()| self.on_local_file(&hidden, fs::remove_dir_all));
        }
        let mut children = self.list_directories(directory)?;
        children.sort_by_key(|name| (name != "snapshot", name != "tag", name == "schema"));
        children
            .iter()
            .try_for_each(|name| self.delete_directory(&format!("{directory}/{name}")))?;
        let mut paths: Vec<_> = self
            .list_files(directory)?
            .iter()
            .map(|file| format!("{directory}/{}", file.name))
            .collect();
        paths.sort_by(|left, right| (left.len(), left).cmp(&(right.len(), right)));
        let newest = paths.pop();
        self.delete_all(&paths)?;
        let itself = (self.backend.medium == Medium::Hdfs).then(|| directory.to_owned());
        newest.iter().chain(&itself).try_for_each(|path| self.delete(path))
    }

    /// Moves a directory, durably and at one stroke. It fails if the new name has anything in it.
    pub fn rename_directory(&self, from: &str, to: &str) -> Result<()> {
        if self.backend.medium != Medium::Local {
            return Err(Error::unsupported(
                "only on local disk can a table's directory be renamed",
            ));
        }
        let target = self.location_of(to);
        self.on_local_file(from, |source| {
            fs::rename(&source, &target)?;
            let mut parents =
                [&source, &target].into_iter().filter_map(|path| Path::new(path).parent());
            parents.try_for_each(|parent| File::open(parent)?.sync_all())
        })
    }
}
