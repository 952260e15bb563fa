//! What a replica does once a second: it renews its lease, and catches up with what the others have done.

use std::{convert::Infallible, io, time::Duration};

use futures_util::future::join;
use tokio::time::sleep_until;

use super::{Replicas, members::Beat};
use crate::{
    serve::{drain::LAST_WRITES, http::Front},
    tasks::{blocking, next_beat},
};

pub(super) const INTERVAL: Duration = Duration::from_secs(1);

pub(in crate::serve::http) struct Heartbeat<'a> {
    replicas: &'a Replicas,
    front: &'a Front,
    /// The last beat that was wholly caught up with.
    last: Beat,
}

impl<'a> Heartbeat<'a> {
    /// Ends after the first beat, whether or not that reaches the store.
    pub async fn start(replicas: &'a Replicas, front: &'a Front) -> Self {
        front.gateway.guard().share_through(&replicas.store, replicas.members.own.to_string().into());
        let mut heartbeat = Self { replicas, front, last: Beat::default() };
        heartbeat.beat().await;
        heartbeat
    }

    pub async fn go_on(self) -> Infallible {
        let front = self.front;
        join(self.beat_on(), front.sessions.keep_stored(&front.gateway)).await.0
    }

    async fn beat_on(mut self) -> Infallible {
        loop {
            sleep_until(next_beat(INTERVAL)).await;
            self.beat().await;
            self.replicas.receipts.expire();
            self.replicas.members.forget_departed(self.front.gateway.settings().drain_timeout + LAST_WRITES);
        }
    }

    async fn beat(&mut self) {
        let failure = self.catch_up().await.err();
        let trouble = failure.map(|error| format!("{error}; calls go on, and steers are refused"));
        self.front.gateway.telemetry().troubles().set("the store", trouble);
    }

    async fn catch_up(&mut self) -> io::Result<()> {
        let (Replicas { members, homes, store, .. }, gateway) = (self.replicas, &self.front.gateway);
        let beat = members.beat().await?;
        let must_rejoin = beat.steady_since != self.last.steady_since;
        if beat.secret != self.last.secret {
            gateway.sign_tasks_with(beat.secret.clone());
        }
        if must_rejoin {
            let moved = homes.reclaim().await?;
            self.front.sessions.hand_over(&moved, gateway).await?;
        }
        if must_rejoin || beat.moves != self.last.moves {
            homes.renew_copy().await?;
        }
        if must_rejoin || beat.last_steer != self.last.last_steer {
            let guard = gateway.guard().clone();
            blocking(move || guard.reload_steers()).await?.iter().for_each(|fault| tracing::warn!("{fault}"));
        }
        if must_rejoin {
            let others = members.addresses().len().saturating_sub(1);
            tracing::info!("joined {store} as replica {}, beside {others} more", members.own);
        }
        self.last = beat;
        Ok(())
    }
}
