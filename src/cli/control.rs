//! Which of the running gateways a command speaks to.

use std::{collections::HashSet, pin::Pin, sync::Arc};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    future::{join_all, try_join_all},
    stream::{self, SelectAll},
};

use super::Error;
use crate::{
    relay::NoSuchServer,
    report::api::Status,
    serve::control::{Arrivals, Client},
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
    /// The picked gateways, of which there may be none.
    pub async fn any(&self) -> Result<Vec<Client>, Error> {
        let is_picked = |id: &str| {
            self.gateway.as_ref().is_none_or(|picked| id == picked || id.split('-').next() == Some(picked))
        };
        Ok(Client::all(&StateDir::of_user()?)
            .await?
            .into_iter()
            .filter(|client| is_picked(&client.id))
            .collect())
    }

    /// The picked gateways, of which there must be one.
    pub async fn running(&self) -> Result<Vec<Client>, Error> {
        match (self.any().await?, &self.gateway) {
            (none, None) if none.is_empty() => Err(Error::new(NONE_RUNNING)),
            (none, Some(picked)) if none.is_empty() => {
                Err(Error::new(format!("no running gateway has the id {picked}")))
            }
            (clients, _) => Ok(clients),
        }
    }

    /// The status of each picked gateway that answers. Those that do not are named on stderr.
    pub async fn statuses(&self) -> Result<Vec<(Client, Status)>, Error> {
        let asked = self
            .running()
            .await?
            .into_iter()
            .map(async |client| client.get("/v1/status").await.map(|status| (client, status)));
        let (mut answered, mut silent) = (Vec::new(), Vec::new());
        join_all(asked).await.into_iter().for_each(|answer| {
            answer.map_or_else(|error| silent.push(error.to_string()), |status| answered.push(status))
        });
        if answered.is_empty() {
            return Err(Error::new(silent.join("\n")));
        }
        silent.iter().for_each(|error| eprintln!("warning: {error}"));
        Ok(answered)
    }

    /// Each picked gateway that has any of `names`, with those that it has. No names stand for all servers.
    pub async fn serving(&self, names: &[String]) -> Result<Vec<(Client, Vec<String>)>, Error> {
        let all =
            self.statuses().await?.into_iter().map(|(client, status)| {
                (client, status.servers.into_iter().map(|server| server.name).collect())
            });
        let mut all: Vec<(_, Vec<_>)> = all.collect();
        let known: Vec<_> = all.iter().flat_map(|(_, servers)| servers.clone()).collect();
        if let Some(unknown) = names.iter().find(|name| !known.contains(name)) {
            return Err(Error::usage(NoSuchServer::among(unknown, known.iter().map(String::as_str))));
        }
        all.iter_mut()
            .for_each(|(_, servers)| servers.retain(|server| names.is_empty() || names.contains(server)));
        all.retain(|(_, servers)| !servers.is_empty());
        Ok(all)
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
    clients: impl Iterator<Item = (&Client, String)>,
) -> Result<impl Stream<Item = Bytes> + Unpin, Error> {
    let streams = try_join_all(clients.map(async |(client, target)| client.lines(&target).await)).await?;
    Ok(stream::select_all(streams.into_iter().map(Box::pin)))
}

/// A line from the gateway of that id, or none when that gateway has ended.
pub type Heard = (Arc<str>, Option<Bytes>);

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
        for client in self.pick.any().await? {
            let id: Arc<str> = client.id.as_str().into();
            if self.joined.contains(&id) {
                continue;
            }
            match client.lines(&self.target).await {
                Ok(lines) => {
                    self.joined.insert(id.clone());
                    self.streams.push(Box::pin(
                        lines.map(Some).chain(stream::iter([None])).map(move |line| (id.clone(), line)),
                    ));
                }
                Err(error) => eprintln!("warning: {error}"),
            }
        }
        Ok(())
    }
}

/// A route with a query.
pub fn target<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    format!("{path}?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
}
