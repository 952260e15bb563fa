//! Checks that a quiet server still answers.

use std::{pin::pin, sync::Arc, time::Duration};

use tokio::time::{sleep, sleep_until, timeout};

use crate::{
    discovery::{
        List,
        readiness::{Input, Trouble},
        server::Server,
        state::{CallNumber, Link},
    },
    os::{load, process},
    tasks::{blocking, next_beat},
    upstream::Fault,
    wire::Method,
};

/// The heartbeat of one connection.
pub(super) struct Heartbeat {
    pub server: Arc<Server>,
    pub link: Link,
}

/// What the system says of a silent server's processes.
#[derive(Default)]
struct Vitals {
    is_stopped: bool,
    /// The processor time that they have had, if they want more just now.
    running_for: Option<Duration>,
}

impl Heartbeat {
    /// Asks for a sign of life at every interval, until the server is found dead or frozen.
    pub async fn run(self) -> Fault {
        let context = &self.server.context;
        loop {
            let reloaded = context.reloaded.notified();
            let settings = context.settings();
            tokio::select! {
                () = sleep_until(next_beat(settings.heartbeat_interval)) => {}
                () = reloaded => continue,
            }
            if !self.link.connection.take_heard()
                && let Err(fault) = self.check(settings.heartbeat_timeout).await
            {
                return fault;
            }
        }
    }

    /// A server that works on one thing at a time cannot answer during a long call, so such a call excuses
    /// its silence. Calls that begin after the first missed heartbeat do not: were a deadlocked server
    /// excused by each retry, it would never be restarted.
    async fn check(&self, limit: Duration) -> Result<(), Fault> {
        let connection = &self.link.connection;
        let silence = Fault::Unresponsive { limit };
        let mut answer = pin!(self.ask(limit));
        let (mut first_late_call, mut cpu_at_first, mut is_reported) = (None, None, false);
        let answer = loop {
            let was_busy = self.is_busy(first_late_call);
            if let Ok(answer) = timeout(limit, &mut answer).await {
                break answer;
            }
            let vitals = self.vitals().await;
            if connection.take_heard() {
                break Ok(());
            }
            first_late_call.get_or_insert_with(|| self.server.state.lock().calls().next_number());
            let is_busy = was_busy || self.is_busy(first_late_call);
            // On a loaded machine, the limit is counted in the processor time that the server was given.
            let is_starved = vitals
                .running_for
                .is_some_and(|cpu| cpu.saturating_sub(*cpu_at_first.get_or_insert(cpu)) < limit);
            if vitals.is_stopped || !(is_busy || is_starved) {
                return Err(silence);
            }
            if is_busy && !std::mem::replace(&mut is_reported, true) {
                self.server.tell(Input::Troubled(Trouble::Busy, Some(self.server.explain(&silence))));
            }
        };
        if is_reported {
            self.server.tell(Input::Troubled(Trouble::Busy, None));
        }
        // The answer itself must not excuse the next heartbeat.
        connection.take_heard();
        let has_calls = self.server.state.lock().calls().count() > 0;
        match answer {
            Err(fault) if shows_death(&fault, has_calls) => Err(fault),
            _ => Ok(()),
        }
    }

    /// Whether a list is being fetched, or a client waits for a call that began `before` another, or for any.
    fn is_busy(&self, before: Option<CallNumber>) -> bool {
        let mut state = self.server.state.lock();
        let before = before.unwrap_or_else(|| state.calls().next_number());
        state.calls().any_attended_before(before)
            || List::ALL.into_iter().any(|list| state.machine().is_fetching(list))
    }

    async fn vitals(&self) -> Vitals {
        let Some(pid) = self.link.connection.pid() else { return Vitals::default() };
        let look = move || {
            let usage = load::usage_of(&[pid]).remove(&pid).filter(|usage| usage.wants_a_core == Some(true));
            Vitals { is_stopped: process::is_stopped(pid), running_for: usage.map(|usage| usage.cpu) }
        };
        blocking(look).await.unwrap_or_default()
    }

    /// Some servers ignore pings, so one that is silent for half of `limit` is asked for its tools as well.
    async fn ask(&self, limit: Duration) -> Result<(), Fault> {
        let request = |method| self.link.connection.request(method, self.link.params());
        let ping = if self.link.agreement.revision.is_stateless() { Method::Discover } else { Method::Ping };
        let second_opinion = async {
            sleep(limit / 2).await;
            request(Method::ListTools).await
        };
        tokio::select! {
            answer = request(ping) => answer.map(drop),
            answer = second_opinion => answer.map(drop),
        }
    }
}

/// A refusal of the heartbeat itself is still a sign of life.
fn shows_death(fault: &Fault, has_calls: bool) -> bool {
    match fault {
        Fault::Status(answer) => !has_calls && matches!(answer.status.as_u16(), 401 | 403 | 404 | 502..=504),
        Fault::Invalid { .. } | Fault::Rpc { .. } | Fault::TooLarge { .. } | Fault::Limit { .. } => false,
        fault => !has_calls || fault.spares_open_requests(),
    }
}
