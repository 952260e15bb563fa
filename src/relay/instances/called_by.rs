//! Who has called each shared server.
//!
//! On stdio, HTTP+SSE and the GET stream, a server's request or log line does not name the call that
//! caused it, and work that a call began can go on after its answer. So such a message is known to be
//! a client's only while no other client has used that connection.

use std::{
    hash::BuildHasher,
    sync::{Arc, Weak},
    time::Duration,
};

use foldhash::{HashMap, quality::RandomState};
use lru::LruCache;
use parking_lot::Mutex;

use crate::{
    discovery::Server,
    relay::{REMEMBERED, client::ClientState},
    upstream::Connection,
    wire::Method,
};

/// A client that has had no connection and no request for this long has left without saying so.
const GONE_AFTER: Duration = Duration::from_secs(600);

pub struct CalledBy {
    /// By a randomly keyed hash of the server's name and of whose it is.
    of_servers: Mutex<LruCache<u64, OfServer>>,
    secret: RandomState,
}

impl Default for CalledBy {
    fn default() -> Self {
        Self { of_servers: Mutex::new(LruCache::sparse(REMEMBERED)), secret: RandomState::default() }
    }
}

#[derive(Default)]
struct OfServer {
    connection: Weak<Connection>,
    clients: HashMap<u64, Weak<ClientState>>,
    /// It has sent a request that named no call.
    asks: bool,
}

impl CalledBy {
    pub fn note_call(&self, server: &Server, connection: &Arc<Connection>, client: &Arc<ClientState>) {
        let mut all = self.of_servers.lock();
        let callers = all.get_or_insert_mut(self.key(server), OfServer::default);
        if callers.connection.as_ptr() != Arc::as_ptr(connection) {
            callers.connection = Arc::downgrade(connection);
            callers.clients.clear();
        }
        if !callers.clients.contains_key(&client.id) {
            if callers.clients.len() == callers.clients.capacity() {
                callers.clients.retain(|_, client| is_present(client));
            }
            callers.clients.insert(client.id, Arc::downgrade(client));
        }
    }

    pub fn note_request(&self, server: &Server, method: &Method) {
        if matches!(method, Method::CreateMessage | Method::Elicit)
            && let Some(callers) = self.of_servers.lock().get_mut(&self.key(server))
        {
            callers.asks = true;
        }
    }

    /// Whether the server has been seen to send a request that named no call.
    pub fn asks(&self, server: &Server) -> bool {
        self.of_servers.lock().peek(&self.key(server)).is_some_and(|callers| callers.asks)
    }

    /// Whether a client other than `client` has used the server's connection, and is still there.
    pub fn has_others(&self, server: &Server, client: &ClientState) -> bool {
        let all = self.of_servers.lock();
        let callers = all.peek(&self.key(server)).filter(|callers| callers.connection.strong_count() > 0);
        callers.is_some_and(|callers| {
            callers.clients.iter().any(|(id, other)| *id != client.id && is_present(other))
        })
    }

    fn key(&self, server: &Server) -> u64 {
        self.secret.hash_one((server.name(), server.audience.user()))
    }
}

fn is_present(client: &Weak<ClientState>) -> bool {
    let client = client.upgrade();
    client.as_ref().and_then(|client| client.session.as_ref()).is_some_and(|session| {
        !session.has_ended() && (session.is_connected() || session.last_request().elapsed() < GONE_AFTER)
    })
}
