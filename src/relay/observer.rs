//! What the relay does when a server changes, or speaks outside any call.

use std::sync::Arc;

use super::{Relay, bridge, outbox::Outgoing, server_requests, subscriptions::Reason};
use crate::{
    discovery::{List, Observer, Server, Topic},
    report::redact::excerpt,
    upstream::Connection,
    wire::{Message, Method, Notification},
};

impl Observer for Relay {
    fn changed(&self, server: &Server, news: &[List]) {
        self.catalogs.outdate();
        if !news.is_empty() {
            self.subscriptions.announce(server, news, Reason::Changed);
        }
    }

    fn went_stale(&self, server: &Server, list: List) {
        self.subscriptions.announce(server, &[list], Reason::Stale);
    }

    fn lost_state(&self, server: &Server) {
        let (owner, notice) = (self.sole_client_of(server), restart_notice(server));
        match owner.as_ref().and_then(|owner| owner.key()) {
            None if server.audience.is_instance() => {
                self.guard.tell_user(server.audience.user().map(|it| &**it), server.name(), &notice)
            }
            key => self.guard.tell(server.name(), key, &notice),
        }
    }

    fn spoke(&self, server: &Arc<Server>, connection: &Arc<Connection>, message: Message) {
        match message {
            Message::Request(asked) => server_requests::outside_calls(self, server, connection, asked),
            Message::Notification(notification) => pass_on(self, server, connection, notification),
            Message::Response(_) => {}
        }
    }
}

pub(super) fn restart_notice(server: &Server) -> String {
    format!(
        "The server {} has restarted since your last call to it. What it held in memory, such as open sessions or handles, is gone.",
        server.name()
    )
}

/// Passes a notification that belongs to no call on to those whom it concerns.
fn pass_on(
    relay: &Relay,
    server: &Arc<Server>,
    connection: &Arc<Connection>,
    mut notification: Notification,
) {
    let update = |key, topic: fn(String) -> Topic| {
        if let Some(name) = notification.params.str(key) {
            relay.subscriptions.update(server, &topic(name.into()), key, &notification);
        }
    };
    let session =
        || relay.sole_client_of(server).filter(|client| relay.subscriptions.session(client.id).is_some());
    let client = match notification.method {
        Method::ResourceUpdated => return update("uri", Topic::Resource),
        Method::TaskChanged => return update("taskId", Topic::Task),
        Method::Cancelled => return server_requests::withdraw(relay, connection, notification),
        Method::TaskStatus => relay.tasks.expose_id(server, &mut notification.params),
        Method::Progress => relay.tasks.expose_progress(connection, &mut notification),
        Method::ElicitationComplete => relay.elicitations.take_client(server, &notification.params),
        Method::Log => match session() {
            Some(client) => Some(client)
                .filter(|client| bridge::is_wanted_log(&notification.params, client.level(), false)),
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
        relay.tasks.expose_related(server, &mut notification.params);
        Outgoing::from(notification.encode()).offer(&stream);
    }
}
