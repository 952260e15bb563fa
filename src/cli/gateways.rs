//! Asking the running gateways.

use std::{collections::HashSet, pin::Pin, sync::Arc};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    future::join_all,
    stream::{self, SelectAll},
};

use super::{Error, error::all_known, terminal::warn};
use crate::{
    control::{Arrivals, Client, ControlError},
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
        match (self.find().await?, &self.gateway) {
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

    async fn find(&self) -> Result<Vec<Client>, Error> {
        let mut gateways = Client::all(&StateDir::of_user()?).await?;
        if let Some(picked) = &self.gateway {
            gateways.retain(|gateway| gateway.id == *picked || gateway.id.split('-').next() == Some(picked));
        }
        Ok(gateways)
    }

    /// The status of each picked gateway that answers.
    pub async fn statuses(&self) -> Result<Vec<(Client, Status)>, Error> {
        ask(self.running().await?, async |gateway| gateway.get("/v1/status").await).await.at_least_one()
    }

    /// Each picked gateway that has any of `names`, with those that it has. No names stand for all servers.
    pub async fn serving(&self, names: &[String]) -> Result<Vec<(Client, Vec<String>)>, Error> {
        let statuses = self.statuses().await?;
        let known =
            statuses.iter().flat_map(|(_, status)| &status.servers).map(|server| server.name.as_str());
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
}

/// What several gateways said to one question.
pub struct Answers<T> {
    answered: Vec<(Client, T)>,
    /// Why each of the others did not answer.
    silent: Vec<String>,
}

/// Asks all of `gateways` at once. One that is suspended, as an agent's is after Ctrl-Z, is not waited for.
pub async fn ask<T>(
    gateways: impl IntoIterator<Item = Client>,
    question: impl AsyncFn(&Client) -> Result<T, ControlError>,
) -> Answers<T> {
    let (suspended, awake): (Vec<_>, Vec<_>) = gateways.into_iter().partition(Client::is_suspended);
    let silent = suspended.iter().map(|gateway| format!("gateway {} is suspended", gateway.id)).collect();
    let mut answers = Answers { answered: Vec::new(), silent };
    let replies = join_all(awake.iter().map(|gateway| question(gateway))).await;
    for (gateway, reply) in awake.into_iter().zip(replies) {
        match reply {
            Ok(answer) => answers.answered.push((gateway, answer)),
            Err(error) => answers.silent.push(error.to_string()),
        }
    }
    answers
}

impl<T> Answers<T> {
    /// The answers, of which there may be none. The silent gateways are named on stderr.
    pub fn any(self) -> Vec<(Client, T)> {
        warn(self.silent);
        self.answered
    }

    /// Like [`any`](Self::any), but it is an error if all are silent.
    pub fn at_least_one(self) -> Result<Vec<(Client, T)>, Error> {
        if self.answered.is_empty() { Err(Error::new(self.silent.join("\n"))) } else { Ok(self.any()) }
    }
}

/// Several gateways' statuses as one.
pub fn merge(statuses: impl IntoIterator<Item = Status>) -> Status {
    statuses.into_iter().fold(Status::default(), |mut all, status| {
        all.servers.extend(status.servers);
        all.gateways.extend(status.gateways);
        all
    })
}

/// The lines of one route from several gateways, as they come.
pub async fn lines_of(
    gateways: impl IntoIterator<Item = Client>,
    target: &str,
) -> Result<impl Stream<Item = Bytes> + Unpin, Error> {
    let streams = ask(gateways, async |gateway| gateway.lines(target).await).await.at_least_one()?;
    Ok(stream::select_all(streams.into_iter().map(|(_, lines)| Box::pin(lines))))
}

/// A line from the gateway of that id, or none when that gateway has ended.
type Heard = (Arc<str>, Option<Bytes>);

/// Follows one route of every picked gateway, those that start later too.
pub struct Following {
    pick: Pick,
    target: String,
    joined: HashSet<Arc<str>>,
    streams: SelectAll<Pin<Box<dyn Stream<Item = Heard> + Send>>>,
    arrivals: Arrivals,
}

impl Following {
    pub async fn start(pick: &Pick, target: String) -> Result<Self, Error> {
        let arrivals = Arrivals::watch(&StateDir::of_user()?)?;
        let mut following =
            Self { pick: pick.clone(), target, joined: HashSet::new(), streams: SelectAll::new(), arrivals };
        following.join_newcomers().await?;
        Ok(following)
    }

    /// How many gateways are being followed.
    pub fn count(&self) -> usize {
        self.joined.len()
    }

    pub async fn next(&mut self) -> Result<Heard, Error> {
        loop {
            tokio::select! {
                Some((id, line)) = self.streams.next() => {
                    if line.is_none() {
                        self.joined.remove(&id);
                    }
                    return Ok((id, line));
                }
                () = self.arrivals.next() => self.join_newcomers().await?,
            }
        }
    }

    async fn join_newcomers(&mut self) -> Result<(), Error> {
        let mut newcomers = self.pick.find().await?;
        newcomers.retain(|gateway| !self.joined.contains(gateway.id.as_str()));
        let answers = ask(newcomers, async |gateway| gateway.lines(&self.target).await).await;
        for (gateway, lines) in answers.any() {
            let id = Arc::<str>::from(gateway.id);
            self.joined.insert(id.clone());
            let heard = lines.map(Some).chain(stream::iter([None])).map(move |line| (id.clone(), line));
            self.streams.push(Box::pin(heard));
        }
        Ok(())
    }
}

/// A route with a query.
pub fn target<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
}
