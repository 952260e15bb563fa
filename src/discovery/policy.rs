//! How one server is opened and kept: its entry's options, with the defaults filled in.

use std::{sync::Arc, time::Duration};

use super::Declared;
use crate::{
    config::{ServerConfig, Settings, Sharing, Start, Target},
    upstream::auth::Delegation,
};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(30);
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a live process may take to start. Killing a cold `npx` loses its work every time.
const PROCESS_PATIENCE: Duration = Duration::from_secs(300);
/// Longer than a client waits for a server to start or to list, so that the client gives up first.
const WRAPPER_PATIENCE: Duration = Duration::from_secs(3600);
/// For the process that only lists what a server offers, while each client or user has their own.
const LISTER_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// How long the servers are wanted for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    /// One fresh attempt at each: no retries, no cache, and none is left idle.
    Once,
    /// For as long as the gateway runs.
    #[default]
    Serve,
    /// Likewise, in the place of a direct connection: where the entry sets no timeout, a late server is
    /// reported and still waited for.
    Wrap,
}

/// Whom a server's connection is for.
#[derive(Clone, Debug)]
pub enum Audience {
    /// All of the gateway's clients.
    Everyone,
    /// The gateway's only client. Until it has said what it can do, handshakes are held.
    OnlyClient(Option<Declared>),
    /// One client of many, which has this instance of the server to itself.
    Instance { client: u64, declared: Declared, user: Principal },
    /// All the clients of one user, who has this instance of the server to themselves.
    User(Principal),
}

/// The user on whose behalf an instance is opened.
#[derive(Clone, Debug, Default)]
pub struct Principal {
    /// None for the owner.
    pub name: Option<Arc<str>>,
    /// What they have sent for this server.
    pub delegation: Arc<Delegation>,
}

impl Audience {
    /// Whether the server is one client's or one user's own instance of a configured server.
    pub fn is_instance(&self) -> bool {
        self.principal().is_some()
    }

    /// Whether several clients may use the connection.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Everyone | Self::User(_))
    }

    /// Whose instance it is.
    pub fn principal(&self) -> Option<&Principal> {
        match self {
            Self::Instance { user, .. } | Self::User(user) => Some(user),
            Self::Everyone | Self::OnlyClient(_) => None,
        }
    }

    /// The name of the user whose instance it is, unless that is the owner.
    pub fn user(&self) -> Option<&Arc<str>> {
        self.principal()?.name.as_ref()
    }
}

/// How one server is opened and kept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    /// For connect and handshake together.
    pub connect: Allowance,
    /// For each list, all pages included.
    pub list: Allowance,
    /// Calls wait for a connect or handshake that is overdue, and are not refused.
    pub calls_wait: bool,
    /// The server is a process of ours.
    pub launched: bool,
    /// Failures are retried.
    pub persistent: bool,
    /// The server is stopped again if it was started for its lists alone.
    pub lazy: bool,
    /// The server is stopped after this long without a call.
    pub idle_timeout: Option<Duration>,
    /// Its lists are marked stale this often.
    pub refresh_interval: Option<Duration>,
}

/// How long a stage may take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    /// After this long the stage is overdue, and reported as failed.
    pub timeout: Duration,
    /// Until this long after its start it is left to finish all the same.
    pub patience: Duration,
}

impl Policy {
    pub(super) fn of(config: &ServerConfig, audience: &Audience, mode: Mode, settings: &Settings) -> Self {
        let options = &config.options;
        let launched = matches!(config.target, Ok(Target::Process(_)));
        let persistent = mode != Mode::Once;
        let (lazy, idle_timeout) = match audience {
            Audience::Instance { .. } | Audience::User(_) => (false, options.idle_timeout),
            // Calls go to each client's instance; this one is opened for its lists alone.
            Audience::Everyone if options.sharing == Sharing::PerSession => (true, Some(LISTER_IDLE_TIMEOUT)),
            Audience::Everyone if launched && options.sharing == Sharing::PerUser && settings.has_users() => {
                (options.start == Start::Lazy, options.idle_timeout.or(Some(LISTER_IDLE_TIMEOUT)))
            }
            _ => (options.start == Start::Lazy, options.idle_timeout),
        };
        let allowance = |own: Option<Duration>, timeout, patience| match own {
            None if mode == Mode::Wrap => Allowance { timeout, patience: WRAPPER_PATIENCE },
            _ => Allowance { timeout: own.unwrap_or(timeout), patience },
        };
        Self {
            connect: allowance(
                options.connect_timeout,
                if launched { LAUNCH_TIMEOUT } else { URL_TIMEOUT },
                if launched && persistent { PROCESS_PATIENCE } else { Duration::ZERO },
            ),
            list: allowance(options.list_timeout, LIST_TIMEOUT, Duration::ZERO),
            calls_wait: mode == Mode::Wrap && options.connect_timeout.is_none(),
            launched,
            persistent,
            lazy: lazy && persistent,
            idle_timeout: idle_timeout.filter(|_| persistent),
            refresh_interval: options.refresh_interval.filter(|_| persistent),
        }
    }

    /// For the system to load the program, however short the entry's `connectTimeout` is.
    pub(super) fn launch(&self) -> Allowance {
        Allowance { timeout: self.connect.timeout.max(LAUNCH_TIMEOUT), patience: Duration::ZERO }
    }
}
