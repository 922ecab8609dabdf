//! Watches the requests of an object store's client, which repeats those that fail.
//!
//! The client decides by the kind of failure, and says nothing while it waits. This layer logs the
//! wait, and relabels the failures on which the client would decide wrongly.

use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use parking_lot::Mutex;

use super::failure::{Refusal, describe, describe_answer};
use crate::{RetryPolicy, StoreHealth};

const LOG_INTERVAL: Duration = Duration::from_secs(15);
/// An address that has never answered is more likely mistyped than down.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(15);
/// Beyond the longest wait, failures that lie this far apart are of different outages.
const OUTAGE_GAP: Duration = Duration::from_secs(60);
const REQUEST_TIMEOUT: u16 = 408;
const TOO_MANY_REQUESTS: u16 = 429;
const NOT_IMPLEMENTED: u16 = 501;
const INSUFFICIENT_STORAGE: u16 = 507;

#[derive(Debug, Clone)]
pub(super) struct WatchingConnector {
    pub origin: String,
    pub policy: RetryPolicy,
    pub stores: Arc<StoreHealth>,
}

impl WatchingConnector {
    pub(super) fn retry_config(&self) -> RetryConfig {
        let RetryPolicy { max_retry_count, timeout, first_wait, longest_wait } = self.policy;
        RetryConfig {
            backoff: BackoffConfig {
                init_backoff: first_wait,
                max_backoff: longest_wait,
                base: 2.0,
            },
            max_retries: max_retry_count,
            retry_timeout: timeout,
        }
    }
}

impl HttpConnector for WatchingConnector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(WatchedClient {
            inner: ReqwestConnector::default().connect(options)?,
            origin: self.origin.clone(),
            health: Mutex::new(Health::new(self.policy)),
            stores: self.stores.clone(),
        }))
    }
}

#[derive(Debug)]
struct WatchedClient {
    inner: HttpClient,
    origin: String,
    health: Mutex<Health>,
    stores: Arc<StoreHealth>,
}

#[async_trait::async_trait]
impl HttpService for WatchedClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let open = self.stores.start_request();
        let outcome = self.inner.execute(request).await;
        open.end(outcome.as_ref().map_or(true, is_failure));
        let response = match outcome {
            Ok(response) => response,
            // The client would not repeat a put that timed out or lost its connection. Every
            // caller here can tell its own earlier attempt from another's, so all may be repeated.
            Err(error) if self.keeps_waiting(&describe(&error)) => {
                return Err(HttpError::new(HttpErrorKind::Request, error));
            }
            Err(error) => return Err(HttpError::new(HttpErrorKind::Unknown, error)),
        };
        let status = response.status();
        self.health.lock().has_answered = true;
        if !is_failure(&response) {
            self.health.lock().outage = None;
            return Ok(response);
        }
        let is_transient = ![NOT_IMPLEMENTED, INSUFFICIENT_STORAGE].contains(&status.as_u16());
        if is_transient && self.keeps_waiting(&format!("the store answered {status}")) {
            return Ok(response);
        }
        let body = response.into_body().bytes().await.unwrap_or_default();
        let message = describe_answer(&status.to_string(), &String::from_utf8_lossy(&body));
        Err(HttpError::new(HttpErrorKind::Unknown, Refusal { message, is_transient }))
    }
}

fn is_failure(response: &HttpResponse) -> bool {
    let status = response.status();
    status.is_server_error() || [REQUEST_TIMEOUT, TOO_MANY_REQUESTS].contains(&status.as_u16())
}

impl WatchedClient {
    /// Notes a failure, and says whether its request is worth repeating.
    fn keeps_waiting(&self, cause: &str) -> bool {
        let now = Instant::now();
        let mut health = self.health.lock();
        let Some(outage_time) = health.note_failure(now) else { return false };
        if health.last_log.is_none_or(|last| now - last >= LOG_INTERVAL) {
            health.last_log = Some(now);
            let seconds = outage_time.as_secs();
            tracing::warn!("waiting for {}, {seconds} s so far: {cause}", self.origin);
        }
        true
    }
}

/// It is shared by all requests. Were each to wait in full, a job that gives up would wait again
/// for every file that it then tries to delete.
#[derive(Debug)]
struct Health {
    policy: RetryPolicy,
    has_answered: bool,
    /// The first and the last of the failures since the last success.
    outage: Option<(Instant, Instant)>,
    last_log: Option<Instant>,
}

impl Health {
    fn new(policy: RetryPolicy) -> Self {
        Self { policy, has_answered: false, outage: None, last_log: None }
    }

    /// How long the outage has lasted, unless that is too long.
    fn note_failure(&mut self, now: Instant) -> Option<Duration> {
        let start = match self.outage {
            Some((start, last)) if now - last < self.policy.longest_wait + OUTAGE_GAP => start,
            _ => now,
        };
        self.outage = Some((start, now));
        let mut patience = self.policy.timeout;
        if !self.has_answered {
            patience = patience.min(FIRST_CONTACT_TIMEOUT);
        }
        Some(now - start).filter(|&time| time <= patience)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_is_ridden_out_for_five_minutes_and_the_next_one_too() {
        let mut health = Health::new(RetryPolicy::parse(&Default::default(), &[]).unwrap());
        let start = Instant::now();
        let gives_up_after = |health: &mut Health, first_second: u64| {
            let at = |second| start + Duration::from_secs(first_second + second);
            (0..1_000).find(|&second| health.note_failure(at(second)).is_none())
        };
        assert_eq!(gives_up_after(&mut health, 0), Some(16));
        health.has_answered = true;
        assert_eq!(gives_up_after(&mut health, 1_000), Some(301));
        assert_eq!(gives_up_after(&mut health, 1_302), Some(0));
        assert_eq!(gives_up_after(&mut health, 2_000), Some(301));
    }
}
