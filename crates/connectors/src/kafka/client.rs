//! What consumers and producers share: settings, logs and errors.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use alluvium_core::{Error, Result, excerpt};
use alluvium_text::printable;
use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Statistics};

use super::{KafkaAddress, KafkaProperties};

pub(super) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// A broker that is down is tried several times a second.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);
const SECRET_WORDS: [&str; 6] =
    ["password", "secret", "passphrase", ".pem", "jaas", "oauthbearer.config"];

/// Hears what librdkafka has to say beside its results.
pub(super) struct Listener {
    brokers: String,
    secrets: Vec<String>,
    state: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    reason: Option<String>,
    is_refused: bool,
    warning_time: Option<Instant>,
    failed_delivery: Option<KafkaError>,
    /// By topic and partition, the offset up to which messages can be read.
    ends: Option<HashMap<(String, i32), i64>>,
    traffic: Traffic,
}

/// What a client has received since it started.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Traffic {
    /// The size of what was fetched, as it came, compressed.
    pub wire_size_bytes: usize,
    pub message_size_bytes: usize,
    pub message_count: usize,
}

/// The settings of a client: `defaults` give way to the user's, which may not contradict `fixed`.
pub(super) struct Settings<'a> {
    pub defaults: &'a [(&'a str, &'a str)],
    pub fixed: &'a [(&'a str, &'a str)],
}

impl Settings<'_> {
    pub(super) fn connect<T: FromClientConfigAndContext<Listener>>(
        &self,
        address: &KafkaAddress,
        properties: &KafkaProperties,
    ) -> Result<T> {
        let mut config = ClientConfig::new();
        config.set("client.id", "alluvium").set_log_level(RDKafkaLogLevel::Debug);
        for (key, value) in self.defaults {
            _ = config.set(*key, *value);
        }
        if needs_system_authorities(properties) {
            config.set("ssl.ca.location", "probe");
        }
        for (key, value) in properties.of_client() {
            _ = config.set(key, value);
        }
        for (key, value) in self.fixed {
            let mut given = properties.0.iter();
            if given.any(|(own, given)| own.trim_start_matches("topic.") == *key && given != value)
            {
                return Err(Error::invalid_argument(format!(
                    "Kafka property '{key}' is always '{value}', so that no row is lost or doubled"
                )));
            }
            config.set(*key, *value);
        }
        config.set("bootstrap.servers", &address.brokers);
        let is_secret = |key: &str| SECRET_WORDS.iter().any(|word| key.contains(word));
        let secrets =
            properties.0.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
        let secrets: Vec<_> = secrets.map(|(_, value)| value.clone()).collect();
        let listener = Listener {
            brokers: address.brokers.clone(),
            secrets: secrets.clone(),
            state: Mutex::default(),
        };
        config.create_with_context(listener).map_err(|error| {
            let message = match error {
                // The error's own text would show the value.
                KafkaError::ClientConfig(_, cause, key, _) => {
                    format!("Kafka property {}: {cause}; see CONFIGURATION.md of librdkafka, whose names differ from Java's", excerpt(&key))
                }
                KafkaError::Nul(_) => "a Kafka property has a zero byte".into(),
                other => format!("Kafka: {other}"),
            };
            Error::invalid_argument(without(&secrets, &message))
        })
    }
}

/// The OpenSSL that is built in has the path of its own build for them. librdkafka can find the
/// system's, unless the user or OpenSSL's variables name others.
fn needs_system_authorities(properties: &KafkaProperties) -> bool {
    let is_named = properties.0.keys().any(|key| key.starts_with("ssl.ca"));
    !is_named
        && ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().all(|name| std::env::var_os(name).is_none())
}

impl Listener {
    /// With the last reason that the client gave, as a code alone rarely names the cause.
    pub(super) fn failure(&self, error: KafkaError) -> Error {
        use RDKafkaErrorCode::{
            ClusterAuthorizationFailed, GroupAuthorizationFailed, MessageSizeTooLarge,
            TopicAuthorizationFailed,
        };
        let needs_a_person = self.is_refused()
            || matches!(
                error.rdkafka_error_code(),
                Some(
                    ClusterAuthorizationFailed
                        | GroupAuthorizationFailed
                        | TopicAuthorizationFailed
                        | MessageSizeTooLarge
                )
            );
        let reason = self.state.lock().reason.as_ref().map(|reason| format!("; {reason}"));
        let remedy = match error.rdkafka_error_code() {
            _ if self.is_refused() => "; check the login and the certificates in ⟨kafka-config⟩",
            Some(RDKafkaErrorCode::BrokerTransportFailure) => {
                "; check the address, and whether the broker needs ⟨kafka: security.protocol=SASL_SSL⟩"
            }
            _ => "",
        };
        let reason = reason.unwrap_or_default();
        Error::io(format!("Kafka at {}: {error}{reason}{remedy}", self.brokers))
            .with_transience(!needs_a_person)
            .caused_by(error)
    }

    /// Whether a login or a certificate has failed, which waiting does not mend.
    pub(super) fn is_refused(&self) -> bool {
        self.state.lock().is_refused
    }

    pub(super) fn take_failed_delivery(&self) -> Option<KafkaError> {
        self.state.lock().failed_delivery.take()
    }

    pub(super) fn traffic(&self) -> Traffic {
        self.state.lock().traffic
    }

    pub(super) fn take_ends(&self) -> Option<HashMap<(String, i32), i64>> {
        self.state.lock().ends.take()
    }
}

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("Kafka: {facility} {}", printable(&without(&self.secrets, message)));
    }

    fn stats(&self, statistics: Statistics) {
        let mut ends = HashMap::new();
        for (name, topic) in statistics.topics {
            let partitions = topic.partitions.into_iter();
            ends.extend(
                partitions.map(|(id, partition)| ((name.clone(), id), partition.ls_offset)),
            );
        }
        let mut state = self.state.lock();
        state.ends = Some(ends);
        state.traffic = Traffic {
            wire_size_bytes: statistics.rx_bytes as usize,
            message_size_bytes: statistics.rxmsg_bytes as usize,
            message_count: statistics.rxmsgs as usize,
        };
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut state = self.state.lock();
        let reason = without(&self.secrets, reason);
        let code = error.rdkafka_error_code();
        state.is_refused |=
            matches!(code, Some(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL));
        if code == Some(RDKafkaErrorCode::BrokerTransportFailure)
            && state.warning_time.is_none_or(|time| time.elapsed() >= WARNING_INTERVAL)
        {
            tracing::warn!("Kafka: {}", printable(&reason));
            state.warning_time = Some(Instant::now());
        }
        if code != Some(RDKafkaErrorCode::AllBrokersDown) || state.reason.is_none() {
            state.reason = Some(reason);
        }
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if let Err((error, _)) = result {
            self.state.lock().failed_delivery.get_or_insert_with(|| error.clone());
        }
    }
}

/// Whether the client recovers by itself, as it does when a broker restarts.
pub(super) fn is_passing(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::*;
    !matches!(error, KafkaError::MessageConsumptionFatal(_))
        && matches!(
            error.rdkafka_error_code(),
            Some(
                BrokerTransportFailure
                    | AllBrokersDown
                    | Resolve
                    | OperationTimedOut
                    | RequestTimedOut
                    | NetworkException
                    | BrokerNotAvailable
                    | LeaderNotAvailable
                    | NotLeaderForPartition
                    | CoordinatorLoadInProgress
                    | CoordinatorNotAvailable
                    | NotCoordinator
                    | WaitingForCoordinator
                    // A group is needed only for the copy of the offsets, which has its own warning.
                    | GroupAuthorizationFailed
            )
        )
}

fn without(secrets: &[String], text: &str) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}
