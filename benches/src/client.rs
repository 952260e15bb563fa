//! The load: an MCP client that checks every answer.

use std::{
    collections::{HashMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{
    HeaderMap, Method, Request, Response, Uri,
    body::Incoming,
    client::conn::http1::{self, SendRequest},
};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::ChildStdin,
    sync::{Mutex, oneshot},
};

use crate::{
    Result,
    process::{Process, TOKEN},
    rows::Era,
    work::Work,
};

pub const PATIENCE: Duration = Duration::from_secs(60);
const IDENTITY: &str = r#"{"name":"bench","version":"1"}"#;
const CAPABILITIES: &str = r#"{"elicitation":{}}"#;
/// What a client says to any question from a server.
const ANSWER: &str = r#"{"action":"accept","content":{}}"#;

/// Unique in the run, so that an answer that reaches the wrong client is noticed.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Where clients connect.
#[derive(Clone)]
pub enum Endpoint {
    /// A client deals its requests to the URLs in turn, as a balancer would.
    Http {
        urls: Vec<Uri>,
        token: String,
    },
    Stdio(Arc<Pipe>),
}

/// A process's stdio, shared by the requests in flight.
pub struct Pipe {
    stdin: Mutex<ChildStdin>,
    waiting: std::sync::Mutex<HashMap<u64, oneshot::Sender<Reply>>>,
}

pub struct Client {
    link: Link,
    era: Era,
}

enum Link {
    Http { connections: VecDeque<(Uri, SendRequest<Full<Bytes>>)>, headers: HeaderMap },
    Stdio(Arc<Pipe>),
}

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    id: Value,
    method: Option<IgnoredAny>,
    result: Option<Outcome>,
    error: Option<Value>,
}

/// The parts of a result that are checked.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    pub content: Vec<Content>,
    pub contents: Vec<Content>,
    #[serde(rename = "structuredContent")]
    pub structured: Structured,
    pub tools: Vec<Tool>,
    input_requests: HashMap<String, IgnoredAny>,
    request_state: String,
    /// How many came before it on its event stream.
    #[serde(skip)]
    pub notifications: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Content {
    pub text: String,
    pub data: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Structured {
    pub items: Vec<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Tool {
    pub name: String,
    #[serde(rename = "inputSchema")]
    _schema: IgnoredAny,
}

impl Outcome {
    /// The text of the first block.
    pub fn text(&self) -> &str {
        self.content.first().map_or("", |block| &block.text)
    }
}

impl Pipe {
    async fn receive(&self, reply: Reply) {
        if reply.method.is_none() {
            let waiter = reply.id.as_u64().and_then(|id| self.waiting.lock().unwrap().remove(&id));
            if let Some(waiter) = waiter {
                drop(waiter.send(reply));
            }
        } else if !reply.id.is_null() {
            let answer = format!("{{\"jsonrpc\":\"2.0\",\"id\":{},\"result\":{ANSWER}}}\n", reply.id);
            let _ = self.stdin.lock().await.write_all(answer.as_bytes()).await;
        }
    }
}

impl Endpoint {
    /// A gateway that listens on `address`, for its owner.
    pub fn http(address: &str) -> Result<Self> {
        Ok(Self::Http { urls: vec![format!("http://{address}/mcp").parse()?], token: TOKEN.into() })
    }

    pub fn stdio(process: &mut Process) -> Result<Self> {
        let (stdin, stdout) =
            process.child.stdin.take().zip(process.child.stdout.take()).ok_or("no pipes")?;
        let pipe = Arc::new(Pipe { stdin: Mutex::new(stdin), waiting: Default::default() });
        // The process's input ends with the last client, so the reader must not keep it open.
        let weak = Arc::downgrade(&pipe);
        tokio::spawn(async move {
            let mut lines = BufReader::with_capacity(1 << 16, stdout).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                if let (Some(pipe), Ok(reply)) = (weak.upgrade(), serde_json::from_slice(&line)) {
                    pipe.receive(reply).await;
                }
            }
            weak.upgrade().inspect(|pipe| pipe.waiting.lock().unwrap().clear());
        });
        Ok(Self::Stdio(pipe))
    }

    /// One client, ready for requests.
    pub async fn client(&self, era: Era) -> Result<Client> {
        let mut client = self.connect(era).await?;
        if era == Era::Old {
            let params = format!(
                r#""protocolVersion":"2025-11-25","capabilities":{CAPABILITIES},"clientInfo":{IDENTITY}"#
            );
            client.request("initialize", None, &params).await?;
            client
                .exchange(None, "", None, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#.into())
                .await?;
        }
        Ok(client)
    }

    /// Clients with a connection and a session each; on stdio they share one.
    pub async fn clients(&self, era: Era, count: usize) -> Result<Vec<Client>> {
        let mut clients = vec![self.client(era).await?];
        while clients.len() < count {
            clients.push(match self {
                Self::Http { .. } => self.client(era).await?,
                Self::Stdio(_) => self.connect(era).await?,
            });
        }
        Ok(clients)
    }

    /// A client that has not yet said anything.
    pub async fn connect(&self, era: Era) -> Result<Client> {
        let link = match self {
            Self::Stdio(pipe) => Link::Stdio(Arc::clone(pipe)),
            Self::Http { urls, token } => {
                let headers = [
                    ("host", urls[0].authority().ok_or("no host")?.as_str()),
                    ("authorization", &format!("Bearer {token}")),
                    ("content-type", "application/json"),
                    ("accept", "application/json, text/event-stream"),
                    ("mcp-protocol-version", if era == Era::Old { "2025-11-25" } else { "2026-07-28" }),
                ]
                .into_iter()
                .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
                .collect::<Result<_>>()?;
                let mut connections = VecDeque::new();
                for url in urls {
                    connections.push_back((url.clone(), dial(url).await?));
                }
                Link::Http { connections, headers }
            }
        };
        Ok(Client { link, era })
    }
}

impl Client {
    /// The name under which the mock's `blob` tool is offered.
    pub async fn find_tool(&mut self) -> Result<String> {
        let tools = self.request("tools/list", None, "").await?.tools;
        Ok(tools
            .into_iter()
            .map(|tool| tool.name)
            .find(|name| name.ends_with("blob"))
            .ok_or("the tool is not listed")?)
    }

    /// A number that differs from one request to the next.
    pub fn serial() -> u64 {
        NEXT_ID.load(Ordering::Relaxed)
    }

    /// Does one piece of work, and checks the answer.
    pub async fn perform(&mut self, work: Work, tool: &str) -> Result<()> {
        work.with_tool(tool).perform(self).await
    }

    /// Calls a tool, and calls it again with the answers if the result is a question.
    pub async fn call(&mut self, tool: &str, params: &str) -> Result<Outcome> {
        let outcome = self.request("tools/call", Some(tool), params).await?;
        let Some(key) = outcome.input_requests.keys().next() else { return Ok(outcome) };
        let state = &outcome.request_state;
        let again = format!(r#"{params},"inputResponses":{{"{key}":{ANSWER}}},"requestState":"{state}""#);
        self.request("tools/call", Some(tool), &again).await
    }

    /// Sends a request whose `params` has these members, and returns its result.
    pub async fn request(&mut self, method: &str, name: Option<&str>, members: &str) -> Result<Outcome> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let meta = match self.era {
            Era::Old => String::new(),
            Era::New => format!(
                r#"{}"_meta":{{"{key}protocolVersion":"2026-07-28","{key}clientCapabilities":{CAPABILITIES},"{key}clientInfo":{IDENTITY}}}"#,
                if members.is_empty() { "" } else { "," },
                key = "io.modelcontextprotocol/",
            ),
        };
        let message =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{meta}}}}}"#);
        match tokio::time::timeout(PATIENCE, self.exchange(Some(id), method, name, message)).await?? {
            Some(Reply { error: Some(error), .. }) => Err(format!("{method}: {}", error["message"]).into()),
            Some(Reply { id: answered, result: Some(result), .. }) if answered == id => Ok(result),
            _ => Err(format!("{method} got no answer of its own").into()),
        }
    }

    /// Posts `body` as it is, on a new connection, and leaves the answer unread.
    pub async fn post(&self, body: String) -> Result<Response<Incoming>> {
        let (url, headers) = self.http()?;
        Ok(dial(url).await?.send_request(http_request(Method::POST, url, headers, body)?).await?)
    }

    /// Opens the session's stream of notifications, on a second connection.
    pub async fn listen(&self) -> Result<Response<Incoming>> {
        let (url, headers) = self.http()?;
        let response =
            dial(url).await?.send_request(http_request(Method::GET, url, headers, String::new())?).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(format!("GET: {}", response.status()).into())
        }
    }

    fn http(&self) -> Result<(&Uri, &HeaderMap)> {
        match &self.link {
            Link::Http { connections, headers } => Ok((&connections[0].0, headers)),
            Link::Stdio(_) => Err("not on HTTP".into()),
        }
    }

    async fn exchange(
        &mut self,
        id: Option<u64>,
        method: &str,
        name: Option<&str>,
        message: String,
    ) -> Result<Option<Reply>> {
        match &mut self.link {
            Link::Stdio(pipe) => {
                let (waiter, reply) = oneshot::channel();
                pipe.waiting.lock().unwrap().extend(id.map(|id| (id, waiter)));
                pipe.stdin.lock().await.write_all((message + "\n").as_bytes()).await?;
                Ok(reply.await.ok())
            }
            Link::Http { connections, headers } => {
                connections.rotate_left(1);
                let (url, sender) = &mut connections[0];
                let mut request = http_request(Method::POST, url, headers, message)?;
                if self.era == Era::New {
                    request.headers_mut().insert("mcp-method", method.parse()?);
                    if let Some(name) = name {
                        request.headers_mut().insert("mcp-name", name.parse()?);
                    }
                }
                // Some gateways close a connection that idles while the others have their turn.
                if sender.ready().await.is_err() {
                    *sender = dial(url).await?;
                }
                let (head, body) = sender.send_request(request).await?.into_parts();
                if let Some(session) = head.headers.get("mcp-session-id") {
                    headers.insert("mcp-session-id", session.as_bytes().try_into()?);
                }
                let body = body.collect().await?.to_bytes();
                let body = str::from_utf8(&body)?;
                if !head.status.is_success() {
                    return Err(format!("{method}: {} {body:.120}", head.status).into());
                }
                if body.starts_with('{') {
                    return Ok(Some(serde_json::from_str(body)?));
                }
                let mut events = body.lines().filter_map(|line| line.strip_prefix("data:"));
                let mut reply: Option<Reply> = events.next_back().map(serde_json::from_str).transpose()?;
                if let Some(Reply { result: Some(result), .. }) = &mut reply {
                    result.notifications = events.filter(|event| event.contains("notifications/")).count();
                }
                Ok(reply)
            }
        }
    }
}

/// Fetches `url` with a bearer token, on a new connection.
pub async fn get(url: &Uri, token: &str) -> Result<Bytes> {
    let request = Request::get(url.path())
        .header("host", url.authority().ok_or("no host")?.as_str())
        .header("authorization", format!("Bearer {token}"));
    let (head, body) = dial(url).await?.send_request(request.body(Full::default())?).await?.into_parts();
    match head.status.is_success() {
        true => Ok(body.collect().await?.to_bytes()),
        false => Err(format!("{url}: {}", head.status).into()),
    }
}

fn http_request(
    method: Method,
    url: &Uri,
    headers: &HeaderMap,
    body: String,
) -> Result<Request<Full<Bytes>>> {
    let mut request = Request::builder().method(method).uri(url.path()).body(Full::from(body))?;
    request.headers_mut().clone_from(headers);
    Ok(request)
}

async fn dial(url: &Uri) -> Result<SendRequest<Full<Bytes>>> {
    let stream = TcpStream::connect(url.authority().ok_or("no host")?.as_str()).await?;
    stream.set_nodelay(true)?;
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender)
}
