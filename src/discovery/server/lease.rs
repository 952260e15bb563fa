//! How a call gets a server's connection, or the reason that there is none.

use std::sync::Arc;

use super::Server;
use crate::{
    discovery::{
        Agreement, Unavailable,
        state::{CallNumber, ServerState},
    },
    tasks::until,
    upstream::{Connection, Fault},
};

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

    async fn wait_for(server: &Arc<Server>, most_calls: usize) -> Result<Self, Refusal> {
        server.demand();
        let mut has_waited = false;
        let outcome = until(&server.changed, || {
            let mut state = server.state.lock();
            let lease = Self::try_take(server, &mut state, most_calls);
            // Where the machine would take a call and the connection does not, its diagnosis is on the way.
            let is_undecided = state.machine().is_opening() || state.machine().takes_calls();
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
