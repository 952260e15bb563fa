//! An MCP client of either era that hides nothing: messages are plain JSON.

use std::{
    collections::HashMap,
    io::Write,
    process::ChildStdin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Feed, HttpAnswer, Running, Streaming, TOKEN, http::stream_to};

/// Which protocol a client speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    /// 2025-11-25, with a handshake.
    Old,
    /// 2026-07-28.
    New,
}

impl Era {
    pub const BOTH: [Self; 2] = [Self::Old, Self::New];

    pub fn revision(self) -> &'static str {
        match self {
            Self::Old => "2025-11-25",
            Self::New => "2026-07-28",
        }
    }
}

pub struct Client {
    /// Every message received, as the text that arrived.
    pub messages: Feed<String>,
    /// The response to `initialize` or `server/discover`, once the client is open.
    pub greeting: Value,
    /// What the client declares; set it before `open`.
    pub capabilities: Value,
    /// The client's name and version; set it before `open`.
    pub info: Value,
    /// Sent with each HTTP request: the token, and later the session id.
    pub headers: Vec<(String, String)>,
    era: Era,
    transport: Transport,
    last_id: AtomicU64,
}

enum Transport {
    Stdio(Arc<Mutex<Option<ChildStdin>>>),
    /// The requests under way, by their id; the handshake era's GET stream is 0.
    Http {
        url: String,
        streams: Mutex<HashMap<u64, Streaming>>,
    },
}

impl Client {
    /// A client on the stdio of `process`, which has sent nothing yet.
    pub fn stdio(process: &Running, era: Era) -> Self {
        Self::new(era, process.stdout.clone(), Transport::Stdio(Arc::clone(&process.stdin)))
    }

    /// A client of `url`, which has sent nothing yet.
    pub fn http(url: &str, era: Era) -> Self {
        Self::new(era, Feed::default(), Transport::Http { url: url.to_owned(), streams: Mutex::default() })
    }

    fn new(era: Era, messages: Feed<String>, transport: Transport) -> Self {
        Self {
            messages,
            greeting: Value::Null,
            capabilities: json!({}),
            info: json!({"name": "test", "version": "1"}),
            headers: vec![("authorization".into(), format!("Bearer {TOKEN}"))],
            era,
            transport,
            last_id: AtomicU64::new(0),
        }
    }

    /// Shakes hands, or discovers.
    #[track_caller]
    pub fn open(mut self) -> Self {
        if self.era == Era::New {
            self.greeting = self.request("server/discover", json!({}));
            return self;
        }
        let params = json!({"protocolVersion": self.era.revision(), "capabilities": self.capabilities, "clientInfo": self.info});
        let id = self.send("initialize", params);
        self.greeting = self.response(id);
        if let Transport::Http { streams, .. } = &self.transport
            && let Some(session) = streams.lock()[&id].head().1.get("mcp-session-id")
        {
            self.headers.push(("mcp-session-id".into(), session.to_str().unwrap().into()));
        }
        self.notify("notifications/initialized", json!({}));
        self
    }

    /// Asks for changes to the lists, and waits until they will be delivered.
    #[track_caller]
    pub fn listen(&self) {
        if self.era == Era::New {
            let filter =
                json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true});
            self.send("subscriptions/listen", json!({"notifications": filter}));
            self.notification("notifications/subscriptions/acknowledged");
        } else if let Transport::Http { url, streams } = &self.transport {
            let stream = self.exchange("GET", url, "");
            assert_eq!(stream.head().0, 200);
            streams.lock().insert(0, stream);
        }
    }

    /// Sends a request and waits for the whole response, with its `result` or `error`.
    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Value {
        self.response(self.send(method, params))
    }

    /// Calls a tool and waits for the whole response.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: Value) -> Value {
        self.response(self.start_call(tool, arguments))
    }

    /// Calls a tool, and returns the request's id.
    pub fn start_call(&self, tool: &str, arguments: Value) -> u64 {
        self.send("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The names in `tools/list`, without the gateway's own.
    #[track_caller]
    pub fn tools(&self) -> Vec<String> {
        let response = self.request("tools/list", json!({}));
        let tools =
            response["result"]["tools"].as_array().unwrap_or_else(|| panic!("no tools in {response}"));
        let names = tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
        names.filter(|name| !name.starts_with("rollcall__")).collect()
    }

    /// Sends a request, and returns its id.
    pub fn send(&self, method: &str, params: Value) -> u64 {
        let (id, request) = self.compose(method, params);
        self.send_text(id, &request.to_string());
        id
    }

    /// A request with a fresh id and what the era demands in `_meta`, for `send_text`.
    pub fn compose(&self, method: &str, mut params: Value) -> (u64, Value) {
        if self.era == Era::New {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = self.era.revision().into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
            params["_meta"]["io.modelcontextprotocol/clientInfo"] = self.info.clone();
        }
        let id = self.last_id.fetch_add(1, Ordering::Relaxed) + 1;
        (id, json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    /// Sends exactly `text`, as request `id`.
    pub fn send_text(&self, id: u64, text: &str) {
        if let (Some(stream), Transport::Http { streams, .. }) = (self.transmit(text), &self.transport) {
            streams.lock().insert(id, stream);
        }
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) {
        self.tell(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Posts exactly `text`, and returns the whole HTTP answer.
    #[track_caller]
    pub fn post(&self, text: &str) -> HttpAnswer {
        self.transmit(text).expect("a client on HTTP").answer()
    }

    /// Ends the HTTP session, if there is one.
    #[track_caller]
    pub fn end_session(&self) {
        if let (Transport::Http { url, .. }, Era::Old) = (&self.transport, self.era) {
            assert!(self.exchange("DELETE", url, "").head().0 < 300);
        }
    }

    /// Answers a request that the gateway sent.
    #[track_caller]
    pub fn respond(&self, request: &Value, result: Value) {
        self.tell(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    /// Cancels a request, in the way of this era and transport.
    #[track_caller]
    pub fn cancel(&self, id: u64) {
        match &self.transport {
            Transport::Http { streams, .. } if self.era == Era::New => drop(streams.lock().remove(&id)),
            _ => self.notify("notifications/cancelled", json!({"requestId": id})),
        }
    }

    /// Waits for the response to request `id`.
    #[track_caller]
    pub fn response(&self, id: u64) -> Value {
        parsed(&self.response_text(id))
    }

    /// Waits for the response to request `id`, and returns the text that arrived.
    #[track_caller]
    pub fn response_text(&self, id: u64) -> String {
        let is_response = |text: &String| {
            let message = parsed(text);
            message["id"] == id && message.get("method").is_none()
        };
        let what = format!("the response to request {id}");
        match &self.transport {
            Transport::Stdio(_) => self.messages.wait(&what, is_response),
            Transport::Http { streams, .. } => {
                let lines = streams.lock()[&id].lines.clone();
                let line = lines.wait(&what, |line| message_in(line).is_some_and(|text| is_response(&text)));
                message_in(&line).unwrap()
            }
        }
    }

    /// Waits for the first notification, or request, with this method.
    #[track_caller]
    pub fn notification(&self, method: &str) -> Value {
        self.nth_notification(1, method)
    }

    /// Waits for the `n`th notification, or request, with this method, counting from 1.
    #[track_caller]
    pub fn nth_notification(&self, n: usize, method: &str) -> Value {
        parsed(&self.messages.wait_nth(n, method, |text| parsed(text)["method"] == method))
    }

    /// The notifications with this method so far.
    pub fn notifications(&self, method: &str) -> Vec<Value> {
        self.messages
            .all()
            .iter()
            .map(|text| parsed(text))
            .filter(|message| message["method"] == method)
            .collect()
    }

    #[track_caller]
    fn tell(&self, message: Value) {
        if let Some(stream) = self.transmit(&message.to_string()) {
            assert_eq!(stream.head().0, 202, "{:?}", stream.lines.wait_closed());
        }
    }

    fn transmit(&self, text: &str) -> Option<Streaming> {
        match &self.transport {
            Transport::Stdio(stdin) => {
                stdin
                    .lock()
                    .as_mut()
                    .expect("stdin is open")
                    .write_all(format!("{text}\n").as_bytes())
                    .unwrap();
                None
            }
            Transport::Http { url, .. } => Some(self.exchange("POST", url, text)),
        }
    }

    /// The HTTP headers that go with `message`.
    pub fn headers_for<'a>(&'a self, message: &'a Value) -> Vec<(&'a str, &'a str)> {
        let mut headers = vec![
            ("content-type", "application/json"),
            ("accept", "application/json, text/event-stream"),
            ("mcp-protocol-version", self.era.revision()),
        ];
        if self.era == Era::New {
            let name = message["params"]["name"].as_str().or(message["params"]["uri"].as_str());
            headers.extend(message["method"].as_str().map(|method| ("mcp-method", method)));
            headers.extend(name.map(|name| ("mcp-name", name)));
        }
        headers.extend(self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        headers
    }

    fn exchange(&self, method: &str, url: &str, text: &str) -> Streaming {
        let messages = self.messages.clone();
        stream_to(method, url, &self.headers_for(&parsed(text)), text.to_owned().into(), move |line| {
            if let Some(text) = message_in(line) {
                messages.push(text);
            }
        })
    }
}

/// The texts of a tool's result, one to a line, or an error's message.
pub fn text_of(response: &Value) -> String {
    let content = response["result"]["content"].as_array().into_iter().flatten();
    let texts = content.map(|block| &block["text"]).chain([&response["error"]["message"]]);
    texts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n")
}

/// The message in a line of a JSON body or of an event stream.
fn message_in(line: &str) -> Option<String> {
    let text = line.strip_prefix("data:").unwrap_or(line).trim();
    text.starts_with(['{', '[']).then(|| text.to_owned())
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
