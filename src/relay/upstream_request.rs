//! A client's request on its way to a server.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderName, HeaderValue};

use super::{answer::NoResult, caller::Caller, client::Cancellation};
use crate::{
    discovery::{Lease, Server},
    upstream::{Broken, Exchange, Fault},
    wire::{Message, Method, Object, json},
};

/// Longer than any client waits by itself: Claude Code, the most patient, waits about 28 hours.
const USUAL_CALL_TIMEOUT: Duration = Duration::from_secs(48 * 3600);

/// A client's request, in the names of the server that it is for.
pub struct UpstreamRequest {
    pub server: Arc<Server>,
    pub method: Method,
    pub params: Object,
    /// `Mcp-Param-*`, for a stateless server.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// Whether it was sent with the stateless era's headers. Only then can a server find fault with them.
    pub sent_headers: bool,
    pub rounds: Rounds,
}

/// A request that a server is working on. Dropping it cancels the request.
pub struct InFlight {
    pub exchange: Exchange,
    pub lease: Lease,
    pub deadline: Deadline,
    /// What came while the call was parked.
    pub backlog: Vec<Result<Message, Broken>>,
    pub cancellation: Option<Arc<Cancellation>>,
}

/// When a call runs out of its server's `callTimeout`, whatever it is waiting for then.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    limit: Duration,
}

/// How often a call has been sent so far. A stateless server that requires input is called again with it.
#[derive(Default)]
pub struct Rounds {
    pub count: usize,
    /// Whether the server has worked on the call far enough to require input.
    pub has_required_input: bool,
    /// The last progress that the client saw.
    progress: Option<f64>,
    /// What this round's progress is raised by. None until its first report.
    offset: Option<f64>,
}

impl UpstreamRequest {
    pub fn new(server: Arc<Server>, method: Method, params: Object) -> Self {
        Self { server, method, params, headers: Vec::new(), sent_headers: false, rounds: Rounds::default() }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let Some(reason) = self.cancellation.as_ref().and_then(|cancellation| cancellation.reason()) {
            self.exchange.set_cancel_reason(reason);
        }
    }
}

impl Deadline {
    pub fn of(caller: &Caller, server: &Server) -> Self {
        let limit = server.config().options.call_timeout.unwrap_or(USUAL_CALL_TIMEOUT);
        Self { at: caller.arrived + limit, limit }
    }

    pub fn missed(self, server: &Arc<Server>, may_have_run: bool) -> NoResult {
        let fault = Fault::Timeout { setting: "callTimeout", limit: self.limit };
        NoResult::broken(server, &Broken { fault, may_have_run })
    }
}

impl Rounds {
    pub fn begin(&mut self) {
        (self.count, self.offset) = (self.count + 1, None);
    }

    /// Raises the progress of a round that counts from the start again. False if it still would not rise.
    pub fn keep_rising(&mut self, report: &mut Object) -> bool {
        let Some(value) = report.read::<f64>("progress") else { return true };
        let last = self.progress;
        let offset =
            *self.offset.get_or_insert_with(|| last.filter(|last| value <= *last).unwrap_or_default());
        if self.count > 1 && last.is_some_and(|last| value + offset <= last) {
            return false;
        }
        if offset != 0.0 {
            report.set("progress", json::encode(&(value + offset)));
            if let Some(total) = report.read::<f64>("total") {
                report.set("total", json::encode(&(total + offset)));
            }
        }
        self.progress = Some(value + offset);
        true
    }
}
