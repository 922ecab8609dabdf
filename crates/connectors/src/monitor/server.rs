//! Answers `/metrics`, `/healthz` and `/readyz` over HTTP.

use std::net::SocketAddr;
use std::thread;

use alluvium_core::{Error, Result};
use prometheus::{TEXT_FORMAT, TextEncoder};
use tiny_http::{Header, Method, Request, Response, Server};

use super::{MAX_SILENCE, Monitor, SourceFigures};

impl Monitor {
    /// Serves at `HOST:PORT` until the process ends, and returns that address.
    pub fn serve(&self, address: &str) -> Result<SocketAddr> {
        let server = Server::http(address).map_err(|error| {
            Error::invalid_argument(error.to_string())
                .context(format!("⟨metrics-address: {address}⟩"))
        })?;
        let bound = server.server_addr().to_ip();
        let monitor = self.clone();
        let run = move || {
            for request in server.incoming_requests() {
                let monitor = monitor.clone();
                // A client that stops reading must not keep the others from their answers.
                let answer = move || {
                    if let Err(error) = monitor.answer(request) {
                        tracing::debug!("a request for metrics failed: {error}");
                    }
                };
                _ = thread::Builder::new().name("metrics-answer".into()).spawn(answer);
            }
        };
        thread::Builder::new().name("metrics".into()).spawn(run).map_err(Error::io)?;
        self.count_sorted_runs()?;
        bound.ok_or_else(|| Error::internal("the metrics have no address"))
    }

    fn answer(&self, request: Request) -> Result<()> {
        let is_get = matches!(request.method(), Method::Get | Method::Head);
        let response = match request.url().split('?').next().filter(|_| is_get) {
            Some("/" | "/metrics") => {
                let text = TextEncoder::new().encode_to_string(&self.families());
                let content_type = Header::from_bytes("Content-Type", TEXT_FORMAT);
                Response::from_string(text.map_err(Error::internal)?)
                    .with_header(content_type.expect("the header is ASCII"))
            }
            Some("/healthz") => Response::from_string("ok\n"),
            Some("/readyz") => match self.obstacle() {
                None => Response::from_string("ok\n"),
                Some(reason) => Response::from_string(format!("{reason}\n")).with_status_code(503),
            },
            _ => Response::from_string("Only /metrics, /healthz and /readyz are served.\n")
                .with_status_code(404),
        };
        request.respond(response).map_err(Error::io)
    }

    /// A table that has stopped is none, as the command still does its work for the others.
    fn obstacle(&self) -> Option<&'static str> {
        let figures = self.0.figures.lock();
        if !figures.is_started {
            Some("starting")
        } else if self.0.context.store_health().wait_time() > MAX_SILENCE {
            Some("the store does not answer")
        } else if figures.source.as_ref().is_some_and(SourceFigures::is_silent) {
            Some("the source does not answer")
        } else {
            None
        }
    }
}
