//! Each user's use of the rates in the access rules, by the generic cell rate algorithm.
//!
//! A call that one rate refuses must use up no other, which a limiter for each rate could not ensure.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::config::{Rate, Rule};

pub(super) struct Rates {
    started: Instant,
    /// By user and rule: when the whole allowance is back, counted from the start.
    restored: Mutex<HashMap<(Arc<str>, u64), Duration>>,
}

/// The rate that keeps a call back longest, and for how long.
pub(super) struct Exceeded<'a> {
    pub rule: &'a Rule,
    pub rate: Rate,
    pub wait: Duration,
}

impl Rates {
    pub fn new(started: Instant) -> Self {
        Self { started, restored: Mutex::default() }
    }

    /// Counts one call against all of `rates`, or against none of them.
    pub fn count<'a>(
        &self,
        user: &Arc<str>,
        rates: &[(&'a Rule, Rate)],
        now: Instant,
    ) -> Result<(), Exceeded<'a>> {
        let (now, mut restored) = (now.duration_since(self.started), self.restored.lock());
        let after_call = |&(rule, rate): &(&'a Rule, Rate)| {
            let key = (user.clone(), rule.counter_key());
            let from = restored.get(&key).map_or(now, |&at| at.max(now));
            let at = from.saturating_add(rate.period / rate.calls.get());
            (key, at, Exceeded { rule, rate, wait: (at - now).saturating_sub(rate.period) })
        };
        let mut counted: Vec<_> = rates.iter().map(after_call).collect();
        counted.sort_by_key(|(.., exceeded)| exceeded.wait);
        if let Some((.., exceeded)) = counted.pop_if(|(.., exceeded)| !exceeded.wait.is_zero()) {
            return Err(exceeded);
        }
        if restored.len() + counted.len() > restored.capacity() {
            restored.retain(|_, at| *at > now);
        }
        restored.extend(counted.into_iter().map(|(key, at, _)| (key, at)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(number: usize, calls: u32, seconds: u64) -> Rule {
        let rate = Rate { calls: calls.try_into().unwrap(), period: Duration::from_secs(seconds) };
        Rule { number, rate: Some(rate), ..Rule::default() }
    }

    #[test]
    fn a_refused_call_uses_up_no_rate_and_may_be_made_after_the_wait() {
        let (start, rules) = (Instant::now(), [rule(1, 3, 3600), rule(2, 2, 10)]);
        let (rates, both) = (Rates::new(start), rules.each_ref().map(|rule| (rule, rule.rate.unwrap())));
        let call = |user: &str, second| {
            let counted = rates.count(&user.into(), &both, start + Duration::from_secs(second));
            counted.err().map(|exceeded| (exceeded.rule.number, exceeded.wait.as_secs()))
        };
        assert_eq!([call("ann", 0), call("ann", 0)], [None, None]);
        assert_eq!([call("ann", 0), call("ann", 4)], [Some((2, 5)), Some((2, 1))]);
        assert_eq!([call("bob", 4), call("ann", 5)], [None, None]);
        assert_eq!([call("ann", 6), call("ann", 1200)], [Some((1, 1194)), None]);
    }
}
