//! A mirror as its records show it. It may be running.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use alluvium::Catalog;
use alluvium_core::{Cancellation, Result};
use serde_json::{Value, json};

use super::job_record::JobRecord;
use super::positions::JobPosition;
use super::tables::TableRecord;
use crate::cdc::database::{self, Access, DatabaseAddress, Engine};
use crate::{JobFile, TableState};

pub(crate) struct StoredMirror {
    pub(super) record: JobRecord,
    pub(super) tables: BTreeMap<String, Arc<TableRecord>>,
    /// `None` until the job is attached to its source.
    pub(super) position: Option<JobPosition>,
}

impl StoredMirror {
    /// `None` if there is no such job, or it reads no database.
    pub(crate) fn read(catalog: &Catalog, job: &str) -> Result<Option<Self>> {
        let storage = catalog.job_storage_to_read(job)?;
        let Some((_, record)) = JobRecord::read(&storage)? else { return Ok(None) };
        let position = record
            .attachment
            .start
            .as_ref()
            .map(|start| JobPosition::read(catalog, job, start))
            .transpose()?;
        Ok(Some(Self { record, tables: TableRecord::read_all(&storage)?, position }))
    }

    /// The job file, and the directory that its relative paths start at.
    pub(crate) fn file(&self) -> Option<[PathBuf; 2]> {
        self.record.file.clone()
    }

    pub(crate) fn position(&self) -> Value {
        let JobRecord { address, slot, .. } = &self.record;
        let mut parts = json!({"source": address.to_string()});
        if let Some(position) = &self.position {
            parts["log"] = position.log.point.to_string().into();
        }
        if address.engine == Engine::Postgres {
            parts["slot"] = slot.as_str().into();
        }
        parts
    }

    pub(crate) fn states(&self) -> impl Iterator<Item = (&String, (TableState, Option<&str>))> {
        self.tables.iter().map(|(name, own)| (name, own.state()))
    }

    /// Removes what the job has made in its source. Returns a note on anything that it has to leave.
    /// The job's file may have the password.
    pub(crate) fn detach(
        &self,
        catalog: &Catalog,
        file: Option<&JobFile>,
    ) -> Result<Option<String>> {
        if self.record.address.engine != Engine::Postgres {
            return Ok(None);
        }
        let given: Option<DatabaseAddress> =
            file.and_then(|own| own.description.database.of_file.address.clone());
        let access = Access {
            address: given.unwrap_or(self.record.address.clone()),
            ..self.record.access()
        };
        let database = database::open(access, catalog.context(), &Cancellation::default());
        database.and_then(|own| own.detach(&self.record.attachment)).map_err(|error| {
            error.followed_by(&format!(
                ". To keep what the job has made there, pass ⟨keep-slot⟩, and then {}",
                self.removal()
            ))
        })
    }

    pub(crate) fn removal(&self) -> String {
        let JobRecord { slot, publication, .. } = &self.record;
        let mut text = format!("run: SELECT pg_drop_replication_slot('{slot}');");
        if self.record.attachment.owns_publication {
            text += &format!(" DROP PUBLICATION \"{}\";", publication.replace('"', "\"\""));
        }
        text
    }

    pub(crate) fn has_slot(&self) -> bool {
        self.record.attachment.owns_slot
    }
}
