//! One line of the audit log.

use std::net::IpAddr;

use serde::Serialize;

use crate::{
    history::{Call, ListedCall},
    report::redact::clean,
};

/// What a line is about.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AuditEvent {
    /// An MCP request that was let in.
    #[default]
    Call,
    /// A request that was not let in.
    Door,
    /// Something that an operator did to the gateway.
    Operator,
    /// Lines that are missing from the log.
    Gap,
}

/// What the audit log says of a [`Call`] beyond what the history does.
#[derive(Default)]
pub struct AuditContext {
    pub event: AuditEvent,
    /// The MCP method, or an operator's action.
    pub method: &'static str,
    /// The resource, the prompt or the steer's id; at the door, the path.
    pub target: String,
    pub address: Option<IpAddr>,
    pub trace_id: Option<u128>,
    /// How many lines a gap stands for.
    pub count: Option<usize>,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    call: ListedCall<&'a str>,
    event: AuditEvent,
    #[serde(skip_serializing_if = "str::is_empty")]
    method: &'static str,
    #[serde(skip_serializing_if = "String::is_empty")]
    target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<IpAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trace_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
}

/// Appends the line of `call`, whose texts are masked already.
pub(super) fn write(call: &Call<'_>, context: AuditContext, out: &mut Vec<u8>) {
    let AuditContext { event, method, target, address, trace_id, count } = context;
    let line = Line {
        call: ListedCall::with_texts(call, |text| text),
        event,
        method,
        target: if target.is_empty() { target } else { clean(&target) },
        address: address.map(|address| address.to_canonical()),
        trace_id: trace_id.map(|id| format!("{id:032x}")),
        count,
    };
    // Strings and numbers always go into a vector.
    let _ = serde_json::to_writer(&mut *out, &line);
    out.push(b'\n');
}
