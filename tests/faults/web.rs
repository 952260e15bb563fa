//! Loopback servers that answer with exact bytes, with or without TLS.

#[path = "../network/tls.rs"]
pub mod tls;

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use crate::support::{Value, json};

/// In place of an answer: say nothing until the client leaves.
pub const HOLD: &[u8] = b"hold";

pub struct Request {
    pub method: String,
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The body, or null if that is no JSON.
    pub message: Value,
}

/// Stops accepting when dropped.
pub struct Web {
    pub address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

/// Serves plain HTTP, a request on each connection.
pub fn serve(answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Web {
    accept(move |stream| exchange(stream, &answer))
}

/// Answers every request alike.
pub fn always(status: u16, headers: &[&str], body: &str) -> Web {
    let bytes = response(status, headers, body);
    serve(move |_| bytes.clone())
}

/// Hands each connection to `handle`, on a thread of its own.
pub fn accept(handle: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Web {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let web = Web { address: listener.local_addr().unwrap(), stopped: Arc::default() };
    let (stopped, handle) = (web.stopped.clone(), Arc::new(handle));
    thread::spawn(move || {
        for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
            let handle = handle.clone();
            thread::spawn(move || handle(stream));
        }
    });
    web
}

/// Reads a request from `stream`, and writes what `answer` makes of it.
pub fn exchange(mut stream: impl Read + Write, answer: impl Fn(&Request) -> Vec<u8>) -> io::Result<()> {
    let bytes = answer(&read(&mut stream)?);
    if bytes == HOLD {
        return io::copy(&mut stream, &mut io::sink()).map(drop);
    }
    stream.write_all(&bytes).and_then(|()| stream.flush())
}

pub fn read(stream: impl Read) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = Vec::new();
    for line in (&mut reader).split(b'\n') {
        match String::from_utf8_lossy(line?.trim_ascii()).into_owned() {
            line if line.is_empty() => break,
            line => head.push(line),
        }
    }
    let mut start = head.first().into_iter().flat_map(|line| line.split(' ')).map(str::to_owned);
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let mut request = Request {
        method: start.next().unwrap_or_default(),
        target: start.next().unwrap_or_default(),
        headers: headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect(),
        body: Vec::new(),
        message: Value::Null,
    };
    request.body = vec![0; request.header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut request.body)?;
    request.message = serde_json::from_slice(&request.body).unwrap_or_default();
    Ok(request)
}

pub fn response(status: u16, headers: &[&str], body: impl AsRef<[u8]>) -> Vec<u8> {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let length = body.as_ref().len();
    let head =
        format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {length}\r\n{headers}\r\n");
    [head.as_bytes(), body.as_ref()].concat()
}

/// What a sound server with one tool answers.
pub fn mcp(request: &Request) -> Vec<u8> {
    mcp_with(request, &["Content-Type: application/json"], String::into_bytes)
}

/// [`mcp`], with these headers and the message encoded by `encode`.
pub fn mcp_with(request: &Request, headers: &[&str], encode: fn(String) -> Vec<u8>) -> Vec<u8> {
    let (key, outcome) = match request.message["method"].as_str() {
        None => return response(405, &[], ""),
        Some(_) if request.message["id"].is_null() => return response(202, &[], ""),
        Some("initialize") => {
            let info = json!({"name": "web", "version": "1"});
            (
                "result",
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}),
            )
        }
        Some("tools/list") => {
            ("result", json!({"tools": [{"name": "one", "inputSchema": {"type": "object"}}]}))
        }
        Some("ping") => ("result", json!({})),
        Some("tools/call") => ("result", json!({"content": [{"type": "text", "text": "done"}]})),
        Some(_) => ("error", json!({"code": -32601, "message": "unknown method"})),
    };
    response(
        200,
        headers,
        encode(json!({"jsonrpc": "2.0", "id": request.message["id"], key: outcome}).to_string()),
    )
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

impl Web {
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    /// An entry for `/mcp`.
    pub fn entry(&self) -> Value {
        json!({"url": self.url("/mcp")})
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(self.address);
    }
}
