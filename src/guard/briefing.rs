//! A hook's side: one text for the model, out of what all of the agent's gateways have to say.
//!
//! The hook claims steers from the journal itself, so one that is killed before it has written
//! them loses none, and they arrive even when no gateway is left.

use super::{
    Moment,
    identity::SessionId,
    journal::{Claim, Journal},
    wording,
};
use crate::{report::api, state::StateDir};

/// Claude Code takes 10,000 characters, and Codex about as many.
const MAX_CHARS: usize = 9500;

/// What a hook adds to its agent's context. Dropped unconfirmed, its steers wait on.
pub struct Briefing {
    journal: Journal,
    notes: Vec<String>,
    room: usize,
    claims: Vec<Claim>,
    /// Stored steers that could not be read.
    pub errors: Vec<std::io::Error>,
}

impl Briefing {
    /// The briefing for `session`, from the replies to its hook's report.
    pub fn new(state: &StateDir, session: &str, moment: Moment, replies: &[api::HookReply]) -> Self {
        let journal = Journal::new(Some(state));
        let mut briefing =
            Self { journal, notes: Vec::new(), room: MAX_CHARS, claims: Vec::new(), errors: Vec::new() };
        if !moment.adds_context() {
            return briefing;
        }
        // The gateways have let go of these, so they come first. A steer that does not fit can wait.
        let ledgers: Vec<_> = replies.iter().filter_map(|reply| reply.handover.clone()).collect();
        let notices = replies.iter().flat_map(|reply| reply.notices.clone());
        let missing = replies.iter().flat_map(|reply| &reply.missing).filter_map(wording::missing);
        for note in wording::handover(&ledgers).into_iter().chain(notices).chain(missing) {
            briefing.add(note);
        }

        let names = replies.iter().filter_map(|reply| reply.former_name.as_deref()).chain([session]);
        let names: Vec<_> = names.map(|name| SessionId::new(name, None)).collect();
        let (stored, errors) = briefing.journal.read();
        briefing.errors = errors;
        let addressed = stored.iter().filter(|steer| names.contains(&steer.session));
        let claims = briefing.journal.claim_in_order(addressed, |_| {});
        briefing.claims =
            claims.into_iter().take_while(|claim| briefing.add(wording::steer(&claim.steer))).collect();
        briefing
    }

    /// The text, if there is anything to say.
    pub fn text(&self) -> Option<String> {
        (!self.notes.is_empty()).then(|| wording::joined(self.notes.iter().map(String::as_str)))
    }

    /// The text has been written to the agent. Gives the steers that it delivered.
    pub fn confirm(self) -> Vec<api::Steer> {
        self.claims.into_iter().map(|claim| self.journal.settle(claim).report(false)).collect()
    }

    fn add(&mut self, note: String) -> bool {
        let Some(left) = self.room.checked_sub(note.chars().count() + 2) else { return false };
        if !self.notes.contains(&note) {
            self.room = left;
            self.notes.push(note);
        }
        true
    }
}
