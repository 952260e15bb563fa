//! The one door to a gateway's servers, for both fronts and for the program that holds the gateway.

mod requests;
mod transport;

use std::sync::Arc;

use futures_util::future::BoxFuture;

pub use self::{requests::CallError, transport::Transport};
use crate::{
    catalog::Scope,
    config::User,
    relay::{self, Answered, Arrival, ClientState, Link, Outbox, Relay, Reply},
    wire::{Id, Message, Request, Revision, Rope},
};

/// Who a [`Client`] is. The default sees all servers, and is a session of its own to the guard.
#[derive(Clone, Default)]
pub struct Identity {
    /// None for the owner.
    user: Option<Arc<User>>,
    server: Option<Arc<str>>,
    session: Option<String>,
    link: Link,
}

impl Identity {
    /// A client whose calls belong to the session of that name, which is how it is steered.
    pub fn session(name: impl Into<String>) -> Self {
        Self { session: Some(name.into()), ..Self::default() }
    }

    /// Makes the client act for `user`, who gets what the `access` rules allow and shares nothing with others.
    pub fn user(self, user: Arc<User>) -> Self {
        Self { user: Some(user).filter(|user| !user.is_owner()), ..self }
    }

    /// Lets the client see one server alone, under that server's own names.
    pub fn only_server(self, name: &str) -> Self {
        Self { server: Some(name.into()), ..self }
    }

    pub(crate) fn of_front(scope: Scope, link: Link) -> Self {
        let server = if let Scope::One(name) = scope { Some(name) } else { None };
        Self { server, link, ..Self::default() }
    }
}

/// One client of a [`Gateway`](super::Gateway), such as one conversation of an agent.
///
/// Dropping it cancels its requests, and ends its subscriptions and the processes that it had to itself.
pub struct Client {
    relay: Arc<Relay>,
    state: Arc<ClientState>,
}

impl Client {
    pub(super) fn new(relay: &Arc<Relay>, Identity { user, server, session, link }: Identity) -> Self {
        let is_only_client = matches!(link, Link::Stdio(_));
        let state = ClientState::new(server.map_or(Scope::All, Scope::One), link, session, user);
        if let Some(key) = state.key().filter(|_| is_only_client) {
            relay.guard.serve_only(key);
            relay.only_client.set(&state);
        }
        Self { relay: relay.clone(), state }
    }

    /// Takes a message. For a request it gives the reply to come, which is none if the client cancels.
    pub(crate) fn receive(
        &self,
        message: Message,
        arrival: Arrival<'_>,
    ) -> Option<BoxFuture<'static, Option<Reply>>> {
        match message {
            Message::Request(request) => return Some(self.begin(request, arrival, Answered::encode)),
            Message::Notification(notification) => {
                relay::take_notification(&self.relay, &self.state, notification)
            }
            Message::Response(response) => self.state.server_requests()?.answer(response),
        }
        None
    }

    pub(super) fn begin<T: Send + 'static>(
        &self,
        request: Request,
        arrival: Arrival<'_>,
        finish: fn(Answered, &Id) -> T,
    ) -> BoxFuture<'static, Option<T>> {
        relay::begin(&self.relay, &self.state, request, arrival, finish)
    }

    /// Whether the client is `user`'s. If so, it goes on with that user's present groups and token.
    pub(crate) fn claim(&self, user: &Arc<User>) -> bool {
        self.relay.claim(&self.state, user)
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.state.scope
    }

    /// The revision that `initialize` settled on.
    pub(crate) fn revision(&self) -> Option<Revision> {
        self.state.revision()
    }

    /// The messages that would bring a new session to where this one stands.
    pub(crate) fn setup(&self) -> Vec<Rope> {
        relay::setup_of(&self.relay, &self.state)
    }

    /// A new stream for messages that belong to no request. It takes over those that wait, and ends the last.
    pub(crate) fn open_standalone(&self) -> Arc<Outbox> {
        self.state.open_standalone()
    }

    /// Notes that the client will send nothing more, so that no server waits for its answers.
    pub(crate) fn end_input(&self) {
        if let Some(requests) = self.state.server_requests() {
            requests.abandon();
        }
    }

    /// Does now what dropping the client does.
    pub(crate) fn end(&self) {
        self.relay.end_client(&self.state);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end();
    }
}
