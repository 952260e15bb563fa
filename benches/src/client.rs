//! The load: an MCP client that checks every answer.

use std::{
    collections::HashMap,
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
    rows::{Era, Work},
};

const PATIENCE: Duration = Duration::from_secs(60);
const IDENTITY: &str = r#"{"name":"bench","version":"1"}"#;

/// Unique in the run, so that an answer that reaches the wrong client is noticed.
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Where clients connect.
#[derive(Clone)]
pub enum Endpoint {
    Http(Uri),
    Stdio(Arc<Pipe>),
}

/// A process's stdio, shared by the requests in flight.
pub struct Pipe {
    stdin: Mutex<ChildStdin>,
    waiting: Arc<std::sync::Mutex<HashMap<u64, oneshot::Sender<Reply>>>>,
}

pub struct Client {
    link: Link,
    era: Era,
}

enum Link {
    Http { url: Uri, sender: SendRequest<Full<Bytes>>, headers: HeaderMap },
    Stdio(Arc<Pipe>),
}

#[derive(Deserialize)]
struct Reply {
    id: Option<u64>,
    result: Option<Outcome>,
    error: Option<Value>,
}

/// The parts of a result that are checked.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Outcome {
    content: Vec<Content>,
    pub tools: Vec<Tool>,
}

#[derive(Deserialize)]
struct Content {
    text: String,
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

impl Endpoint {
    pub fn stdio(process: &mut Process) -> Result<Self> {
        let (stdin, stdout) =
            process.child.stdin.take().zip(process.child.stdout.take()).ok_or("no pipes")?;
        let pipe = Pipe { stdin: Mutex::new(stdin), waiting: Arc::default() };
        let waiting = Arc::clone(&pipe.waiting);
        tokio::spawn(async move {
            let mut lines = BufReader::with_capacity(1 << 16, stdout).split(b'\n');
            while let Ok(Some(line)) = lines.next_segment().await {
                if let Ok(reply @ Reply { id: Some(id), .. }) = serde_json::from_slice(&line)
                    && let Some(waiter) = waiting.lock().unwrap().remove(&id)
                {
                    let _ = waiter.send(reply);
                }
            }
            waiting.lock().unwrap().clear();
        });
        Ok(Self::Stdio(Arc::new(pipe)))
    }

    /// One client, ready for requests.
    pub async fn client(&self, era: Era) -> Result<Client> {
        let mut client = self.connect(era).await?;
        if era == Era::Old {
            let params =
                format!(r#""protocolVersion":"2025-11-25","capabilities":{{}},"clientInfo":{IDENTITY}"#);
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
                Self::Http(_) => self.client(era).await?,
                Self::Stdio(_) => self.connect(era).await?,
            });
        }
        Ok(clients)
    }

    /// A client that has not yet said anything.
    pub async fn connect(&self, era: Era) -> Result<Client> {
        let link = match self {
            Self::Stdio(pipe) => Link::Stdio(Arc::clone(pipe)),
            Self::Http(url) => {
                let headers = [
                    ("host", url.authority().ok_or("no host")?.as_str()),
                    ("authorization", &format!("Bearer {TOKEN}")),
                    ("content-type", "application/json"),
                    ("accept", "application/json, text/event-stream"),
                    ("mcp-protocol-version", if era == Era::Old { "2025-11-25" } else { "2026-07-28" }),
                ]
                .into_iter()
                .map(|(name, value)| Ok((name.parse()?, value.parse()?)))
                .collect::<Result<_>>()?;
                Link::Http { url: url.clone(), sender: dial(url).await?, headers }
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

    /// Does one piece of work, and checks the answer.
    pub async fn perform(&mut self, work: Work, tool: &str) -> Result<()> {
        let complete = match work {
            Work::Call(bytes) => {
                // Identical calls would be a loop to the guard, which is not the usual traffic.
                let serial = NEXT_ID.load(Ordering::Relaxed);
                let params =
                    format!(r#""name":"{tool}","arguments":{{"bytes":{bytes},"query":"record {serial}"}}"#);
                match &self.request("tools/call", Some(tool), &params).await?.content[..] {
                    [Content { text }] if text.len() == bytes => text.starts_with("    let greeting"),
                    other => {
                        return Err(format!(
                            "wrong result: {:.120}",
                            other.last().map_or("", |block| &block.text)
                        )
                        .into());
                    }
                }
            }
            // A gateway may add tools of its own.
            Work::List(tools) => self.request("tools/list", None, "").await?.tools.len() >= tools,
        };
        if complete { Ok(()) } else { Err("an incomplete answer".into()) }
    }

    /// Sends a request whose `params` has these members, and returns its result.
    pub async fn request(&mut self, method: &str, name: Option<&str>, members: &str) -> Result<Outcome> {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let meta = match self.era {
            Era::Old => String::new(),
            Era::New => format!(
                r#"{}"_meta":{{"{key}protocolVersion":"2026-07-28","{key}clientCapabilities":{{}},"{key}clientInfo":{IDENTITY}}}"#,
                if members.is_empty() { "" } else { "," },
                key = "io.modelcontextprotocol/",
            ),
        };
        let message =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{{{members}{meta}}}}}"#);
        match tokio::time::timeout(PATIENCE, self.exchange(Some(id), method, name, message)).await?? {
            Some(Reply { error: Some(error), .. }) => Err(format!("{method}: {}", error["message"]).into()),
            Some(Reply { id: answered, result: Some(result), .. }) if answered == Some(id) => Ok(result),
            _ => Err(format!("{method} got no answer of its own").into()),
        }
    }

    /// Posts `body` as it is, on a new connection, and leaves the answer unread.
    pub async fn post(&self, body: String) -> Result<Response<Incoming>> {
        let Link::Http { url, headers, .. } = &self.link else { return Err("not on HTTP".into()) };
        Ok(dial(url).await?.send_request(http_request(Method::POST, url, headers, body)?).await?)
    }

    /// Opens the session's stream of notifications, on a second connection.
    pub async fn listen(&self) -> Result<Response<Incoming>> {
        let Link::Http { url, headers, .. } = &self.link else { return Err("not on HTTP".into()) };
        let response =
            dial(url).await?.send_request(http_request(Method::GET, url, headers, String::new())?).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(format!("GET: {}", response.status()).into())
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
            Link::Http { url, sender, headers } => {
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
                let last_event = || body.lines().rev().find_map(|line| line.strip_prefix("data:"));
                let message = if body.starts_with('{') { Some(body) } else { last_event() };
                Ok(message.map(serde_json::from_str).transpose()?)
            }
        }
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
