//! Readiness as something to wait on.

use std::{fmt, time::Duration};

use tokio::time::timeout;

use super::Gateway;
use crate::{
    report::{Report, ServerReport, State},
    tasks::until,
};

/// What to wait for. The default is that every enabled server is usable.
#[derive(Clone, Debug, Default)]
pub struct Goal {
    /// The servers that count; all enabled ones if empty.
    pub servers: Vec<String>,
    /// The state that they are to be in; any usable one if none.
    pub state: Option<State>,
    /// How many of them must be; all if none.
    pub min: Option<usize>,
}

/// A goal was not met in time. Its `Display` and its `Debug` both say what stood in the way.
#[derive(Clone)]
pub struct Unmet {
    /// What was waited for.
    pub goal: Goal,
    /// Where the servers stood when the time ran out.
    pub report: Report,
}

impl Goal {
    /// Whether `report` shows the goal met.
    pub fn is_met(&self, report: &Report) -> bool {
        match self.min {
            Some(min) => self.counted(report).filter(|server| self.is_met_by(server)).count() >= min,
            None => {
                self.unknown(report).next().is_none()
                    && self.counted(report).all(|server| self.is_met_by(server))
            }
        }
    }

    /// Whether a server of that name counts.
    pub fn covers(&self, server: &str) -> bool {
        self.servers.is_empty() || self.servers.iter().any(|name| name == server)
    }

    fn counted<'a>(&self, report: &'a Report) -> impl Iterator<Item = &'a ServerReport> {
        let is_left_out = |server: &ServerReport| {
            self.servers.is_empty()
                && self.state != Some(State::Disabled)
                && server.state.parse() == Ok(State::Disabled)
        };
        report.servers.iter().filter(move |server| self.covers(&server.name) && !is_left_out(server))
    }

    fn unknown(&self, report: &Report) -> impl Iterator<Item = &String> {
        self.servers.iter().filter(|name| !report.servers.iter().any(|server| server.name == **name))
    }

    fn is_met_by(&self, server: &ServerReport) -> bool {
        server
            .state
            .parse()
            .is_ok_and(|state: State| self.state.map_or(state.is_usable(), |wanted| state == wanted))
    }
}

impl fmt::Display for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { goal, report } = self;
        let (met, unmet): (Vec<_>, Vec<_>) = goal.counted(report).partition(|server| goal.is_met_by(server));
        let wanted = goal.min.unwrap_or(met.len() + unmet.len() + goal.unknown(report).count());
        let state = goal.state.map_or("usable".into(), |state| state.to_string());
        write!(f, "{} of {wanted} servers were {state} when the time ran out", met.len())?;
        for name in goal.unknown(report) {
            write!(f, "\nno server is named {name}")?;
        }
        for server in unmet {
            match (&server.failure, &server.stage) {
                (Some(failure), _) => write!(f, "\n{}", failure.describe(&server.name)),
                (None, Some(stage)) => write!(f, "\n{} is still at stage {stage}", server.name),
                (None, None) => write!(f, "\n{} is {}", server.name, server.state),
            }?;
        }
        Ok(())
    }
}

impl fmt::Debug for Unmet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Unmet {}

impl Gateway {
    /// Returns the moment that `goal` is met, at once if it already is. Its servers are retried meanwhile.
    pub async fn wait(&self, goal: &Goal, limit: Duration) -> Result<Report, Unmet> {
        let _retrying = self.keep_retrying(goal);
        let met =
            until(&self.relay.context.changed, || Some(self.report()).filter(|report| goal.is_met(report)));
        timeout(limit, met).await.map_err(|_| Unmet { goal: goal.clone(), report: self.report() })
    }

    /// Has the goal's servers retried, even those that are otherwise tried on demand only, until this is dropped.
    pub(crate) fn keep_retrying(&self, goal: &Goal) -> Vec<impl Drop + use<>> {
        self.relay
            .servers()
            .iter()
            .filter(|server| goal.covers(server.name()))
            .map(|server| server.watch())
            .collect()
    }

    /// Whether every `required` server is usable and the quorum is met. A roster with no enabled server has none.
    pub fn is_ready(&self) -> bool {
        let servers = self.relay.reported_servers();
        let enabled = || servers.iter().filter(|server| server.config().enabled);
        let usable = enabled().filter(|server| server.state().is_usable()).count();
        let has_quorum = usable >= self.relay.context.settings().min_ready || enabled().next().is_none();
        has_quorum && enabled().all(|server| !server.config().options.required || server.state().is_usable())
    }
}
