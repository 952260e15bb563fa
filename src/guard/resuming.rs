//! Going on from where an earlier gateway ended, and leaving the same to the next.

use std::{fs::File, io, process, time::Instant};

use super::{
    Guard,
    session::{CarriedCall, Carryover},
};
use crate::os::lineage;

impl Guard {
    /// Reads what earlier gateways left on disk. Only the first calls wait for this.
    ///
    /// At the gateway's start it would be too early: others cannot reach it yet, so it would miss a
    /// steer that one of them accepted just after the read.
    pub async fn catch_up(&self) {
        if self.0.caught_up.initialized() {
            return;
        }
        let read = async || {
            let problems = self.on_disk(|guard| {
                guard.0.carryover.get().inspect(|carryover| guard.replay(carryover));
                guard.reload_steers()
            });
            for problem in
                problems.await.unwrap_or_else(|error| vec![format!("steers may be delayed: {error}")])
            {
                tracing::warn!("{problem}");
            }
        };
        // Boxed, so that this rare path does not swell the future of every call.
        Box::pin(self.0.caught_up.get_or_init(read)).await;
    }

    /// Takes in the calls that other gateways have carried over since the last time. Blocks.
    pub(super) fn replay(&self, carryover: &Carryover) {
        let warn =
            |error: &_| tracing::warn!("the calls of this agent's earlier gateways are forgotten: {error}");
        for call in carryover.unread().inspect_err(warn).unwrap_or_default() {
            let (id, at) = (call.session.clone(), call.ended(Instant::now()));
            let is_listed_elsewhere = self.0.carryover.get().is_some() && lineage::is_alive(&call.gateway);
            self.locked(|memory| {
                memory.session(&id, call.keyed_by, at, |session| {
                    call.replay(session, is_listed_elsewhere, at, &self.0.settings);
                });
            });
        }
    }

    /// If the gateway has had only one call, locks the carryover and takes in what other gateways
    /// added while that ran. If it has had more, removes the carryover.
    pub(super) async fn prepare_carryover(&self) -> Option<File> {
        self.0.carryover.get()?;
        let is_only_call = self.locked(|memory| memory.sessions.agent_calls()) == 1;
        let prepared = self.on_disk(move |guard| match guard.0.carryover.get() {
            Some(carryover) if is_only_call => {
                carryover.lock().inspect(|_| guard.replay(carryover)).map(Some)
            }
            other => other.map_or(Ok(()), Carryover::remove).map(|()| None),
        });
        prepared.await.flatten().inspect_err(warn_not_carried).ok()?
    }

    /// Adds `call` to the carryover, and releases its `lock`.
    pub(super) async fn carry_over(&self, lock: File, call: CarriedCall) {
        let added = self.on_disk(move |guard| {
            let (_lock, gateway) = (lock, lineage::key_of(process::id()).unwrap_or_default());
            guard.0.carryover.get().map_or(Ok(()), |carryover| carryover.add(CarriedCall { gateway, ..call }))
        });
        if let Err(error) = added.await.flatten() {
            warn_not_carried(&error);
        }
    }
}

fn warn_not_carried(error: &io::Error) {
    tracing::warn!("if the agent starts a gateway for each call, its loops will go unnoticed: {error}");
}
