//! What a user has sent to the gateway that a server is opened with.

use http::{HeaderName, HeaderValue};
use parking_lot::Mutex;

/// One user's latest credentials for one server.
#[derive(Default)]
pub struct Delegation(Mutex<Credentials>);

/// What came with one request.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    /// The user's own token, which goes to the authority of a token exchange and never to the server.
    pub token: Option<String>,
    /// Those that the entry's `forwardHeaders` names.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Delegation {
    /// Keeps `credentials`, and says whether they differ from the last.
    pub fn update(&self, credentials: Credentials) -> bool {
        let mut last = self.0.lock();
        let differs = *last != credentials;
        *last = credentials;
        differs
    }

    pub(super) fn latest(&self) -> Credentials {
        self.0.lock().clone()
    }
}

impl std::fmt::Debug for Delegation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Delegation").finish_non_exhaustive()
    }
}
