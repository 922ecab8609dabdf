//! Paimon's catalog options. Each is taken by the catalog that honours it, and the rest are refused.
//! No message shows a value, as any may be a secret.

use alluvium_core::options::OptionMap;
use alluvium_core::{Error, Result};
use alluvium_io::is_storage_option;

const TABLE_DEFAULT: &str = "table-default.";
/// A name that ends with a dot or a dash is a prefix.
const WITH_SECRETS: &str = "uri token token. dlf. jdbc. header.";
const OTHERS: &str = "type warehouse metastore default-database table-default. table.type lock. lock- \
    data-token.enabled hive. hive- hadoop-conf-dir metastore.client.class location-in-properties \
    alter-table-cascade sync-all-properties catalog-key security. alluvium.lock.lease alluvium.jobs-table";
/// They tune Java's caches and pools, or concern kinds of table that are refused anyway.
const INERT: &str = "cache-enabled cache. local-cache. io-cache. file-io.allow-cache client-pool-size \
    client-pool-cache. resolving-file-io.enabled format-table.enabled catalog-options-table.enabled \
    case-sensitive property-version";

pub(crate) struct Options {
    pub metastore: String,
    /// Those for the store.
    pub storage: OptionMap,
    untaken: OptionMap,
    warehouse: Option<String>,
}

fn is_in(names: &str, key: &str) -> bool {
    names.split(' ').any(|own| own == key || own.ends_with(['.', '-']) && key.starts_with(own))
}

/// Whether a catalog or its store takes an option of this name, or would refuse it with a reason.
pub fn is_catalog_option(key: &str) -> bool {
    may_hold_secret(key) || is_in(OTHERS, key) || is_in(INERT, key)
}

/// Whether an option may have a credential, so that it must not be stored or shown.
pub fn may_hold_secret(key: &str) -> bool {
    is_storage_option(key) || is_in(WITH_SECRETS, key)
}

/// The options for new tables, without their prefix.
pub fn table_defaults(options: &OptionMap) -> OptionMap {
    let own = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(TABLE_DEFAULT)?.to_owned(), value.clone()))
    };
    options.iter().filter_map(own).collect()
}

impl Options {
    pub(crate) fn new(warehouse: &str, options: &OptionMap) -> Result<Self> {
        let used = options.clone().into_iter();
        let used = used.filter(|(key, _)| !is_in(INERT, key) && !key.starts_with(TABLE_DEFAULT));
        let (storage, untaken) = used.partition(|(key, _)| is_storage_option(key));
        let mut own = Self { metastore: String::new(), storage, untaken, warehouse: None };
        own.metastore = own.take("metastore").map_or("filesystem".into(), |own| own.to_lowercase());
        own.warehouse = match (own.take("warehouse"), warehouse) {
            (listed, "") => listed,
            (Some(listed), given) if listed != given => {
                return Err(Error::invalid_argument(
                    "the catalog option 'warehouse' differs from the warehouse that is given; leave one out",
                ));
            }
            (_, given) => Some(given.to_owned()),
        };
        own.expect("type", "paimon")?;
        own.expect("default-database", "default")?;
        Ok(own)
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<String> {
        self.untaken.shift_remove(key)
    }

    pub(crate) fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        let parsed = self.take(key).map(|value| value.trim().to_lowercase().parse()).transpose();
        parsed.map_err(|_| {
            Error::invalid_argument(format!("catalog option '{key}' must be true or false"))
        })
    }

    /// Takes an option that can have only one value here.
    pub(crate) fn expect(&mut self, key: &str, only: &str) -> Result<()> {
        if self.take(key).is_none_or(|value| value.eq_ignore_ascii_case(only)) {
            return Ok(());
        }
        Err(Error::unsupported(format!("catalog option '{key}' can only be '{only}'")))
    }

    pub(crate) fn warehouse(&self) -> Result<String> {
        self.warehouse.clone().ok_or_else(|| self.lacks("warehouse"))
    }

    fn lacks(&self, key: &str) -> Error {
        Error::invalid_argument(format!("a {} catalog needs the option '{key}'", self.metastore))
    }

    /// Fails if any option is left.
    pub(crate) fn refuse_rest(&self) -> Result<()> {
        let Some(key) = self.untaken.keys().next() else { return Ok(()) };
        let remedy = if key.contains("kerberos") || key.contains("sasl") {
            "; Alluvium has no Kerberos"
        } else if self.metastore == "filesystem" && is_catalog_option(key) {
            "; for another, set 'metastore' to rest, hive or jdbc"
        } else {
            ""
        };
        Err(Error::invalid_argument(format!(
            "the option '{}' is not supported by a {} catalog{remedy}",
            key.escape_debug(),
            self.metastore
        )))
    }
}

#[cfg(feature = "clients")]
impl Options {
    pub(crate) fn require(&mut self, key: &str) -> Result<String> {
        self.take(key).ok_or_else(|| self.lacks(key))
    }

    pub(crate) fn duration(&mut self, key: &str) -> Result<Option<std::time::Duration>> {
        let parsed = self.take(key).map(|own| alluvium_core::options::parse_duration(&own));
        parsed.transpose().map_err(|error| error.context(format!("catalog option '{key}'")))
    }

    /// Those with a prefix, without it.
    pub(crate) fn take_under(&mut self, prefix: &str) -> OptionMap {
        let taken = self.untaken.extract_if(.., |key, _| key.starts_with(prefix));
        taken.map(|(key, value)| (key[prefix.len()..].to_owned(), value)).collect()
    }

    /// Adds what another place has set, unless it is given here.
    pub(crate) fn add_default(&mut self, key: &str, value: String) {
        if key == "warehouse" {
            self.warehouse.get_or_insert(value);
        } else {
            self.untaken.entry(key.to_owned()).or_insert(value);
        }
    }
}
