//! The servers to open, whichever file they came from.

use std::{fmt, path::PathBuf, time::Duration};

use http::HeaderMap;
use url::Url;

use super::{Settings, ToolFilter};
pub use crate::os::process::Launch;
use crate::{
    agents::AgentProfile,
    report::{Failure, redact::clean},
    wire::Revision,
};

/// The servers to open and the gateway's own settings.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// In the order of the files; names are unique.
    pub servers: Vec<ServerConfig>,
    /// The top-level `"rollcall"` object.
    pub settings: Settings,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// Oddities of the files that belong to no one server, each with its file and line.
    pub warnings: Vec<String>,
}

/// One server's entry, with its variables filled in.
#[derive(Clone, Debug)]
pub struct ServerConfig {
    /// The entry's key.
    pub name: String,
    /// Where the entry stands.
    pub origin: Origin,
    /// How to reach the server, or why the entry cannot be used.
    pub target: Result<Target, Failure>,
    /// False if the file switches the server off.
    pub enabled: bool,
    /// rollcall's own keys.
    pub options: ServerOptions,
    /// Oddities of the entry that do not stop it.
    pub warnings: Vec<String>,
    /// Unset variables that did not stop the entry: left out of `env`, or replaced as its client does.
    pub unset_variables: Vec<String>,
    /// Inherited credentials that the process is not given, since only other entries name them.
    pub withheld: Vec<String>,
    /// The entry as the file has it, to be shown.
    pub written: Written,
}

/// An entry with its variables not filled in and its secrets masked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    /// The program, if the server is launched.
    pub command: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// The URL, if the server is remote.
    pub url: Option<String>,
    /// The names in `env`, sorted.
    pub env: Vec<String>,
    /// The names of the headers, sorted.
    pub headers: Vec<String>,
}

/// Where an entry stands, for hints.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    /// The file as the user named it, and the entry's line. None for a server given on the command line.
    pub place: Option<(PathBuf, usize)>,
    /// The client that the file belongs to, where the file was found and not named.
    pub client: Option<String>,
    /// The id of the client that the file belongs to, such as `claude-code`, also where the file was named.
    pub agent: Option<&'static str>,
    /// The keys that lead to the entry in its file. An index into a list is in decimal.
    pub keys: Vec<String>,
}

impl Origin {
    /// The profile of the client that the file belongs to.
    pub(crate) fn profile(&self) -> Option<&'static AgentProfile> {
        AgentProfile::named(self.agent?)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some((file, line)) => write!(f, "{}:{line}", file.display()),
            None => f.write_str("the command line"),
        }
    }
}

/// How to reach a server.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// Launch it and speak on its stdio.
    Process(Launch),
    /// Speak HTTP to it.
    Remote(Remote),
}

/// A server behind a URL.
#[derive(Clone, PartialEq)]
pub struct Remote {
    /// An `http` or `https` URL without user info, which becomes a header.
    pub url: Url,
    /// Sent with every request to the URL's origin.
    pub headers: HeaderMap,
    /// The entry says that the server speaks HTTP+SSE, so that is tried first.
    pub prefers_sse: bool,
    /// The entry's `oauth` object.
    pub oauth: OAuth,
    /// The entry's `tls` object.
    pub tls: Tls,
}

/// An entry's own certificates: absolute paths of PEM files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tls {
    /// Authorities to trust beside the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate chain.
    pub certificate: Option<PathBuf>,
    /// Its private key, unless the certificate's file holds it.
    pub key: Option<PathBuf>,
}

/// With its secrets masked.
impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, headers, prefers_sse, oauth, tls } = self;
        f.write_str(&clean(&format!(
            "Remote {{ {url} {headers:?}, prefers_sse: {prefers_sse}, {oauth:?}, {tls:?} }}"
        )))
    }
}

/// How to log in to a remote server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OAuth {
    /// A client registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The URL of a client id metadata document.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for; the server's own choice if empty.
    pub scopes: Vec<String>,
    /// The loopback port that the client's redirect URI is registered with.
    pub callback_port: Option<u16>,
    /// `"grant": "client_credentials"`: get tokens with no person present.
    pub client_credentials: bool,
    /// What is sent as the `resource` of RFC 8707.
    pub resource: OAuthResource,
    /// `assumePkce`: log in although the authorization server's metadata does not list PKCE.
    pub assume_pkce: bool,
    /// `authServerMetadataUrl`: where that metadata is read, in place of discovering it.
    pub metadata_url: Option<Url>,
}

/// The `resource` that tokens are asked for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OAuthResource {
    /// The server's own URL.
    #[default]
    Server,
    /// None, for an authorization server that refuses the parameter.
    Omitted,
    /// This one.
    Named(String),
}

/// rollcall's own keys in a server's entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ServerOptions {
    /// What its tools' names start with; the server's name if none.
    pub prefix: Option<String>,
    /// The gateway is not ready without this server.
    pub required: bool,
    /// For connect and handshake together.
    pub connect_timeout: Option<Duration>,
    /// For each list.
    pub list_timeout: Option<Duration>,
    /// For each call.
    pub call_timeout: Option<Duration>,
    /// Lists older than this are stale.
    pub refresh_interval: Option<Duration>,
    /// Speak this revision, and do not probe.
    pub protocol: Option<Revision>,
    /// Whether clients share one connection.
    pub sharing: Sharing,
    /// When the server is launched.
    pub start: Start,
    /// A server without calls for this long is stopped until the next one.
    pub idle_timeout: Option<Duration>,
    /// `includeTools` and `excludeTools`.
    pub tools: ToolFilter,
    /// Tools that the server must offer, by its own names for them.
    pub required_tools: Vec<String>,
}

/// Whether clients share one connection to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sharing {
    /// One for all clients.
    #[default]
    Shared,
    /// One for each client session, started on demand.
    PerSession,
}

/// When a server is launched.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    /// With the gateway.
    #[default]
    Eager,
    /// At its first call.
    Lazy,
}
