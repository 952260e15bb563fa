//! What the commands that open servers have in common.

use std::{path::PathBuf, sync::Arc, time::Duration};

use super::Error;
use crate::{
    catalog::Scope,
    config::{ConfigError, Roster, parse_duration},
    control::{Control, ControlApi},
    discovery::Mode,
    gateway::{
        Gateway, Options,
        watch::{ConfigWatch, follow_edits},
    },
    history,
    os::signals::Stop,
    serve::stdio,
    state::StateDir,
    telemetry::{
        Telemetry,
        logs::{self, LevelFilter},
    },
};

/// Flags that override the config.
#[derive(clap::Args)]
pub struct Timeouts {
    /// Time for connect and handshake together [default: 30s for a process, 10s for a URL]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    connect_timeout: Option<Duration>,
    /// Time for each list [default: 15s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    list_timeout: Option<Duration>,
    /// Time for each call [default: 48h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    call_timeout: Option<Duration>,
}

impl Timeouts {
    pub fn apply(&self, mut roster: Roster) -> Roster {
        for options in roster.servers.iter_mut().map(|server| &mut server.options) {
            options.connect_timeout = self.connect_timeout.or(options.connect_timeout);
            options.list_timeout = self.list_timeout.or(options.list_timeout);
            options.call_timeout = self.call_timeout.or(options.call_timeout);
        }
        roster
    }
}

/// Flags of a gateway that keeps running.
#[derive(clap::Args)]
pub struct Logging {
    /// How the log on stderr is written; ROLLCALL_LOG sets its level
    #[arg(long, value_name = "text|json", env = "ROLLCALL_LOG_FORMAT", default_value = "text")]
    log_format: logs::Format,
}

impl Logging {
    pub fn start(&self) -> logs::Flush {
        logs::init(self.log_format, LevelFilter::INFO)
    }
}

/// A gateway of this process, with its telemetry.
pub struct Running {
    pub gateway: Arc<Gateway>,
    state: Option<StateDir>,
    files: Vec<PathBuf>,
    history: Option<history::Writer>,
}

/// The user's state folder. Without one, everything but logins, steers and the commands still works.
pub fn state_dir() -> Option<StateDir> {
    StateDir::of_user().inspect_err(|error| tracing::warn!("there is no state folder: {error}")).ok()
}

impl Running {
    /// One attempt at each server, for a command that then ends.
    pub fn once(roster: Roster) -> Self {
        Self::start(roster, Mode::Once, false, state_dir())
    }

    /// Keeps the servers open, for the `single_client` on stdio or for many.
    pub fn serving(roster: Roster, single_client: bool, state: Option<StateDir>) -> Self {
        Self::start(roster, Mode::Serve, single_client, state)
    }

    /// Stands in for one server, until its client leaves. `reread` reads its entry again.
    pub async fn wrap(
        roster: Roster,
        state: Option<StateDir>,
        reread: impl Fn() -> Result<Roster, ConfigError> + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let scope =
            roster.servers.first().map_or(Scope::All, |server| Scope::One(server.name.as_str().into()));
        let watch = ConfigWatch::of_locks(&roster.files);
        let running = Self::start(roster, Mode::Wrap, true, state);
        running.gateway.reread_with(reread);
        let served = tokio::select! {
            served = running.serve_stdio(scope) => served,
            never = follow_edits(&running.gateway, watch, None) => match never {},
        };
        running.finish().await;
        served
    }

    fn start(roster: Roster, mode: Mode, single_client: bool, state: Option<StateDir>) -> Self {
        let files = roster.files.clone();
        let history = state.as_ref().and_then(history::Writer::new);
        let options = Options {
            mode,
            telemetry: Telemetry::from_env().with_history(history.clone()),
            state: state.clone(),
            single_client,
            ..Options::default()
        };
        let gateway = Arc::new(Gateway::start(roster, options));
        if let Some(history) = &history {
            gateway.keep_history(history);
        }
        Self { gateway, state, files, history }
    }

    pub fn control_api(&self, front: String) -> ControlApi {
        ControlApi::new(&self.gateway, self.state.clone(), front, &self.files)
    }

    /// Serves `api` on the control socket for as long as the value is held.
    pub fn control(&self, api: &ControlApi) -> Option<Control> {
        Control::start(api, self.state.as_ref()?)
            .inspect_err(|error| tracing::warn!("status, wait and steer cannot reach this gateway: {error}"))
            .ok()
    }

    pub async fn serve_stdio(&self, scope: Scope) -> Result<(), Error> {
        let stop = Stop::new()?;
        let _control = self.control(&self.control_api("stdio".into()));
        Ok(stdio::serve(&self.gateway, scope, stop.then_interrupt()).await?)
    }

    /// Ends the servers, keeps the history and the trace, and flushes the export.
    pub async fn finish(self) {
        self.gateway.shutdown(Duration::ZERO).await;
        if let Some(history) = &self.history {
            self.gateway.finish_history(history).await;
        }
        let telemetry = self.gateway.telemetry();
        if let Some(state) = &self.state
            && let Err(error) = telemetry.save_last(state)
        {
            tracing::warn!("the trace cannot be kept: {error}");
        }
        telemetry.shutdown().await;
    }
}
