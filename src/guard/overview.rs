//! What a gateway reports of its sessions.

use std::{collections::BTreeMap, time::Instant};

use super::{
    Guard,
    compaction::Signals,
    identity::SessionId,
    ledger::Entry,
    merging::{latest_first, named},
    progress::Streak,
    session::Session,
};
use crate::{
    config::GuardSettings,
    report::{api, redact::clean},
};

pub const RECENT_CALLS: usize = 5;

/// What a session has done. It is cheap to take under the lock, and is redacted outside it.
pub struct Account {
    total: u32,
    calls: Vec<Entry>,
    streaks: Vec<Streak>,
    pub signals: Signals,
}

impl Session {
    pub fn account(&self, now: Instant, rules: &GuardSettings) -> Account {
        self.account_of_latest(usize::MAX, now, rules)
    }

    fn account_of_latest(&self, calls: usize, now: Instant, rules: &GuardSettings) -> Account {
        Account {
            total: self.ledger.total(),
            calls: self.ledger.latest(calls),
            streaks: self.ring.streaks(now, rules),
            signals: self.compactions.latest(),
        }
    }
}

impl Account {
    pub fn report(&self, now: Instant) -> api::SessionLedger {
        let streak = |streak: &Streak| api::SessionStreak {
            server: streak.called.server(),
            tool: streak.called.tool(),
            count: streak.count,
            seconds: streak.span.as_secs_f64(),
        };
        api::SessionLedger {
            total: self.total,
            calls: self.calls.iter().map(|entry| entry.report(now)).collect(),
            streaks: self.streaks.iter().map(streak).collect(),
        }
    }
}

impl Guard {
    /// Every session, or those called `only`. One that is forgotten is listed while steers wait for it.
    pub fn sessions(&self, only: Option<&str>) -> api::SessionList {
        let now = Instant::now();
        let api::SteerList { steers, warnings } = self.steers();
        let (ids, only) = self
            .locked(|state| (state.ids(), only.map(|name| state.current_name(&SessionId::new(name, None)))));
        let wanted = |id: &SessionId| only.as_ref().is_none_or(|only| only.name == id.name);
        let mut sessions: BTreeMap<_, _> = ids
            .into_iter()
            .filter(wanted)
            .filter_map(|id| Some((id.clone(), self.report(&id, now)?)))
            .collect();
        for steer in steers {
            let id = self.locked(|state| {
                state.current_name(&SessionId::new(&steer.session, steer.principal.as_deref()))
            });
            if wanted(&id) {
                sessions.entry(id).or_insert_with_key(named).steers.push(steer);
            }
        }
        api::SessionList { sessions: latest_first(sessions.into_values()), warnings }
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
        let (report, account) = self.locked(|state| state.if_known(id, now, describe))?;
        let api::SessionLedger { total, calls, streaks } = account.report(now);
        Some(api::SessionReport {
            client: clean(&report.client),
            calls: total,
            recent: calls,
            streaks,
            ..report
        })
    }

    /// This gateway's part of a handover that another is about to deliver, and so this one will not.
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
        self.locked(|state| state.if_known(&id, now, yield_part))
            .map(|account| account.report(now))
            .unwrap_or_default()
    }
}
