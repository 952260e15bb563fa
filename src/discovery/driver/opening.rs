//! The steps from connect to ready: each is started, and its outcome is taken in.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Driver, Link, Step};
use crate::{
    config::Target,
    discovery::{
        Agreement, List, diagnose,
        handshake::Handshake,
        heartbeat,
        listing::{Fetch, Fetched},
        readiness::Input,
        teller::Teller,
    },
    report::Stage,
    upstream::Connection,
};

/// How long lists wait for the subscriptions that would tell of their change.
const SUBSCRIBE_FIRST: Duration = Duration::from_millis(200);

impl Driver {
    pub(super) fn connect(&mut self) {
        let server = self.server.clone();
        self.spawn(async move {
            let upstream = server.upstream.as_ref().expect("a server without one has no driver");
            match upstream.connect().await {
                Ok(connection) => Step::Connected(connection),
                Err(fault) => Step::Faulted(Stage::Connect, fault),
            }
        });
    }

    pub(super) fn connected(&mut self, connection: Arc<Connection>) {
        self.connection = Some((connection.clone(), Instant::now()));
        self.enter(Stage::Handshake);
        self.server.interests.forget_told();
        self.server.update(|shared| {
            shared.connection = Some(connection.clone());
            shared.transport = Some(connection.transport_name());
            shared.handle(Input::Connected);
        });
        self.spawn(async move { Step::Faulted(Stage::Ready, connection.closed().await) });
    }

    pub(super) fn handshake(&mut self) {
        let Some(Link { server, connection, declared }) = self.link() else { return };
        let probe_first = self.probe_first && !(declared.prefers_handshake && server.policy.launched);
        let handshake = Handshake {
            connection,
            declared,
            pinned: server.config.options.protocol,
            prefers_sse: matches!(&server.config.target, Ok(Target::Remote(remote)) if remote.prefers_sse),
            probe_first,
        };
        self.spawn(async move {
            match handshake.run().await {
                Ok(agreement) => Step::Agreed(agreement),
                Err(fault) => Step::Faulted(Stage::Handshake, fault),
            }
        });
    }

    pub(super) fn agreed(&mut self, agreement: Arc<Agreement>) {
        let Some(Link { server, connection, declared }) = self.link() else { return };
        self.record(Stage::Handshake, None);
        let state_lost = server.update(|shared| {
            let offered = agreement.lists();
            for list in List::ALL {
                if !offered.contains(&list) && !shared.offer[list].entries.is_empty() {
                    shared.offer[list] = Arc::default();
                    shared.news.push(list);
                }
            }
            shared.agreement = Some(agreement.clone());
            shared.transport = Some(connection.transport_name());
            shared.handle(Input::Agreed(offered));
            std::mem::take(&mut shared.state_lost)
        });
        if state_lost && let Some(observer) = server.context.observer() {
            observer.lost_state(&server);
        }
        if server.policy.persistent {
            self.spawn(async move {
                Teller { server, connection, agreement, declared }.run().await;
                Step::Done
            });
        }
    }

    pub(super) fn fetch(&mut self, list: List) {
        let Some(Link { server, connection, declared }) = self.link() else { return };
        let Some(agreement) = server.shared.lock().agreement.clone() else { return };
        let is_opening = self.attempt.is_some();
        server.shared.lock().served_early[list as usize] = is_opening;
        if is_opening {
            self.enter(list.stage());
        }
        self.fetches[list as usize] = Some(self.spawn(async move {
            if is_opening && server.policy.persistent {
                server.interests.told(SUBSCRIBE_FIRST).await;
            }
            let fetch = Fetch {
                list,
                connection: &connection,
                agreement: &agreement,
                declared: &declared,
                tools: &server.config.options.tools,
                limits: &server.context.settings().limits,
            };
            match fetch.run().await {
                Ok(fetched) => Step::Listed(list, fetched),
                Err(fault) => Step::Faulted(list.stage(), fault),
            }
        }));
    }

    pub(super) fn listed(&mut self, list: List, Fetched { listing, ttl, cut_short }: Fetched) {
        let failure =
            cut_short.map(|fault| diagnose::explain(&fault, &self.server.scene(list.stage(), None)));
        self.record(list.stage(), failure.as_ref());
        let differs = self.server.update(|shared| {
            let differs = !listing.same_as(&shared.offer[list]);
            if differs || listing.warnings != shared.offer[list].warnings {
                for warning in &listing.warnings {
                    tracing::warn!(server = self.server.name(), "{warning}");
                }
                shared.offer[list] = Arc::new(listing);
            }
            // Clients that were told of a stale list, or wait for this one, need not be told again.
            if differs && shared.served_early[list as usize] {
                shared.news.push(list);
            }
            shared.handle(match failure {
                Some(failure) => Input::ListFailed { list, failure: Arc::new(failure) },
                None => Input::Listed { list, ttl },
            });
            differs
        });
        if differs && self.attempt.is_none() {
            self.store(Some(self.server.status().offer));
        }
    }

    pub(super) fn opened(&mut self) {
        let status = self.server.status();
        if let Some(attempt) = self.attempt.take() {
            self.server.shared.lock().span = Some(attempt.finish(status.failure.as_deref()));
        }
        self.store(Some(status.offer));
        if self.server.policy.persistent
            && let Some(Link { server, connection, declared }) = self.link()
        {
            self.spawn(async move {
                tokio::select! {
                    fault = heartbeat::beat(&server, &connection, &declared) => Step::Faulted(Stage::Ready, fault),
                    () = server.rest_when_idle() => Step::Done,
                }
            });
        }
    }
}
