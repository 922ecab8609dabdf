//! One connection to PostgreSQL. No published client speaks its replication mode, so this one joins
//! the messages and the login methods of `postgres-protocol`.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use alluvium_core::{Cancellation, Error, Result};
use bytes::BytesMut;
use postgres_protocol::authentication::{md5_hash, sasl};
use postgres_protocol::message::frontend;
use serde::de::DeserializeOwned;

use super::socket::{BUFFER_SIZE_BYTES, Stream, connect, negotiate};
use crate::cursor::{Cursor, malformed, utf8};
use crate::{DatabaseAddress, TlsMode, connection_lost};

const SLOT_WARNING_DELAY: Duration = Duration::from_secs(5);
/// PostgreSQL sends no longer message.
const MAX_MESSAGE_SIZE_BYTES: usize = 1 << 30;
/// With these, a value has the same text in a copy and in the log, whatever the server's settings.
/// A database without an encoding sends its bytes as they are, so that a bad one stops only its table.
const SETTINGS: &str = "SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET search_path = pg_catalog; \
    SET standard_conforming_strings = on; SET row_security = off; SET statement_timeout = 0; \
    SET idle_in_transaction_session_timeout = 0; SET jit = off; \
    SELECT set_config('client_encoding', 'SQL_ASCII', false) \
    WHERE current_setting('server_encoding') = 'SQL_ASCII'; \
    SELECT set_config(name, '0', false) FROM pg_settings \
    WHERE name IN ('idle_session_timeout', 'transaction_timeout')";

/// It is in UTC, and has only `pg_catalog` on its search path.
pub struct Connection {
    stream: Box<dyn Stream>,
    is_streaming: Arc<AtomicBool>,
    buffer: Vec<u8>,
    /// The part of the buffer that is received and not yet handed out.
    start: usize,
    end: usize,
    cancellation: Cancellation,
    /// The server's process and its secret, by which a query is cancelled.
    backend: (i32, i32),
    /// How long the server may be silent while an answer is due.
    pub patience: Duration,
}

/// A row's values, as text.
pub type Row = Vec<Option<String>>;

impl Connection {
    /// Connects and logs in.
    pub fn open(
        address: &DatabaseAddress,
        is_for_replication: bool,
        cancellation: &Cancellation,
    ) -> Result<Self> {
        let is_streaming = Arc::new(AtomicBool::new(false));
        let (stream, is_encrypted) = negotiate(address, is_streaming.clone())?;
        let mut own = Self {
            stream,
            is_streaming,
            buffer: vec![0; BUFFER_SIZE_BYTES],
            start: 0,
            end: 0,
            cancellation: cancellation.clone(),
            backend: (0, 0),
            patience: Duration::from_secs(60),
        };
        let parameters = [
            ("user", &*address.user),
            ("database", address.database.as_deref().unwrap_or_default()),
            ("application_name", "alluvium"),
            ("client_encoding", "UTF8"),
            ("replication", if is_for_replication { "database" } else { "false" }),
        ];
        own.send(|out| frontend::startup_message(parameters, out))?;
        own.log_in(address, is_encrypted)?;
        own.finish(&mut |_| Ok(()))?;
        own.query(SETTINGS)?;
        Ok(own)
    }

    fn log_in(&mut self, address: &DatabaseAddress, is_encrypted: bool) -> Result<()> {
        let password = || {
            address.password.as_deref().map(str::as_bytes).ok_or_else(|| {
                Error::invalid_argument(
                    "the server wants a password; put it in PGPASSWORD or ~/.pgpass",
                )
            })
        };
        let refused = |error: io::Error| Error::unsupported(error).context("the server's login");
        let mut scram = None;
        loop {
            let (tag, body) = self.receive()?;
            if tag == b'E' {
                return Err(server_error(body));
            }
            let mut body = Cursor(body);
            match (tag, body.big_endian(4)?, &mut scram) {
                // A server that cuts SCRAM short has not shown that it knows the password.
                (b'R', 0, None) => return Ok(()),
                (b'R', 3, _) if is_encrypted || address.tls() == TlsMode::Disable => {
                    let password = password()?;
                    self.send(|out| frontend::password_message(password, out))?;
                }
                (b'R', 3, _) => {
                    return Err(Error::unsupported(
                        "the server wants the password in clear text and has no TLS; to send it all the \
                         same, add ?sslmode=disable to the address",
                    ));
                }
                (b'R', 5, _) => {
                    let salt = (body.big_endian(4)? as u32).to_be_bytes();
                    let hash = md5_hash(address.user.as_bytes(), password()?, salt);
                    self.send(|out| frontend::password_message(hash.as_bytes(), out))?;
                }
                (b'R', 10, _) => {
                    let binding = sasl::ChannelBinding::unsupported();
                    let first =
                        scram.insert(sasl::ScramSha256::new(password()?, binding)).message();
                    self.send(|out| {
                        frontend::sasl_initial_response(sasl::SCRAM_SHA_256, first, out)
                    })?;
                }
                (b'R', 11, Some(scram)) => {
                    scram.update(body.0).map_err(refused)?;
                    self.send(|out| frontend::sasl_response(scram.message(), out))?;
                }
                (b'R', 12, Some(begun)) => {
                    begun.finish(body.0).map_err(refused)?;
                    scram = None;
                }
                _ => {
                    return Err(Error::unsupported(
                        "the server wants a way of logging in that Alluvium lacks, such as Kerberos; \
                         let the user log in by scram-sha-256 in pg_hba.conf",
                    ));
                }
            }
        }
    }

    /// The rows of any number of statements.
    pub fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.stream_rows(sql, &mut |body| {
            let mut body = Cursor(body);
            let values = (0..body.big_endian(2)?).map(|_| {
                let bytes = next_value(&mut body)?;
                bytes.map(|own| utf8(own).map(str::to_owned)).transpose()
            });
            rows.push(values.collect::<Result<_>>()?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// Runs a statement that makes a slot, which waits for all open transactions. The server would go
    /// on waiting, with that slot, for a client that has left.
    pub fn make_slot(&mut self, sql: &str, address: &DatabaseAddress) -> Result<Vec<Row>> {
        self.patience = Duration::MAX;
        let (waiting, has_ended) = crossbeam_channel::bounded::<()>(0);
        let outcome = std::thread::scope(|scope| {
            scope.spawn(|| {
                if has_ended.recv_timeout(SLOT_WARNING_DELAY).is_err_and(|own| own.is_timeout()) {
                    tracing::warn!(
                        "the job waits until the source's open transactions have ended; to see them, run: \
                         SELECT * FROM pg_stat_activity WHERE backend_xid IS NOT NULL;"
                    );
                }
            });
            let _waiting = waiting;
            self.query(sql)
        });
        if self.cancellation.check().is_err() {
            let mut request = BytesMut::new();
            frontend::cancel_request(self.backend.0, self.backend.1, &mut request);
            _ = connect(address).and_then(|mut socket| socket.write_all(&request));
        }
        outcome
    }

    /// The rows of a SELECT, each as a struct that has its columns.
    pub fn select<T: DeserializeOwned>(&mut self, sql: &str) -> Result<Vec<T>> {
        let rows = self.query(&format!("SELECT to_json(selected) FROM ({sql}) selected"))?;
        let texts = rows.into_iter().flatten().flatten();
        texts.map(|text| serde_json::from_str(&text).map_err(Error::internal)).collect()
    }

    /// The first value of a query's last row.
    pub fn value(&mut self, sql: &str) -> Result<Option<String>> {
        Ok(self.query(sql)?.pop().and_then(|row| row.into_iter().next()?))
    }

    /// After a failure of `take`, the connection is of no more use.
    pub fn stream_rows(
        &mut self,
        sql: &str,
        take: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        self.send(|out| frontend::query(sql, out))?;
        self.finish(take)
    }

    /// Reads until the server is ready for a query, or has begun to stream its log.
    pub fn finish(&mut self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut failure = None;
        loop {
            match self.receive() {
                Ok((b'D', body)) => take(body)?,
                Ok((b'E', body)) => failure = Some(server_error(body)),
                Ok((b'K', body)) => {
                    let key = Cursor(body).big_endian(8)?;
                    self.backend = ((key >> 32) as i32, key as i32);
                }
                Ok((tag @ (b'Z' | b'W'), _)) => {
                    self.is_streaming.store(tag == b'W', Ordering::Relaxed);
                    return failure.map_or(Ok(()), Err);
                }
                Ok(_) => {}
                Err(error) => return Err(failure.unwrap_or(error)),
            }
        }
    }

    /// Sends the message that `write` makes.
    pub fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(Error::invalid_argument)?;
        self.stream.write_all(&message).and_then(|()| self.stream.flush()).map_err(connection_lost)
    }

    #[inline]
    fn receive(&mut self) -> Result<(u8, &[u8])> {
        if self.buffered_length()?.is_none() {
            let mut answer_time = Instant::now();
            while self.buffered_length()?.is_none() {
                self.cancellation.check()?;
                if self.fill()? {
                    answer_time = Instant::now();
                } else if answer_time.elapsed() > self.patience {
                    return Err(connection_lost("the server does not answer"));
                }
            }
        }
        self.poll()?.ok_or_else(|| Error::internal("a message is lost"))
    }

    /// The next message's tag and body, unless they take longer than a moment.
    #[inline]
    pub fn poll(&mut self) -> Result<Option<(u8, &[u8])>> {
        while self.buffered_length()?.is_none() {
            if !self.fill()? {
                return Ok(None);
            }
        }
        let length = self.buffered_length()?.unwrap_or_default();
        let message = &self.buffer[self.start..self.start + length];
        self.start += length;
        Ok(Some((message[0], &message[5..])))
    }

    /// The next message's length, if all of it is there.
    #[inline]
    fn buffered_length(&self) -> Result<Option<usize>> {
        Ok(self.announced_length()?.filter(|&length| length <= self.end - self.start))
    }

    #[inline]
    fn announced_length(&self) -> Result<Option<usize>> {
        let Some(&[_, a, b, c, d]) = self.buffer[self.start..self.end].first_chunk() else {
            return Ok(None);
        };
        match u32::from_be_bytes([a, b, c, d]) as usize {
            length @ 4..=MAX_MESSAGE_SIZE_BYTES => Ok(Some(length + 1)),
            _ => Err(malformed("it is no message of PostgreSQL")),
        }
    }

    /// Says whether any bytes have come.
    fn fill(&mut self) -> Result<bool> {
        let size_bytes = self.announced_length()?.unwrap_or(0).max(BUFFER_SIZE_BYTES);
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        if size_bytes.max(self.end) != self.buffer.len() {
            self.buffer.resize(size_bytes.max(self.end), 0);
            self.buffer.shrink_to_fit();
        }
        match self.stream.read(&mut self.buffer[self.end..]) {
            Ok(0) => Err(connection_lost("the server has closed the connection")),
            Ok(count) => {
                self.end += count;
                Ok(true)
            }
            Err(error) if is_pause(&error) => Ok(false),
            Err(error) => Err(connection_lost(error)),
        }
    }
}

impl std::fmt::Debug for Connection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Connection").finish_non_exhaustive()
    }
}

/// Without this goodbye, the server logs an error.
impl Drop for Connection {
    fn drop(&mut self) {
        _ = self.send(|out| {
            frontend::terminate(out);
            Ok(())
        });
    }
}

fn is_pause(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, WouldBlock};
    matches!(error.kind(), WouldBlock | Interrupted)
}

/// The next value of a row that a query has returned.
#[inline]
pub fn next_value<'a>(row: &mut Cursor<'a>) -> Result<Option<&'a [u8]>> {
    match row.big_endian(4)? as u32 {
        u32::MAX => Ok(None),
        length => row.take(length as usize).map(Some),
    }
}

/// One part of an error message, such as `C` for its code.
pub fn error_field(body: &[u8], tag: u8) -> Cow<'_, str> {
    let found = body.split(|&byte| byte == 0).find(|field| field.first() == Some(&tag));
    String::from_utf8_lossy(found.map_or(&[], |field| &field[1..]))
}

/// Says whether a new connection may mend an error message, or else what would.
pub fn server_error(body: &[u8]) -> Error {
    let field = |tag| error_field(body, tag);
    let mut message = field(b'M').into_owned();
    for more in [field(b'D'), field(b'H')].iter().filter(|own| !own.is_empty()) {
        message += &format!(" ({more})");
    }
    let code = field(b'C');
    // A restart, a deadlock, a full server, or a slot or a lock that another session holds.
    let passes = ["08", "40", "53", "57", "55006", "55P03"].iter().any(|own| code.starts_with(own));
    match &*code {
        _ if passes => connection_lost(message),
        "28P01" => {
            Error::invalid_argument(message + "; put the password in PGPASSWORD or ~/.pgpass")
        }
        "28000" | "3D000" => Error::invalid_argument(message),
        _ => Error::unsupported(message),
    }
}
