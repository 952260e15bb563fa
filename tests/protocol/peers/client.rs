//! A client that the test plays. Whatever it is sent, on any stream, lands in one inbox.

use std::{cell::Cell, sync::Arc, thread};

use http::HeaderMap;
use serde_json::{Value, json};

use super::{
    CAPABILITIES, Message, NEW, VERSION,
    http::{self as wire, Exchange},
    message::Inbox,
};
use crate::support::Running;

/// A scripted client of any revision.
pub struct Client {
    revision: &'static str,
    capabilities: Value,
    link: Link,
    inbox: Arc<Inbox<Message>>,
    last_id: Cell<u64>,
    /// The result of `initialize` or `server/discover`.
    pub opening: Value,
}

enum Link {
    Stdio(Running),
    Http { url: String, session: String },
}

/// A request that awaits its answer.
pub struct Pending<'a> {
    client: &'a Client,
    pub id: Value,
    exchange: Option<Arc<Exchange>>,
}

impl Client {
    /// Opens a connection over HTTP and, in the handshake era, the GET stream.
    pub fn http(url: &str, revision: &'static str, capabilities: Value) -> Self {
        let client = Self::without_stream(url, revision, capabilities);
        if !client.is_new() {
            client.open_stream();
        }
        client
    }

    pub fn without_stream(url: &str, revision: &'static str, capabilities: Value) -> Self {
        let link = Link::Http { url: url.into(), session: String::new() };
        Self::open(link, Arc::default(), revision, capabilities)
    }

    pub fn open_stream(&self) {
        let (stream, inbox) = (self.exchange("GET", &[], "").response(), self.inbox.clone());
        assert_eq!(stream.status, 200);
        thread::spawn(move || stream.each_message(|message| inbox.push(message)));
    }

    /// Opens a connection on the stdio of `gateway`, which ends with the client.
    pub fn stdio(gateway: Running, revision: &'static str, capabilities: Value) -> Self {
        let inbox = Arc::<Inbox<Message>>::default();
        let (stdout, shared) = (gateway.stdout.clone(), inbox.clone());
        thread::spawn(move || {
            let line = |n: usize| {
                stdout.wait_until("a line", |lines, closed| {
                    (closed || n < lines.len()).then(|| lines.get(n).cloned())
                })
            };
            for line in (0..).map_while(line) {
                shared.push(Message::new(line, HeaderMap::new()));
            }
        });
        Self::open(Link::Stdio(gateway), inbox, revision, capabilities)
    }

    fn open(link: Link, inbox: Arc<Inbox<Message>>, revision: &'static str, capabilities: Value) -> Self {
        let mut client =
            Self { revision, capabilities, link, inbox, last_id: Cell::new(0), opening: json!({}) };
        if client.is_new() {
            client.opening = client.request("server/discover", json!({})).result();
            return client;
        }
        let info = json!({"name": "scripted", "version": "1"});
        let params =
            json!({"protocolVersion": revision, "capabilities": client.capabilities, "clientInfo": info});
        let answer = client.request("initialize", params);
        client.opening = answer.result();
        if let Link::Http { session, .. } = &mut client.link {
            *session = answer.header("mcp-session-id").expect("a session").into();
        }
        client.notify("notifications/initialized", json!({}));
        client
    }

    pub fn is_new(&self) -> bool {
        self.revision == NEW
    }

    /// A request with a fresh id and, in the stateless era, the `_meta` that it needs.
    pub fn compose(&self, method: &str, mut params: Value) -> Value {
        if self.is_new() {
            params["_meta"][VERSION] = NEW.into();
            params["_meta"][CAPABILITIES] = self.capabilities.clone();
        }
        self.last_id.set(self.last_id.get() + 1);
        json!({"jsonrpc": "2.0", "id": self.last_id.get(), "method": method, "params": params})
    }

    /// Sends an HTTP request with the headers that suit `body`, changed by `changes`.
    pub fn exchange(&self, verb: &str, changes: &[(&str, &str)], body: impl ToString) -> Exchange {
        let Link::Http { url, session } = &self.link else { panic!("not an HTTP client") };
        let message = Message::new(body.to_string(), HeaderMap::new());
        let mut headers = vec![("mcp-protocol-version", self.revision), ("mcp-session-id", session)];
        if self.is_new() {
            let name = ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str());
            headers.extend([("mcp-method", message.method()), ("mcp-name", name.unwrap_or_default())]);
        }
        headers.extend(changes);
        wire::send(verb, url, &headers, &message.text)
    }

    /// Sends any text as a message.
    pub fn send(&self, message: impl ToString) -> Pending<'_> {
        self.send_with(&[], message)
    }

    pub fn send_with(&self, headers: &[(&str, &str)], message: impl ToString) -> Pending<'_> {
        let message = Message::new(message.to_string(), HeaderMap::new());
        let id = message["id"].clone();
        if let Link::Stdio(gateway) = &self.link {
            gateway.write(message.text + "\n");
            return Pending { client: self, id, exchange: None };
        }
        let exchange = Arc::new(self.exchange("POST", headers, &message.text));
        let (inbox, sent) = (self.inbox.clone(), exchange.clone());
        thread::spawn(move || {
            sent.try_response().map(|body| body.each_message(|message| inbox.push(message)))
        });
        Pending { client: self, id, exchange: Some(exchange) }
    }

    pub fn start(&self, method: &str, params: Value) -> Pending<'_> {
        self.send(self.compose(method, params))
    }

    #[track_caller]
    pub fn request(&self, method: &str, params: Value) -> Message {
        self.start(method, params).answer()
    }

    /// Starts a call to a tool, with no arguments and with `more` params.
    pub fn call_with(&self, tool: &str, mut more: Value) -> Pending<'_> {
        more["name"] = tool.into();
        more.as_object_mut().unwrap().entry("arguments").or_insert(json!({}));
        self.start("tools/call", more)
    }

    pub fn call(&self, tool: &str) -> Pending<'_> {
        self.call_with(tool, json!({}))
    }

    /// One member of each entry of a list.
    #[track_caller]
    pub fn list(&self, list: &str, member: &str) -> Vec<String> {
        let result = self.request(&format!("{list}/list"), json!({})).result();
        let key = if list == "resources/templates" { "resourceTemplates" } else { list };
        let entries = result[key].as_array().unwrap().iter().map(|entry| entry[member].as_str().unwrap());
        entries.filter(|name| !name.starts_with("rollcall__")).map(String::from).collect()
    }

    /// Opens a stateless client's listen stream, and gives its acknowledgement too.
    #[track_caller]
    pub fn listen(&self, filter: Value) -> (Pending<'_>, Message) {
        let listening = self.start("subscriptions/listen", json!({"notifications": filter}));
        (listening, self.next("notifications/subscriptions/acknowledged"))
    }

    /// Sends a message that expects no answer. On HTTP it has been accepted when this returns.
    #[track_caller]
    fn tell(&self, message: Value) {
        match self.link {
            Link::Stdio(_) => drop(self.send(message)),
            Link::Http { .. } => assert_eq!(self.exchange("POST", &[], message).response().status, 202),
        }
    }

    #[track_caller]
    pub fn notify(&self, method: &str, params: Value) {
        self.tell(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Answers a server's request.
    #[track_caller]
    pub fn reply(&self, request: &Message, result: Value) {
        self.tell(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    #[track_caller]
    pub fn refuse(&self, request: &Message, error: Value) {
        self.tell(json!({"jsonrpc": "2.0", "id": request["id"], "error": error}));
    }

    /// Closes the gateway's stdin.
    pub fn end_input(&self) {
        let Link::Stdio(gateway) = &self.link else { panic!("not a stdio client") };
        gateway.close_stdin();
    }

    /// Waits for a request or a notification.
    #[track_caller]
    pub fn next(&self, method: &str) -> Message {
        self.inbox.take(method, |message| message.method() == method)
    }

    /// Takes every message that is unread, without waiting. Changes of lists are left out.
    pub fn unread(&self) -> Vec<Message> {
        self.inbox.take_all(|message| !message.method().ends_with("/list_changed"))
    }

    #[track_caller]
    pub fn assert_nothing_unread(&self) {
        let unread = self.unread();
        assert!(unread.is_empty(), "the client also got {unread:#?}");
    }

    /// Takes every unread message of this method, without waiting.
    pub fn all(&self, method: &str) -> Vec<Message> {
        self.inbox.take_all(|message| message.method() == method)
    }
}

impl Pending<'_> {
    #[track_caller]
    pub fn answer(&self) -> Message {
        self.client.inbox.take("answer", |message| message.method().is_empty() && message["id"] == self.id)
    }

    /// Cancels the request, in the way that the era and the transport prescribe.
    pub fn cancel(&self) {
        match &self.exchange {
            Some(exchange) if self.client.is_new() => exchange.disconnect(),
            _ => self.client.notify("notifications/cancelled", json!({"requestId": self.id})),
        }
    }

    pub fn disconnect(&self) {
        self.exchange.as_ref().expect("an HTTP request").disconnect();
    }
}
