//! What is remembered of a call or of an attempt at a server: all that its spans are built from.

use std::{
    mem,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use smallvec::SmallVec;
use strum::EnumCount;

use super::{SpanRef, names};
use crate::history;
use crate::report::{
    Failure, Stage,
    api::{Event, ToolChanges},
    redact::clean,
};

/// How messages travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// A process's standard input and output.
    Stdio,
    /// Streamable HTTP, or HTTP+SSE.
    Http,
}

impl Transport {
    /// As `network.transport` spells it.
    pub(super) fn network(self) -> &'static str {
        match self {
            Self::Stdio => "pipe",
            Self::Http => "tcp",
        }
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub enum Outcome<'a> {
    /// With a result, or as a notification that was taken in.
    Ok,
    /// With a result that has `isError`.
    ToolError,
    /// With a JSON-RPC error: its code and message.
    Rpc(i64, &'a str),
    /// The server could not be asked, or did not answer.
    Failed(&'a Arc<Failure>),
    /// The client gave it up.
    Cancelled,
}

#[derive(Clone)]
pub enum Record {
    Discovery(Arc<DiscoveryRecord>),
    Call(Arc<CallRecord>),
}

impl Record {
    pub fn of_call(call: &CallRecord) -> Self {
        Self::Call(Arc::new(call.clone()))
    }

    /// How many spans it stands for.
    pub fn spans(&self) -> usize {
        match self {
            Self::Discovery(record) => 1 + record.stages.len(),
            Self::Call(record) => 1 + record.rounds.len(),
        }
    }
}

/// When a record began. Later moments are offsets, which a change of the wall clock cannot disorder.
#[derive(Clone, Copy)]
pub struct Clock {
    pub began: SystemTime,
    steady: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Self { began: SystemTime::now(), steady: Instant::now() }
    }

    pub fn elapsed(&self) -> Duration {
        self.steady.elapsed()
    }
}

/// The root of discovery, an attempt at a server, or a failure between attempts.
#[derive(Clone)]
pub struct DiscoveryRecord {
    pub name: &'static str,
    pub span: SpanRef,
    pub parent: Option<SpanRef>,
    /// Empty for the root.
    pub server: String,
    pub number: Option<u32>,
    pub clock: Clock,
    pub end: Option<Duration>,
    /// Given up before it had an outcome.
    pub cancelled: bool,
    pub stages: Vec<StageRecord>,
    pub failure: Option<Arc<Failure>>,
}

#[derive(Clone)]
pub struct StageRecord {
    pub stage: Stage,
    pub span: SpanRef,
    pub start: Duration,
    pub end: Option<Duration>,
    /// Cut short by the end of its attempt, or by a step back.
    pub cancelled: bool,
    pub failure: Option<Arc<Failure>>,
}

#[derive(Clone)]
pub struct CallRecord {
    pub method: &'static str,
    pub span: SpanRef,
    pub parent: Option<SpanRef>,
    pub links: Vec<SpanRef>,
    pub clock: Clock,
    pub end: Duration,
    /// Whether this is a copy of a call that still waits for its server.
    pub is_running: bool,
    pub ending: Ending,
    pub texts: Texts,
    /// Whether the tool or prompt is one that a server lists, and not any name that a client made up.
    pub listed: bool,
    pub client: Option<Side>,
    pub client_address: Option<SocketAddr>,
    pub upstream: Option<Side>,
    pub upstream_port: u16,
    pub result_bytes: u64,
    pub rounds: SmallVec<[Round; 1]>,
    pub decisions: Vec<Decision>,
    pub tool_list: Option<Box<ToolList>>,
}

/// What a `tools/list` gave, and what it lacked.
#[derive(Clone, Default)]
pub struct ToolList {
    pub count: usize,
    /// Each is `SERVER: CAUSE`.
    pub missing: Vec<String>,
    pub changes: ToolChanges,
}

impl CallRecord {
    /// What the history keeps of a tool call.
    pub fn for_history(&self) -> history::Call<'_> {
        let text = |text| self.texts.get(text);
        let (outcome, error) = match &self.ending {
            _ if self.is_refused() => (history::Outcome::Refused, text(Text::Refusal)),
            Ending::Ok => (history::Outcome::Ok, ""),
            Ending::ToolError => (history::Outcome::ToolError, text(Text::ToolError)),
            Ending::Rpc(error) => (history::Outcome::Rpc, &*error.message),
            Ending::Failed(failure) => (history::Outcome::Failed, &*failure.message),
            Ending::Cancelled => (history::Outcome::Cancelled, ""),
        };
        history::Call {
            time: history::millis(self.clock.began),
            duration: self.end,
            outcome,
            result_bytes: self.result_bytes,
            server: text(Text::Server),
            tool: self.upstream_target(),
            session: text(Text::Session),
            user: text(Text::User),
            error,
            arguments: text(Text::Arguments),
            result: text(Text::Result),
        }
    }

    /// What the audit log keeps of a request that has a server act or give something out, or that was refused.
    pub fn for_audit(&self) -> Option<(history::Call<'_>, history::AuditContext)> {
        let is_use = [names::TOOLS_CALL, names::RESOURCES_READ, names::PROMPTS_GET].contains(&self.method);
        let mut call = (is_use || self.is_refused()).then(|| self.for_history())?;
        if call.user.is_empty() {
            call.user = "owner";
        }
        let target = match self.texts.get(Text::Uri) {
            _ if self.method == names::TOOLS_CALL => "",
            "" => mem::take(&mut call.tool),
            uri => uri,
        };
        let context = history::AuditContext {
            method: self.method,
            target: target.to_owned(),
            address: self.client_address.map(|address| address.ip()),
            trace_id: Some(u128::from_be_bytes(self.span.trace.to_bytes())),
            ..Default::default()
        };
        Some((call, context))
    }

    fn is_refused(&self) -> bool {
        !self.texts.get(Text::Refusal).is_empty()
    }

    /// The tool or prompt, as its server names it.
    pub fn upstream_target(&self) -> &str {
        match self.texts.get(Text::UpstreamTarget) {
            "" => self.texts.get(Text::Target),
            name => name,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Side {
    pub transport: Transport,
    pub protocol: &'static str,
}

/// One request to the server.
#[derive(Clone)]
pub struct Round {
    pub span: SpanRef,
    pub start: Duration,
    pub end: Option<Duration>,
    pub ending: Ending,
}

/// Something that the guard did during a call.
#[derive(Clone)]
pub struct Decision {
    pub at: Duration,
    pub event: Arc<Event>,
}

/// An [`Outcome`] that can be kept.
#[derive(Clone)]
pub enum Ending {
    Ok,
    ToolError,
    Rpc(Arc<RpcError>),
    Failed(Arc<Failure>),
    Cancelled,
}

pub struct RpcError {
    pub code: String,
    pub message: String,
}

impl From<Outcome<'_>> for Ending {
    fn from(outcome: Outcome<'_>) -> Self {
        match outcome {
            Outcome::Ok => Self::Ok,
            Outcome::ToolError => Self::ToolError,
            Outcome::Rpc(code, message) => {
                Self::Rpc(Arc::new(RpcError { code: code.to_string(), message: excerpt(message, 512) }))
            }
            Outcome::Failed(failure) => Self::Failed(failure.clone()),
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

impl Ending {
    /// The JSON-RPC error code, or nothing.
    pub fn code(&self) -> &str {
        if let Self::Rpc(error) = self { &error.code } else { "" }
    }

    /// `error.type` as the one who asked sees it, or nothing.
    pub fn error_type(&self) -> &str {
        match self {
            Self::Ok | Self::Cancelled => "",
            Self::ToolError => "tool_error",
            Self::Rpc(error) => &error.code,
            Self::Failed(failure) => failure.cause.into(),
        }
    }

    /// `error.type` as the one who answered sees it: the caller's mistakes are not its errors.
    pub fn served_error_type(&self) -> &str {
        match self.code() {
            "-32700" | "-32600" | "-32601" | "-32602" | "-32002" => "",
            _ => self.error_type(),
        }
    }
}

/// The pieces of text that a call can have.
#[derive(Clone, Copy, EnumCount)]
pub enum Text {
    Target,
    UpstreamTarget,
    Uri,
    Server,
    Host,
    Session,
    McpSession,
    RequestId,
    TraceState,
    Arguments,
    Result,
    ToolError,
    User,
    Refusal,
}

/// A call's texts, end to end in one allocation. Secrets are masked on the way out, if ever.
#[derive(Clone)]
pub struct Texts {
    buffer: String,
    ranges: [(u32, u32); Text::COUNT],
}

impl Texts {
    /// With room for a usual call's texts.
    pub fn new() -> Self {
        Self { buffer: String::with_capacity(128), ranges: Default::default() }
    }

    pub fn set(&mut self, text: Text, value: &str) {
        let limit = if matches!(text, Text::Arguments | Text::Result) { 4096 } else { 512 };
        if self.ranges[text as usize].1 > 0 && self.get(text) == value {
            return;
        }
        let start = self.buffer.len() as u32;
        if value.len() <= limit {
            self.buffer.push_str(value);
        } else {
            self.buffer.push_str(&excerpt(value, limit));
        }
        self.ranges[text as usize] = (start, self.buffer.len() as u32);
    }

    /// Empty if it was never set.
    pub fn get(&self, text: Text) -> &str {
        let (start, end) = self.ranges[text as usize];
        &self.buffer[start as usize..end as usize]
    }
}

/// The start of `text`. It is masked before it is cut, as half a secret would not be recognised.
fn excerpt(text: &str, limit: usize) -> String {
    const LONGEST_SECRET: usize = 16 * 1024;
    let masked = clean(&text[..text.floor_char_boundary(limit + LONGEST_SECRET)]);
    if masked.len() <= limit {
        masked
    } else {
        format!("{}…", &masked[..masked.floor_char_boundary(limit)])
    }
}
