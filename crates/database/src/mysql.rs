//! One connection to MySQL or MariaDB.

use std::time::Duration;

use alluvium_core::{Error, Result};
use mysql::prelude::{FromRow, Queryable};
use mysql::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts};

use crate::{DatabaseAddress, TlsMode, connection_lost};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// With a long `net_write_timeout`, the server waits while the tables wait for their store.
const SETTINGS: &str = "SET SESSION sql_mode = '', time_zone = '+00:00', autocommit = 1, \
    net_write_timeout = 604800, wait_timeout = 604800, sql_select_limit = 18446744073709551615, \
    sql_big_selects = 1";

/// It has an empty `sql_mode`, and is in UTC.
#[derive(Debug)]
pub struct Connection {
    /// For the log, and for prepared statements.
    pub inner: Conn,
    /// Otherwise it is MySQL.
    pub is_mariadb: bool,
}

impl Connection {
    /// `patience` is how long the server may be silent while an answer is due.
    pub fn open(address: &DatabaseAddress, patience: Option<Duration>) -> Result<Self> {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some(&address.host))
            .tcp_port(address.port)
            .user(Some(&address.user))
            .pass(address.password.as_ref())
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .tcp_connect_timeout(Some(CONNECT_TIMEOUT))
            .tcp_keepalive_time_ms(Some(30_000))
            .read_timeout(patience)
            .write_timeout(Some(CONNECT_TIMEOUT));
        let inner = match Conn::new(options.clone().ssl_opts(tls(address)?)) {
            Err(mysql::Error::DriverError(DriverError::TlsNotSupported))
                if address.tls() == TlsMode::Prefer =>
            {
                Conn::new(options)
            }
            other => other,
        };
        let mut own = Self {
            inner: inner.map_err(|error| failed(error).context(address))?,
            is_mariadb: false,
        };
        own.is_mariadb = own.variable("version")?.contains("MariaDB");
        let limit = if own.is_mariadb { "max_statement_time" } else { "max_execution_time" };
        own.run(&format!("{SETTINGS}, {limit} = 0"))?;
        own.run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        Ok(own)
    }

    /// Runs a statement whose rows are of no interest.
    pub fn run(&mut self, sql: &str) -> Result<()> {
        self.inner.query_drop(sql).map_err(failed)
    }

    /// The rows of a query, each as a tuple or a struct.
    pub fn select<T: FromRow>(&mut self, sql: &str) -> Result<Vec<T>> {
        let rows = self.inner.query_opt(sql).map_err(failed)?;
        let unreadable =
            |_| Error::unsupported("the server's catalog has another form than MySQL's");
        rows.into_iter().map(|row| row.map_err(unreadable)).collect()
    }

    /// For `SHOW`, whose columns differ between servers. A null is empty.
    pub fn texts(&mut self, sql: &str) -> Result<Vec<Vec<String>>> {
        let text = |value| match value {
            mysql::Value::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            _ => String::new(),
        };
        let rows = self.select::<mysql::Row>(sql)?;
        Ok(rows.into_iter().map(|row| row.unwrap().into_iter().map(text).collect()).collect())
    }

    /// A global variable's value.
    pub fn variable(&mut self, name: &str) -> Result<String> {
        Ok(self.texts(&format!("SELECT @@global.{name}"))?.concat().concat())
    }
}

fn tls(address: &DatabaseAddress) -> Result<Option<SslOpts>> {
    let mode = address.tls();
    if mode == TlsMode::VerifyCa && address.root_certificate.is_none() {
        return Err(Error::invalid_argument("sslmode=verify-ca needs sslrootcert"));
    }
    for path in [&address.root_certificate, &address.client_certificate, &address.client_key]
        .into_iter()
        .flatten()
    {
        std::fs::File::open(path)
            .map_err(|error| Error::invalid_argument(error).context(path.display()))?;
    }
    let identity = address.client_certificate.clone().zip(address.client_key.clone());
    let options = SslOpts::default()
        .with_root_cert_path(address.root_certificate.clone())
        .with_client_identity(
            identity.map(|(certificate, key)| ClientIdentity::new(certificate, key)),
        )
        .with_danger_accept_invalid_certs(mode < TlsMode::VerifyCa)
        .with_danger_skip_domain_validation(mode < TlsMode::VerifyFull);
    Ok((mode != TlsMode::Disable).then_some(options))
}

/// Says whether a new connection may mend a failure, or else what would.
pub fn failed(error: mysql::Error) -> Error {
    use mysql::Error::{CodecError, DriverError as Driver, IoError, MySqlError, TlsError};
    use mysql_common::proto::codec::error::PacketCodecError;
    let of_tls = |cause: &dyn std::fmt::Display| {
        Error::unsupported(format!(
            "TLS has failed: {cause}; name the authority of the server's certificate with \
             ?sslrootcert=FILE, and the server as that certificate does"
        ))
    };
    match error {
        MySqlError(error) => match error.code {
            1045 => Error::invalid_argument(
                error.message + "; put the password in MYSQL_PWD or ~/.my.cnf",
            ),
            // A full server, a shutdown, a lock, a deadlock, a killed query, or a changed table.
            1040
            | 1053
            | 1077..=1080
            | 1152..=1161
            | 1203
            | 1205
            | 1213
            | 1226
            | 1236
            | 1317
            | 1412
            | 1927
            | 4031
            | 4052 => connection_lost(error.message),
            _ => Error::unsupported(error.message),
        },
        IoError(error) | CodecError(PacketCodecError::Io(error)) => {
            match error.downcast::<rustls::Error>() {
                Ok(cause) => of_tls(&cause),
                Err(error) => connection_lost(error),
            }
        }
        TlsError(cause) => of_tls(&cause),
        Driver(DriverError::TlsNotSupported) => {
            Error::unsupported("the server has no TLS, which sslmode requires")
        }
        Driver(
            error @ (DriverError::UnknownAuthPlugin(_) | DriverError::CleartextPluginDisabled),
        ) => Error::unsupported(format!(
            "{error}; give the user caching_sha2_password or mysql_native_password"
        )),
        Driver(error) => connection_lost(error),
        other => connection_lost(other),
    }
}

/// Text as SQL. Connections have an empty `sql_mode`, so a backslash escapes.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// A name as SQL.
pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
