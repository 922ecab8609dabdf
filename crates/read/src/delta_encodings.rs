//! Looks for Parquet files with delta encodings, which Java Paimon before 2.1 misreads.
//!
//! Only a file's footer tells, and a table may have a million. Alluvium 0.1.0 wrote such files
//! under a table option, so the oldest files of the schemas that have it are opened first.

use std::collections::HashSet;
use std::sync::Arc;

use alluvium_core::options::DELTA_ENCODING;
use alluvium_core::{ErrorKind, Result};
use alluvium_format::{DataFile, Snapshot, TableStore};

use crate::{Finding, FindingKind, plan};

const MAX_OPENED_FILE_COUNT: usize = 100;

impl Finding {
    /// What to tell the user of `files`, such as "3 files", that have the encodings.
    #[doc(hidden)]
    pub fn of_delta_encodings(files: &str) -> Self {
        let message = format!(
            "Java Paimon before 2.1 reads wrong values from {files} with Parquet's delta encodings; run `alluvium compact --full` before it reads or compacts this table"
        );
        Self { kind: FindingKind::DeltaEncodings, message }
    }

    /// Opens the files of the snapshot that are the likeliest to have delta encodings.
    #[doc(hidden)]
    pub fn find_delta_encodings(
        store: &Arc<TableStore>,
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        let splits = plan(store, Some(snapshot))?;
        let mut files = Vec::new();
        for split in &splits {
            files.extend(split.files.iter().map(|file| (&split.bucket, file)));
        }
        let mut suspect_schemas = HashSet::new();
        for id in files.iter().map(|(_, file)| file.schema_id).collect::<HashSet<_>>() {
            let option = store.schemas().get(id)?.options.get(DELTA_ENCODING).cloned();
            if option.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
                suspect_schemas.insert(id);
            }
        }
        files.sort_by_key(|(_, file)| {
            (!suspect_schemas.contains(&file.schema_id), file.creation_time_millis)
        });

        let mut checks = Vec::new();
        for &(bucket, file) in files.iter().take(MAX_OPENED_FILE_COUNT) {
            let (table, bucket, file) = (store.clone(), bucket.clone(), file.clone());
            let check = move || DataFile::is_delta_encoded(&table, &bucket, &file);
            checks.push(store.context().spawn_read(check));
        }
        let mut count = 0;
        for check in checks {
            match check.wait() {
                Ok(is_delta_encoded) => count += usize::from(is_delta_encoded),
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                // A table can be described though its files are damaged or of a missing feature.
                Err(_) => {}
            }
        }
        let at_least = if files.len() > MAX_OPENED_FILE_COUNT { "at least " } else { "" };
        let noun = if count == 1 { "file" } else { "files" };
        Ok((count > 0).then(|| Self::of_delta_encodings(&format!("{at_least}{count} {noun}"))))
    }
}
