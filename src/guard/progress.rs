//! Notices the same call getting the same result again and again.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use super::ledger::Called;
use crate::config::GuardSettings;

/// A session's latest fingerprints, and the streaks among them.
#[derive(Clone, Default)]
pub struct Ring {
    entries: VecDeque<Entry>,
    /// The fingerprints that have fired. Calls that alternate make several at once.
    fired: Vec<(u64, Arc<Called>)>,
}

#[derive(Clone, Copy)]
struct Entry {
    call: u64,
    fingerprint: u64,
    at: Instant,
}

/// Enough identical calls with identical results to speak of.
#[derive(Clone)]
pub struct Streak {
    pub called: Arc<Called>,
    pub count: u32,
    /// The time since the first of them.
    pub span: Duration,
}

impl Ring {
    /// Records a completed call. Gives the streak if this call is the one that starts it.
    pub fn record(
        &mut self,
        called: &Arc<Called>,
        fingerprint: u64,
        now: Instant,
        rules: &GuardSettings,
    ) -> Option<Streak> {
        if self.entries.len() >= rules.ring {
            self.entries.pop_front();
        }
        self.entries.push_back(Entry { call: called.hash, fingerprint, at: now });

        let mut fired = std::mem::take(&mut self.fired);
        fired.retain(|(fingerprint, called)| self.streak(*fingerprint, called, now, rules).is_some());
        self.fired = fired;
        if self.fired.iter().any(|(known, _)| *known == fingerprint) {
            return None;
        }
        let streak = self.streak(fingerprint, called, now, rules)?;
        self.fired.push((fingerprint, called.clone()));
        Some(streak)
    }

    /// The streak that `called` would add to, going by the result that it last got.
    pub fn foreseen(&self, called: &Arc<Called>, now: Instant, rules: &GuardSettings) -> Option<Streak> {
        let last = self.entries.iter().rfind(|entry| entry.call == called.hash)?;
        self.streak(last.fingerprint, called, now, rules)
    }

    /// The streaks that still stand.
    pub fn streaks(&self, now: Instant, rules: &GuardSettings) -> Vec<Streak> {
        self.fired
            .iter()
            .filter_map(|(fingerprint, called)| self.streak(*fingerprint, called, now, rules))
            .collect()
    }

    fn streak(
        &self,
        fingerprint: u64,
        called: &Arc<Called>,
        now: Instant,
        rules: &GuardSettings,
    ) -> Option<Streak> {
        let equal = self.entries.iter().filter(|entry| entry.fingerprint == fingerprint);
        let ages = equal.map(|entry| now.duration_since(entry.at)).filter(|age| *age <= rules.window);
        let (count, span) = ages.fold((0, Duration::ZERO), |(count, span), age| (count + 1, span.max(age)));
        (count as usize >= rules.threshold).then(|| Streak { called: called.clone(), count, span })
    }
}
