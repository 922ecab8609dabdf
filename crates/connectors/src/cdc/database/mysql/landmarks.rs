//! Takes and checks the landmarks of MySQL's and MariaDB's log.
//!
//! A server starts a new file each time that it starts, and never appends to an old one. So after a
//! restore or a reset, the file of a position is gone, shorter, or of a later time.

use std::sync::Arc;

use alluvium_core::{Error, Result};

use super::server::{self, Positions, in_file};
use super::{Mysql, PATIENCE, log};
use crate::cdc::database::history::{DatedGtid, Landmark, LogFile};
use crate::cdc::database::{Point, Position, Reader};

impl Mysql {
    /// That of the log's end.
    pub(super) fn landmark(&self, transaction: Option<DatedGtid>) -> Result<Landmark> {
        let Point::File { name, offset } = self.ask(server::end_of_file)? else {
            return Err(Error::internal("the log ends in no file"));
        };
        let known = self.last_file.lock().clone().filter(|own| own.name == name);
        let file = known.map_or_else(|| self.log_file(&name).map(Arc::new), Ok)?;
        *self.last_file.lock() = Some(file.clone());
        Ok(Landmark::File { file, length: offset, transaction })
    }

    fn log_file(&self, name: &str) -> Result<LogFile> {
        let mut connection = self.connector.connect(Some(PATIENCE))?;
        let server = server::identity(&mut connection)?;
        let events = self.events(connection, &in_file(name, "4")?, Reader::Other)?;
        Ok(LogFile {
            server,
            name: name.to_owned(),
            created_seconds: log::created_seconds(events)?,
        })
    }

    /// Whether the position's file is as it was, or has been purged. Another server's tells nothing.
    pub(super) fn has_file_of(&self, position: &Position) -> Result<bool> {
        let Some(Landmark::File { file, length, .. }) = &position.landmark else { return Ok(true) };
        if self.ask(server::identity)? != file.server {
            return Ok(true);
        }
        match self.ask(server::files)?.into_iter().find(|(name, _)| *name == file.name) {
            // A file that is deleted by hand stays listed, without a size.
            Some((_, 0)) => Ok(true),
            Some((name, size)) => Ok(size >= *length && self.log_file(&name)? == **file),
            // A purge leaves a log that starts after the file, and so after the position.
            None => self.ask(|own| {
                Ok(Positions::Files.oldest(own)?.covers(&in_file(&file.name, "4")?)
                    && self.positions().oldest(own)?.covers(&position.point))
            }),
        }
    }

    /// Whether this MariaDB has got the position's transaction from the server that the job has read.
    pub(super) fn has_transaction_of(&self, position: &Position) -> Result<bool> {
        let Some(Landmark::File { transaction: Some(known), .. }) = position.landmark else {
            return Ok(false);
        };
        Ok(self.dated_gtid(known.domain, (known.number, known.server))? == Some(known))
    }

    /// One of the last transactions of MariaDB's point, if the log still has any.
    pub(super) fn last_transaction(&self, point: &Point) -> Result<Option<DatedGtid>> {
        let Point::Domains(domains) = point else { return Ok(None) };
        let mut all = domains.iter().map(|(&domain, &last)| self.dated_gtid(domain, last));
        all.find_map(Result::transpose).transpose()
    }

    fn dated_gtid(&self, domain: u32, (number, server): (u64, u32)) -> Result<Option<DatedGtid>> {
        let gtid = Point::Domains([(domain, (number, server))].into());
        for (name, size_bytes) in self.ask(server::files)?.into_iter().rev() {
            if size_bytes > 0
                && !self.ask(|own| server::start_in_mariadb(own, &name))?.covers(&gtid)
            {
                let connection = self.connector.connect(Some(PATIENCE))?;
                let events = self.events(connection, &in_file(&name, "4")?, Reader::Other)?;
                return log::find_transaction(events, &self.connector.cancellation, domain, number);
            }
        }
        Ok(None)
    }
}
