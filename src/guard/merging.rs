//! How several gateways' lists of sessions become one.

use std::collections::BTreeMap;

use super::session::SessionId;
use crate::report::api;

/// How many of a session's calls a report shows.
pub const RECENT_CALLS: usize = 5;

/// Several gateways' lists as one, in which a session that they share stands once.
pub fn merge(lists: impl IntoIterator<Item = api::SessionList>) -> api::SessionList {
    let mut sessions = BTreeMap::<_, api::SessionReport>::new();
    let (mut warnings, mut unguarded_calls) = (Vec::new(), 0u32);
    for list in lists {
        warnings.extend(list.warnings);
        unguarded_calls = unguarded_calls.saturating_add(list.unguarded_calls);
        for part in list.sessions {
            let id = SessionId::new(&part.id, part.principal.as_deref());
            absorb(sessions.entry(id).or_insert_with_key(named), part);
        }
    }
    warnings.sort();
    warnings.dedup();

    // Every gateway lists every steer. One that was sent to a session's former name stands under that
    // name in the lists of gateways that do not serve the session, and is dropped from there.
    let placed = sessions.values().filter(|session| session.is_known()).flat_map(|session| &session.steers);
    let placed: Vec<_> = placed.map(|steer| steer.id).collect();
    sessions.retain(|_, session| {
        session.is_known() || session.steers.iter().any(|steer| !placed.contains(&steer.id))
    });
    api::SessionList { sessions: latest_first(sessions.into_values()), warnings, unguarded_calls }
}

fn absorb(whole: &mut api::SessionReport, part: api::SessionReport) {
    if part.is_known() {
        if !whole.is_known() {
            // A gateway that does not serve the session cannot tell whether its steers are late.
            whole.steers.clear();
            whole.idle_seconds = part.idle_seconds;
        }
        whole.idle_seconds = whole.idle_seconds.min(part.idle_seconds);
        whole.keyed_by = part.keyed_by;
    } else if whole.is_known() {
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
    whole.in_flight = whole.in_flight.saturating_add(part.in_flight);
    whole.compactions = whole.compactions.max(part.compactions);
    whole.streaks.extend(part.streaks);
    whole.recent.extend(part.recent);
    whole.recent.sort_by(|a, b| a.age_seconds.total_cmp(&b.age_seconds));
    whole.recent.truncate(RECENT_CALLS);
    whole.steers.extend(part.steers);
    whole.steers.sort_by_key(|steer| (steer.id, !steer.late));
    whole.steers.dedup_by_key(|steer| steer.id);
}

/// The report of a session of which nothing is known.
pub fn named(id: &SessionId) -> api::SessionReport {
    let principal = id.principal.as_deref().map(String::from);
    api::SessionReport { id: id.name.to_string(), principal, ..Default::default() }
}

impl api::SessionReport {
    /// False if only steers are left of the session.
    pub fn is_known(&self) -> bool {
        !self.keyed_by.is_empty()
    }
}

pub fn latest_first(sessions: impl Iterator<Item = api::SessionReport>) -> Vec<api::SessionReport> {
    let mut sessions: Vec<_> = sessions.collect();
    sessions.sort_by(|a, b| b.is_known().cmp(&a.is_known()).then(a.idle_seconds.total_cmp(&b.idle_seconds)));
    sessions
}
