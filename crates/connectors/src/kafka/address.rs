use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use alluvium_core::{Error, Result, excerpt};

use crate::decode_text;
use crate::input::read_error;

/// `kafka://HOST:PORT/TOPIC`. Both parts may be lists with commas, and a topic may have `*` or `?`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KafkaAddress {
    pub(super) brokers: String,
    pub(super) topics: Vec<String>,
}

/// librdkafka's settings. Their values are never printed or stored.
#[derive(Clone, Default)]
pub struct KafkaProperties(pub(super) BTreeMap<String, String>);

impl FromStr for KafkaAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains(['@', '=']) {
            return Err(Error::invalid_argument(
                "a Kafka address has no user or settings; pass those with --kafka or --kafka-config",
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

pub(super) fn is_pattern(topic: &str) -> bool {
    topic.contains(['*', '?'])
}

impl KafkaProperties {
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

    /// Takes a file with a property on each line, and comments after `#`.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let name = path.to_string_lossy();
        let bytes = std::fs::read(path).map_err(|error| read_error(&name, &error))?;
        let text = decode_text(&bytes).map_err(|error| error.context(&name))?;
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with(['#', '!']) {
                self.add(line).map_err(|error| error.context(format!("{name}, line {number}")))?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for KafkaProperties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}
