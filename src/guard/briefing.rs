//! A hook's side: one text for the model, out of what all of the agent's gateways have to say.
//!
//! The hook claims steers from the journal itself, so one that is killed before it has written
//! them loses none, and they arrive even when no gateway is left.

use super::{
    Moment,
    identity::SessionId,
    journal::{Claim, Journal},
    wording::{self, Notes},
};
use crate::{report::api, state::StateDir};

/// Claude Code takes 10,000 characters, and Codex 2,500 tokens, which it counts as four bytes each.
const MAX_BYTES: usize = 9500;

/// What a hook adds to its agent's context. Dropped unconfirmed, its steers wait on.
pub struct Briefing {
    journal: Journal,
    notes: Notes,
    claims: Vec<Claim>,
    /// Stored steers that could not be read.
    pub errors: Vec<std::io::Error>,
}

impl Briefing {
    /// The briefing for `session`, from the replies to its hook's report.
    pub fn new(state: &StateDir, session: &str, moment: Moment, replies: &[api::HookReply]) -> Self {
        let journal = Journal::new(Some(state));
        let mut briefing =
            Self { journal, notes: Notes::within(MAX_BYTES), claims: Vec::new(), errors: Vec::new() };
        if !moment.adds_context() {
            return briefing;
        }
        // The gateways have let go of these, so they come first. A steer that does not fit can wait.
        let ledgers: Vec<_> = replies.iter().filter_map(|reply| reply.handover.clone()).collect();
        let notices = replies.iter().flat_map(|reply| reply.notices.clone());
        let missing = replies.iter().flat_map(|reply| &reply.missing).filter_map(wording::missing);
        for note in wording::handover(&ledgers).into_iter().chain(notices).chain(missing) {
            // Two gateways can serve the same config.
            if !briefing.notes.text.contains(&note) {
                briefing.notes.add_if_it_fits(&note);
            }
        }

        let names = replies.iter().filter_map(|reply| reply.former_name.as_deref()).chain([session]);
        let names: Vec<_> = names.map(|name| SessionId::new(name, None)).collect();
        let (stored, errors) = briefing.journal.read();
        briefing.errors = errors;
        let addressed = stored.iter().filter(|steer| names.contains(&steer.session));
        let claims = briefing.journal.claim_in_order(addressed, |_| {});
        briefing.claims = claims
            .into_iter()
            .take_while(|claim| briefing.notes.add_if_it_fits(&wording::steer(&claim.steer)))
            .collect();
        briefing
    }

    /// The text, if there is anything to say.
    pub fn text(&self) -> Option<&str> {
        Some(&*self.notes.text).filter(|text| !text.is_empty())
    }

    /// The text has been written to the agent. Gives the steers that it delivered.
    pub fn confirm(self) -> Vec<api::Steer> {
        self.claims.into_iter().map(|claim| self.journal.settle(claim).report(false)).collect()
    }
}
