//! An Iceberg table in a REST catalog, whose server keeps metadata files of its own.
//!
//! The table is registered from a copy of our metadata, as creating it would renumber its fields. From
//! then on the server is sent the differences. A change that the protocol cannot express, such as a
//! rollback, registers the table anew.

mod session;
mod updates;

use alluvium_core::options::IcebergOptions;
use alluvium_core::{Error, Result};
use alluvium_format::iceberg::TableMetadata;
use alluvium_io::Context;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use session::Session;

use crate::iceberg::{IcebergCatalog, IcebergVersion, name_taken};

/// The server's files lie apart, where no reader takes one for our newest.
const SERVER_DIRECTORY: &str = "catalog";
const MAX_ATTEMPT_COUNT: usize = 4;
const NOT_FOUND: u16 = 404;
const CONFLICT: u16 = 409;

#[derive(Debug)]
struct RestEntry {
    session: Mutex<Session>,
    database: String,
    table: String,
    previous_version_count: Option<i64>,
}

#[derive(Deserialize)]
struct Loaded {
    metadata: TableMetadata,
}

pub(crate) fn open(
    context: &Context,
    options: &IcebergOptions,
    database: String,
    table: String,
) -> Result<Box<dyn IcebergCatalog>> {
    Ok(Box::new(RestEntry {
        session: Session::new(context, options)?.into(),
        database,
        table,
        previous_version_count: options.previous_version_count,
    }))
}

fn is_kept_in(served: &TableMetadata, directory_uri: &str) -> bool {
    let directory = directory_uri.trim_start_matches("file:").trim_start_matches('/');
    let is_inside = |path: &str| {
        let path = path.trim_start_matches("file:").trim_start_matches('/');
        path.strip_prefix(directory).is_some_and(|rest| rest.starts_with('/'))
    };
    served.current().is_some_and(|snapshot| is_inside(&snapshot.manifest_list))
}

impl RestEntry {
    fn path(&self) -> [&str; 4] {
        ["namespaces", &self.database, "tables", &self.table]
    }

    fn load(&self, session: &mut Session) -> Result<Option<TableMetadata>> {
        let answer = session.send(Method::GET, &self.path(), None)?;
        if answer.status == NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(session.http.read::<Loaded>(&answer)?.metadata))
    }

    /// Unless it is asked to purge, a server leaves the files.
    fn drop_entry(&self, session: &mut Session) -> Result<()> {
        let answer = session.send(Method::DELETE, &self.path(), None)?;
        if answer.status == NOT_FOUND { Ok(()) } else { session.http.check(&answer) }
    }

    /// Our metadata as the server is to have it.
    fn wanted(&self, version: &IcebergVersion) -> TableMetadata {
        let mut wanted = updates::with_distinct_schemas(version.metadata);
        let properties = [
            ("write.metadata.path", format!("{}/{SERVER_DIRECTORY}", version.directory_uri)),
            (
                "write.metadata.delete-after-commit.enabled",
                self.previous_version_count.is_some().to_string(),
            ),
            (
                "write.metadata.previous-versions-max",
                self.previous_version_count.unwrap_or(100).max(1).to_string(),
            ),
        ];
        for (key, value) in properties {
            wanted.properties.entry(key.into()).or_insert(value);
        }
        wanted
    }

    /// Says no if another job has been faster.
    fn register(
        &self,
        session: &mut Session,
        version: &IcebergVersion,
        wanted: &TableMetadata,
    ) -> Result<bool> {
        let uuid = session.http.context.ids().new_uuid();
        let path = format!("{SERVER_DIRECTORY}/00000-{uuid}.metadata.json");
        version.directory.write(&path, json!(wanted).to_string())?;
        // A user may lack the right to create a namespace that exists, so this answer does not count.
        session.send(Method::POST, &["namespaces"], Some(json!({"namespace": [self.database]})))?;
        let body = json!({"name": self.table, "metadata-location": format!("{}/{path}", version.directory_uri)});
        let answer =
            session.send(Method::POST, &["namespaces", &self.database, "register"], Some(body))?;
        if (400..500).contains(&answer.status) && !answer.is_repeated {
            version.directory.discard(&path);
        }
        if answer.status == CONFLICT {
            return Ok(false);
        }
        session.http.check(&answer).map(|()| true)
    }

    /// Says no if another job has been faster.
    fn attempt(
        &self,
        session: &mut Session,
        version: &IcebergVersion,
        wanted: &TableMetadata,
    ) -> Result<bool> {
        let Some(served) = self.load(session)? else {
            return self.register(session, version, wanted);
        };
        if !is_kept_in(&served, version.directory_uri) {
            return Err(name_taken(&self.database, &self.table));
        }
        let Some(updates) = updates::between(&served, wanted) else {
            // The server is rightly ahead if another job has stored a newer version meanwhile.
            let newer =
                served.current_snapshot_id.filter(|id| Some(*id) > wanted.current_snapshot_id);
            if newer.is_some() && (version.is_superseded)()? {
                return Ok(true);
            }
            self.drop_entry(session)?;
            return self.register(session, version, wanted);
        };
        if updates.is_empty() {
            return Ok(true);
        }
        let requirements = json!([
            {"type": "assert-table-uuid", "uuid": served.table_uuid},
            {"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": served.current_snapshot_id},
            {"type": "assert-current-schema-id", "current-schema-id": served.current_schema_id},
        ]);
        let body = json!({"requirements": requirements, "updates": updates});
        let answer = session.send(Method::POST, &self.path(), Some(body))?;
        if [CONFLICT, NOT_FOUND].contains(&answer.status) {
            return Ok(false);
        }
        session.http.check(&answer).map(|()| true)
    }
}

impl IcebergCatalog for RestEntry {
    fn publish(&self, version: &IcebergVersion) -> Result<()> {
        let session = &mut self.session.lock();
        let wanted = self.wanted(version);
        for _ in 0..MAX_ATTEMPT_COUNT {
            if self.attempt(session, version, &wanted)? {
                return Ok(());
            }
        }
        Err(Error::conflict("other jobs kept changing the table in the Iceberg catalog"))
    }

    fn served_number(&self, directory_uri: &str, _: &str) -> Result<Option<i64>> {
        match self.load(&mut self.session.lock())? {
            Some(served) if is_kept_in(&served, directory_uri) => Ok(served.current_snapshot_id),
            Some(_) => Err(name_taken(&self.database, &self.table)),
            None => Ok(None),
        }
    }

    fn withdraw(&self, directory_uri: &str) -> Result<()> {
        let session = &mut self.session.lock();
        match self.load(session)? {
            Some(served) if is_kept_in(&served, directory_uri) => self.drop_entry(session),
            _ => Ok(()),
        }
    }
}
