//! The bytes of a connection to PostgreSQL, with or without TLS.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use alluvium_core::{Error, Result};
use bytes::BytesMut;
use postgres_protocol::message::frontend;
use socket2::{SockRef, TcpKeepalive};

use super::tls;
use crate::{DatabaseAddress, TlsMode, connection_lost};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A read gives up after this long, so that its thread can see whether it is to stop.
const READ_PAUSE: Duration = Duration::from_millis(200);
pub(super) const BUFFER_SIZE_BYTES: usize = 256 << 10;
/// To a reader that keeps up, the server sends each change of its log in a packet of its own. That takes
/// it three times as long as the decoding. So the reader pauses after a short read.
const GATHERING_PAUSE: Duration = Duration::from_millis(30);
const SHORT_READ_SIZE_BYTES: usize = 16 << 10;

pub(super) trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// It lies below TLS, whose reads are all short.
pub(super) struct Socket {
    reader: BufReader<TcpStream>,
    /// The server is sending its log.
    is_streaming: Arc<AtomicBool>,
    has_drained: bool,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_streaming.load(Ordering::Relaxed) && self.reader.buffer().is_empty() {
            if std::mem::take(&mut self.has_drained) {
                std::thread::sleep(GATHERING_PAUSE);
            }
            self.has_drained = self.reader.fill_buf()?.len() < SHORT_READ_SIZE_BYTES;
        }
        self.reader.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.reader.get_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.reader.get_mut().flush()
    }
}

/// Connects, and says whether TLS is in use.
pub(super) fn negotiate(
    address: &DatabaseAddress,
    is_streaming: Arc<AtomicBool>,
) -> Result<(Box<dyn Stream>, bool)> {
    let mut socket = connect(address).map_err(connection_lost)?;
    let control = socket.try_clone().map_err(connection_lost)?;
    let mut answer = [b'N'];
    if address.tls() != TlsMode::Disable {
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket
            .write_all(&request)
            .and_then(|()| socket.read_exact(&mut answer))
            .map_err(connection_lost)?;
    }
    let reader = BufReader::with_capacity(BUFFER_SIZE_BYTES, socket);
    let socket = Socket { reader, is_streaming, has_drained: false };
    let stream: Box<dyn Stream> = match answer {
        [b'S'] => Box::new(tls::secure(socket, address)?),
        [b'N'] if address.tls() <= TlsMode::Prefer => Box::new(socket),
        [b'N'] => return Err(Error::unsupported("the server has no TLS, which sslmode requires")),
        _ => return Err(connection_lost("the server does not answer as PostgreSQL does")),
    };
    control.set_read_timeout(Some(READ_PAUSE)).map_err(connection_lost)?;
    Ok((stream, answer == [b'S']))
}

pub(super) fn connect(address: &DatabaseAddress) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for candidate in (&*address.host, address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, CONNECT_TIMEOUT));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    let probes = TcpKeepalive::new().with_time(3 * CONNECT_TIMEOUT).with_interval(CONNECT_TIMEOUT);
    SockRef::from(&socket).set_tcp_keepalive(&probes)?;
    Ok(socket)
}
