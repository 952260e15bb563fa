//! The audit log's line for each thing that an operator does through the control API.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Instant, SystemTime},
};

use http::{Method, request::Parts};
use http_body_util::{BodyExt, Full};
use serde_json::Value;

use super::reply::Reply;
use crate::{
    config::User,
    history::{self, Audit, AuditContext, AuditEvent, Outcome},
    report::redact::excerpt,
};

const LONGEST_REQUEST: usize = 20_000;

/// Who has sent a request to the control API.
pub struct Operator {
    pub user: Arc<User>,
    /// None on the control socket.
    pub address: Option<IpAddr>,
}

/// A request that changes something. Its line is written when it is dropped, so an operator who leaves
/// before the answer is on record too.
pub(super) struct Action<'a> {
    audit: &'a Audit,
    operator: &'a Operator,
    name: &'static str,
    request: &'a [u8],
    /// The id of the steer that it is about.
    steer: String,
    began: (SystemTime, Instant),
    outcome: Outcome,
    error: String,
}

impl<'a> Action<'a> {
    /// None if the request changes nothing, or there is no log.
    pub fn begin(audit: &'a Audit, operator: &'a Operator, head: &Parts, request: &'a [u8]) -> Option<Self> {
        let (name, steer) = match (&head.method, head.uri.path()) {
            (&Method::POST, "/v1/refresh") => ("refresh", ""),
            (&Method::POST, "/v1/restart") => ("restart", ""),
            (&Method::POST, "/v1/reload") => ("reload", ""),
            (&Method::POST, "/v1/steers") => ("steer", ""),
            (&Method::DELETE, path) => ("cancel_steer", path.strip_prefix("/v1/steers/")?),
            _ => return None,
        };
        audit.is_on().then(|| Self {
            audit,
            operator,
            name,
            request,
            steer: excerpt(steer, 20),
            began: (SystemTime::now(), Instant::now()),
            outcome: Outcome::Cancelled,
            error: "the operator left before the answer, and it may have been done".into(),
        })
    }

    /// Notes how it went, which only the reply tells.
    pub async fn end(mut self, reply: Reply) -> Reply {
        let (head, body) = reply.into_parts();
        let Ok(body) = body.collect().await.map(|body| body.to_bytes());
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        self.outcome = if head.status.is_success() { Outcome::Ok } else { Outcome::Failed };
        self.error = answer["message"].as_str().unwrap_or_default().into();
        if let Some(id) = answer["steer"]["id"].as_u64() {
            self.steer = id.to_string();
        }
        Reply::from_parts(head, Full::new(body).boxed_unsync())
    }
}

impl Drop for Action<'_> {
    fn drop(&mut self) {
        let text = excerpt(&String::from_utf8_lossy(self.request), LONGEST_REQUEST);
        let request: Value = serde_json::from_slice(self.request).unwrap_or_default();
        let member = |name: &str| excerpt(request[name].as_str().unwrap_or_default(), 300);
        let call = history::Call {
            time: history::millis(self.began.0),
            duration: self.began.1.elapsed(),
            outcome: self.outcome,
            server: &member("server"),
            session: &member("session"),
            user: self.operator.user.name(),
            error: &self.error,
            arguments: &text,
            ..Default::default()
        };
        let context = AuditContext {
            event: AuditEvent::Operator,
            method: self.name,
            target: std::mem::take(&mut self.steer),
            address: self.operator.address,
            ..Default::default()
        };
        self.audit.record(&call, context);
    }
}
