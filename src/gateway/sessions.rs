//! What a runtime tells the guard of its sessions, beside their calls.

use super::Gateway;
use crate::{guard::SteerError, report::api::Steer};

impl Gateway {
    /// Has `text` added to the session's next tool result, as the operator's words.
    ///
    /// It is on disk before this returns, so it needs [`Options::state`](super::Options::state). If the
    /// session makes no further call, it waits for the next run of that name.
    pub async fn steer(&self, session: &str, text: &str) -> Result<Steer, SteerError> {
        self.relay.guard.steer_session(session, text).await
    }

    /// Says that the session's context has been compacted. Its next result then recalls what it has done.
    pub fn report_compaction(&self, session: &str) {
        self.relay.guard.report_compaction(session);
    }
}
