//! Credentials that a catalog hands out, and that expire while a job runs.

use std::fmt::Debug;
use std::sync::Arc;

use alluvium_core::Result;
use alluvium_core::options::OptionMap;
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::Storage;
use super::location::{self, Backend};
use crate::Context;

/// A request that has started with the old credentials, such as an upload, has this long to end.
const MAX_MARGIN_MILLIS: i64 = 3_600_000;
/// A source that fails, or has nothing newer, is not asked for each request.
const MIN_PAUSE_MILLIS: i64 = 1_000;

/// Hands out the options of a store.
pub trait TokenSource: Debug + Send + Sync {
    /// All options, and the time at which their credentials expire.
    fn token(&self) -> Result<(OptionMap, i64)>;
}

pub(super) struct Renewal {
    source: Arc<dyn TokenSource>,
    location: String,
    current: Mutex<Connection>,
}

struct Connection {
    backend: Arc<Backend>,
    renewal_millis: i64,
    expiry_millis: i64,
}

impl Connection {
    fn new(context: &Context, location: &str, token: &(OptionMap, i64)) -> Result<Self> {
        let (backend, _) = location::connect(context, location, &token.0)?;
        let now_millis = context.clock().now_millis();
        let life_millis = token.1.saturating_sub(now_millis);
        let use_millis = life_millis - (life_millis / 2).min(MAX_MARGIN_MILLIS);
        let renewal_millis = now_millis.saturating_add(use_millis.max(MIN_PAUSE_MILLIS));
        Ok(Self { backend: backend.into(), renewal_millis, expiry_millis: token.1 })
    }
}

impl Storage {
    /// Like [`Self::open`], with options that are asked for again before they expire.
    pub fn open_with_tokens(
        context: &Context,
        location: &str,
        source: Arc<dyn TokenSource>,
    ) -> Result<Self> {
        let token = source.token()?;
        let (mut backend, root) = location::connect(context, location, &token.0)?;
        let current = Connection::new(context, location, &token)?.into();
        backend.renewal = Some(Renewal { source, location: location.to_owned(), current });
        Ok(Self::at(context, backend, &root))
    }

    pub(super) fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        Ok(self.connected()?.store.clone())
    }

    /// The backend whose clients have valid credentials.
    pub(super) fn connected(&self) -> Result<Arc<Backend>> {
        let Some(Renewal { source, location, current }) = &self.backend.renewal else {
            return Ok(self.backend.clone());
        };
        let mut current = current.lock();
        let clock = self.context.clock();
        if current.renewal_millis <= clock.now_millis() {
            match source.token().and_then(|own| Connection::new(&self.context, location, &own)) {
                Ok(renewed) => *current = renewed,
                Err(error) if current.expiry_millis <= clock.now_millis() => return Err(error),
                Err(error) => {
                    tracing::warn!("the credentials for {location} are not renewed yet: {error}");
                    let left_millis = current.expiry_millis - clock.now_millis();
                    current.renewal_millis =
                        clock.now_millis() + MIN_PAUSE_MILLIS.max(left_millis / 8);
                }
            }
        }
        Ok(current.backend.clone())
    }
}
