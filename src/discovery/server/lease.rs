//! How a call gets a server's connection, or the reason that there is none.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use super::Server;
use crate::{
    discovery::{
        Agreement, Unavailable, diagnose,
        readiness::{Input, Trouble},
        state::{CallNumber, ServerState},
    },
    report::{Failure, Stage},
    tasks::until,
    upstream::{Connection, Fault},
};

/// One refusal may be about one tool's permissions. This many in a row are about the server's login.
const REFUSALS_IN_A_ROW: u32 = 3;

/// A call's hold on a running server, which counts as a call in flight until it is dropped.
pub struct Lease {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    pub agreement: Arc<Agreement>,
    number: CallNumber,
}

enum Refusal {
    TooManyCalls,
    Unavailable(Unavailable),
}

impl Lease {
    pub(super) async fn take(server: &Arc<Server>, most_calls: usize) -> Result<Self, Unavailable> {
        let at_once = Self::try_take(server, &mut server.state.lock(), most_calls);
        let outcome = match at_once {
            Some(outcome) => outcome,
            None => Self::wait_for(server, most_calls).await,
        };
        outcome.map_err(|refusal| match refusal {
            Refusal::Unavailable(why) => why,
            Refusal::TooManyCalls => {
                server.explain(&Fault::Limit { setting: "limits.callsInFlight", limit: most_calls }).into()
            }
        })
    }

    /// Notes that the client can no longer be given the answer, so that the call excuses no missed heartbeat.
    pub fn unattended(&self) {
        self.server.state.lock().calls().mark_unattended(self.number);
    }

    /// Notes that the tool that was called did its work, which shows that the server's login is good.
    pub fn succeeded(&self) {
        if self.server.refused_calls.swap(0, Ordering::Relaxed) >= REFUSALS_IN_A_ROW {
            self.server.tell(Input::Troubled(Trouble::LoginRefused, None));
        }
    }

    /// Notes the text of the error that the tool answered with.
    pub fn failed(&self, text: &str) {
        let server = &self.server;
        match diagnose::refusal(text, &server.scene(&server.config(), Stage::Ready, None)) {
            Some(failure) => self.refused(Arc::new(failure), 1),
            None if server.refused_calls.load(Ordering::Relaxed) < REFUSALS_IN_A_ROW => self.succeeded(),
            None => {}
        }
    }

    /// Notes the fault that kept the call from being answered.
    pub fn broke(&self, fault: &Fault) {
        if matches!(fault, Fault::Status(answer) if answer.status == 401) {
            self.refused(self.server.explain(fault), REFUSALS_IN_A_ROW);
        }
    }

    fn refused(&self, failure: Arc<Failure>, weight: u32) {
        // A call that outlasts its connection says nothing of the next.
        if self.connection.fault().is_some() {
            return;
        }
        let before = self.server.refused_calls.fetch_add(weight, Ordering::Relaxed);
        if before < REFUSALS_IN_A_ROW && before + weight >= REFUSALS_IN_A_ROW {
            self.server.tell(Input::Troubled(Trouble::LoginRefused, Some(failure)));
        }
    }

    async fn wait_for(server: &Arc<Server>, most_calls: usize) -> Result<Self, Refusal> {
        let _counted = server.waiting_calls.clone();
        server.demand();
        let (mut has_waited, attempts) = (false, server.state.lock().machine().attempts());
        let outcome = until(&server.changed, || {
            let mut state = server.state.lock();
            let lease = Self::try_take(server, &mut state, most_calls);
            let machine = state.machine();
            let awaits_restart = machine.attempts() == attempts && machine.reopens_soon(Instant::now());
            // Where the machine would take a call and the connection does not, its diagnosis is on the way.
            let is_undecided = machine.is_opening() || awaits_restart || machine.takes_calls();
            has_waited |= is_undecided;
            lease
                .or_else(|| (!is_undecided).then(|| Err(Refusal::Unavailable(state.unavailable(has_waited)))))
        });
        outcome.await
    }

    fn try_take(
        server: &Arc<Server>,
        state: &mut ServerState,
        most_calls: usize,
    ) -> Option<Result<Self, Refusal>> {
        if state.calls().count() >= most_calls && state.takes_calls() {
            return Some(Err(Refusal::TooManyCalls));
        }
        let (number, connection, agreement) = state.begin_call()?;
        Some(Ok(Self { server: server.clone(), connection, agreement, number }))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let was_oldest = self.server.state.lock().calls().end(self.number);
        if was_oldest {
            self.server.changed.notify_waiters();
        }
    }
}
