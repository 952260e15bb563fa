//! The `--gateway` flag, and what is said when gateways are missing or silent.

use super::{Error, error::all_known, terminal::warn};
pub use crate::control::gateways::target;
use crate::{
    control::{
        Client, ControlError,
        gateways::{self, Following},
    },
    report::api::Status,
    state::StateDir,
};

pub const NONE_RUNNING: &str =
    "no gateway is running; `rollcall serve` starts one, and `rollcall open` tries the servers without one";

/// The flag that picks a gateway.
#[derive(clap::Args, Clone, Default)]
pub struct Pick {
    /// Only the gateway with this id or pid, as `rollcall status` shows them [default: all]
    #[arg(long, value_name = "ID")]
    gateway: Option<String>,
}

impl Pick {
    /// The picked gateways. There may be none, unless one was named.
    pub async fn any(&self) -> Result<Vec<Client>, Error> {
        match (gateways::find(&StateDir::of_user()?, self.gateway.as_deref()).await?, &self.gateway) {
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
        Ok(Following::start(StateDir::of_user()?, self.gateway.clone(), target, warn).await?)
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
