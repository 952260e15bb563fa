//! The gateway's own settings: the top-level `"rollcall"` object.

use std::{fmt, path::PathBuf, sync::Arc, time::Duration};

use http::HeaderMap;
use url::Url;

use super::{
    access::Access,
    error::ConfigError,
    team::{Auth, ListenerTls, NamedUser, StoreUrl},
    user::User,
};
use crate::report::redact::clean;

/// The gateway's own settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// How long after the start `initialize` and lists wait for servers that are still starting.
    pub startup_wait: Duration,
    /// A tool or prompt name longer than this ends in a hash.
    pub max_name_length: usize,
    /// How many servers must be usable for `/readyz` to hold.
    pub min_ready: usize,
    /// Browser origins that may call, beside loopback ones.
    pub allowed_origins: Vec<String>,
    /// The time between checks that a quiet server still answers.
    pub heartbeat_interval: Duration,
    /// How long a server may take to answer that check.
    pub heartbeat_timeout: Duration,
    /// How long calls in flight may take to finish at shutdown.
    pub drain_timeout: Duration,
    /// A client session with no request and no open stream for this long ends.
    pub session_timeout: Duration,
    /// How long a call waits for a client to come back with the input that its server asked for.
    pub park_timeout: Duration,
    /// More client capabilities, as a JSON object, to declare to shared handshake-era servers.
    pub shared_capabilities: serde_json::Map<String, serde_json::Value>,
    /// If present, tools are found by a search and are not listed.
    pub search: Option<Search>,
    /// The `limits` object.
    pub limits: Limits,
    /// The `guard` object.
    pub guard: GuardSettings,
    /// If present, JWTs from this issuer name their users.
    pub auth: Option<Auth>,
    /// If present, the users who have a token of their own.
    pub users: Option<Vec<NamedUser>>,
    /// What each user may use.
    pub access: Access,
    /// The file of the audit log.
    pub audit: Option<PathBuf>,
    /// If present, the listener speaks TLS.
    pub tls: Option<ListenerTls>,
    /// Where replicas keep what they share.
    pub store: Option<StoreUrl>,
    /// Why one of a team's settings has no value, such as a variable that is not set. The servers can still
    /// be opened and looked at, but they are not served.
    pub fault: Option<ConfigError>,
}

impl Settings {
    /// Whether callers are told apart, so that what no rule allows is denied.
    pub fn has_users(&self) -> bool {
        self.auth.is_some() || self.users.is_some()
    }

    /// Whether any of a team's settings is in force.
    pub(crate) fn is_for_a_team(&self) -> bool {
        self.has_users() || self.audit.is_some() || self.tls.is_some() || self.store.is_some()
    }

    /// The entry of `users` that has this name.
    pub fn user(&self, name: &str) -> Option<&Arc<User>> {
        self.users.iter().flatten().map(|named| &named.user).find(|user| user.name() == name)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            startup_wait: Duration::from_secs(8),
            max_name_length: 48,
            min_ready: 1,
            allowed_origins: Vec::new(),
            heartbeat_interval: Duration::from_secs(30),
            heartbeat_timeout: Duration::from_secs(15),
            drain_timeout: Duration::from_secs(10),
            session_timeout: Duration::from_secs(3600),
            park_timeout: Duration::from_secs(600),
            shared_capabilities: serde_json::Map::new(),
            search: None,
            limits: Limits::default(),
            guard: GuardSettings::default(),
            auth: None,
            users: None,
            access: Access::default(),
            audit: None,
            tls: None,
            store: None,
            fault: None,
        }
    }
}

/// Tool search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// Globs of tools, as clients name them, that are listed all the same.
    pub always_list: Vec<String>,
    /// With none, the search is by words alone.
    pub embeddings: Option<Embeddings>,
}

/// An endpoint that speaks OpenAI's `/v1/embeddings`.
#[derive(Clone, PartialEq)]
pub struct Embeddings {
    /// The endpoint's whole URL.
    pub url: Url,
    /// The model to ask for.
    pub model: String,
    /// Sent with every request.
    pub headers: HeaderMap,
}

/// With its secrets masked.
impl fmt::Debug for Embeddings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, model, headers } = self;
        f.write_str(&clean(&format!("Embeddings {{ {url} {model} {headers:?} }}")))
    }
}

/// Past one of these, rollcall refuses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// Bytes in one message, in either direction.
    pub message_bytes: usize,
    /// Bytes of all messages that the gateway holds at one time.
    pub bytes_in_flight: usize,
    /// Pages of one list.
    pub list_pages: usize,
    /// Entries of one list.
    pub list_entries: usize,
    /// Client sessions.
    pub sessions: usize,
    /// Calls in flight to one server.
    pub calls_in_flight: usize,
    /// Calls that wait for a client's input.
    pub parked_calls: usize,
    /// Client connections.
    pub connections: usize,
    /// Running copies of one `per-session` server.
    pub instances: usize,
    /// Users who may each have a running copy of one server.
    pub users: usize,
    /// The time that a client may take to send a request.
    pub request_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 64 << 20,
            bytes_in_flight: 256 << 20,
            list_pages: 10_000,
            list_entries: 100_000,
            sessions: 10_000,
            calls_in_flight: 4096,
            parked_calls: 1024,
            connections: 10_000,
            instances: 32,
            users: 256,
            request_timeout: Duration::from_secs(30),
        }
    }
}

/// The session guard's settings.
#[derive(Clone, Debug, PartialEq)]
pub struct GuardSettings {
    /// Sessions remembered.
    pub sessions: usize,
    /// Calls remembered for each session.
    pub ring: usize,
    /// Identical calls that make a streak.
    pub threshold: usize,
    /// Calls older than this do not count.
    pub window: Duration,
    /// A run without calls for this long closes.
    pub ttl: Duration,
    /// Steers that may wait for one session.
    pub steer_queue: usize,
    /// Globs of tools, as clients name them, that never make a streak.
    pub exempt_tools: Vec<String>,
    /// Globs of tools whose identical calls are refused once they make a streak.
    pub refuse_tools: Vec<String>,
}

impl Default for GuardSettings {
    fn default() -> Self {
        Self {
            sessions: 4096,
            ring: 16,
            threshold: 5,
            window: Duration::from_secs(900),
            ttl: Duration::from_secs(300),
            steer_queue: 32,
            exempt_tools: Vec::new(),
            refuse_tools: Vec::new(),
        }
    }
}
