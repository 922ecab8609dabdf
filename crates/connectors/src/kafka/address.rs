use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use alluvium_core::{Error, Result, excerpt};
use alluvium_text::decode_text;
use twox_hash::XxHash64;

use crate::files::input::read_error;

/// `kafka://HOST:PORT/TOPIC`. Both parts may be lists with commas, and a topic may have `*` or `?`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaAddress {
    pub(super) brokers: String,
    pub(super) topics: Vec<String>,
}

/// librdkafka's settings. Their values are never printed or stored.
#[derive(Clone, Default, serde::Deserialize)]
pub struct KafkaProperties(pub(super) BTreeMap<String, String>);

impl FromStr for KafkaAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(['@', '=']) {
            return Err(Error::invalid_argument(
                "a Kafka address has no user or settings; pass those with ⟨kafka⟩ or ⟨kafka-config⟩",
            ));
        }
        let parts = text.strip_prefix("kafka://").and_then(|rest| rest.split_once('/'));
        let is_topic = |topic: &str| {
            !topic.is_empty()
                && topic.chars().all(|c| c.is_ascii_alphanumeric() || "._-*?".contains(c))
        };
        match parts {
            Some((brokers, topics)) if !brokers.is_empty() && topics.split(',').all(is_topic) => {
                let topics = topics.split(',').map(str::to_owned).collect();
                Ok(Self { brokers: brokers.to_owned(), topics })
            }
            _ => Err(Error::invalid_argument(format!(
                "{} is not of the form kafka://HOST:PORT/TOPIC",
                excerpt(text)
            ))),
        }
    }
}

impl KafkaAddress {
    /// Readable at its start, as lag monitors show it. Jobs are found by it, so it must never change.
    pub(crate) fn job_name(&self, destination: &str, source_tables: &[String]) -> String {
        const MAX_READABLE_LENGTH: usize = 80;
        let [topics, tables] = [&self.topics[..], source_tables]
            .map(|names| Vec::from_iter(BTreeSet::from_iter(names).into_iter().cloned()).join(","));
        let hash = XxHash64::oneshot(0, format!("{topics}\n{destination}\n{tables}").as_bytes());
        let words = format!("{topics}-to-{destination}");
        let is_plain = |own: &char| own.is_ascii_alphanumeric() || "._-".contains(*own);
        let readable = String::from_iter(words.chars().filter(is_plain).take(MAX_READABLE_LENGTH));
        format!("kafka-{readable}-{:08x}", hash as u32)
    }
}

pub(super) fn is_pattern(topic: &str) -> bool {
    topic.contains(['*', '?'])
}

impl KafkaProperties {
    pub(crate) fn set(&mut self, key: &str, value: &str) {
        self.0.insert(key.to_owned(), value.to_owned());
    }

    /// Takes `KEY=VALUE`.
    pub fn add(&mut self, pair: &str) -> Result<()> {
        let (key, value) = pair
            .split_once('=')
            // Anything else may be the start of a secret, and must not be shown as a key.
            .filter(|(key, _)| {
                key.trim().chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
            })
            .ok_or_else(|| Error::invalid_argument("a Kafka property is written KEY=VALUE"))?;
        self.0.insert(key.trim().to_owned(), value.trim().to_owned());
        Ok(())
    }

    /// These properties on top of a file's, which has one on each line, and comments after `#`.
    pub fn over_file(&self, path: Option<&Path>) -> Result<Self> {
        let mut all = Self::default();
        if let Some(path) = path {
            all.add_file(path)?;
        }
        all.0.extend(self.0.clone());
        Ok(all)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let name = path.to_string_lossy();
        let bytes = std::fs::read(path).map_err(|error| read_error(&name, error))?;
        let text = decode_text(&bytes).map_err(|error| error.context(&name))?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                self.add(line).map_err(|error| error.context(format!("{name}, line {number}")))?;
            }
        }
        Ok(())
    }

    /// The properties for librdkafka.
    pub(super) fn of_client(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(key, _)| registry_setting(key).is_none())
    }

    /// The properties for a schema registry, which Confluent's files have beside the client's.
    pub(crate) fn registry_settings(&self) -> BTreeMap<String, String> {
        let setting = |(key, value): (&String, &String)| {
            Some((registry_setting(key)?.to_owned(), value.clone()))
        };
        self.0.iter().filter_map(setting).collect()
    }

    /// A property that is a number of bytes.
    pub(super) fn size_bytes(&self, key: &str) -> Result<Option<usize>> {
        let size_bytes = self.0.get(key).map(|text| text.parse()).transpose();
        size_bytes.map_err(|_| {
            Error::invalid_argument(format!("Kafka property '{key}' is a number of bytes"))
        })
    }
}

fn registry_setting(key: &str) -> Option<&str> {
    key.strip_prefix("schema.registry.").or(key.starts_with("basic.auth.").then_some(key))
}

impl fmt::Debug for KafkaProperties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_keeps_its_name_whatever_the_brokers_and_the_order_of_topics() {
        for address in ["kafka://a:1/shop.*,audit", "kafka://b:2,c:3/audit,shop.*"] {
            let name = address.parse::<KafkaAddress>().unwrap().job_name("lake.{table}", &[]);
            assert_eq!(name, "kafka-auditshop.-to-lake.table-a3246c31");
        }
    }
}
