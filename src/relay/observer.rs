//! What the relay does when a server changes, or speaks outside any call.

use std::sync::Arc;

use super::{Client, Outgoing, Relay, hub::Reason, translate};
use crate::{
    discovery::{Audience, List, Observer, Server, Topic},
    report::{api::Event, redact::excerpt},
    telemetry::EventKind,
    upstream::Connection,
    wire::{Message, Method, Notification, Request, error},
};

impl Observer for Relay {
    fn changed(&self, server: &Server, news: &[List]) {
        self.outdate_catalogs();
        if !news.is_empty() {
            self.hub.announce(server, news, Reason::Changed);
        }
    }

    fn went_stale(&self, server: &Server, list: List) {
        self.hub.announce(server, &[list], Reason::Stale);
    }

    fn lost_state(&self, server: &Server) {
        let owner = self.sole_client_of(server);
        let key = owner.as_ref().and_then(|owner| owner.lasting.as_ref()).map(|lasting| &lasting.key);
        let notice = format!(
            "The server {} has restarted since your last call to it. What it held in memory, such as open sessions or handles, is gone.",
            server.name()
        );
        self.guard.tell(server.name(), key, &notice);
    }

    fn spoke(&self, server: &Arc<Server>, connection: &Arc<Connection>, message: Message) {
        match message {
            Message::Request(question) => self.asked(server, connection, question),
            Message::Notification(notification) => self.told(server, connection, notification),
            Message::Response(_) => {}
        }
    }
}

impl Relay {
    /// Runs a reload, and tells clients of all that it changed at its end, once.
    pub async fn announcing_once<T>(&self, reload: impl Future<Output = T>) -> T {
        self.hub.hush();
        let outcome = reload.await;
        self.hub.speak_up();
        outcome
    }

    /// Tells clients that what a server offered is gone with it.
    pub fn announce_removal(&self, server: &Server) {
        let status = server.status();
        let lists: Vec<_> =
            List::ALL.into_iter().filter(|&list| !status.offer[list].entries.is_empty()).collect();
        self.changed(server, &lists);
        self.context.telemetry.emit(Event {
            server: Some(server.name().into()),
            tools: Some(0),
            ..Event::of(EventKind::Catalog)
        });
    }

    fn sole_client_of(&self, server: &Server) -> Option<Arc<Client>> {
        match server.audience {
            Audience::Everyone => None,
            Audience::OnlyClient(_) => self.only_client.get()?.upgrade(),
            Audience::Copy { client, .. } => self.hub.session(client),
        }
    }

    /// Deals with a question that no call in flight accounts for.
    pub(super) fn asked(&self, server: &Server, connection: &Arc<Connection>, question: Request) {
        let client = self
            .sole_client_of(server)
            .or_else(|| self.tasks.expose_related(server, &mut question.params.clone()));
        match client.as_ref().and_then(|client| Some((client, client.standalone()?))) {
            Some((client, stream)) => self.relay_question(client, server, connection, question, &stream),
            None => {
                let reason = "rollcall cannot tell which client this request is for; with \"sharing\": \"per-session\" it can";
                tracing::info!(server = server.name(), "{} was refused: {reason}", question.method);
                connection.respond(&question.id, &Err(error::new(error::METHOD_NOT_FOUND, reason)));
            }
        }
    }

    fn told(&self, server: &Arc<Server>, connection: &Arc<Connection>, mut notification: Notification) {
        let update = |key, topic: fn(String) -> Topic| {
            if let Some(name) = notification.params.str(key) {
                self.hub.update(server, &topic(name.into()), key, &notification);
            }
        };
        let session = || self.sole_client_of(server).filter(|client| self.hub.session(client.id).is_some());
        let client = match notification.method {
            Method::ResourceUpdated => return update("uri", Topic::Resource),
            Method::TaskChanged => return update("taskId", Topic::Task),
            Method::Cancelled => return self.withdraw_question(connection, notification),
            Method::TaskStatus => self.tasks.expose_id(server, &mut notification.params),
            Method::Progress => self.tasks.expose_progress(connection, &mut notification),
            Method::ElicitationComplete => self.elicited_client(server, &notification.params),
            Method::Log => match session() {
                Some(client) => Some(client)
                    .filter(|client| translate::is_wanted_log(&notification.params, client.level(), false)),
                None => {
                    return tracing::info!(
                        server = server.name(),
                        "logs {}",
                        excerpt(&format!("{:?}", notification.params), 1000)
                    );
                }
            },
            Method::Other(_) => session(),
            _ => None,
        };
        if let Some(stream) = client.and_then(|client| client.standalone()) {
            self.tasks.expose_related(server, &mut notification.params);
            Outgoing::from(notification.encode()).offer(&stream);
        }
    }
}
