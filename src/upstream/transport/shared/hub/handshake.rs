//! The process gets one `initialize`, and every wrapper gets its answer.

use bytes::Bytes;

use crate::wire::{Method, Object, Outcome, Request, error};

#[derive(Default)]
pub struct Handshake {
    /// The id of the `initialize` that the server has yet to answer.
    asked: Option<u64>,
    /// The openings that came meanwhile, with their seats and their texts.
    waiting: Vec<(u64, Request, Bytes)>,
    /// What the server was told that its client can do. It is the same for all wrappers of a hub.
    pub capabilities: Object,
    /// The result of `initialize`.
    initialized: Option<Object>,
    /// The last result of `server/discover`.
    discovered: Option<Object>,
    /// The server has been sent `notifications/initialized`.
    pub is_confirmed: bool,
}

/// What becomes of a wrapper's request.
pub enum Verdict {
    Forward,
    Answer(Outcome),
    Wait,
}

impl Handshake {
    /// Takes an `initialize` or a `server/discover`. `is_busy` says that the server works for another wrapper.
    pub fn open(&mut self, seat: u64, id: u64, request: &Request, line: &Bytes, is_busy: bool) -> Verdict {
        match (&request.method, &self.initialized, &self.discovered) {
            _ if self.asked.is_some() => {
                self.waiting.push((seat, request.clone(), line.clone()));
                Verdict::Wait
            }
            (Method::Initialize, Some(result), _) => Verdict::Answer(Ok(result.clone())),
            (Method::Initialize, None, _) => {
                self.asked = Some(id);
                self.capabilities = request.params.object("capabilities").unwrap_or_default();
                Verdict::Forward
            }
            // Some servers do not survive the probe, so the wrapper is led to the handshake that was made.
            (_, Some(_), None) => {
                Verdict::Answer(Err(error::new(error::METHOD_NOT_FOUND, "Method not found")))
            }
            (_, _, Some(result)) if is_busy => Verdict::Answer(Ok(result.clone())),
            _ => Verdict::Forward,
        }
    }

    /// Takes the answer to request `id`, and gives the requests that have waited for it.
    pub fn answered(
        &mut self,
        id: u64,
        method: Option<&Method>,
        outcome: &Outcome,
    ) -> Vec<(u64, Request, Bytes)> {
        let result = || outcome.as_ref().ok().cloned();
        if method == Some(&Method::Discover) {
            self.discovered = result().filter(|result| result.has("supportedVersions"));
        }
        if self.asked.take_if(|asked| *asked == id).is_none() {
            return Vec::new();
        }
        self.initialized = result();
        std::mem::take(&mut self.waiting)
    }

    /// Whether `id` is that of the `initialize` which the server has yet to answer.
    pub fn awaits(&self, id: u64) -> bool {
        self.asked == Some(id)
    }

    /// Whether the server has agreed on a revision.
    pub fn is_done(&self) -> bool {
        self.initialized.is_some() || self.discovered.is_some()
    }
}
