//! Plain HTTP/1.1, one connection for each request.

use std::{error::Error, future, sync::LazyLock, thread};

use bytes::Bytes;
use http::{HeaderMap, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpStream, runtime::Handle, task::AbortHandle};

use super::Feed;

/// A whole answer.
#[derive(Clone, Debug)]
pub struct HttpAnswer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

/// A request under way. Dropping it closes the connection.
pub struct Streaming {
    /// The body's lines.
    pub lines: Feed<String>,
    head: Feed<Result<(u16, HeaderMap), String>>,
    task: AbortHandle,
}

/// Sends a request with exactly these headers, and `Host` if it is not among them.
#[track_caller]
pub fn http(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> HttpAnswer {
    http_stream(method, url, headers, body).answer()
}

/// Like [`http`], without waiting for the answer.
pub fn http_stream(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Streaming {
    stream_to(method, url, headers, body.into(), |_| {})
}

/// Like [`http_stream`], and shows each line of the body to `watch` as it comes.
pub(super) fn stream_to(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: Bytes,
    watch: impl Fn(&str) + Send + 'static,
) -> Streaming {
    let url: Uri = url.parse().unwrap();
    let address = url.authority().unwrap().to_string();
    let request = Request::builder().method(method).uri(url.path_and_query().unwrap().as_str());
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let mut request = request.body(Full::new(body)).unwrap();
    request.headers_mut().entry("host").or_insert(address.parse().unwrap());

    let (head, lines) = (Feed::default(), Feed::default());
    let task = runtime().spawn({
        let (head, lines) = (head.clone(), lines.clone());
        async move {
            let each_line = {
                let lines = lines.clone();
                move |line: &[u8]| {
                    let line = String::from_utf8_lossy(line);
                    watch(&line);
                    lines.push(line.into_owned());
                }
            };
            if let Err(error) = exchange(&address, request, &head, each_line).await {
                head.push(Err(format!("{error:?}")));
            }
            lines.close();
        }
    });
    Streaming { lines, head, task: task.abort_handle() }
}

async fn exchange(
    address: &str,
    request: Request<Full<Bytes>>,
    head: &Feed<Result<(u16, HeaderMap), String>>,
    each_line: impl Fn(&[u8]),
) -> Result<(), Box<dyn Error + Send + Sync>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
    let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
    let (parts, mut body) = sender.send_request(request).await?.into_parts();
    head.push(Ok((parts.status.as_u16(), parts.headers)));
    let mut line = Vec::new();
    while let Some(frame) = body.frame().await {
        for piece in frame?.into_data().unwrap_or_default().split_inclusive(|&byte| byte == b'\n') {
            line.extend_from_slice(piece);
            if line.pop_if(|byte| *byte == b'\n').is_some() {
                each_line(&std::mem::take(&mut line));
            }
        }
    }
    if !line.is_empty() {
        each_line(&line);
    }
    Ok(())
}

/// A runtime on a thread of its own, so that tests may block, in a runtime of theirs too.
fn runtime() -> &'static Handle {
    static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        thread::spawn(move || runtime.block_on(future::pending::<()>()));
        handle
    });
    &RUNTIME
}

impl Streaming {
    /// Waits for the whole answer.
    #[track_caller]
    pub fn answer(&self) -> HttpAnswer {
        let (status, headers) = self.head();
        HttpAnswer { status, headers, body: self.lines.wait_closed().join("\n") }
    }

    /// Waits for the status and the headers.
    #[track_caller]
    pub fn head(&self) -> (u16, HeaderMap) {
        self.try_head().expect("an HTTP answer")
    }

    /// Waits for the status and the headers, or for the reason why none will come.
    #[track_caller]
    pub fn try_head(&self) -> Result<(u16, HeaderMap), String> {
        self.head.wait("an HTTP answer", |_| true)
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl HttpAnswer {
    /// The body as JSON; of an event stream, its last message.
    #[track_caller]
    pub fn json(&self) -> Value {
        let text = self.body.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or(&self.body);
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }
}
