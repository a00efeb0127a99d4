//! Kafka, through librdkafka. A record's key is its flow, so a flow's records stay in order.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::config::{ClientConfig, RDKafkaLogLevel};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use serde::{Deserialize, Serialize};

use super::{Destination, SettingError, read_password};
use crate::Entry;

const POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct KafkaConfig {
    /// `HOST:PORT` of some of the brokers.
    pub brokers: Vec<String>,
    /// `{type}` stands for the record's event type.
    pub topic: String,
    /// Use TLS. Any of the three files below implies it.
    pub tls: bool,
    /// Trust this PEM file instead of the system's certificates.
    pub ca_file: Option<PathBuf>,
    /// This client's PEM certificate and key, if the brokers ask for one.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The SASL user. Unset, SASL is off.
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`.
    pub mechanism: String,
    /// More of librdkafka's settings, each as `NAME=VALUE`. They win over weir's.
    pub properties: Vec<String>,
}

impl Default for KafkaConfig {
    fn default() -> Self {
        Self {
            brokers: Vec::new(),
            topic: "weir".into(),
            tls: false,
            ca_file: None,
            cert_file: None,
            key_file: None,
            user: None,
            password_file: None,
            mechanism: "PLAIN".into(),
            properties: Vec::new(),
        }
    }
}

impl KafkaConfig {
    fn client(&self) -> Result<ClientConfig, SettingError> {
        let mut client = ClientConfig::new();
        client.set_log_level(RDKafkaLogLevel::Error);
        client.set("bootstrap.servers", self.brokers.join(",")).set("client.id", "weir");
        client.set("enable.idempotence", "true").set("message.timeout.ms", "10000");
        client.set("compression.type", "lz4").set("reconnect.backoff.max.ms", "1000");
        let files = [
            ("ssl.ca.location", &self.ca_file),
            ("ssl.certificate.location", &self.cert_file),
            ("ssl.key.location", &self.key_file),
        ];
        let mut tls = self.tls;
        for (name, path) in files.iter().filter_map(|(name, path)| Some((name, path.as_ref()?))) {
            client.set(*name, path.to_string_lossy());
            tls = true;
        }
        // librdkafka before 2.0 does not check the broker's name unless it is told to.
        client.set("ssl.endpoint.identification.algorithm", "https");
        let transport = if tls { "ssl" } else { "plaintext" };
        client.set("security.protocol", transport);
        if let Some(user) = &self.user {
            let path =
                self.password_file.as_ref().ok_or(SettingError::unset("kafka.password_file"));
            client.set("sasl.password", read_password("kafka.password_file", path?)?);
            client.set("sasl.username", user).set("sasl.mechanism", self.mechanism.to_uppercase());
            client.set("security.protocol", format!("sasl_{transport}"));
        } else if self.password_file.is_some() {
            return Err(SettingError::new("kafka.user", "it must be set with password_file"));
        }
        for property in &self.properties {
            let malformed = || SettingError::new("kafka.properties", "expected NAME=VALUE");
            let (name, value) = property.split_once('=').ok_or_else(malformed)?;
            client.set(name.trim(), value.trim());
        }
        Ok(client)
    }
}

pub struct Kafka {
    client: ClientConfig,
    topic: String,
    producer: Option<BaseProducer<Receipts>>,
}

/// What librdkafka has reported during one write.
#[derive(Default)]
struct Outcome {
    answered: usize,
    refused: Vec<usize>,
    failure: Option<String>,
    /// Its first complaint about a connection, which says more than a time-out.
    complaint: Option<String>,
    /// No broker can be reached, or we are not let in, so waiting for the time-out would only hide it.
    is_hopeless: bool,
}

#[derive(Default)]
struct Receipts(Mutex<Outcome>);

impl Receipts {
    fn outcome(&self) -> MutexGuard<'_, Outcome> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note(&self, index: usize, error: Option<&KafkaError>) {
        let mut outcome = self.outcome();
        outcome.answered += 1;
        match error.map(|error| (error.rdkafka_error_code(), error)) {
            None => {}
            Some((Some(RDKafkaErrorCode::MessageSizeTooLarge), _)) => outcome.refused.push(index),
            Some((_, error)) => _ = outcome.failure.get_or_insert_with(|| error.to_string()),
        }
    }
}

impl ClientContext for Receipts {
    fn log(&self, _: RDKafkaLogLevel, _: &str, message: &str) {
        tracing::debug!("librdkafka: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::{AllBrokersDown, Authentication, SSL};
        // What follows is a count of milliseconds, which would make each repeat look new.
        let reason = reason.split(" (after ").next().unwrap_or(reason);
        let mut outcome = self.outcome();
        outcome.complaint.get_or_insert_with(|| reason.to_owned());
        outcome.is_hopeless |=
            matches!(error.rdkafka_error_code(), Some(AllBrokersDown | Authentication | SSL));
    }
}

impl ProducerContext for Receipts {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, index: usize) {
        self.note(index, result.as_ref().err().map(|(error, _)| error));
    }
}

impl Kafka {
    pub fn new(config: &KafkaConfig) -> Result<Self, SettingError> {
        if config.brokers.is_empty() {
            return Err(SettingError::unset("kafka.brokers"));
        }
        let name = config.topic.replace("{type}", "x");
        let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if name.is_empty() || name.len() > 200 || !name.chars().all(is_legal) {
            let cause = "expected up to 200 letters, digits, `.`, `_`, `-` and `{type}`";
            return Err(SettingError::new("kafka.topic", cause));
        }
        let kafka = Self { client: config.client()?, topic: config.topic.clone(), producer: None };
        // Without brokers, librdkafka checks the settings and connects to nothing.
        let mut offline = kafka.client.clone();
        offline.remove("bootstrap.servers");
        create(&offline).map_err(|cause| SettingError::new("kafka", cause))?;
        Ok(kafka)
    }

    fn enqueue(&self, producer: &BaseProducer<Receipts>, index: usize, entry: &Entry<'_>) {
        let (topic, key) =
            (self.topic.replace("{type}", entry.event_type), entry.flow_id.to_string());
        let mut record = BaseRecord::with_opaque_to(&topic, index).payload(entry.json);
        record.key = (entry.flow_id != 0).then_some(&key);
        while let Err((error, unsent)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return producer.context().note(index, Some(&error));
            }
            producer.poll(POLL);
            record = unsent;
        }
    }
}

fn create(client: &ClientConfig) -> Result<BaseProducer<Receipts>, String> {
    client.create_with_context(Receipts::default()).map_err(|error| match error {
        // The rest is the value, which may be a secret.
        KafkaError::ClientConfig(_, cause, _, _) => cause,
        other => other.to_string(),
    })
}

impl Destination for Kafka {
    fn write(&mut self, entries: &[Entry<'_>]) -> Result<Vec<usize>, String> {
        let producer = self.producer.take().map_or_else(|| create(&self.client), Ok)?;
        // What it has had to say since the last write is out of date.
        producer.poll(Duration::ZERO);
        *producer.context().outcome() = Outcome::default();
        entries.iter().enumerate().for_each(|(index, entry)| self.enqueue(&producer, index, entry));
        // Each record is answered within `message.timeout.ms`.
        let is_over = |outcome: &Outcome| outcome.answered >= entries.len() || outcome.is_hopeless;
        while !is_over(&producer.context().outcome()) {
            producer.poll(POLL);
        }
        let outcome = std::mem::take(&mut *producer.context().outcome());
        // A failure may be fatal to an idempotent producer, so the next write makes a new one.
        if outcome.failure.is_some() || outcome.answered < entries.len() {
            return Err(format!(
                "Kafka: {}",
                outcome.complaint.or(outcome.failure).unwrap_or_default()
            ));
        }
        self.producer = Some(producer);
        Ok(outcome.refused)
    }
}
