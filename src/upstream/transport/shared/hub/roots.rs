//! A process has one set of roots, so the hub asks each wrapper for its client's before it may use the process.

use bytes::Bytes;

use crate::{
    state::fingerprint,
    upstream::transport::shared::event::Event,
    wire::{Id, Object, Outcome, Rope},
};

/// The id of the hub's own `roots/list`.
const ID: &str = r#""rollcall-roots""#;
/// How many of the server's requests for the roots may wait for them.
const MAX_WAITING: usize = 1024;

#[derive(Default)]
pub struct Roots {
    /// The result of `roots/list` that holds for the process.
    known: Option<Object>,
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
        let listed = |result: &Object| {
            fingerprint(result.read::<serde_json::Value>("roots").unwrap_or_default().to_string())
        };
        match (answer, &self.known) {
            (Ok(own), Some(known)) if !may_replace && listed(&own) != listed(known) => {
                Event::OtherRoots(listed(&own))
            }
            (Ok(own), _) => {
                self.known = Some(own);
                Event::Admitted
            }
            (Err(error), _) => {
                let why = error.str("message").unwrap_or_default();
                Event::Apart(format!("its client cannot be asked for its roots: {why}"))
            }
        }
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
        self.waiting.drain(..).map(|id| (id, Ok(known.clone()))).collect()
    }
}
