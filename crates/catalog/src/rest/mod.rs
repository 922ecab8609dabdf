//! Paimon's REST catalog. Its server chooses the directories, writes the schemas and takes the commits.
//! An external table is only listed there, and takes its commits as in a plain warehouse.

mod auth;
mod changes;
mod http;
pub(crate) mod iceberg;
mod log;
mod views;

use std::collections::HashMap;
use std::sync::Arc;

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, ErrorKind, Result, TableDefinition, TableSchema};
use alluvium_format::SchemaStore;
use alluvium_io::{Context, Storage, TokenSource, is_storage_option, unless};
use alluvium_meta::{
    CatalogMark, FileLog, Metastore, Placement, SnapshotLog, TableEntry, TableId, ViewStore,
};
use auth::Auth;
use http::{Http, Request};
use indexmap::IndexMap;
use log::RestLog;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::options::Options;
use crate::tables::{
    Stores, check_no_tables, empty_database, leave_mark, names_of, with_default_database,
};

struct Rest {
    http: Arc<Http>,
    /// The path that all but the first request start with.
    root: Vec<String>,
    /// The client's, between the server's defaults and its overrides.
    options: Arc<OptionMap>,
    stores: Stores,
    /// By the id and the directory of a table, its storage with its token.
    with_tokens: Mutex<HashMap<(Option<String>, String), Storage>>,
    /// The server has no directory for what belongs to no table, so an empty table lends its own.
    jobs_table: TableId,
}

#[derive(Deserialize)]
struct Config {
    defaults: Option<IndexMap<String, Option<String>>>,
    overrides: Option<IndexMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TableFacts {
    id: Option<String>,
    path: String,
    #[serde(default)]
    is_external: bool,
    schema_id: i64,
    schema: Value,
}

#[derive(Debug)]
struct DataTokens {
    http: Arc<Http>,
    path: Vec<String>,
    options: Secret<Arc<OptionMap>>,
}

struct Secret<T>(T);

pub(crate) fn open(context: &Context, mut options: Options) -> Result<Arc<dyn Metastore>> {
    let uri = options.require("uri")?;
    let mut http = Http::new(context, &uri, Auth::read(&mut options, &uri)?)?;
    let jobs_table =
        TableId::parse(options.take("alluvium.jobs-table").as_deref().unwrap_or("alluvium_jobs"))?;
    let mut own = options.storage.clone();
    own.extend(
        options
            .take_under("header.")
            .into_iter()
            .map(|(name, value)| (format!("header.{name}"), value)),
    );
    own.extend(
        options
            .flag("data-token.enabled")?
            .map(|flag| ("data-token.enabled".into(), flag.to_string())),
    );
    own.extend(options.take("dlf.oss-endpoint").map(|value| ("dlf.oss-endpoint".into(), value)));
    // The server keeps the commits apart.
    options.flag("lock.enabled")?;
    options.refuse_rest()?;

    http.headers = headers_of(&own);
    let mut request = Request::new(Method::GET, vec!["v1".into(), "config".into()]);
    request.query.extend(options.warehouse().ok().map(|name| ("warehouse", name)));
    let config: Config = http.read(&http.send(&request)?).map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            error.followed_by("; check 'uri', and that the warehouse is a name that it knows")
        }
        _ => error,
    })?;
    let mut merged = config.defaults.unwrap_or_default();
    merged.extend(own.into_iter().map(|(key, value)| (key, Some(value))));
    merged.extend(config.overrides.unwrap_or_default());
    let merged =
        OptionMap::from_iter(merged.into_iter().filter_map(|(key, value)| Some((key, value?))));
    http.headers = headers_of(&merged);
    Ok(Arc::new(Rest {
        http: http.into(),
        root: ["v1".to_owned()].into_iter().chain(merged.get("prefix").cloned()).collect(),
        stores: Stores::new(context, storage_options(&merged)),
        options: merged.into(),
        with_tokens: Mutex::default(),
        jobs_table,
    }))
}

fn headers_of(options: &OptionMap) -> auth::Headers {
    let header = |(key, value): (&String, &String)| {
        Some((key.strip_prefix("header.")?.to_lowercase(), value.clone()))
    };
    options.iter().filter_map(header).collect()
}

fn storage_options(options: &OptionMap) -> OptionMap {
    let mut own = options.clone();
    own.retain(|key, _| is_storage_option(key));
    own
}

fn identifier(id: &TableId) -> Result<Value> {
    names_of(id).map(|(database, table)| json!({"database": database, "object": table}))
}

impl Rest {
    fn path(&self, segments: &[&str]) -> Vec<String> {
        self.root.iter().cloned().chain(segments.iter().map(|own| (*own).to_owned())).collect()
    }

    fn table_path(&self, id: &TableId) -> Result<Vec<String>> {
        names_of(id).map(|(database, table)| self.path(&["databases", database, "tables", table]))
    }

    /// Says no for this status.
    fn send_unless(&self, status: u16, request: &Request) -> Result<bool> {
        let answer = self.http.send(request)?;
        if answer.status == status { Ok(false) } else { self.http.check(&answer).map(|()| true) }
    }

    /// All pages of a list of names. There are none in a database that does not exist.
    fn list(&self, path: Vec<String>) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Page {
            #[serde(alias = "databases", alias = "tables", alias = "views")]
            names: Option<Vec<String>>,
            next_page_token: Option<String>,
        }
        let mut request = Request::new(Method::GET, path);
        let mut all = Vec::new();
        loop {
            let answer = self.http.send(&request)?;
            if answer.status == 404 && answer.refusal().resource_type.as_deref() == Some("DATABASE")
            {
                return Ok(all);
            }
            let Page { names, next_page_token } = self.http.read(&answer)?;
            let names = names.unwrap_or_default();
            let token = next_page_token.filter(|own| !own.is_empty() && !names.is_empty());
            all.extend(names);
            let Some(token) = token else { return Ok(all) };
            if request.query.insert("pageToken", token.clone()) == Some(token) {
                return Err(Error::unsupported("the catalog sends the same page again and again"));
            }
        }
    }

    fn facts(&self, id: &TableId) -> Result<Option<TableFacts>> {
        let answer = self.http.send(&Request::new(Method::GET, self.table_path(id)?))?;
        if answer.status == 404 { Ok(None) } else { self.http.read(&answer).map(Some) }
    }

    fn storage(&self, id: &TableId, facts: &TableFacts) -> Result<Storage> {
        let uses_tokens = self
            .options
            .get("data-token.enabled")
            .is_some_and(|own| own.eq_ignore_ascii_case("true"));
        if !uses_tokens || facts.is_external {
            return self.stores.open(&facts.path);
        }
        let key = (facts.id.clone(), format!("{id} {}", facts.path));
        if let Some(known) = self.with_tokens.lock().get(&key) {
            return Ok(known.clone());
        }
        let path = [self.table_path(id)?, vec!["token".into()]].concat();
        let tokens =
            DataTokens { http: self.http.clone(), path, options: Secret(self.options.clone()) };
        let storage = Storage::open_with_tokens(self.context(), &facts.path, Arc::new(tokens))?;
        Ok(self.with_tokens.lock().entry(key).or_insert(storage).clone())
    }

    /// Says whether the name was free.
    fn create(&self, id: &TableId, schema: &TableSchema) -> Result<bool> {
        let (database, _) = names_of(id)?;
        let TableSchema { fields, partition_keys, primary_keys, options, comment, .. } = schema;
        let schema = json!({
            "fields": fields, "partitionKeys": partition_keys, "primaryKeys": primary_keys, "options": options,
            "comment": comment,
        });
        let body = json!({"identifier": identifier(id)?, "schema": schema});
        let request = Request::post(self.path(&["databases", database, "tables"]), &body);
        // A user who may make tables need not have the right to make databases.
        match self.send_unless(409, &request) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.create_database(database)?;
                self.send_unless(409, &request)
            }
            outcome => outcome,
        }
    }
}

impl Metastore for Rest {
    fn context(&self) -> &Context {
        &self.http.context
    }

    fn location(&self) -> &str {
        &self.http.uri
    }

    fn job_root(&self) -> Result<Storage> {
        if let Some(root) = self.existing_job_root()? {
            return Ok(root);
        }
        let definition = TableDefinition::from_columns([("unused", "INT")])?
            .comment("Alluvium keeps the positions of its jobs in this table's directory");
        self.create(&self.jobs_table, &definition.into_schema(0)?).map_err(|error| {
            error
                .context(format!("table {}, which is to hold the job's journal", self.jobs_table))
                .followed_by("; the catalog option 'alluvium.jobs-table' names another")
        })?;
        self.existing_job_root()?
            .ok_or_else(|| Error::conflict(format!("table {} is gone again", self.jobs_table)))
    }

    fn existing_job_root(&self) -> Result<Option<Storage>> {
        Ok(self.locate(&self.jobs_table)?.map(|own| own.storage))
    }

    fn table_defaults(&self) -> OptionMap {
        crate::table_defaults(&self.options)
    }

    fn view_store(&self) -> Option<&dyn ViewStore> {
        Some(self)
    }

    fn databases(&self) -> Result<Vec<String>> {
        self.list(self.path(&["databases"])).map(with_default_database)
    }

    fn create_database(&self, name: &str) -> Result<()> {
        self.send_unless(
            409,
            &Request::post(self.path(&["databases"]), &json!({"name": name, "options": {}})),
        )
        .map(drop)
    }

    fn drop_database(&self, name: &str, cascade: bool) -> Result<()> {
        if !cascade {
            check_no_tables(name, &self.views(name)?)?;
        }
        empty_database(self, name, cascade)?;
        self.send_unless(404, &Request::new(Method::DELETE, self.path(&["databases", name])))
            .map(drop)
    }

    fn tables(&self, database: &str) -> Result<Vec<String>> {
        let mut names = self.list(self.path(&["databases", database, "tables"]))?;
        names.sort();
        Ok(names)
    }

    fn has_fixed_locations(&self) -> bool {
        false
    }

    fn locate(&self, id: &TableId) -> Result<Option<TableEntry>> {
        let Some(facts) = self.facts(id)? else { return Ok(None) };
        let mut storage = self.storage(id, &facts)?;
        let snapshots: Arc<dyn SnapshotLog> = if facts.is_external {
            Arc::new(FileLog::new(storage.clone()))
        } else {
            storage = storage.under_server();
            Arc::new(RestLog::new(
                self.http.clone(),
                self.table_path(id)?,
                facts.id,
                storage.clone(),
            ))
        };
        Ok(Some(TableEntry {
            id: id.clone(),
            storage,
            snapshots,
            hooks: Vec::new(),
            is_by_path: false,
        }))
    }

    fn place(&self, id: &TableId, schema: &TableSchema) -> Result<Placement> {
        Ok(if self.create(id, schema)? { Placement::Created } else { Placement::Taken })
    }

    fn has_table(&self, _: &TableEntry) -> Result<bool> {
        Ok(true)
    }

    fn latest_schema(&self, table: &TableEntry) -> Result<Option<Arc<TableSchema>>> {
        let Some(facts) = self.facts(&table.id)? else { return Ok(None) };
        // The server may add these to what the files say.
        for (key, usual) in [("type", "table"), ("query-auth.enabled", "false")] {
            if facts.schema["options"][key]
                .as_str()
                .is_some_and(|own| !own.eq_ignore_ascii_case(usual))
            {
                return Err(Error::unsupported(format!(
                    "table {}: option '{key}' can only be '{usual}'",
                    table.id
                )));
            }
        }
        let schema = table.stored_schema()?.filter(|own| own.id >= facts.schema_id);
        let schema = schema.ok_or_else(|| table.lost_schema(facts.schema_id))?;
        if !facts.is_external {
            leave_mark(
                &CatalogMark::new("rest", &self.http.uri, table.id.to_string()),
                &table.storage,
            )?;
        }
        Ok(Some(schema))
    }

    fn create_table(&self, _: &TableEntry, _: &TableSchema) -> Result<bool> {
        Err(Error::internal("a REST catalog plans no table"))
    }

    /// The server applies the changes to whatever schema it has by then, so the result is checked.
    fn alter_table(&self, table: &TableEntry, schema: &TableSchema) -> Result<bool> {
        let Some(old) = self.latest_schema(table)?.filter(|own| own.id + 1 == schema.id) else {
            return Ok(false);
        };
        let body = json!({"changes": changes::between(&old, schema)?});
        let answer = self.http.send(&Request::post(self.table_path(&table.id)?, &body));
        let sent = answer.and_then(|own| self.http.check(&own));
        let stored =
            unless(ErrorKind::NotFound, SchemaStore::new(table.storage.clone()).read(schema.id))?;
        let is_as_meant = |own: TableSchema| {
            let has_option = |key: &String| own.options.get(key) == schema.options.get(key);
            own.fields == schema.fields
                && old.options.keys().chain(schema.options.keys()).all(has_option)
        };
        if stored.is_some_and(is_as_meant) { Ok(true) } else { sent.map(|()| false) }
    }

    fn rename_table(&self, id: &TableId, new_id: &TableId) -> Result<()> {
        let body = json!({"source": identifier(id)?, "destination": identifier(new_id)?});
        self.http.check(&self.http.send(&Request::post(self.path(&["tables", "rename"]), &body))?)
    }

    fn drop_table(&self, id: &TableId) -> Result<()> {
        self.send_unless(404, &Request::new(Method::DELETE, self.table_path(id)?)).map(drop)
    }
}

impl TokenSource for DataTokens {
    fn token(&self) -> Result<(OptionMap, i64)> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Token {
            token: OptionMap,
            expires_at_millis: i64,
        }
        let answer = self.http.send(&Request::new(Method::GET, self.path.clone()))?;
        let Token { token, expires_at_millis } = self.http.read(&answer)?;
        let mut options = OptionMap::clone(&self.options.0);
        options.extend(token);
        options.extend(
            self.options
                .0
                .get("dlf.oss-endpoint")
                .map(|own| ("fs.oss.endpoint".into(), own.clone())),
        );
        Ok((storage_options(&options), expires_at_millis))
    }
}

impl std::fmt::Debug for Rest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.http.fmt(f)
    }
}

impl<T> std::fmt::Debug for Secret<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("…")
    }
}
