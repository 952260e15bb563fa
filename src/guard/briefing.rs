//! What a hook adds to its agent's context, from the gateways' replies and the state folder.

use std::io;

use super::{
    Moment,
    identity::SessionId,
    journal::{Claim, Journal},
    last_words::LastWords,
    wording::{self, Notes},
};
use crate::{report::api, state::StateDir};

/// Claude Code takes 10,000 characters, and Codex 2,500 tokens, which it counts as four bytes each.
const MAX_BYTES: usize = 9500;

/// What a hook adds to its agent's context. Dropped unconfirmed, its steers wait on.
pub struct Briefing {
    journal: Journal,
    notes: Notes,
    last_words: Vec<LastWords>,
    claims: Vec<Claim>,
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
            last_words: Vec::new(),
            claims: Vec::new(),
            errors: Vec::new(),
        };
        if moment.adds_context() {
            // The gateways have let go of their notes, so those come first. What is on disk can wait.
            briefing.add_replies(replies);
            if !report.subagent
                && let Err(error) = briefing.add_last_words(state, &report.agents)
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
        for words in self.last_words {
            words.forget();
        }
        self.claims.into_iter().map(|claim| self.journal.settle(claim).report(false)).collect()
    }

    fn add_replies(&mut self, replies: &[api::HookReply]) {
        let ledgers: Vec<_> = replies.iter().filter_map(|reply| reply.handover.clone()).collect();
        let notices = replies.iter().flat_map(|reply| reply.notices.clone());
        let missing = replies.iter().flat_map(|reply| &reply.missing).filter_map(wording::missing);
        for note in wording::handover(&ledgers).into_iter().chain(notices).chain(missing) {
            self.add_once(&note);
        }
    }

    fn add_last_words(&mut self, state: &StateDir, agents: &[String]) -> io::Result<()> {
        for words in LastWords::to_agents(state, agents)? {
            match words.text() {
                Ok(text) if self.add_once(&text) => self.last_words.push(words),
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
        for claim in self.journal.claim_in_order(addressed, |_| {}) {
            if !self.notes.add_if_it_fits(&wording::steer(&claim.steer)) {
                break;
            }
            self.claims.push(claim);
        }
    }

    /// Two gateways can serve the same config, and so have the same to say.
    fn add_once(&mut self, note: &str) -> bool {
        self.notes.text.contains(note) || self.notes.add_if_it_fits(note)
    }
}
