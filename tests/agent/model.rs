//! A model endpoint on loopback, whose every answer the test gives.

use std::{convert::Infallible, net::TcpListener, sync::mpsc, thread};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::sync::oneshot;

use crate::support::{PATIENCE, Value};

pub struct Model {
    pub url: String,
    turns: mpsc::Receiver<Turn>,
    /// Dropping it ends the server.
    _stop: oneshot::Sender<()>,
}

/// A request that an agent waits on.
pub struct Turn {
    /// All that the model would read.
    pub request: String,
    answer: oneshot::Sender<Vec<Value>>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let ((sender, turns), (_stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let serve = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                let sender = sender.clone();
                let service = service_fn(move |request| respond(request, sender.clone()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        };
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
            runtime.spawn(serve);
            runtime.block_on(stopped).ok();
        });
        Self { url, turns, _stop }
    }

    /// None if no request comes in time.
    pub fn next_turn(&self) -> Option<Turn> {
        self.turns.recv_timeout(PATIENCE).ok()
    }
}

impl Turn {
    /// Streams these events to the agent.
    pub fn answer(self, events: Vec<Value>) {
        self.answer.send(events).unwrap();
    }
}

/// Anything but a request for a completion is refused. The agents have this as their proxy too, so they reach nothing else.
async fn respond(
    request: Request<Incoming>,
    turns: mpsc::Sender<Turn>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let paths = ["/messages", "/responses", ":streamGenerateContent"];
    if request.method() != Method::POST || !paths.iter().any(|path| request.uri().path().ends_with(path)) {
        return Ok(Response::builder().status(404).body(Full::default()).unwrap());
    }
    let body = request.collect().await.unwrap().to_bytes();
    let (answer, answered) = oneshot::channel();
    turns.send(Turn { request: String::from_utf8_lossy(&body).into(), answer }).ok();
    let frame = |event: &Value| {
        let name = event["type"].as_str().map(|name| format!("event: {name}\n"));
        format!("{}data: {event}\n\n", name.unwrap_or_default())
    };
    let stream: String = answered.await.unwrap_or_default().iter().map(frame).collect();
    Ok(Response::builder().header("content-type", "text/event-stream").body(stream.into()).unwrap())
}
