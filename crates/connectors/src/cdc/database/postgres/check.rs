//! What PostgreSQL must allow before a job starts, and the job's publication.

use std::collections::BTreeMap;

use alluvium_core::{Error, Result};
use serde::Deserialize;

use super::catalog::Relation;
use super::{identifier, literal};
use crate::cdc::database::{Access, Attachment};
use alluvium_database::postgres::Connection;

const OLDEST_VERSION: u32 = 14;
/// A job has one slot, and a second for a moment with each copy.
const SLOT_COUNT: i64 = 2;

/// A publication that a job has made has this comment, followed by the job's slot.
const MARK: &str = "Alluvium keeps this for the slot ";

#[derive(Deserialize)]
struct Server {
    wal_level: String,
    may_replicate: bool,
    may_create: bool,
    max_slot_count: i64,
    other_slot_count: i64,
    max_sender_count: i64,
}

/// The publication as it is, or as the job would make it.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Publication {
    /// The server's major version.
    pub version: u32,
    pub exists: bool,
    pub has_generated_columns: bool,
    /// By table, the OID of its entry.
    pub entries: BTreeMap<u32, u32>,
    name: String,
    comment: Option<String>,
    is_owned: bool,
    has_all_operations: bool,
    has_roots: bool,
    has_all_tables: bool,
    schemas: Vec<u32>,
    /// The tables of which it has only some rows or columns.
    filtered: Vec<u32>,
}

impl Publication {
    pub(super) fn read(connection: &mut Connection, name: &str) -> Result<Self> {
        let version =
            connection.value("SELECT current_setting('server_version_num')::int / 10000")?;
        let version = version.and_then(|own| own.parse().ok()).unwrap_or(0);
        if version < OLDEST_VERSION {
            return Err(Error::unsupported(format!(
                "PostgreSQL {version} is too old; 14 and later will do"
            )));
        }
        let schemas = match version {
            14 => "'{}'::int8[]",
            _ => "ARRAY(SELECT pnnspid::int8 FROM pg_publication_namespace WHERE pnpubid = p.oid)",
        };
        let found = connection.select::<Self>(&format!(
            "SELECT true AS exists, pg_has_role(pubowner, 'USAGE') AS is_owned, pubviaroot AS has_roots,
               pubinsert AND pubupdate AND pubdelete AND pubtruncate AS has_all_operations,
               coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) AS has_generated_columns,
               obj_description(oid, 'pg_publication') AS comment, puballtables AS has_all_tables, {schemas} AS schemas,
               (SELECT coalesce(json_object_agg(prrelid, oid::int8), '{{}}') FROM pg_publication_rel
                WHERE prpubid = p.oid) AS entries,
               ARRAY(SELECT prrelid::int8 FROM pg_publication_rel r WHERE prpubid = p.oid
                 AND coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL) AS filtered
             FROM pg_publication p WHERE pubname = {}",
            literal(name)
        ))?;
        let planned = Self {
            is_owned: true,
            has_all_operations: true,
            has_roots: true,
            has_generated_columns: version >= 18,
            ..Self::default()
        };
        Ok(Self { version, name: identifier(name), ..found.into_iter().next().unwrap_or(planned) })
    }

    pub(super) fn creation(&self) -> String {
        let generated =
            if self.version >= 18 { ", publish_generated_columns = stored" } else { "" };
        format!(
            "CREATE PUBLICATION {} WITH (publish_via_partition_root = true{generated});",
            self.name
        )
    }

    pub(super) fn marking(&self, slot: &str) -> String {
        format!("COMMENT ON PUBLICATION {} IS {};", self.name, literal(&format!("{MARK}{slot}")))
    }

    pub(super) fn membership(&self, table: &Relation) -> Option<u32> {
        let is_implied = self.has_all_tables || self.schemas.contains(&table.schema);
        if is_implied { Some(0) } else { self.entries.get(&table.oid).copied() }
    }

    pub(super) fn problem(&self, table: &Relation) -> Option<String> {
        let [own, name] = [&self.name, &table.name];
        if !self.has_all_operations || !self.has_roots {
            Some(format!(
                "the publication leaves out changes; run: ALTER PUBLICATION {own} SET \
                 (publish = 'insert, update, delete, truncate', publish_via_partition_root = true);"
            ))
        } else if self.filtered.contains(&table.oid) {
            Some(format!(
                "the publication has only some of its rows or columns, and a job file's transform is \
                 for that; run: ALTER PUBLICATION {own} DROP TABLE {name}; ALTER PUBLICATION {own} ADD TABLE ONLY {name};"
            ))
        } else if self.membership(table).is_none() && !(self.is_owned && table.is_owned) {
            let creation = if self.exists { String::new() } else { self.creation() + " " };
            let user = if self.exists {
                "one who owns the publication too, or as a superuser"
            } else {
                "that user"
            };
            Some(format!(
                "only its owner can publish it; as {user}, run: {creation}ALTER PUBLICATION {own} ADD TABLE ONLY {name};"
            ))
        } else {
            None
        }
    }
}

pub(super) fn server(
    connection: &mut Connection,
    access: &Access,
    attachment: &Attachment,
) -> Result<Vec<String>> {
    let publication = Publication::read(connection, &access.publication)?;
    let found = connection.select::<Server>(&format!(
        "SELECT current_setting('wal_level') AS wal_level,
           rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles g
             WHERE g.rolname = 'rds_replication' AND pg_has_role(g.oid, 'USAGE')) AS may_replicate,
           has_database_privilege(current_database(), 'CREATE') AND NOT pg_is_in_recovery() AS may_create,
           current_setting('max_replication_slots')::int AS max_slot_count,
           current_setting('max_wal_senders')::int AS max_sender_count,
           (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> {} AND NOT temporary) AS other_slot_count
         FROM pg_roles WHERE rolname = current_user",
        literal(&access.slot)
    ))?;
    let [server] = &found[..] else { return Err(Error::internal("the user has no role")) };
    let setting = |name: &str, value: String| {
        format!(
            "{name} must be {value}; run this, and restart the server: ALTER SYSTEM SET {name} = {value};"
        )
    };
    let mut problems = Vec::new();
    if server.wal_level != "logical" {
        problems.push(setting("wal_level", "logical".into()));
    }
    if server.max_slot_count < server.other_slot_count + SLOT_COUNT {
        problems.push(setting("max_replication_slots", (server.other_slot_count + 10).to_string()));
    }
    if server.max_sender_count < SLOT_COUNT {
        problems.push(setting("max_wal_senders", "10".into()));
    }
    if !server.may_replicate {
        let user = identifier(&access.address.user);
        problems
            .push(format!("the user may not read the log; run: ALTER ROLE {user} REPLICATION;"));
    }
    let keeper = publication.comment.as_deref().and_then(|own| own.strip_prefix(MARK));
    if keeper.is_some_and(|slot| slot != access.slot) {
        problems.push(format!(
            "another job has made the publication {}, and keeps only its own tables in it; name another \
             with ⟨publication⟩",
            publication.name
        ));
    }
    if !publication.exists && !server.may_create && attachment.start.is_none() {
        let creation = publication.creation();
        problems.push(format!(
            "the user cannot make the job's publication; as the tables' owner, run: {creation}"
        ));
    }
    Ok(problems)
}
