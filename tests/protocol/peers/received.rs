//! A message that a scripted server got, and the ways to reply to it.

use std::{
    fmt,
    io::Write,
    net::{Shutdown, TcpStream},
    ops::Deref,
    sync::Arc,
};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Message, text};

/// Where a server's messages go: its stdout, or one HTTP response.
#[derive(Clone)]
pub(super) struct Outlet(Arc<Mutex<(TcpStream, Framing)>>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Framing {
    Lines,
    /// A response whose head is not written yet.
    Undecided,
    /// A stream that ends with the answer.
    Response,
    /// A stream that stays open.
    Events,
}

impl Outlet {
    pub fn new(stream: &TcpStream, framing: Framing) -> Self {
        stream.set_nodelay(true).unwrap();
        Self(Arc::new(Mutex::new((stream.try_clone().unwrap(), framing))))
    }

    /// Writes bytes as they are. A peer that has gone is not an error: tests send late on purpose.
    pub fn write(&self, bytes: &str) {
        let _ = self.0.lock().0.write_all(bytes.as_bytes());
    }

    pub fn open_stream(&self, framing: Framing) {
        self.write("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n");
        self.0.lock().1 = framing;
    }

    pub fn send(&self, message: &str) {
        if self.framing() == Framing::Undecided {
            self.open_stream(Framing::Response);
        }
        match self.framing() {
            Framing::Lines => self.write(&format!("{message}\n")),
            _ => self.write(&format!("data: {}\n\n", message.replace('\n', "\ndata: "))),
        }
    }

    pub fn respond(&self, status: u16, headers: &str, body: &str) {
        let length = body.len();
        self.write(&format!(
            "HTTP/1.1 {status} X\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\
             connection: close\r\n{headers}\r\n{body}"
        ));
        self.close();
    }

    pub fn close(&self) {
        let _ = self.0.lock().0.shutdown(Shutdown::Write);
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn framing(&self) -> Framing {
        self.0.lock().1
    }
}

/// A message that the server got.
#[derive(Clone)]
pub struct Received {
    pub(super) message: Message,
    pub(super) outlet: Outlet,
    /// Which process or session of the server got it, from 0.
    pub connection: usize,
}

impl Received {
    /// Sends any text as a message, on this request's stream.
    pub fn send(&self, message: impl ToString) {
        self.outlet.send(&message.to_string());
    }

    /// Sends any text as the last message for this request.
    pub fn finish(&self, message: impl ToString) {
        match self.outlet.framing() {
            Framing::Undecided => self.outlet.respond(200, "", &message.to_string()),
            Framing::Response => {
                self.send(message);
                self.outlet.close();
            }
            Framing::Lines | Framing::Events => self.send(message),
        }
    }

    /// Answers with a result, given as a value or as its exact text.
    pub fn answer(&self, result: impl fmt::Display) {
        self.finish(format!(r#"{{"jsonrpc":"2.0","id":{},"result":{result}}}"#, self.raw("id")));
    }

    /// Answers a tool call with one text.
    pub fn say(&self, words: &str) {
        self.answer(text(words));
    }

    pub fn fail(&self, error: impl fmt::Display) {
        self.finish(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, self.raw("id")));
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub fn progress(&self, progress: u32) {
        let token = &self["params"]["_meta"]["progressToken"];
        self.notify("notifications/progress", json!({"progressToken": token, "progress": progress}));
    }

    pub fn log(&self, level: &str, data: &str) {
        self.notify("notifications/message", json!({"level": level, "data": data}));
    }

    /// Sends a request, `{"method", "params"}`, as a handshake-era server does.
    pub fn ask(&self, id: &str, mut request: Value) {
        request["jsonrpc"] = "2.0".into();
        request["id"] = id.into();
        self.send(request);
    }

    /// Answers with an HTTP status, header lines and a body.
    pub fn respond(&self, status: u16, headers: &str, body: impl ToString) {
        self.outlet.respond(status, headers, &body.to_string());
    }

    /// Writes bytes with no framing at all.
    pub fn write(&self, bytes: &str) {
        self.outlet.write(bytes);
    }

    /// Ends this request's stream. On stdio the server's process ends with it.
    pub fn hang_up(&self) {
        self.outlet.close();
    }
}

impl Deref for Received {
    type Target = Message;

    fn deref(&self) -> &Message {
        &self.message
    }
}

impl fmt::Debug for Received {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}
