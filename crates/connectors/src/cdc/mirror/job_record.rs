//! What a mirror remembers of its source. Appending to this log also fences off other copies of the job.

use std::path::PathBuf;

use alluvium_core::{Error, Result};
use alluvium_io::{LogEntry, NumberedLog, Storage, Versioned};
use serde::{Deserialize, Serialize};

use super::job::MirrorJob;
use crate::cdc::database::{Access, Attachment, DatabaseAddress};

const PREFIX: &str = "database-";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct JobRecord {
    version: u32,
    author: String,
    /// It has no password.
    pub address: DatabaseAddress,
    pub slot: String,
    pub publication: String,
    pub has_boolean_tinyints: bool,
    pub attachment: Attachment,
    /// The job file, and the directory that its relative paths start at.
    pub file: Option<[PathBuf; 2]>,
    /// Changes with the job's rules.
    pub settings_hash: u64,
}

/// The stored record, as the one process that has taken it over sees it.
#[derive(Debug)]
pub(super) struct OwnedRecord {
    job: String,
    log: NumberedLog<JobRecord>,
    number: i64,
    pub record: JobRecord,
}

impl Versioned for JobRecord {
    const VERSION: u32 = 1;
}

impl LogEntry for JobRecord {
    fn author(&self) -> &str {
        &self.author
    }
}

impl JobRecord {
    /// With its number. The job may be running.
    pub(super) fn read(storage: &Storage) -> Result<Option<(i64, Self)>> {
        NumberedLog::new(storage.clone(), PREFIX).last()
    }

    /// The record under the job's present settings. It keeps the slot that it has.
    pub(super) fn new(job: &MirrorJob, stored: Option<&Self>) -> Result<Self> {
        let Access { address, slot, publication, has_boolean_tinyints, .. } = job.access();
        let mut own = Self {
            version: Self::VERSION,
            author: job.catalog.context().ids().new_uuid().to_string(),
            address,
            slot,
            publication,
            has_boolean_tinyints,
            attachment: Attachment::default(),
            file: job.file.clone(),
            settings_hash: job.routes.settings_hash(),
        };
        let Some(stored) = stored else { return Ok(own) };
        let differs =
            |given: &Option<String>, known: &String| given.as_ref().is_some_and(|own| own != known);
        if stored.address.engine != own.address.engine
            || differs(&job.options.slot, &stored.slot)
            || differs(&job.options.publication, &stored.publication)
        {
            return Err(Error::invalid_argument(format!(
                "job {:?} reads {} with another slot or publication; remove it with `alluvium job drop`, or \
                 use another name",
                job.job.name, stored.address
            )));
        }
        own.slot.clone_from(&stored.slot);
        own.publication.clone_from(&stored.publication);
        own.attachment = stored.attachment.clone();
        Ok(own)
    }

    pub(super) fn access(&self) -> Access {
        Access {
            address: self.address.clone(),
            slot: self.slot.clone(),
            publication: self.publication.clone(),
            server_id: None,
            has_boolean_tinyints: self.has_boolean_tinyints,
            patterns: Vec::new(),
        }
    }
}

impl OwnedRecord {
    /// Makes any other copy of the job stop. `number` is that of the stored record, or 0.
    pub(super) fn take_over(job: &MirrorJob, number: i64, record: JobRecord) -> Result<Self> {
        let log = NumberedLog::new(job.storage.clone(), PREFIX);
        let mut own = Self { job: job.job.name.clone(), log, number, record };
        own.store().map(|()| own)
    }

    pub(super) fn set_attachment(&mut self, attachment: &Attachment) -> Result<()> {
        if self.record.attachment == *attachment {
            return Ok(());
        }
        self.record.attachment = attachment.clone();
        self.store()
    }

    pub(super) fn set_address(&mut self, address: DatabaseAddress) -> Result<()> {
        if self.record.address == address {
            return Ok(());
        }
        self.record.address = address;
        self.store()
    }

    fn store(&mut self) -> Result<()> {
        if !self.log.append(self.number + 1, &self.record)? {
            return Err(crate::run::overtaken(&self.job));
        }
        self.log.finish_writes();
        self.number += 1;
        Ok(())
    }

    /// Fails if another copy of the job has started, or the job has been dropped.
    pub(super) fn check_owner(&self) -> Result<()> {
        let last = self.log.storage().list_numbered("", PREFIX)?.pop();
        if last == Some(self.number) { Ok(()) } else { Err(crate::run::overtaken(&self.job)) }
    }
}
