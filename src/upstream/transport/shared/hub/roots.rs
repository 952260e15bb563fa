//! A process has one set of roots, so the hub asks each wrapper for its client's before it may use the process.

use bytes::Bytes;

use crate::{
    state::fingerprint,
    upstream::transport::shared::event::Event,
    wire::{Id, Outcome, Rope},
};

/// The id of the hub's own `roots/list`.
const ID: &str = r#""rollcall-roots""#;
/// How many of the server's requests for the roots may wait for them.
const MAX_WAITING: usize = 1024;

#[derive(Default)]
pub struct Roots {
    /// The answer to `roots/list` that holds for the process. All refusals count as equal.
    known: Option<Outcome>,
    /// The server's requests for it that came before that.
    waiting: Vec<Id>,
}

impl Roots {
    /// The hub's question to a wrapper.
    pub fn question() -> Rope {
        let mut line = Rope::default();
        line.push(format!(r#"{{"jsonrpc":"2.0","id":{ID},"method":"roots/list"}}"#).as_bytes());
        line
    }

    pub fn is_answered_by(id: &Id) -> bool {
        id.raw() == ID
    }

    /// Takes a wrapper's answer, and gives what the wrapper is to be told. The first answer sets the roots, and
    /// one that `may_replace` them sets them anew.
    pub fn judge(&mut self, answer: Outcome, may_replace: bool) -> Event {
        let listed = |answer: &Outcome| {
            let roots = answer.as_ref().ok().and_then(|result| result.read::<serde_json::Value>("roots"));
            fingerprint(roots.unwrap_or_default().to_string())
        };
        if !may_replace && self.known.as_ref().is_some_and(|known| listed(known) != listed(&answer)) {
            return Event::OtherRoots(listed(&answer));
        }
        self.known = Some(answer);
        Event::Admitted
    }

    /// Whether the wrappers' clients do not tell their roots. A stateless one tells them only during a call.
    pub fn are_untold(&self) -> bool {
        matches!(self.known, Some(Err(_)))
    }

    /// Notes that the server asks for them.
    pub fn ask(&mut self, id: &Id) {
        if self.waiting.len() < MAX_WAITING {
            // A copy, which does not keep alive the buffer that the request was read into.
            self.waiting.extend(Id::new(Bytes::copy_from_slice(id.raw())));
        }
    }

    /// The server's requests that can be answered by now, each with its answer.
    pub fn answers(&mut self) -> Vec<(Id, Outcome)> {
        let Some(known) = &self.known else { return Vec::new() };
        self.waiting.drain(..).map(|id| (id, known.clone())).collect()
    }
}
