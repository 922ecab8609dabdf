//! A Hive catalog's options, and those of the `hive-site.xml` that they may name.

use std::path::Path;
use std::time::Duration;

use alluvium_core::options::parse_duration;
use alluvium_core::{Error, Result};
use serde::Deserialize;

use crate::options::Options;

/// Each would need another way to talk to the metastore, if it were true.
const TRANSPORTS: [&str; 4] = [
    "sasl.enabled",
    "use.SSL",
    "thrift.framed.transport.enabled",
    "thrift.compact.protocol.enabled",
];

#[derive(Debug)]
pub(super) struct Settings {
    pub uri: String,
    pub patience: Duration,
    pub has_location_in_properties: bool,
    pub has_all_properties: bool,
    pub makes_external_tables: bool,
    pub cascades: bool,
    pub skips_statistics: bool,
}

#[derive(Deserialize)]
struct Site {
    #[serde(default)]
    property: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    #[serde(default)]
    value: String,
}

impl Settings {
    pub(super) fn read(options: &mut Options) -> Result<Self> {
        if let Some(directory) = options.take("hive-conf-dir") {
            add_site(options, &Path::new(&directory).join("hive-site.xml"))?;
        }
        for (own, of_hive) in
            [("uri", "hive.metastore.uris"), ("warehouse", "hive.metastore.warehouse.dir")]
        {
            if let Some(value) = options.take(of_hive) {
                options.add_default(own, value);
            }
        }
        for name in TRANSPORTS {
            let key = format!("hive.metastore.{name}");
            if options.flag(&key)? == Some(true) {
                return Err(Error::unsupported(format!(
                    "'{key}' is not supported: Alluvium reaches a metastore by plain Thrift, without \
                     Kerberos or TLS"
                )));
            }
        }
        options.expect(
            "metastore.client.class",
            "org.apache.hadoop.hive.metastore.HiveMetaStoreClient",
        )?;
        let makes_external_tables =
            match options.take("table.type").map(|own| own.to_lowercase()).as_deref() {
                None | Some("managed") => false,
                Some("external") => true,
                Some(_) => {
                    return Err(Error::invalid_argument(
                        "catalog option 'table.type' is managed or external",
                    ));
                }
            };
        let timeout = options.take("hive.metastore.client.socket.timeout");
        // Without a unit, Hive means seconds.
        let timeout = timeout.map(|own| {
            own.trim().parse().map(Duration::from_secs).or_else(|_| parse_duration(&own))
        });
        Ok(Self {
            uri: options.require("uri")?,
            patience: timeout
                .transpose()?
                .filter(|own| !own.is_zero())
                .unwrap_or(Duration::from_secs(600)),
            has_location_in_properties: options.flag("location-in-properties")?.unwrap_or(false),
            has_all_properties: options.flag("sync-all-properties")?.unwrap_or(true),
            makes_external_tables,
            cascades: options.flag("alter-table-cascade")?.unwrap_or(true),
            skips_statistics: options.flag("hive.skip-update-stats")?.unwrap_or(false),
        })
    }
}

/// Takes what concerns a client of the metastore. The rest is for Hive's own servers.
fn add_site(options: &mut Options, path: &Path) -> Result<()> {
    let in_file = |error: Error| error.context(path.display());
    let text =
        std::fs::read_to_string(path).map_err(|own| in_file(Error::invalid_argument(own)))?;
    let site: Site =
        quick_xml::de::from_str(&text).map_err(|own| in_file(Error::invalid_argument(own)))?;
    for Property { name, value } in site.property.into_iter().rev() {
        let name = name.trim();
        let short = name
            .strip_prefix("hive.")
            .unwrap_or(name)
            .strip_prefix("metastore.")
            .unwrap_or_default();
        let short = if short == "thrift.uris" { "uris" } else { short };
        let value = value.trim().to_owned();
        if ["uris", "warehouse.dir"].contains(&short) && !value.is_empty()
            || TRANSPORTS.contains(&short)
        {
            options.add_default(&format!("hive.metastore.{short}"), value);
        } else if name == "location-in-properties" {
            options.add_default(name, value);
        }
    }
    Ok(())
}
