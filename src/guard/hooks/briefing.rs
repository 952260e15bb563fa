//! What a hook adds to its agent's context, from the gateways' replies and the state folder.

use std::{collections::BTreeSet, io, sync::Arc};

use super::{event::Moment, pending_failures::PendingFailure};
use crate::{
    guard::{
        note::wording::{self, Notes},
        session::SessionId,
        steer::{Claim, Journal, Steer},
    },
    report::api,
    state::StateDir,
};

/// Claude Code takes 10,000 characters, and Codex 2,500 tokens, which it counts as four bytes each.
/// The rest is room for the line that says how many missing servers did not fit.
const MAX_BYTES: usize = 9500;

/// What a hook adds to its agent's context. Dropped unconfirmed, its steers wait on.
pub struct Briefing {
    journal: Journal,
    notes: Notes,
    failures: Vec<PendingFailure>,
    claims: Vec<(Arc<Steer>, Claim)>,
    /// What could not be read from the state folder.
    pub errors: Vec<io::Error>,
}

impl Briefing {
    /// The briefing that answers `report`, from the gateways' replies to it.
    pub fn new(
        state: &StateDir,
        report: &api::HookReport,
        moment: Moment,
        replies: &[api::HookReply],
    ) -> Self {
        let mut briefing = Self {
            journal: Journal::new(Some(state)),
            notes: Notes::within(MAX_BYTES),
            failures: Vec::new(),
            claims: Vec::new(),
            errors: Vec::new(),
        };
        if moment.adds_context() {
            // The gateways give their notes only once, so those come first. What is on disk can wait for the next hook.
            briefing.add_replies(replies);
            if !report.subagent
                && let Err(error) = briefing.add_failures(state, &report.agents)
            {
                briefing.errors.push(error);
            }
            let former_names = replies.iter().filter_map(|reply| reply.former_name.as_deref());
            briefing.add_steers(former_names.chain([&*report.session]));
        }
        briefing
    }

    /// The text, if there is anything to say.
    pub fn text(&self) -> Option<&str> {
        (!self.notes.text.is_empty()).then_some(&self.notes.text)
    }

    /// The text has been written to the agent. Gives the steers that it delivered.
    pub fn confirm(self) -> Vec<api::Steer> {
        for failure in self.failures {
            failure.forget();
        }
        let (steers, claims): (Vec<_>, Vec<_>) = self.claims.into_iter().unzip();
        claims.into_iter().for_each(|claim| self.journal.mark_written(claim));
        self.journal.settle_written();
        steers.iter().map(|steer| steer.report(false)).collect()
    }

    fn add_replies(&mut self, replies: &[api::HookReply]) {
        let ledgers: Vec<_> = replies.iter().filter_map(|reply| reply.handover.clone()).collect();
        let notices = replies.iter().flat_map(|reply| reply.notices.clone());
        for note in wording::handover(&ledgers).into_iter().chain(notices) {
            self.add_once(&note);
        }
        let missing = replies.iter().flat_map(|reply| &reply.missing).filter_map(wording::missing);
        let unlisted: BTreeSet<_> = missing.filter(|note| !self.add_once(note)).collect();
        if !unlisted.is_empty() {
            self.notes.add(&wording::more_missing(unlisted.len()));
        }
    }

    fn add_failures(&mut self, state: &StateDir, agents: &[String]) -> io::Result<()> {
        for failure in PendingFailure::for_agents(state, agents)? {
            match failure.text() {
                Ok(Some(text)) if self.add_once(&text) => self.failures.push(failure),
                Ok(_) => {}
                Err(error) => self.errors.push(error),
            }
        }
        Ok(())
    }

    fn add_steers<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        let names: Vec<_> = names.map(|name| SessionId::new(name, None)).collect();
        let (stored, errors) = self.journal.read();
        self.errors.extend(errors);
        let addressed = stored.iter().filter(|steer| names.contains(&steer.session));
        for (steer, claim) in self.journal.claim_in_order(addressed, |_| {}) {
            if !self.notes.add_if_it_fits(&wording::steer(&steer)) {
                break;
            }
            self.claims.push((steer, claim));
        }
    }

    /// Two gateways can serve the same config, and so have the same to say.
    fn add_once(&mut self, note: &str) -> bool {
        self.notes.text.contains(note) || self.notes.add_if_it_fits(note)
    }
}
