//! `rollcall serve`.

use std::{
    env,
    fmt::Display,
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    process::ExitCode,
};

use parking_lot::Mutex;

use super::{
    Error, rosters,
    running::{Logging, Running, Timeouts, state_dir},
};
use crate::{
    catalog::Scope,
    config::{ConfigError, Roster, Settings, TOKEN_VARIABLE},
    gateway::watch::{ConfigWatch, follow_edits},
    os::{
        process,
        signals::{Hangups, Stop},
    },
    serve::http::{Certificate, Listener, Token},
    state::StateDir,
};

/// Serve all servers as one, on stdio or HTTP
#[derive(clap::Args)]
#[command(after_help = "\
Over HTTP, /mcp is all servers and /mcp/NAME is one under its own names. Clients send ROLLCALL_TOKEN, or else \
the token in the state folder, as a bearer token. An edit to a config, or SIGHUP, reloads it.

Examples:
  rollcall serve .mcp.json
  rollcall serve .mcp.json --listen 127.0.0.1:7300")]
pub struct Args {
    /// Config files [default: those of your clients and of this project]
    #[arg(value_name = "CONFIG")]
    configs: Vec<PathBuf>,
    /// Serve HTTP at HOST:PORT; a port alone is on loopback
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    listen: Option<SocketAddr>,
    /// Let /mcp be used without the token; on loopback only
    #[arg(long, requires = "listen")]
    no_auth: bool,
    /// List tools for searching and calling in place of the servers' own
    #[arg(long)]
    search: bool,
    #[command(flatten)]
    timeouts: Timeouts,
    #[command(flatten)]
    logging: Logging,
}

pub async fn run(args: Args) -> Result<ExitCode, Error> {
    let _log = args.logging.start();
    let (hangups, state) = (Hangups::new()?, state_dir());
    // Named files are watched before they are read, so that no edit falls between the two.
    let mut watch = ConfigWatch::of_configs(&args.configs);
    let roster = args.prepare(rosters::resolve(&args.configs, false)?)?;
    if args.configs.is_empty() {
        watch = ConfigWatch::of_configs(&roster.files);
    }
    let in_force = Mutex::new(roster.clone());
    let listener = args
        .listen
        .map(|address| listen(address, args.no_auth, state.as_ref(), &roster.settings))
        .transpose()?;

    let running = Running::serving(roster, listener.is_none(), state);
    running.gateway.reread_with(move || {
        let mut in_force = in_force.lock();
        let roster = args.prepare(rosters::reload(&args.configs, &in_force)?)?;
        if args.listen.is_some() {
            check_tls(&in_force.settings, &roster.settings).map_err(|reason| refusal(&roster, reason))?;
        }
        *in_force = roster;
        Ok(in_force.clone())
    });
    let serve = async {
        let Some(listener) = listener else { return running.serve_stdio(Scope::All).await };
        let (stop, url) = (Stop::new()?, listener.url()?);
        let api = running.control_api(url.clone());
        let _control = running.control(&api);
        tracing::info!("listening on {url}");
        listener.with_control(api).serve(running.gateway.clone(), stop.then_interrupt()).await;
        Ok(())
    };
    let served = tokio::select! {
        biased;
        served = serve => served,
        never = follow_edits(&running.gateway, watch, Some(hangups)) => match never {},
    };
    running.finish().await;
    served.map(|()| ExitCode::SUCCESS)
}

impl Args {
    /// Logs the roster's warnings, and applies the flags to it.
    fn prepare(&self, mut roster: Roster) -> Result<Roster, ConfigError> {
        if let Some(fault) = roster.settings.fault {
            return Err(fault);
        }
        if self.no_auth && roster.settings.has_users() {
            let reason = "--no-auth would make every caller the owner, whom no rule binds; \
                          leave it out, or take \"auth\" and \"users\" out of the config";
            return Err(refusal(&roster, reason));
        }
        for warning in &roster.warnings {
            tracing::warn!("{warning}");
        }
        let Settings { auth, users, tls, store, .. } = &roster.settings;
        let for_listener = [
            ("auth", auth.is_some()),
            ("users", users.is_some()),
            ("tls", tls.is_some()),
            ("store", store.is_some()),
        ];
        for (key, _) in for_listener.iter().filter(|(_, is_set)| *is_set && self.listen.is_none()) {
            tracing::warn!("\"rollcall.{key}\" has no effect on stdio; it needs --listen");
        }
        roster.withhold_credentials();
        if self.search {
            roster.settings.search.get_or_insert_default();
        }
        Ok(self.timeouts.apply(roster))
    }
}

/// Settings that are sound in themselves, and that this gateway cannot take.
fn refusal(roster: &Roster, reason: impl Display) -> ConfigError {
    ConfigError::new(roster.files.last().map_or(Path::new("the config"), PathBuf::as_path), None, reason)
}

fn check_tls(before: &Settings, after: &Settings) -> Result<(), String> {
    match (&before.tls, &after.tls) {
        (Some(old), Some(new)) if old != new => Certificate::load(new).map(drop).map_err(|it| it.to_string()),
        (Some(_), None) | (None, Some(_)) => Err("\"tls\" can be added or removed only by a restart".into()),
        _ => Ok(()),
    }
}

fn listen(
    address: SocketAddr,
    no_auth: bool,
    state: Option<&StateDir>,
    settings: &Settings,
) -> Result<Listener, Error> {
    process::raise_descriptor_limit();
    let token = match Token::obtain(state) {
        Err(error) if no_auth => {
            tracing::warn!("/metrics cannot be read: {error}");
            Token::unknown()
        }
        Err(error) if settings.has_users() && env::var_os(TOKEN_VARIABLE).is_none() => {
            tracing::warn!("nobody can come in as the owner: {error}");
            Token::unknown()
        }
        token => token.map_err(Error::usage)?,
    };
    if let Some(file) = token.file.as_ref().filter(|_| !no_auth) {
        let whose = if settings.has_users() { "the owner" } else { "clients" };
        tracing::info!("{whose} must send the bearer token that is in {}", file.display());
    }
    Listener::bind(address, token, no_auth, settings).map_err(Error::usage)
}

fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let addresses =
        text.to_socket_addrs().map_err(|error| format!("{error}; write it like 127.0.0.1:7300"))?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or("the name has no address".into())
}
