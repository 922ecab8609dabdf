//! A database's URL, with what the environment adds to it.

use std::fmt::{self, Debug, Display};
use std::path::PathBuf;
use std::str::FromStr;

use alluvium_core::{Error, Result, excerpt};
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use url::Url;

use super::passwords;

/// These steer a JDBC driver, and change no value here.
const IGNORED_PARAMETERS: &str = "allowPublicKeyRetrieval serverTimezone connectionTimeZone characterEncoding \
    characterSetResults useUnicode autoReconnect autoReconnectForPools failOverReadOnly maxReconnects \
    connectTimeout socketTimeout loginTimeout tcpKeepAlive useCursorFetch defaultFetchSize defaultRowFetchSize \
    useCompression useServerPrepStmts cachePrepStmts rewriteBatchedStatements allowMultiQueries \
    useInformationSchema nullCatalogMeansCurrent nullDatabaseMeansCurrent useLegacyDatetimeCode ApplicationName";

/// As in `postgres://app@db:5432/shop?sslmode=verify-full`. It is printed and stored without its
/// password.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseAddress {
    /// Which kind of server it is.
    pub engine: Engine,
    /// A name, or an IP address without brackets.
    pub host: String,
    /// The engine's usual one, unless the address has another.
    pub port: u16,
    /// Who logs in.
    pub user: String,
    /// It is never printed or stored.
    #[serde(skip)]
    pub password: Option<String>,
    /// Without one, MySQL's tables may be in any.
    pub database: Option<String>,
    /// As it is given. [`Self::tls`] has the one that applies.
    pub tls_mode: Option<TlsMode>,
    /// A PEM file of the authorities to trust.
    pub root_certificate: Option<PathBuf>,
    /// A PEM file.
    pub client_certificate: Option<PathBuf>,
    /// A PEM file.
    pub client_key: Option<PathBuf>,
    /// It has `sslrootcert=system`.
    #[serde(default)]
    trusts_system: bool,
    /// What JDBC's `tinyInt1isBit` says.
    #[serde(skip)]
    pub has_boolean_tinyints: Option<bool>,
    /// It has JDBC's `zeroDateTimeBehavior=convertToNull`.
    #[serde(skip)]
    pub nulls_zero_dates: bool,
}

/// A kind of database server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Engine {
    /// PostgreSQL.
    Postgres,
    /// MariaDB too.
    Mysql,
}

/// How much a connection demands of TLS, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TlsMode {
    /// No TLS.
    Disable,
    /// TLS if the server has it.
    Prefer,
    /// TLS, with any certificate.
    Require,
    /// The certificate is of a trusted authority.
    VerifyCa,
    /// It also names the host.
    VerifyFull,
}

impl Engine {
    fn of_url(text: &str) -> Option<Self> {
        match &*text.split_once("://")?.0.to_ascii_lowercase() {
            "postgres" | "postgresql" => Some(Self::Postgres),
            "mysql" | "mariadb" => Some(Self::Mysql),
            _ => None,
        }
    }

    /// The scheme of its addresses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
        }
    }
}

impl DatabaseAddress {
    /// Whether the text is meant as a database's address, even if it has a fault.
    pub fn is_meant(text: &str) -> bool {
        Engine::of_url(text).is_some()
    }

    /// An address without a password, a database or parameters.
    pub fn new(engine: Engine, host: String, port: Option<u16>, user: String) -> Self {
        Self {
            engine,
            host,
            port: port.unwrap_or(if engine == Engine::Postgres { 5432 } else { 3306 }),
            user,
            password: None,
            database: None,
            tls_mode: None,
            root_certificate: None,
            client_certificate: None,
            client_key: None,
            trusts_system: false,
            has_boolean_tinyints: None,
            nulls_zero_dates: false,
        }
    }

    /// Takes a parameter by its name in libpq, in MySQL's client, or in either's JDBC driver.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let path = || std::path::absolute(value).map(Some).map_err(Error::invalid_argument);
        let flag = || match &*value.to_ascii_lowercase() {
            "true" | "yes" => Ok(true),
            "false" | "no" => Ok(false),
            _ => Err(Error::invalid_argument(format!("{key} is true or false"))),
        };
        let plain = |text: &str| text.to_ascii_lowercase().replace(['-', '_'], "");
        let is_mysql = self.engine == Engine::Mysql;
        match &*plain(key) {
            "sslmode" => self.tls_mode = Some(value.parse()?),
            "usessl" | "ssl" if !flag()? => self.tls_mode = Some(TlsMode::Disable),
            "requiressl" | "verifyservercertificate" if !flag()? => {}
            "usessl" | "requiressl" => self.tls_mode = self.tls_mode.max(Some(TlsMode::Require)),
            "verifyservercertificate" => self.tls_mode = self.tls_mode.max(Some(TlsMode::VerifyCa)),
            "sslrootcert" if value == "system" => self.trusts_system = true,
            "sslrootcert" | "sslca" => self.root_certificate = path()?,
            "sslcert" => self.client_certificate = path()?,
            "sslkey" => self.client_key = path()?,
            "password" => self.password = Some(value.to_owned()),
            "tinyint1isbit" if is_mysql => self.has_boolean_tinyints = Some(flag()?),
            "zerodatetimebehavior" if is_mysql => match &*plain(value) {
                "converttonull" => self.nulls_zero_dates = true,
                "exception" => self.nulls_zero_dates = false,
                _ => {
                    return Err(Error::invalid_argument(format!(
                        "{key} is CONVERT_TO_NULL or EXCEPTION"
                    )));
                }
            },
            name if IGNORED_PARAMETERS.split(' ').any(|own| own.eq_ignore_ascii_case(name)) => {}
            _ => {
                return Err(Error::invalid_argument(format!(
                    "the parameter {} is not supported; use sslmode, sslrootcert, sslcert or sslkey",
                    excerpt(key)
                )));
            }
        }
        Ok(())
    }

    /// Adds what the database's own client would take from variables and files.
    pub fn with_environment(mut self) -> Result<Self> {
        let variables = [
            ("PGSSLMODE", "sslmode", self.tls_mode.is_some()),
            ("PGSSLROOTCERT", "sslrootcert", self.root_certificate.is_some() || self.trusts_system),
            ("PGSSLCERT", "sslcert", self.client_certificate.is_some()),
            ("PGSSLKEY", "sslkey", self.client_key.is_some()),
        ];
        for (name, key, is_given) in variables {
            let is_used = self.engine == Engine::Postgres && !is_given;
            if let Some(value) = std::env::var(name).ok().filter(|own| is_used && !own.is_empty()) {
                self.set(key, &value).map_err(|error| error.context(name))?;
            }
        }
        if self.client_certificate.is_some() != self.client_key.is_some() {
            return Err(Error::invalid_argument("sslcert and sslkey are needed together"));
        }
        if self.trusts_system && self.tls_mode == Some(TlsMode::Disable) {
            return Err(Error::invalid_argument(
                "sslrootcert=system needs TLS, which sslmode disables",
            ));
        }
        if self.password.is_none() {
            self.password = passwords::find(&self)?;
        }
        Ok(self)
    }

    /// Whoever names an authority wants the server checked against it.
    pub fn tls(&self) -> TlsMode {
        match (self.tls_mode, &self.root_certificate) {
            // Anybody can get a certificate from a public authority, so only its name would tell.
            _ if self.trusts_system => TlsMode::VerifyFull,
            (None, None) => TlsMode::Prefer,
            (None | Some(TlsMode::Prefer | TlsMode::Require), Some(_)) => TlsMode::VerifyCa,
            (Some(mode), _) => mode,
        }
    }
}

/// No error shows the text, which may have a password.
impl FromStr for DatabaseAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid_argument(
                "a database's address is postgres://USER@HOST:PORT/DATABASE or \
                 mysql://USER@HOST:PORT/DATABASE; write a character such as @, / or # in it as %40, %2F or %23",
            )
        };
        let decoded = |part: &str| {
            percent_decode_str(part).decode_utf8().map(String::from).map_err(|_| malformed())
        };
        let engine = Engine::of_url(text).ok_or_else(malformed)?;
        let url = Url::parse(text).map_err(|_| malformed())?;
        let host = url.host_str().ok_or_else(malformed)?.trim_matches(['[', ']']);
        let database = url.path().trim_matches('/');
        let lacks_database = database.is_empty() && engine == Engine::Postgres;
        // A password with an unescaped / or ? would pass for a port and a path.
        let is_split = database.contains(['/', '@']) || url.fragment().is_some();
        if url.username().is_empty() || lacks_database || is_split {
            return Err(malformed());
        }
        let mut address = Self::new(engine, host.to_owned(), url.port(), decoded(url.username())?);
        address.password = url.password().map(decoded).transpose()?;
        address.database = Some(decoded(database)?).filter(|name| !name.is_empty());
        for (key, value) in url.query_pairs() {
            address.set(&key, &value)?;
        }
        Ok(address)
    }
}

impl FromStr for TlsMode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match &*text.to_ascii_lowercase().replace('_', "-") {
            "disable" | "disabled" => Ok(Self::Disable),
            "prefer" | "preferred" => Ok(Self::Prefer),
            "require" | "required" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" | "verify-identity" => Ok(Self::VerifyFull),
            _ => Err(Error::invalid_argument(
                "sslmode is disable, prefer, require, verify-ca or verify-full",
            )),
        }
    }
}

impl Display for DatabaseAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { engine, host, port, user, database, .. } = self;
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let database = database.as_deref().unwrap_or_default();
        write!(f, "{}://{user}@{host}:{port}/{database}", engine.name())
    }
}

impl Debug for DatabaseAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_authorities_of_the_system_are_checked_with_the_name_in_any_mode() {
        let address = |query| format!("mysql://a:b@db?{query}").parse::<DatabaseAddress>().unwrap();
        for query in ["sslmode=require&sslrootcert=system", "sslrootcert=system&sslmode=prefer"] {
            assert_eq!(address(query).tls(), TlsMode::VerifyFull);
        }
        assert!(address("sslrootcert=system&sslmode=disable").with_environment().is_err());
    }

    #[test]
    fn no_form_of_an_address_or_of_its_fault_has_the_password() {
        let address: DatabaseAddress = "postgresql://app:s3%2Fcret@[::1]/shop".parse().unwrap();
        assert_eq!(address.password.as_deref(), Some("s3/cret"));
        assert_eq!(format!("{address:?}"), "postgres://app@[::1]:5432/shop");
        assert!(!serde_json::json!(address).to_string().contains("cret"));
        for text in ["mysql://app:12/cret@db/shop", "mysql://a:s#cret@db", "mysql://a:1?cret@db"] {
            let error = text.parse::<DatabaseAddress>().unwrap_err().to_string();
            assert!(!error.contains("cret"), "{error}");
        }
    }
}
