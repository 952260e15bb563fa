//! How a call gets a server's connection, or the reason that there is none.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep_until;

use super::{
    Agreement, Server,
    diagnose::{self, Scene},
    readiness::Input,
    shared::Shared,
};
use crate::{
    report::{Cause, Failure, Stage, State},
    tasks::until,
    telemetry::SpanRef,
    upstream::{Connection, Fault},
};

/// A call's hold on a running server, which counts as a call in flight until it is dropped.
pub struct Lease {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    pub agreement: Arc<Agreement>,
}

/// Why a server cannot take a call.
#[derive(Clone, Debug)]
pub struct Unavailable {
    pub failure: Arc<Failure>,
    /// The time to the next attempt, if one is due.
    pub retry_in: Option<Duration>,
    /// The discovery span that says why.
    pub span: Option<SpanRef>,
}

impl From<Failure> for Unavailable {
    fn from(failure: Failure) -> Self {
        Self { failure: Arc::new(failure), retry_in: None, span: None }
    }
}

impl Server {
    /// Takes hold of the connection. Starts an idle server, and waits for an attempt that is under way.
    pub async fn lease(self: &Arc<Self>, most_calls: usize) -> Result<Lease, Unavailable> {
        if let Some(lease) = self.try_lease(&mut self.shared.lock(), most_calls) {
            return lease;
        }
        self.tell(Input::Demand);
        let mut waited = false;
        let outcome = until(&self.changed, || {
            let mut shared = self.shared.lock();
            let lease = self.try_lease(&mut shared, most_calls);
            // A connection that is still in place here has just broken, and its diagnosis is on the way.
            let is_undecided = shared.machine.is_opening() || shared.machine.takes_calls();
            waited |= is_undecided;
            lease.or_else(|| (!is_undecided).then(|| Err(self.unavailable(&shared, waited))))
        });
        outcome.await
    }

    /// Starts the server if it is idle, and keeps a lazy one running once it has opened.
    pub fn demand(&self) {
        self.tell(Input::Demand);
    }

    /// Whether the server has no process, and will get none until it is wanted.
    pub fn is_dormant(&self) -> bool {
        let machine = &self.shared.lock().machine;
        machine.state() == State::Idle || (machine.is_backing_off() && machine.next_attempt().is_none())
    }

    /// How many calls are in flight.
    pub(super) fn calls(&self) -> usize {
        self.shared.lock().calls
    }

    /// Returns once it has stopped the server, for having had no call and no subscriber for its idle timeout.
    pub(super) async fn rest_when_idle(&self) {
        let Some(idle_timeout) = self.policy.idle_timeout else { return std::future::pending().await };
        let unused_since =
            |shared: &Shared| (shared.calls == 0 && self.interests.is_empty()).then_some(shared.last_call);
        self.shared.lock().last_call = Instant::now();
        loop {
            let since = until(&self.changed, || unused_since(&self.shared.lock())).await;
            sleep_until((since + idle_timeout).into()).await;
            let rested = self.update(|shared| {
                let is_still_unused = unused_since(shared) == Some(since);
                if is_still_unused {
                    shared.handle(Input::Rest);
                }
                is_still_unused
            });
            if rested {
                return;
            }
        }
    }

    /// What `fault` means for a call to this server.
    pub fn explain(&self, fault: &Fault) -> Failure {
        diagnose::explain(fault, &self.scene(Stage::Ready, None))
    }

    pub(super) fn scene(&self, stage: Stage, pid: Option<u32>) -> Scene<'_> {
        let upstream = self.upstream.as_ref().expect("only a server that was dialled has faults");
        Scene { config: &self.config, stage, output: &upstream.output, pid, dialer: &upstream.dialer }
    }

    fn try_lease(
        self: &Arc<Self>,
        shared: &mut Shared,
        most_calls: usize,
    ) -> Option<Result<Lease, Unavailable>> {
        let connection = shared
            .connection
            .as_ref()
            .filter(|connection| shared.machine.takes_calls() && connection.fault().is_none())?;
        if shared.calls >= most_calls {
            return Some(Err(self
                .explain(&Fault::Limit { setting: "limits.callsInFlight", limit: most_calls })
                .into()));
        }
        let (connection, agreement) = (connection.clone(), shared.agreement.clone()?);
        shared.calls += 1;
        if !std::mem::replace(&mut shared.used, true) {
            // A lazy server that was opened for its lists alone is now wanted.
            shared.handle(Input::Demand);
        }
        Some(Ok(Lease { server: self.clone(), connection, agreement }))
    }

    fn unavailable(&self, shared: &Shared, saw_the_attempt: bool) -> Unavailable {
        let retry_in =
            shared.machine.next_attempt().map(|next| next.saturating_duration_since(Instant::now()));
        let failure = match shared.machine.failure() {
            Some(failure) if shared.machine.is_backing_off() && !saw_the_attempt => {
                Arc::new(backing_off(failure, retry_in))
            }
            Some(failure) => failure.clone(),
            None if shared.machine.state() == State::Disabled => Arc::new(
                Failure::new(Stage::Config, Cause::ConfigInvalid, "the server is switched off")
                    .with_hint(format!("enable it in the config ({})", self.config.origin)),
            ),
            None => Arc::new(
                Failure::new(
                    Stage::Ready,
                    Cause::ConnectionClosed,
                    "the server was stopped, by a reload or a shutdown",
                )
                .with_hint("list the tools again, then repeat the call"),
            ),
        };
        Unavailable { failure, retry_in, span: shared.span }
    }
}

fn backing_off(began: &Failure, retry_in: Option<Duration>) -> Failure {
    let message = format!(
        "the next attempt is in {:.1} s; the last failed at {began}",
        retry_in.unwrap_or_default().as_secs_f64()
    );
    Failure { stage: Stage::Backoff, cause: Cause::BackingOff, message, ..began.clone() }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut shared = self.server.shared.lock();
        shared.calls -= 1;
        if shared.calls == 0 {
            if self.server.policy.idle_timeout.is_some() {
                shared.last_call = Instant::now();
            }
            drop(shared);
            self.server.changed.notify_waiters();
        }
    }
}
