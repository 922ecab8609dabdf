//! A series of numbered files, of which only the highest counts.
//!
//! Creating the next file is a compare-and-swap, so of two writers that have read the same entry only
//! one goes on. The earlier files are then deleted. That frees their numbers again:
//!
//! ```text
//! A reads 4, and stalls
//! B creates 5 and 6, and deletes 4 and 5
//! A creates 5              it has lost all the same, as 6 is there
//! ```

use std::marker::PhantomData;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use alluvium_core::Result;
use serde::Serialize;

use crate::{Storage, TrailingWrites, Versioned};

/// The content of one file.
pub trait LogEntry: Versioned + Serialize {
    /// Unique to the writer, which so knows its own file when a retried request finds the name taken.
    fn author(&self) -> &str;
}

/// The files of one directory that start with a prefix.
#[derive(Debug)]
pub struct NumberedLog<T> {
    storage: Storage,
    prefix: &'static str,
    trailing: TrailingWrites,
    /// A trailing write has failed since the last append.
    is_behind: AtomicBool,
    entries: PhantomData<T>,
}

impl<T: LogEntry> NumberedLog<T> {
    /// The directory need not exist.
    pub fn new(storage: Storage, prefix: &'static str) -> Self {
        let trailing = TrailingWrites::default();
        Self { storage, prefix, trailing, is_behind: false.into(), entries: PhantomData }
    }

    /// The directory.
    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    /// The highest file's number and content.
    pub fn last(&self) -> Result<Option<(i64, T)>> {
        while let Some(number) = self.storage.list_numbered("", self.prefix)?.pop() {
            // It is gone if its writer has just moved on.
            if let Some(entry) = T::read(&self.storage, &self.path(number))? {
                return Ok(Some((number, entry)));
            }
        }
        Ok(None)
    }

    /// Creates a file, and says whether the one before it was still the highest.
    pub fn append(&self, number: i64, entry: &T) -> Result<bool> {
        let path = self.path(number);
        let is_ours = self.storage.create_if_absent(&path, text_of(entry))?
            || T::read(&self.storage, &path)?.is_some_and(|found| found.author() == entry.author());
        let mut numbers = self.storage.list_numbered("", self.prefix)?;
        if !is_ours || numbers.pop() != Some(number) {
            return Ok(false);
        }
        self.finish_writes();
        self.is_behind.store(false, Relaxed);
        for earlier in numbers {
            self.trailing.delete(&self.storage, &self.path(earlier));
        }
        Ok(true)
    }

    /// Replaces a file that this writer has appended.
    pub fn replace(&self, number: i64, entry: &T) -> Result<()> {
        self.storage.write(&self.path(number), text_of(entry))
    }

    /// Like [`Self::replace`], for content that its readers can do without. It does not wait.
    pub fn amend(&self, number: i64, entry: &T) {
        self.trailing.write(&self.storage, &self.path(number), text_of(entry));
    }

    /// Waits for the amendments, and for the deletion of earlier files. Says whether all since the
    /// last append have succeeded, and logs a failure.
    pub fn finish_writes(&self) -> bool {
        if let Err(error) = self.trailing.finish() {
            tracing::warn!("a job's record is behind, or has an unused file: {error}");
            self.is_behind.store(true, Relaxed);
        }
        !self.is_behind.load(Relaxed)
    }

    fn path(&self, number: i64) -> String {
        format!("{}{number}", self.prefix)
    }
}

fn text_of(entry: &impl Serialize) -> String {
    serde_json::json!(entry).to_string()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use object_store::memory::InMemory;
    use serde::Deserialize;

    use super::*;
    use crate::Context;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Entry {
        version: u32,
        author: String,
    }

    impl Versioned for Entry {
        const VERSION: u32 = 1;
    }

    impl LogEntry for Entry {
        fn author(&self) -> &str {
            &self.author
        }
    }

    #[test]
    fn a_failed_amendment_counts_until_the_next_append() {
        let directory = tempfile::tempdir().unwrap();
        let context = Context::builder().build().unwrap();
        let location = directory.path().to_str().unwrap();
        let storage = Storage::open(&context, location, &Default::default()).unwrap();
        let log = NumberedLog::new(storage, "entry-");
        let entry = Entry { version: 1, author: "a".into() };
        let obstacle = directory.path().join("entry-1");
        std::fs::create_dir_all(obstacle.join("inner")).unwrap();
        log.amend(1, &entry);
        assert_eq!([log.finish_writes(), log.finish_writes()], [false; 2]);
        std::fs::remove_dir_all(obstacle).unwrap();
        assert!(log.append(2, &entry).unwrap() && log.finish_writes());
    }

    #[test]
    fn a_writer_that_is_behind_loses_even_if_its_number_is_free_again() {
        let context = Context::builder().build().unwrap();
        let storage = Storage::of_store(&context, Arc::new(InMemory::new()), &Default::default());
        let log = NumberedLog::new(storage.unwrap(), "entry-");
        let of = |author: &str| Entry { version: 1, author: author.into() };
        assert_eq!(log.last().unwrap(), None);
        assert!(log.append(1, &of("b")).unwrap());
        assert!(log.append(1, &of("b")).unwrap());
        assert!(!log.append(1, &of("a")).unwrap());
        assert!(log.append(2, &of("b")).unwrap());
        log.finish_writes();
        assert!(!log.append(1, &of("a")).unwrap());
        assert_eq!(log.last().unwrap(), Some((2, of("b"))));
    }
}
