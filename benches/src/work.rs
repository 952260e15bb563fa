//! What a client asks for in a row, and how the answer is checked.

use std::fmt;

use serde_json::json;

use crate::{
    Result,
    client::{Client, Outcome},
};

/// One request and its answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// A call whose result has a text of this many bytes.
    Call(usize),
    /// A call with these arguments, and a small result.
    Arguments(Shape),
    /// A call whose result has this `structuredContent`.
    Structured(Shape),
    /// A call whose result has an image of this many bytes in base64.
    Image(usize),
    /// A resource with a text of this many bytes.
    Read(usize),
    /// A small call that reports its progress this many times.
    Progress(usize),
    /// A small call that logs this many lines.
    Logs(usize),
    /// A small call in which the server puts one question to the client.
    Question,
    /// A list of this many tools.
    List(usize),
}

/// JSON of about this many bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// One string like source code, with escapes.
    Text(usize),
    /// An array of objects of 100 bytes, each with six members.
    Records(usize),
    /// An array of objects that are nested 90 deep.
    Deep(usize),
}

pub const SMALL: Work = Work::Call(100);
pub const LARGE: Work = Work::Call(100_000);
pub const HUGE: Work = Work::Call(10_000_000);

/// A line of 50 bytes.
const LINE: &str = "    println!(\"the café opens at {hour} sharp\"); \n";
/// The mock has a template for such addresses.
const RESOURCE: &str = "mock://mock/notes/1";

/// A piece of work whose payload is made once, for many requests.
pub struct Task {
    work: Work,
    /// The name under which the mock's `blob` tool is offered.
    tool: String,
    /// What the arguments have beside a serial number.
    arguments: String,
}

impl Work {
    /// The result that the mock is given for this work, if it makes none of its own.
    pub fn canned_result(self) -> Option<String> {
        Some(match self {
            Self::Structured(shape) => {
                format!(r#"{{"content":[],"structuredContent":{{"items":{}}}}}"#, shape.json())
            }
            Self::Image(bytes) => {
                let block =
                    json!({"type": "image", "mimeType": "image/png", "data": "iVBO".repeat(bytes / 4)});
                json!({"content": [block]}).to_string()
            }
            Self::Read(bytes) => {
                let text = LINE.repeat(bytes / LINE.len());
                json!({"contents": [{"uri": RESOURCE, "text": text}]}).to_string()
            }
            _ => return None,
        })
    }

    pub fn with_tool(self, tool: &str) -> Task {
        let arguments = match self {
            Self::Call(bytes) => format!(r#""bytes":{bytes}"#),
            Self::Arguments(shape) => format!(r#""bytes":100,"items":{}"#, shape.json()),
            Self::Progress(steps) => format!(r#""bytes":100,"steps":{steps}"#),
            Self::Logs(times) => {
                let params = json!({"level": "error", "data": "the cache of collection 7 is cold"});
                let message = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
                format!(r#""bytes":100,"times":{times},"message":{message}"#)
            }
            Self::Question => r#""bytes":100,"asks":true"#.into(),
            _ => r#""bytes":100"#.into(),
        };
        Task { work: self, tool: tool.into(), arguments }
    }
}

impl Task {
    /// Does the work once, and checks the answer.
    pub async fn perform(&self, client: &mut Client) -> Result<()> {
        let outcome = match self.work {
            Work::List(_) => client.request("tools/list", None, "").await?,
            Work::Read(_) => {
                client.request("resources/read", Some(RESOURCE), &format!(r#""uri":"{RESOURCE}""#)).await?
            }
            _ => self.call(client).await?,
        };
        let has_blob = |bytes| matches!(&outcome.content[..], [block] if block.text.len() == bytes && block.text.starts_with("    let"));
        let is_complete = match self.work {
            Work::Call(bytes) => has_blob(bytes),
            Work::Arguments(_) | Work::Question => has_blob(100),
            Work::Progress(count) | Work::Logs(count) => has_blob(100) && outcome.notifications == count,
            Work::Structured(shape) => outcome.structured.items.len() == shape.items(),
            Work::Image(bytes) => matches!(&outcome.content[..], [block] if block.data.len() == bytes),
            Work::Read(bytes) => matches!(&outcome.contents[..], [block] if block.text.len() == bytes),
            // A gateway may add tools of its own.
            Work::List(tools) => outcome.tools.len() >= tools,
        };
        if is_complete {
            return Ok(());
        }
        let last = outcome.content.last().map_or("", |block| &block.text);
        Err(format!("a wrong answer, after {} notifications: {last:.120}", outcome.notifications).into())
    }

    async fn call(&self, client: &mut Client) -> Result<Outcome> {
        // Identical calls would be a loop to the guard, which is not the usual traffic.
        let (Self { tool, arguments, .. }, serial) = (self, Client::serial());
        let mut params = format!(r#""name":"{tool}","arguments":{{{arguments},"query":"record {serial}"}}"#);
        if matches!(self.work, Work::Progress(_)) {
            params += &format!(r#","_meta":{{"progressToken":{serial}}}"#);
        }
        client.call(tool, &params).await
    }
}

impl Shape {
    fn items(self) -> usize {
        match self {
            Self::Text(_) => 1,
            Self::Records(bytes) => bytes / 100,
            Self::Deep(bytes) => bytes / 1000,
        }
    }

    fn json(self) -> String {
        let item = |n: usize| match self {
            Self::Text(bytes) => json!(LINE.repeat(bytes / LINE.len())).to_string(),
            Self::Records(_) => format!(
                r#"{{"id":{n},"name":"record number {n}","tags":["alpha","beta"],"score":{}.5,"done":{},"owner":null}}"#,
                n % 100,
                n.is_multiple_of(3)
            ),
            Self::Deep(_) => format!("{}{n}{}", r#"{"inside":"#.repeat(90), "}".repeat(90)),
        };
        format!("[{}]", (0..self.items()).map(item).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Call(bytes) => write!(f, "call-{}", size(bytes)),
            Self::Arguments(shape) => write!(f, "arguments-{shape}"),
            Self::Structured(shape) => write!(f, "structured-{shape}"),
            Self::Image(bytes) => write!(f, "image-{}", size(bytes)),
            Self::Read(bytes) => write!(f, "read-{}", size(bytes)),
            Self::Progress(count) => write!(f, "progress-{count}"),
            Self::Logs(count) => write!(f, "logs-{count}"),
            Self::Question => f.write_str("question"),
            Self::List(count) => write!(f, "list-{count}"),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Text(bytes) => write!(f, "{}-text", size(bytes)),
            Self::Records(bytes) => write!(f, "{}-records", size(bytes)),
            Self::Deep(bytes) => write!(f, "{}-deep", size(bytes)),
        }
    }
}

fn size(bytes: usize) -> String {
    match bytes {
        1_000_000.. => format!("{}MB", bytes / 1_000_000),
        1000.. => format!("{}KB", bytes / 1000),
        _ => format!("{bytes}B"),
    }
}
