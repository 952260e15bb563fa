//! What a gateway reports of its sessions.

use std::{collections::BTreeMap, io, time::Instant};

use super::{
    Guard,
    detect::Signals,
    merging::{RECENT_CALLS, latest_first, named},
    session::{Carryover, Session, SessionId},
};
use crate::{
    config::GuardSettings,
    report::{api, redact::clean},
    state::StateDir,
    telemetry::Telemetry,
};

impl Guard {
    /// A guard that knows only what is stored: the steers, and the sessions of agents that are between
    /// two gateways. It can list, accept and cancel steers with no gateway running. Blocks.
    pub fn of_stored(state: &StateDir) -> io::Result<Self> {
        let guard = Self::new(&GuardSettings::default(), Some(state.clone()), Telemetry::default());
        for carryover in Carryover::all(state)?.iter().filter(|it| it.is_between_gateways()) {
            guard.replay(carryover);
        }
        Ok(guard)
    }

    /// Every session, or those called `only`. One that is forgotten is listed while steers wait for it. Blocks.
    pub fn sessions(&self, only: Option<&str>) -> api::SessionList {
        let now = Instant::now();
        let api::SteerList { steers, warnings } = self.steers();
        let (ids, only) = self.locked(|memory| {
            (
                memory.sessions.ids(),
                only.map(|name| memory.sessions.current_name(&SessionId::new(name, None))),
            )
        });
        let wanted = |id: &SessionId| only.as_ref().is_none_or(|only| only.name == id.name);
        let mut sessions: BTreeMap<_, _> = ids
            .into_iter()
            .filter(wanted)
            .filter_map(|id| Some((id.clone(), self.report(&id, now)?)))
            .collect();
        for steer in steers {
            let id = self.locked(|memory| {
                memory.sessions.current_name(&SessionId::new(&steer.session, steer.principal.as_deref()))
            });
            if wanted(&id) {
                sessions.entry(id).or_insert_with_key(named).steers.push(steer);
            }
        }
        let unguarded_calls = self.locked(|memory| memory.sessions.unguarded_calls());
        api::SessionList { sessions: latest_first(sessions.into_values()), warnings, unguarded_calls }
    }

    fn report(&self, id: &SessionId, now: Instant) -> Option<api::SessionReport> {
        let describe = |session: &mut Session| {
            let report = api::SessionReport {
                client: session.client.to_string(),
                keyed_by: <&str>::from(session.keyed_by).into(),
                run: session.run().map(|run| run.id.to_string()),
                run_seconds: session.run().map_or(0.0, |run| now.duration_since(run.opened).as_secs_f64()),
                idle_seconds: now.duration_since(session.active).as_secs_f64(),
                in_flight: session.in_flight,
                compactions: session.compactions.epoch(),
                ..named(id)
            };
            (report, session.account_of_latest(RECENT_CALLS, now, &self.0.settings))
        };
        let (report, account) = self.locked(|memory| memory.sessions.if_known(id, now, describe))?;
        let api::SessionLedger { total, calls, streaks } = account.report(now);
        Some(api::SessionReport {
            client: clean(&report.client),
            calls: total,
            recent: calls,
            streaks,
            ..report
        })
    }

    /// This gateway's calls, for a handover that another gateway is about to deliver. This one then delivers none.
    pub fn hand_over(&self, request: &api::HandoverRequest) -> api::SessionLedger {
        let (id, now) = (SessionId::new(&request.session, request.principal.as_deref()), Instant::now());
        let signals =
            Signals { messages: request.messages, window: request.window, counter: request.counter };
        let yield_part = |session: &mut Session| {
            if session.observe(signals).dropped {
                session.compactions.drop_answered();
            }
            session.handover = None;
            session.account(now, &self.0.settings)
        };
        self.locked(|memory| memory.sessions.if_known(&id, now, yield_part))
            .map(|account| account.report(now))
            .unwrap_or_default()
    }
}
