//! What a gateway reports of its sessions, and how several gateways' reports become one.

use std::{collections::BTreeMap, time::Instant};

use super::{
    Guard, compaction::Signals, identity::SessionId, ledger::Entry, progress::Streak, session::Session,
};
use crate::{
    config::GuardSettings,
    report::{api, redact::clean},
};

const RECENT_CALLS: usize = 5;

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
            server: clean(&streak.called.server),
            tool: clean(&streak.called.tool),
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
        let (report, account) = self.locked(|state| state.known(id, now, describe))?;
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
        self.locked(|state| state.known(&id, now, yield_part))
            .map(|account| account.report(now))
            .unwrap_or_default()
    }
}

/// Several gateways' lists as one, in which a session that they share stands once.
pub fn merge(lists: impl IntoIterator<Item = api::SessionList>) -> api::SessionList {
    let mut sessions = BTreeMap::<_, api::SessionReport>::new();
    let mut warnings = Vec::new();
    for list in lists {
        warnings.extend(list.warnings);
        for part in list.sessions {
            let id = SessionId::new(&part.id, part.principal.as_deref());
            absorb(sessions.entry(id).or_insert_with_key(named), part);
        }
    }
    warnings.sort();
    warnings.dedup();

    // Every gateway lists every steer, but only the session's own may know its present name.
    let placed = sessions.values().filter(|session| is_known(session)).flat_map(|session| &session.steers);
    let placed: Vec<_> = placed.map(|steer| steer.id).collect();
    sessions.retain(|_, session| {
        is_known(session) || session.steers.iter().any(|steer| !placed.contains(&steer.id))
    });
    api::SessionList { sessions: latest_first(sessions.into_values()), warnings }
}

fn absorb(whole: &mut api::SessionReport, part: api::SessionReport) {
    if is_known(&part) {
        if !is_known(whole) {
            // A gateway that does not serve the session cannot tell whether its steers are late.
            whole.steers.clear();
            whole.idle_seconds = part.idle_seconds;
        }
        whole.idle_seconds = whole.idle_seconds.min(part.idle_seconds);
        whole.keyed_by = part.keyed_by;
    } else if is_known(whole) {
        return;
    }
    if whole.client.is_empty() || part.calls > whole.calls {
        whole.client = part.client;
    }
    // Without hooks or turn ids each gateway mints its own. The oldest changes least often.
    if part.run.is_some() && (whole.run.is_none() || part.run_seconds > whole.run_seconds) {
        (whole.run, whole.run_seconds) = (part.run, part.run_seconds);
    }
    whole.calls = whole.calls.saturating_add(part.calls);
    whole.in_flight += part.in_flight;
    whole.compactions = whole.compactions.max(part.compactions);
    whole.streaks.extend(part.streaks);
    whole.recent.extend(part.recent);
    whole.recent.sort_by(|a, b| a.age_seconds.total_cmp(&b.age_seconds));
    whole.recent.truncate(RECENT_CALLS);
    whole.steers.extend(part.steers);
    whole.steers.sort_by_key(|steer| (steer.id, !steer.late));
    whole.steers.dedup_by_key(|steer| steer.id);
}

fn named(id: &SessionId) -> api::SessionReport {
    let principal = id.principal.as_deref().map(String::from);
    api::SessionReport { id: id.name.to_string(), principal, ..Default::default() }
}

fn is_known(session: &api::SessionReport) -> bool {
    !session.keyed_by.is_empty()
}

fn latest_first(sessions: impl Iterator<Item = api::SessionReport>) -> Vec<api::SessionReport> {
    let mut sessions: Vec<_> = sessions.collect();
    sessions.sort_by(|a, b| is_known(b).cmp(&is_known(a)).then(a.idle_seconds.total_cmp(&b.idle_seconds)));
    sessions
}
