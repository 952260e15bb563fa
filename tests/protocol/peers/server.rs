//! A server that the test plays. It answers handshakes and lists by itself, and hands over the rest.

use std::{
    io::{BufRead, BufReader, Read},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use http::HeaderMap;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Era, Message, NEW, OLD, Received, SUBSCRIPTION, Transport, http as wire,
    message::Inbox,
    received::{Framing, Outlet},
};
use crate::support::mock_binary;

/// A scripted server on a loopback port. On stdio, a small process joins the gateway to that port.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    era: Era,
    transport: Transport,
    offer: Mutex<Value>,
    /// Methods that the test answers itself.
    manual: Mutex<Vec<&'static str>>,
    inbox: Inbox<Received>,
    /// What opened each way to speak unasked: a handshake on stdio, a GET, or a listen request.
    streams: Inbox<Received>,
    /// For each HTTP session its stream, which only HTTP+SSE has.
    sessions: Mutex<Vec<Option<Outlet>>>,
    stopped: AtomicBool,
}

impl Server {
    /// A server with the tool `work`, the prompt `brief` and the resource `memo://one`.
    pub fn start(era: Era, transport: Transport) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let offer = json!({
            "capabilities": {
                "tools": {"listChanged": true}, "prompts": {"listChanged": true},
                "resources": {"listChanged": true, "subscribe": true}, "completions": {}, "logging": {},
            },
            "protocolVersion": OLD,
            "tools/list": {"tools": [{"name": "work", "inputSchema": {"type": "object"}}]},
            "prompts/list": {"prompts": [{"name": "brief"}]},
            "resources/list": {"resources": [{"name": "one", "uri": "memo://one"}]},
            "resources/templates/list": {"resourceTemplates": []},
        });
        let shared = Arc::new(Shared {
            era,
            transport,
            offer: Mutex::new(offer),
            manual: Mutex::default(),
            inbox: Inbox::default(),
            streams: Inbox::default(),
            sessions: Mutex::default(),
            stopped: AtomicBool::new(false),
        });
        let server = Self { address: listener.local_addr().unwrap(), shared: shared.clone() };
        thread::spawn(move || {
            let streams = listener.incoming().take_while(|_| !shared.stopped.load(Ordering::SeqCst));
            for (number, stream) in streams.map_while(Result::ok).enumerate() {
                let shared = shared.clone();
                thread::spawn(move || match transport {
                    Transport::Stdio => shared.serve_lines(&stream, number),
                    Transport::Http | Transport::Sse => drop(shared.serve_exchange(&stream)),
                });
            }
        });
        server
    }

    pub fn era(&self) -> Era {
        self.shared.era
    }

    /// Sets `capabilities`, `instructions`, `protocolVersion`, or the result that a method always gets.
    /// A result may be a string, which is sent as it is.
    pub fn offer(&self, key: &str, value: Value) -> &Self {
        self.shared.offer.lock()[key] = value;
        self
    }

    /// Sets the error that a method always gets.
    pub fn refuse(&self, method: &str, error: Value) -> &Self {
        self.offer(method, json!({"error": error}))
    }

    /// Stops answering a method by itself.
    pub fn leave_to_test(&self, method: &'static str) -> &Self {
        self.shared.manual.lock().push(method);
        self
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }

    /// The server's entry in a config, with rollcall's `options`.
    pub fn entry_with(&self, mut options: Value) -> Value {
        if self.shared.transport == Transport::Stdio {
            options["command"] = json!(mock_binary());
            options["args"] = json!([format!("bridge={}", self.address)]);
        } else {
            options["url"] = self.url().into();
        }
        options
    }

    pub fn entry(&self) -> Value {
        self.entry_with(json!({}))
    }

    /// Waits for a message of this method, answered already or not. Beside MCP's methods there are
    /// `GET`, `DELETE`, and `closed` for the end of a stream (with its request's id) or of stdin.
    #[track_caller]
    pub fn next(&self, method: &str) -> Received {
        self.next_where(method, |_| true)
    }

    #[track_caller]
    pub fn next_where(&self, method: &str, wanted: impl Fn(&Received) -> bool) -> Received {
        self.shared.inbox.take(method, |received| received.method() == method && wanted(received))
    }

    #[track_caller]
    pub fn call(&self) -> Received {
        self.next("tools/call")
    }

    /// Waits for the answer to a request of the server's own.
    #[track_caller]
    pub fn answer_to(&self, id: &str) -> Received {
        self.shared.inbox.take(id, |received| received.method().is_empty() && received["id"] == id)
    }

    /// Waits until `request` is cancelled, in the way that the era and the transport prescribe.
    #[track_caller]
    pub fn cancellation_of(&self, request: &Received) {
        if (self.shared.era, self.shared.transport) == (Era::New, Transport::Http) {
            self.next_where("closed", |closed| closed.outlet.is(&request.outlet));
        } else {
            self.next_where("notifications/cancelled", |notice| {
                notice.connection == request.connection && notice["params"]["requestId"] == request["id"]
            });
        }
    }

    /// Takes every unread message of this method, without waiting.
    pub fn all(&self, method: &str) -> Vec<Received> {
        self.shared.inbox.take_all(|received| received.method() == method)
    }

    /// Sends a notification that belongs to no call, once a stream is open that may carry it.
    #[track_caller]
    pub fn announce(&self, method: &str, mut params: Value) {
        let carries = |stream: &Received| {
            let filter = &stream["params"]["notifications"];
            match method.split('/').collect::<Vec<_>>()[1..] {
                _ if self.shared.era == Era::Old => true,
                [list, "list_changed"] => filter[format!("{list}ListChanged")] == true,
                _ => filter["resourceSubscriptions"]
                    .as_array()
                    .is_some_and(|uris| uris.contains(&params["uri"])),
            }
        };
        let stream = self.shared.streams.latest("stream", carries);
        if self.shared.era == Era::New {
            params["_meta"][SUBSCRIPTION] = stream["id"].clone();
        }
        stream.notify(method, params);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.stopped.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn serve_lines(&self, stream: &TcpStream, connection: usize) {
        let outlet = Outlet::new(stream, Framing::Lines);
        for line in BufReader::new(stream).lines().map_while(Result::ok) {
            let message = Message::new(line, HeaderMap::new());
            self.receive(Received { message, outlet: outlet.clone(), connection });
        }
        self.streams.take_all(|stream| stream.connection == connection);
        outlet.close();
        self.inbox.push(Received {
            message: event("closed", &Value::Null, HeaderMap::new()),
            outlet,
            connection,
        });
    }

    fn serve_exchange(&self, stream: &TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let (first, headers) = wire::read_head(&mut reader)?;
        let mut body = Vec::new();
        wire::read_body(&mut reader, &headers, |piece| body.extend_from_slice(piece))?;
        let mut words = first.split(' ');
        let (verb, path) = (words.next()?, words.next()?);
        let session = headers.get("mcp-session-id").map_or(path, |id| id.to_str().unwrap());
        let session = session.rsplit_once("session-").map(|(_, number)| number.parse().unwrap());

        let message = match verb {
            "POST" => Message::new(String::from_utf8(body).unwrap(), headers),
            _ => event(verb, &Value::Null, headers),
        };
        let outlet = Outlet::new(stream, Framing::Undecided);
        let received = Received { message, outlet, connection: session.unwrap_or_default() };
        match (self.transport, verb, session) {
            (Transport::Sse, "GET", _) => {
                received.outlet.open_stream(Framing::Events);
                let session = self.open_session(Some(received.outlet.clone()));
                received.write(&format!("event: endpoint\ndata: /session-{session}\n\n"));
                self.inbox.push(received.clone());
            }
            (Transport::Sse, "POST", Some(session)) => {
                received.respond(202, "", "");
                let outlet = self.sessions.lock()[session].clone()?;
                self.receive(Received { outlet, ..received });
                return None;
            }
            (Transport::Sse, ..) => received.respond(405, "", ""),
            _ => self.receive(received.clone()),
        }

        let _ = reader.read(&mut [0]);
        self.streams.take_all(|stream| stream.outlet.is(&received.outlet));
        self.inbox.push(Received { message: event("closed", &received["id"], HeaderMap::new()), ..received });
        None
    }

    fn open_session(&self, stream: Option<Outlet>) -> usize {
        let mut sessions = self.sessions.lock();
        sessions.push(stream);
        sessions.len() - 1
    }

    fn receive(&self, mut received: Received) {
        if !self.manual.lock().contains(&received.method()) {
            self.answer(&mut received);
        }
        self.inbox.push(received);
    }

    fn answer(&self, received: &mut Received) {
        let offer = self.offer.lock().clone();
        let info = json!({"name": "scripted", "version": "1"});
        let mut opening = json!({"capabilities": offer["capabilities"]});
        if let Some(instructions) = offer.get("instructions") {
            opening["instructions"] = instructions.clone();
        }
        let on_http = self.transport == Transport::Http;
        match (self.era, received.method()) {
            (Era::Old, "initialize") => {
                opening["protocolVersion"] = offer["protocolVersion"].clone();
                opening["serverInfo"] = info;
                if on_http {
                    received.connection = self.open_session(None);
                    let response = json!({"jsonrpc": "2.0", "id": received["id"], "result": opening});
                    received.respond(
                        200,
                        &format!("mcp-session-id: session-{}\r\n", received.connection),
                        response,
                    );
                } else {
                    received.answer(opening);
                    self.streams.push(received.clone());
                }
            }
            (Era::Old, "GET") => {
                received.outlet.open_stream(Framing::Events);
                self.streams.push(received.clone());
            }
            (Era::Old, "ping" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe") => {
                received.answer("{}");
            }
            (Era::New, "server/discover") => {
                opening["supportedVersions"] = json!([NEW]);
                opening["_meta"] = json!({"io.modelcontextprotocol/serverInfo": info});
                received.answer(opening);
            }
            (Era::New, "subscriptions/listen") => {
                let filter = &received["params"]["notifications"];
                let params = json!({"notifications": filter, "_meta": {SUBSCRIPTION: received["id"]}});
                self.streams.push(received.clone());
                received.notify("notifications/subscriptions/acknowledged", params);
            }
            (_, "initialize" | "server/discover") => {
                received.fail(json!({"code": -32601, "message": "unknown"}))
            }
            (_, method) if offer.get(method).is_some() => match &offer[method] {
                Value::String(exact) => received.answer(exact),
                refusal if refusal["error"].is_object() => received.fail(&refusal["error"]),
                result => received.answer(result),
            },
            (_, method) if method.is_empty() || received["id"].is_null() => {
                let cancelled = &received["params"]["requestId"];
                self.streams.take_all(|stream| !cancelled.is_null() && stream["id"] == *cancelled);
                if on_http {
                    received.respond(202, "", "");
                }
            }
            _ => {}
        }
    }
}

fn event(name: &str, id: &Value, headers: HeaderMap) -> Message {
    Message::new(json!({"method": name, "id": id}).to_string(), headers)
}
