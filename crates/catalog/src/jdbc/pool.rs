//! Connections to the catalog's database, behind what its two kinds have in common.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use alluvium_core::{Cancellation, Error, Result};
use alluvium_database::{DatabaseAddress, Engine, mysql, postgres};
use alluvium_io::Context;
use parking_lot::Mutex;

use crate::options::Options;
use crate::registry::with_retries;

const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug)]
pub(super) struct Pool {
    pub context: Context,
    pub address: DatabaseAddress,
    /// PostgreSQL's `currentSchema`.
    search_path: Option<String>,
    has_answered: AtomicBool,
    idle: Mutex<Vec<Connection>>,
}

#[derive(Debug)]
pub(super) enum Connection {
    Postgres(postgres::Connection),
    Mysql(mysql::Connection),
}

impl Pool {
    pub(super) fn new(context: &Context, options: &mut Options) -> Result<Self> {
        let malformed = || {
            Error::invalid_argument(
                "a JDBC catalog's 'uri' is jdbc:postgresql://HOST:PORT/DATABASE or \
                 jdbc:mysql://HOST:PORT/DATABASE, and its login is in 'jdbc.user' and 'jdbc.password'",
            )
        };
        let uri = options.require("uri")?;
        let mut url =
            url::Url::parse(uri.strip_prefix("jdbc:").unwrap_or(&uri)).map_err(|_| malformed())?;
        let mut properties = options.take_under("jdbc.");
        properties.extend(url.query_pairs().into_owned());
        // Other drivers take their password there, and the database's name is printed.
        if url.path().contains([';', '=']) {
            return Err(malformed());
        }
        url.set_query(None);
        url.set_username("anyone").map_err(|()| malformed())?;
        let mut address: DatabaseAddress = url.as_str().parse().map_err(|_| malformed())?;
        address.user = properties
            .shift_remove("user")
            .filter(|_| address.database.is_some())
            .ok_or_else(malformed)?;
        let search_path = properties.shift_remove("currentSchema");
        for (key, value) in &properties {
            address.set(key, value)?;
        }
        Ok(Self {
            context: context.clone(),
            address: address.with_environment()?,
            search_path,
            has_answered: false.into(),
            idle: Mutex::default(),
        })
    }

    pub(super) fn literal(&self, text: &str) -> String {
        match self.address.engine {
            Engine::Postgres => postgres::literal(text),
            Engine::Mysql => mysql::literal(text),
        }
    }

    /// An INSERT that passes over the rows whose keys are taken. `rows` is as after INTO.
    pub(super) fn insertion(&self, rows: &str) -> String {
        match self.address.engine {
            Engine::Postgres => format!("INSERT INTO {rows} ON CONFLICT DO NOTHING"),
            Engine::Mysql => format!("INSERT IGNORE INTO {rows}"),
        }
    }

    pub(super) fn query(&self, sql: &str) -> Result<Vec<Vec<String>>> {
        let (connection, rows) = self.lend(|own| own.query(sql))?;
        self.take_back(connection);
        Ok(rows)
    }

    /// Runs the statements in one transaction, and perhaps twice.
    pub(super) fn change(&self, statements: &[String]) -> Result<()> {
        let all =
            ["BEGIN"].into_iter().chain(statements.iter().map(String::as_str)).chain(["COMMIT"]);
        let (connection, ()) =
            self.lend(|own| all.clone().try_for_each(|sql| own.query(sql).map(drop)))?;
        self.take_back(connection);
        Ok(())
    }

    /// Does the work on a connection, or on another if that is lost.
    pub(super) fn lend<T>(
        &self,
        mut work: impl FnMut(&mut Connection) -> Result<T>,
    ) -> Result<(Connection, T)> {
        let outcome = with_retries(&self.context, self.has_answered.load(Relaxed), || {
            let idle = self.idle.lock().pop();
            let mut connection = idle.map_or_else(|| self.connect(), Ok)?;
            work(&mut connection).map(|result| (connection, result))
        });
        outcome.map_err(|error| error.context(format!("the catalog at {}", self.address)))
    }

    pub(super) fn take_back(&self, connection: Connection) {
        self.idle.lock().push(connection);
    }

    fn connect(&self) -> Result<Connection> {
        let connection = match self.address.engine {
            Engine::Postgres => {
                let mut own =
                    postgres::Connection::open(&self.address, false, &Cancellation::default())?;
                own.patience = PATIENCE;
                own.query("RESET search_path; RESET TimeZone")?;
                if let Some(path) = &self.search_path {
                    own.query(&format!(
                        "SELECT set_config('search_path', {}, false)",
                        self.literal(path)
                    ))?;
                }
                Connection::Postgres(own)
            }
            Engine::Mysql => {
                let mut own = mysql::Connection::open(&self.address, Some(PATIENCE))?;
                let database = self.address.database.as_deref().unwrap_or_default();
                own.run(&format!("USE {}", mysql::identifier(database)))?;
                Connection::Mysql(own)
            }
        };
        self.has_answered.store(true, Relaxed);
        Ok(connection)
    }
}

impl Connection {
    /// A null is empty.
    pub(super) fn query(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        match self {
            Self::Postgres(own) => {
                let texts =
                    |row: postgres::Row| row.into_iter().map(Option::unwrap_or_default).collect();
                Ok(own.query(sql)?.into_iter().map(texts).collect())
            }
            Self::Mysql(own) => own.texts(sql),
        }
    }
}
