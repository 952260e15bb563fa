//! Finding the running gateways, and asking several at once.

use std::{collections::HashSet, io, pin::Pin, sync::Arc};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt,
    future::join_all,
    stream::{self, SelectAll},
};

use super::{Arrivals, Client, ControlError, Remote};
use crate::{report::api::Status, state::StateDir};

/// The gateways that a command is about.
#[derive(Clone)]
pub enum Gateways {
    /// The user's own on this machine; or `only` the one with that id or pid.
    Local { state: StateDir, only: Option<String> },
    /// The one at a URL, or its replicas.
    Remote(Remote),
}

impl Gateways {
    /// Those that run now.
    pub async fn find(&self) -> io::Result<Vec<Client>> {
        let (state, only) = match self {
            Self::Local { state, only } => (state, only.as_deref()),
            Self::Remote(remote) => return Client::all_at(remote).await,
        };
        let mut gateways = Client::all(state).await?;
        if let Some(only) = only {
            gateways.retain(|gateway| gateway.id == only || gateway.id.split('-').next() == Some(only));
        }
        Ok(gateways)
    }

    /// Their state folder, if it is on this machine.
    pub fn state(&self) -> Option<&StateDir> {
        if let Self::Local { state, .. } = self { Some(state) } else { None }
    }

    /// Starts to watch for gateways that start or end, which only those on this machine make known.
    pub fn watch(&self) -> io::Result<Arrivals> {
        self.state().map_or_else(|| Ok(Arrivals::default()), Arrivals::watch)
    }
}

/// What several gateways said to one request.
pub struct Answers<T> {
    /// Those that answered.
    pub answered: Vec<(Client, T)>,
    /// Why each of the others did not.
    pub silent: Vec<String>,
}

/// Asks all of `gateways` at once. One that is suspended, as an agent's is after Ctrl-Z, is not waited for.
pub async fn ask<T, F: Future<Output = Result<T, ControlError>>>(
    gateways: impl IntoIterator<Item = Client>,
    request: impl Fn(Client) -> F,
) -> Answers<T> {
    let (suspended, awake): (Vec<_>, Vec<_>) = gateways.into_iter().partition(Client::is_suspended);
    let silent = suspended.iter().map(|gateway| format!("gateway {} is suspended", gateway.id)).collect();
    let mut answers = Answers { answered: Vec::new(), silent };
    let replies = join_all(awake.clone().into_iter().map(request)).await;
    for (gateway, reply) in awake.into_iter().zip(replies) {
        match reply {
            Ok(answer) => answers.answered.push((gateway, answer)),
            // Another agent has quit just now, which is nothing to warn of.
            Err(ControlError::Unreachable { .. }) if gateway.has_ended().await => {}
            Err(error) => answers.silent.push(error.to_string()),
        }
    }
    answers
}

/// Several gateways' statuses as one.
pub fn merge(statuses: impl IntoIterator<Item = Status>) -> Status {
    statuses.into_iter().fold(Status::default(), |mut all, status| {
        all.servers.extend(status.servers);
        all.gateways.extend(status.gateways);
        all
    })
}

/// A line from the gateway of that id, or none when that gateway has ended.
type Heard = (Arc<str>, Option<Bytes>);

/// Follows one route of every gateway, those that start later too.
pub struct Following {
    gateways: Gateways,
    warn: fn(Vec<String>),
    target: String,
    joined: HashSet<Arc<str>>,
    streams: SelectAll<Pin<Box<dyn Stream<Item = Heard> + Send>>>,
    arrivals: Arrivals,
}

impl Following {
    /// `warn` is told why gateways do not answer.
    pub async fn start(gateways: Gateways, target: String, warn: fn(Vec<String>)) -> io::Result<Self> {
        let (arrivals, joined, streams) = (gateways.watch()?, HashSet::new(), SelectAll::new());
        let mut following = Self { gateways, warn, target, joined, streams, arrivals };
        following.join_newcomers().await?;
        Ok(following)
    }

    /// How many gateways are being followed.
    pub fn count(&self) -> usize {
        self.joined.len()
    }

    /// The next line from any of them.
    pub async fn next(&mut self) -> io::Result<Heard> {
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

    async fn join_newcomers(&mut self) -> io::Result<()> {
        let mut newcomers = self.gateways.find().await?;
        newcomers.retain(|gateway| !self.joined.contains(gateway.id.as_str()));
        let target = &self.target;
        let answers = ask(newcomers, |gateway| async move { gateway.lines(target).await }).await;
        (self.warn)(answers.silent);
        for (gateway, lines) in answers.answered {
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
