//! One server of a roster.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use http::HeaderName;

use super::{Launch, Origin, Target, ToolFilter};
use crate::{
    config::lock::Pins,
    os::host::env_name,
    report::{
        Failure,
        redact::{MASK, clean},
    },
    wire::Revision,
};

/// Every launched server has this variable. It holds a mark of each entry through which the process
/// was launched, which ends loops of gateways.
pub(crate) const LINEAGE: &str = "ROLLCALL_LINEAGE";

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
    /// The environment variables that the entry reads or passes on, set or not.
    pub named_variables: Vec<String>,
    /// Inherited credentials that the process is not given, since only other entries name them.
    pub withheld: Vec<String>,
    /// The entry as the file has it, to be shown.
    pub written: Written,
}

impl ServerConfig {
    /// Whether the server is opened with what each user sends, and so never for all of them.
    pub(crate) fn needs_user(&self) -> bool {
        let has_exchange =
            matches!(&self.target, Ok(Target::Remote(remote)) if remote.oauth.exchange.is_some());
        has_exchange || !self.forward_headers().is_empty()
    }

    /// The names of a caller's headers that go on to the server.
    pub(crate) fn forward_headers(&self) -> &[HeaderName] {
        match &self.target {
            Ok(Target::Remote(remote)) => &remote.forward_headers,
            _ => &[],
        }
    }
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
    /// The entry runs `rollcall wrap`, and all this is of the server inside.
    pub is_wrapped: bool,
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
    /// What the lock file beside its config says of it, if there is one.
    pub pins: Option<Arc<Pins>>,
}

/// Whether clients share one connection to a server.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sharing {
    /// One for all of a user's clients. A gateway with no users has its owner alone.
    #[default]
    PerUser,
    /// One for all clients, whoever their users are.
    Shared,
    /// One for each client session, started on demand.
    PerSession,
    /// One process for all `wrap --shared` wrappers of equal entries. No config file can say this.
    AcrossWrappers,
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

/// How far one attempt at a server stands for an attempt at another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Likeness {
    /// Whatever comes of it holds for both.
    Same,
    /// The entries are the same, and the other inherits more variables. Only a success holds for both.
    Narrower,
    /// Not at all.
    Other,
}

impl ServerConfig {
    /// An enabled server with no options. Its text is not [`cleaned`](Self::cleaned) yet.
    pub(in crate::config) fn new(name: String, origin: Origin, target: Result<Target, Failure>) -> Self {
        Self {
            name,
            origin,
            target,
            enabled: true,
            options: ServerOptions::default(),
            warnings: Vec::new(),
            unset_variables: Vec::new(),
            named_variables: Vec::new(),
            withheld: Vec::new(),
            written: Written::default(),
        }
    }

    /// Masks the secrets in what will be shown. It is the last step, when all secrets and names are known.
    pub(in crate::config) fn cleaned(mut self) -> Self {
        let failure = self.target.as_mut().err().into_iter().flat_map(|it| [&mut it.message, &mut it.hint]);
        for text in failure.chain(&mut self.warnings) {
            *text = clean(text);
        }
        self.options.tools.know_names(&self.name, self.options.prefix.as_deref());
        Self { written: self.written.masked(), ..self }
    }

    /// Takes those of `credentials` that the entry does not name out of the server's environment.
    pub(in crate::config) fn withhold(&mut self, credentials: &BTreeSet<String>) {
        let Ok(Target::Process(launch)) = &mut self.target else { return };
        for name in credentials {
            // `docker run -e NAME` and a shell's `$NAME` take it from the environment themselves.
            let words =
                launch.args.iter().flat_map(|arg| arg.split(|it: char| !it.is_alphanumeric() && it != '_'));
            let named = self.named_variables.iter().chain(&launch.own_env).map(String::as_str);
            let is_own = named.chain(words).any(|own| env_name(own) == env_name(name));
            if !is_own && launch.env.remove(&env_name(name)).is_some() {
                self.withheld.push(name.clone());
            }
        }
    }

    /// Whether `name` is this server's, in the roster or in its file.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.name == name
            || self.origin.keys.last().is_some_and(|key| key == name && self.name.contains(name))
            || self.origin.agent.is_some_and(|agent| self.name == format!("{name}@{agent}"))
    }

    /// How far opening this server shows what opening `other` would.
    pub(crate) fn likeness(&self, other: &Self) -> Likeness {
        let is_comparable = self.enabled && other.enabled && self.options == other.options;
        match (&self.target, &other.target) {
            _ if !is_comparable => Likeness::Other,
            (Ok(Target::Remote(own)), Ok(Target::Remote(other))) if own == other => Likeness::Same,
            (Ok(Target::Process(own)), Ok(Target::Process(other))) => likeness(own, other),
            _ => Likeness::Other,
        }
    }
}

fn likeness(own: &Launch, other: &Launch) -> Likeness {
    let is_within = |part: &Launch, whole: &Launch| {
        part.env.iter().all(|(name, value)| name == LINEAGE || whole.env.get(name) == Some(value))
    };
    let is_same_entry = (&own.command, &own.args, &own.cwd, &own.own_env)
        == (&other.command, &other.args, &other.cwd, &other.own_env);
    match is_same_entry && is_within(own, other) {
        true if is_within(other, own) => Likeness::Same,
        true => Likeness::Narrower,
        false => Likeness::Other,
    }
}

impl Written {
    /// With the secrets known by now as `***`. What holds none stays to the letter, line breaks included.
    pub(crate) fn masked(mut self) -> Self {
        let Self { command, args, url, env, headers, .. } = &mut self;
        for text in command.iter_mut().chain(args).chain(url).chain(env).chain(headers) {
            let cleaned = clean(text);
            if cleaned.contains(MASK) {
                *text = cleaned;
            }
        }
        self
    }
}
