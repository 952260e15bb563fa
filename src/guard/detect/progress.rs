//! Notices a call that keeps getting the same result, and a tool that keeps giving the same error.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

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

/// A [`Ring`] as it is stored.
#[derive(Serialize, Deserialize)]
pub struct StoredRing {
    /// Each call's hash, its fingerprint, and how long before the storing it ended.
    entries: Vec<(u64, u64, Duration)>,
    fired: Vec<(u64, Arc<Called>)>,
}

impl StoredRing {
    /// The ring that was stored at `then`.
    pub fn restored(self, then: Instant) -> Ring {
        let entry = |(call, fingerprint, age)| Some(Entry { call, fingerprint, at: then.checked_sub(age)? });
        Ring { entries: self.entries.into_iter().filter_map(entry).collect(), fired: self.fired }
    }
}

/// As many calls with one fingerprint as the threshold, or more.
#[derive(Clone)]
pub struct Streak {
    pub called: Arc<Called>,
    pub count: u32,
    /// The time since the first of them.
    pub span: Duration,
    /// They got the same error, but not all with the same arguments.
    pub varied_arguments: bool,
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
        while self.entries.len() >= rules.ring.max(1) {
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

    /// Whether the latest call repeats an earlier one, on the way to a streak that has yet to fire.
    pub fn is_nearing_a_streak(&self) -> bool {
        let mut fingerprints = self.entries.iter().rev().map(|entry| entry.fingerprint);
        fingerprints.next().is_some_and(|latest| {
            fingerprints.any(|earlier| earlier == latest) && self.fired.iter().all(|(it, _)| *it != latest)
        })
    }

    pub fn stored(&self, now: Instant) -> StoredRing {
        let entries = self.entries.iter().map(|it| (it.call, it.fingerprint, now.duration_since(it.at)));
        StoredRing { entries: entries.collect(), fired: self.fired.clone() }
    }

    /// Adds another ring's calls. A streak that they complete fires with its next call.
    pub fn absorb(&mut self, other: Self) {
        self.entries.extend(other.entries);
    }

    /// The streak of identical calls that `called` would add to, going by the result that it last got.
    pub fn foreseen(&self, called: &Arc<Called>, now: Instant, rules: &GuardSettings) -> Option<Streak> {
        let last = self.entries.iter().rfind(|entry| entry.call == called.hash)?;
        self.streak_of(
            |entry| (entry.call, entry.fingerprint) == (last.call, last.fingerprint),
            called,
            now,
            rules,
        )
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
        self.streak_of(|entry| entry.fingerprint == fingerprint, called, now, rules)
    }

    fn streak_of(
        &self,
        belongs: impl Fn(&Entry) -> bool,
        called: &Arc<Called>,
        now: Instant,
        rules: &GuardSettings,
    ) -> Option<Streak> {
        let age = |entry: &Entry| now.duration_since(entry.at);
        let calls = self.entries.iter().filter(|entry| belongs(entry) && age(entry) <= rules.window);
        let count = calls.clone().count();
        (count >= rules.threshold).then(|| Streak {
            called: called.clone(),
            count: count as u32,
            span: calls.clone().map(age).max().unwrap_or_default(),
            varied_arguments: calls.clone().any(|entry| entry.call != called.hash),
        })
    }
}
