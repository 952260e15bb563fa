//! How one server is opened and kept: its entry's options, with the defaults filled in.

use std::time::Duration;

use super::{Audience, Mode};
use crate::config::{ServerConfig, Sharing, Start, Target};

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(30);
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const LIST_TIMEOUT: Duration = Duration::from_secs(15);
const COPY_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// How one server is opened and kept.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// For connect and handshake together.
    pub connect_timeout: Duration,
    /// For each list, all pages included.
    pub list_timeout: Duration,
    /// The server is a process of ours.
    pub launched: bool,
    /// Failures are retried, and a process that is late is left to finish starting.
    pub persistent: bool,
    /// The server is stopped again if it was started for its lists alone.
    pub lazy: bool,
    /// The server is stopped after this long without a call.
    pub idle_timeout: Option<Duration>,
    /// Its lists are marked stale this often.
    pub refresh_interval: Option<Duration>,
}

impl Policy {
    /// For the connect stage alone. A launch may have to wait behind hundreds of others.
    pub(super) fn connect_limit(&self) -> Duration {
        if self.launched { self.connect_timeout.max(LAUNCH_TIMEOUT) } else { self.connect_timeout }
    }

    pub(super) fn of(config: &ServerConfig, audience: &Audience, mode: Mode) -> Self {
        let options = &config.options;
        let launched = matches!(config.target, Ok(Target::Process(_)));
        let persistent = mode == Mode::Serve;
        let (lazy, idle_timeout) = match audience {
            Audience::Copy { .. } => (false, options.idle_timeout.or(Some(COPY_IDLE_TIMEOUT))),
            // Calls go to each client's copy; this one is opened for its lists alone.
            Audience::Everyone if options.sharing == Sharing::PerSession => (true, Some(COPY_IDLE_TIMEOUT)),
            _ => (options.start == Start::Lazy, options.idle_timeout),
        };
        let usual_timeout = if launched { LAUNCH_TIMEOUT } else { URL_TIMEOUT };
        Self {
            connect_timeout: options.connect_timeout.unwrap_or(usual_timeout),
            list_timeout: options.list_timeout.unwrap_or(LIST_TIMEOUT),
            launched,
            persistent,
            lazy: lazy && persistent,
            idle_timeout: idle_timeout.filter(|_| persistent),
            refresh_interval: options.refresh_interval,
        }
    }
}
