//! Counts a session's compactions from explicit signals, each compaction once.

use std::time::{Duration, Instant};

/// A context shorter than this says nothing by shrinking.
const MIN_MESSAGES: u32 = 8;

/// A compaction needs a call to the model. Two hook reports this close, with no work between them,
/// are therefore about the same one.
const HOOK_ECHO: Duration = Duration::from_secs(5);

/// What a call reports about its context.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Signals {
    /// `rollcall/messages`.
    pub messages: Option<u32>,
    /// The `N` of Codex's `windowId`.
    pub window: Option<u32>,
    /// `rollcall/compactions`.
    pub counter: Option<u32>,
}

/// The kind of signal that revealed a compaction.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Signal {
    Messages,
    Window,
    Counter,
    Hook,
    /// The program that embeds the gateway said so.
    Runtime,
}

/// Each kind of signal keeps a tally, and the epoch is the highest. Two kinds that describe the
/// same compaction therefore raise it once.
#[derive(Clone, Default)]
pub struct Compactions {
    epoch: u32,
    messages: Option<Tally>,
    window: Option<Tally>,
    counter: Option<Tally>,
    hooks: u32,
    last_hook: Option<Instant>,
    /// Set while the call that reported a drop is unanswered. A count of messages above this was sent
    /// before the compaction, and is ignored.
    stale_above: Option<u32>,
}

#[derive(Clone, Copy)]
struct Tally {
    reported: u32,
    count: u32,
}

/// What one call's signals amounted to.
#[derive(Clone, Copy, Default)]
pub struct Observed {
    /// The new epoch, if it rose.
    pub compaction: Option<(u32, Signal)>,
    /// The call reported a drop, and must be followed by [`Compactions::drop_answered`].
    pub dropped: bool,
}

impl Compactions {
    pub fn epoch(&self) -> u32 {
        self.epoch
    }

    /// The latest report of each kind.
    pub fn latest(&self) -> Signals {
        let reported = |tally: Option<Tally>| tally.map(|tally| tally.reported);
        Signals {
            messages: reported(self.messages),
            window: reported(self.window),
            counter: reported(self.counter),
        }
    }

    /// Compares and stores in one step. A kind's first report sets its baseline.
    pub fn observe(&mut self, signals: Signals) -> Observed {
        let mut observed = Observed::default();
        let epoch = self.epoch;
        let baseline = |reported| Tally { reported, count: epoch };
        if let Some(messages) =
            signals.messages.filter(|&count| self.stale_above.is_none_or(|top| count <= top))
        {
            let tally = self.messages.get_or_insert(baseline(messages));
            if tally.reported >= MIN_MESSAGES && messages <= tally.reported / 2 {
                tally.count = tally.count.saturating_add(1);
                self.stale_above = Some(tally.reported / 2);
                observed.dropped = true;
            }
            tally.reported = messages;
        }
        for (tally, reported) in [(&mut self.window, signals.window), (&mut self.counter, signals.counter)] {
            let Some(reported) = reported else { continue };
            let tally = tally.get_or_insert(baseline(reported));
            tally.count = tally.count.saturating_add(reported.saturating_sub(tally.reported));
            tally.reported = tally.reported.max(reported);
        }
        for (tally, signal) in [
            (self.counter, Signal::Counter),
            (self.window, Signal::Window),
            (self.messages, Signal::Messages),
        ] {
            if let Some(epoch) = tally.and_then(|tally| self.raise_to(tally.count)) {
                observed.compaction = Some((epoch, signal));
            }
        }
        observed
    }

    pub fn drop_answered(&mut self) {
        self.stale_above = None;
    }

    /// Counts a hook's report, and gives the new epoch if it rose. The session last worked at `active`.
    pub fn observe_hook(&mut self, active: Instant, now: Instant) -> Option<u32> {
        let previous = self.last_hook.replace(now);
        if previous.is_some_and(|at| active <= at && now.duration_since(at) < HOOK_ECHO) {
            return None;
        }
        self.hooks = self.hooks.saturating_add(1);
        self.raise_to(self.hooks)
    }

    /// Counts a compaction that is known to be new, and gives the new epoch.
    pub fn count_one(&mut self) -> u32 {
        self.epoch = self.epoch.saturating_add(1);
        self.epoch
    }

    fn raise_to(&mut self, count: u32) -> Option<u32> {
        if count <= self.epoch {
            return None;
        }
        self.epoch = count;
        Some(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(count: u32) -> Signals {
        Signals { messages: Some(count), ..Signals::default() }
    }

    fn window(number: u32) -> Signals {
        Signals { window: Some(number), ..Signals::default() }
    }

    fn epoch_after(counts: &[u32]) -> u32 {
        let mut compactions = Compactions::default();
        for &count in counts {
            compactions.observe(messages(count));
            compactions.drop_answered();
        }
        compactions.epoch()
    }

    #[test]
    fn a_sharp_drop_is_from_eight_or_more_to_half_or_less() {
        assert_eq!(epoch_after(&[0]), 0);
        assert_eq!(epoch_after(&[8, 4]), 1);
        assert_eq!(epoch_after(&[8, 5]), 0);
        assert_eq!(epoch_after(&[7, 0]), 0);
        assert_eq!(epoch_after(&[40, 30, 20, 15]), 0);
        assert_eq!(epoch_after(&[40, 5, 5, 41, 6]), 2);
    }

    #[test]
    fn an_old_count_that_overtakes_the_drop_is_stale() {
        let mut compactions = Compactions::default();
        for count in [40, 5, 39, 5] {
            compactions.observe(messages(count));
        }
        assert_eq!(compactions.epoch(), 1);
    }

    #[test]
    fn a_counter_that_arrives_out_of_order_counts_once() {
        let mut compactions = Compactions::default();
        let rises = [3, 4, 3, 4, 5]
            .map(|number| compactions.observe(window(number)).compaction.map(|(epoch, _)| epoch));
        assert_eq!(rises, [None, Some(1), None, None, Some(2)]);
    }

    #[test]
    fn a_hook_and_a_window_count_one_compaction_once_in_either_order() {
        let (mut compactions, start) = (Compactions::default(), Instant::now());
        let at = |minutes| start + Duration::from_mins(minutes);
        assert_eq!(compactions.observe_hook(at(0), at(0)), Some(1));
        assert!(compactions.observe(window(1)).compaction.is_none());
        assert_eq!(compactions.observe(window(2)).compaction, Some((2, Signal::Window)));
        assert_eq!(compactions.observe_hook(at(1), at(2)), None);
        assert_eq!(compactions.observe_hook(at(3), at(4)), Some(3));
        assert!(compactions.observe(window(3)).compaction.is_none());
    }

    #[test]
    fn a_burst_of_hooks_is_one_compaction_unless_the_session_worked_between() {
        let (mut compactions, start) = (Compactions::default(), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        assert_eq!(compactions.observe_hook(at(0), at(1)), Some(1));
        assert_eq!(compactions.observe_hook(at(0), at(2)), None);
        assert_eq!(compactions.observe_hook(at(3), at(4)), Some(2));
        assert_eq!(compactions.observe_hook(at(3), at(60_000)), Some(3));
    }
}
