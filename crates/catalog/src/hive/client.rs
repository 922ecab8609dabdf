//! Connections to a metastore, or to any of several that share their database.

use std::io::{self, BufReader, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use alluvium_core::{Error, Result};
use alluvium_io::Context;
use parking_lot::Mutex;

use super::thrift::{self, Reply, Struct};
use crate::registry::with_retries;

const DEFAULT_PORT: u16 = 9083;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MESSAGE_LENGTH: usize = 500;
const UNKNOWN_METHOD: i64 = 1;

#[derive(Debug)]
pub(super) struct Client {
    pub context: Context,
    pub uri: String,
    /// The owner of what it creates.
    pub user: String,
    addresses: Vec<(String, u16)>,
    /// The index of the address to connect to, modulo their number.
    turn: AtomicUsize,
    patience: Duration,
    has_answered: AtomicBool,
    idle: Mutex<Vec<BufReader<TcpStream>>>,
}

impl Client {
    pub(super) fn new(context: &Context, uri: String, patience: Duration) -> Result<Self> {
        let address = |text: &str| {
            let url = url::Url::parse(text.trim()).ok()?;
            let host =
                url.host_str().filter(|_| url.scheme() == "thrift" && !text.contains('@'))?;
            Some((host.trim_matches(['[', ']']).to_owned(), url.port().unwrap_or(DEFAULT_PORT)))
        };
        let addresses = uri.split(',').map(address).collect::<Option<_>>().ok_or_else(|| {
            Error::invalid_argument(
                "a Hive catalog's 'uri' is thrift://HOST:PORT, or several with commas",
            )
        })?;
        let user = ["HADOOP_USER_NAME", "USER"].iter().find_map(|name| std::env::var(name).ok());
        Ok(Self {
            context: context.clone(),
            uri,
            user: user.unwrap_or("alluvium".into()),
            addresses,
            turn: 0.into(),
            patience,
            has_answered: false.into(),
            idle: Mutex::default(),
        })
    }

    /// Returns the method's result, whose field 0 has its value. It may be run twice.
    pub(super) fn call(&self, method: &str, arguments: Struct) -> Result<Struct> {
        Ok(self.call_unless(0, method, arguments)?.unwrap_or_default())
    }

    /// Like [`Self::call`], with `None` for the declared exception of this id.
    pub(super) fn call_unless(
        &self,
        exception: i16,
        method: &str,
        arguments: Struct,
    ) -> Result<Option<Struct>> {
        let refusal = |cause: Struct| {
            let cause = String::from_iter(cause.text(1).chars().take(MAX_MESSAGE_LENGTH));
            Error::unsupported(format!("the metastore at {} refuses {method}: {}", self.uri, cause))
        };
        match self.request(&thrift::call(method, arguments))? {
            Reply::Failure(cause) => Err(refusal(cause)),
            Reply::Result(result) => match result.0.keys().find(|id| **id != 0) {
                None => Ok(Some(result)),
                Some(id) if *id == exception => Ok(None),
                Some(id) => Err(refusal(result.child(*id))),
            },
        }
    }

    pub(super) fn has_method(&self, method: &str) -> Result<bool> {
        let reply = self.request(&thrift::call(method, Struct::default()))?;
        Ok(!matches!(reply, Reply::Failure(cause) if cause.number(2) == UNKNOWN_METHOD))
    }

    fn request(&self, message: &[u8]) -> Result<Reply> {
        let has_answered = self.has_answered.load(Relaxed);
        with_retries(&self.context, has_answered, || {
            let idle = self.idle.lock().pop();
            let exchanged = idle.map_or_else(|| self.connect(), Ok).and_then(|mut connection| {
                let reply = exchange(&mut connection, message)?;
                self.idle.lock().push(connection);
                Ok(reply)
            });
            self.has_answered.fetch_or(exchanged.is_ok(), Relaxed);
            exchanged.map_err(|error| {
                self.idle.lock().clear();
                let is_reached = error.kind() != io::ErrorKind::ConnectionRefused;
                let doubt = "; check 'uri', and that it wants neither Kerberos nor TLS, which Alluvium lacks";
                Error::io(error.to_string())
                    .followed_by(if is_reached && !has_answered { doubt } else { "" })
                    .context(format!("the metastore at {}", self.uri))
            })
        })
    }

    fn connect(&self) -> io::Result<BufReader<TcpStream>> {
        let mut connected = Err(io::ErrorKind::NotFound.into());
        for _ in &self.addresses {
            connected =
                self.connect_to(&self.addresses[self.turn.load(Relaxed) % self.addresses.len()]);
            if connected.is_ok() {
                break;
            }
            self.turn.fetch_add(1, Relaxed);
        }
        connected
    }

    fn connect_to(&self, address: &(String, u16)) -> io::Result<BufReader<TcpStream>> {
        let mut socket = Err(io::ErrorKind::NotFound.into());
        for address in address.to_socket_addrs()? {
            socket = socket
                .or_else(|_: io::Error| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let socket = socket?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        let mut connection = BufReader::new(socket);
        // The metastore makes directories as this user. One that does not ask for it refuses the call.
        let login = Struct::of(1, &*self.user).with(2, Vec::<String>::new());
        exchange(&mut connection, &thrift::call("set_ugi", login))?;
        connection.get_ref().set_read_timeout(Some(self.patience))?;
        Ok(connection)
    }
}

fn exchange(connection: &mut BufReader<TcpStream>, message: &[u8]) -> io::Result<Reply> {
    connection.get_mut().write_all(message)?;
    thrift::read_reply(connection)
}
