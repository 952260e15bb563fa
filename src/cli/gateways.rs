//! The `--gateway` flag, and what is said when gateways are missing or silent.

use std::{io, sync::OnceLock};

use serde::Serialize;

use super::{Error, error::all_known, terminal::warn};
pub use crate::control::gateways::target;
use crate::{
    control::{
        Client, ControlError, Remote,
        gateways::{self, Following, Gateways},
    },
    report::{Report, api::Status},
    state::StateDir,
};

pub const NONE_RUNNING: &str =
    "no gateway is running; `rollcall serve` starts one, and `rollcall open` tries the servers without one";

/// The flag that picks a gateway.
#[derive(clap::Args, Clone, Default)]
pub struct Pick {
    /// Only the gateway with this id or pid, as `rollcall status` shows them; or the one at this URL, with
    /// an operator's token in ROLLCALL_TOKEN [default: all on this machine]
    #[arg(long, value_name = "ID|URL")]
    gateway: Option<String>,
    #[arg(skip)]
    picked: OnceLock<Gateways>,
}

/// The gateway at `url`.
pub fn remote(url: &str) -> Result<Gateways, Error> {
    let remote = Remote::new(url).map_err(Error::usage)?;
    warn(remote.is_exposed().then_some("the URL is plain HTTP, so the token can be read on its way"));
    Ok(Gateways::Remote(remote))
}

impl Pick {
    /// Where the picked gateways are.
    pub fn gateways(&self) -> Result<&Gateways, Error> {
        if let Some(picked) = self.picked.get() {
            return Ok(picked);
        }
        let picked = match &self.gateway {
            // No id has a colon.
            Some(url) if url.contains(':') => remote(url)?,
            only => Gateways::Local { state: StateDir::of_user()?, only: only.clone() },
        };
        Ok(self.picked.get_or_init(|| picked))
    }

    /// The picked gateways. There may be none, unless one was named.
    pub async fn any(&self) -> Result<Vec<Client>, Error> {
        match (self.gateways()?.find().await?, &self.gateway) {
            (found, Some(id)) if found.is_empty() => {
                Err(Error::new(format!("no running gateway has the id {id}")))
            }
            (found, _) => Ok(found),
        }
    }

    /// The picked gateways, of which there must be one.
    pub async fn running(&self) -> Result<Vec<Client>, Error> {
        let gateways = self.any().await?;
        if gateways.is_empty() { Err(Error::new(NONE_RUNNING)) } else { Ok(gateways) }
    }

    /// Follows one route of the picked gateways, those that start later too.
    pub async fn follow(&self, target: String) -> Result<Following, Error> {
        Ok(Following::start(self.gateways()?.clone(), target, warn).await?)
    }

    /// The status of each picked gateway that answers.
    pub async fn statuses(&self) -> Result<Vec<(Client, Status)>, Error> {
        ask(self.running().await?, async |gateway| gateway.get("/v1/status").await).await.at_least_one()
    }

    /// Each picked gateway that has any of `names`, with those that it has. No names stand for all servers.
    pub async fn serving(&self, names: &[String]) -> Result<Vec<(Client, Vec<String>)>, Error> {
        serving(self.statuses().await?, names)
    }
}

/// [`Pick::serving`], for a command that has the gateways' statuses already.
pub fn serving(
    statuses: Vec<(Client, Status)>,
    names: &[String],
) -> Result<Vec<(Client, Vec<String>)>, Error> {
    let known = statuses.iter().flat_map(|(_, status)| &status.servers).map(|server| server.name.as_str());
    all_known(names, known)?;
    let mut serving = Vec::new();
    for (gateway, status) in statuses {
        let servers = status.servers.into_iter().map(|server| server.name);
        let servers: Vec<_> = servers.filter(|name| names.is_empty() || names.contains(name)).collect();
        if !servers.is_empty() {
            serving.push((gateway, servers));
        }
    }
    Ok(serving)
}

/// Posts `body` to `route` at each gateway on this machine that it `concerns`. The silent ones are named on stderr.
pub async fn tell(
    state: &StateDir,
    concerns: impl Fn(&Status) -> bool,
    route: &str,
    body: &impl Serialize,
) -> io::Result<()> {
    let post = async |gateway: &Client| {
        if concerns(&gateway.get("/v1/status").await?) {
            gateway.post::<Report>(route, body).await?;
        }
        Ok(())
    };
    ask(Client::all(state).await?, post).await.any();
    Ok(())
}

/// What several gateways said, with the silent ones still to be reported.
pub struct Answers<T>(gateways::Answers<T>);

/// Asks all of `these` at once.
pub async fn ask<T>(
    these: impl IntoIterator<Item = Client>,
    request: impl AsyncFn(&Client) -> Result<T, ControlError>,
) -> Answers<T> {
    let request = &request;
    Answers(gateways::ask(these, |gateway| async move { request(&gateway).await }).await)
}

impl<T> Answers<T> {
    /// The answers, of which there may be none. The silent gateways are named on stderr.
    pub fn any(self) -> Vec<(Client, T)> {
        warn(self.0.silent);
        self.0.answered
    }

    /// Like [`any`](Self::any), but it is an error if all are silent.
    pub fn at_least_one(self) -> Result<Vec<(Client, T)>, Error> {
        if self.0.answered.is_empty() { Err(Error::new(self.0.silent.join("\n"))) } else { Ok(self.any()) }
    }
}
