//! The Valkey that a gateway's replicas share.
//!
//! Nothing is asked of it for an ordinary call, so a few blocking connections are enough.

use std::{
    io,
    net::{IpAddr, ToSocketAddrs, UdpSocket},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use redis::{Connection, ConnectionAddr, ConnectionLike, RedisResult};
use tokio::sync::Semaphore;

use crate::{report::redact::clean, tasks::blocking};

/// A store that takes longer than this to connect or to answer is down.
pub const PATIENCE: Duration = Duration::from_secs(2);

const CONNECTIONS: usize = 8;

/// The name of one of our keys. It has the version of their format, so that releases can run side by side.
pub fn key(name: &str) -> String {
    format!("rollcall:1:{name}")
}

pub struct Store {
    client: redis::Client,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
    /// Why it last failed, until a [probe](Self::probe) succeeds.
    outage: Mutex<Option<String>>,
}

impl Store {
    /// Connects to nothing yet.
    pub fn new(url: &str) -> io::Result<Self> {
        let client = redis::Client::open(url).map_err(|error| {
            let reason = format!("\"store\" is no URL such as redis://valkey:6379: {error}");
            io::Error::new(io::ErrorKind::InvalidInput, clean(&reason))
        })?;
        Ok(Self {
            client,
            idle: Mutex::default(),
            turns: Semaphore::new(CONNECTIONS),
            outage: Mutex::default(),
        })
    }

    /// The address from which this machine reaches the store. It blocks, and sends the store nothing.
    pub fn own_address(&self, must_be_ipv4: bool) -> io::Result<IpAddr> {
        let (ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. }) =
            self.client.get_connection_info().addr()
        else {
            return Err(io::Error::other("it has no network address"));
        };
        let store = (host.as_str(), *port).to_socket_addrs()?.find(|store| store.is_ipv4() || !must_be_ipv4);
        let store = store.ok_or_else(|| io::Error::other("it has no IPv4 address"))?;
        let socket = UdpSocket::bind(if store.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.connect(store)?;
        Ok(socket.local_addr()?.ip())
    }

    /// Why the store is down, if it is.
    pub fn outage(&self) -> Option<String> {
        self.outage.lock().clone()
    }

    /// Fails during an outage, for work that a call would have to wait for.
    pub fn check(&self) -> io::Result<()> {
        self.outage().map_or(Ok(()), |reason| Err(io::Error::other(reason)))
    }

    /// Does `work` on a connection, also during an outage. Blocks.
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> RedisResult<T>) -> io::Result<T> {
        let done = self.connection().and_then(|mut connection| Ok((work(&mut connection)?, connection)));
        let (value, connection) = done.map_err(|error| self.note_outage(&error))?;
        let mut idle = self.idle.lock();
        if idle.len() < CONNECTIONS {
            idle.push(connection);
        }
        Ok(value)
    }

    /// Does `work` off the serving thread. During an outage it fails at once.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> RedisResult<T> + Send + 'static,
    ) -> io::Result<T> {
        let _turn = self.turns.acquire().await;
        self.check()?;
        let store = self.clone();
        blocking(move || store.with(work)).await?
    }

    /// Does `work` off the serving thread, and says whether its success has ended an outage.
    pub async fn probe<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> RedisResult<T> + Send + 'static,
    ) -> io::Result<(T, bool)> {
        let store = self.clone();
        let value = blocking(move || store.with(work)).await??;
        Ok((value, self.outage.lock().take().is_some()))
    }

    fn connection(&self) -> RedisResult<Connection> {
        let mut kept = self.idle.lock().pop();
        // A write cannot be tried again, so a connection from before a restart must be found out first.
        if let Some(connection) = kept.take_if(|connection| connection.check_connection()) {
            return Ok(connection);
        }
        let connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(connection)
    }

    fn note_outage(&self, error: &redis::RedisError) -> io::Error {
        let why = match error.is_timeout() {
            true => format!("no answer within {} s", PATIENCE.as_secs()),
            false => clean(&error.to_string()),
        };
        let reason = format!("{self} is down: {why}");
        *self.outage.lock() = Some(reason.clone());
        io::Error::other(reason)
    }
}

impl std::fmt::Display for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the store at {}", self.client.get_connection_info().addr())
    }
}
