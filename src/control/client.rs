//! One running gateway, and how to speak to its control API.

use std::{
    fs, future, io,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::timeout;

use super::{AnswerBody, EXTENSION, Remote, folder};
use crate::{
    config::TOKEN_VARIABLE,
    os::{lineage, streams},
    report::redact::excerpt,
    state::{self, StateDir},
    tasks,
    upstream::dial::send_once,
    wire::{Line, Lines, json},
};

/// A gateway that takes longer than this to begin an answer is frozen.
const PATIENCE: Duration = Duration::from_secs(10);

/// An agent waits while its hook, or one of its gateways, asks the others.
const BRIEF_PATIENCE: Duration = Duration::from_secs(1);

/// One running gateway.
#[derive(Clone)]
pub struct Client {
    /// Its pid, a dash and a few letters. On another machine, its URL or its address as a replica.
    pub id: String,
    way: Way,
    is_suspended: bool,
}

#[derive(Clone)]
enum Way {
    Socket(PathBuf),
    Remote(Remote),
}

/// Why a gateway did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    /// It said why not.
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    /// It could not be asked, or its answer could not be read.
    #[error("gateway {id} does not answer: {source}")]
    Unreachable { id: String, source: io::Error },
}

impl Client {
    /// Every gateway that runs, by pid. The sockets of dead ones are removed on the way.
    pub async fn all(state: &StateDir) -> io::Result<Vec<Self>> {
        let folder = folder(state);
        let (mut running, mut dead) = (Vec::new(), Vec::new());
        for (client, path) in tasks::blocking(move || Self::in_folder(&folder)).await?? {
            if client.has_ended().await { dead.push(path) } else { running.push(client) }
        }
        if !dead.is_empty() {
            // A socket that stays is found dead again.
            drop(tasks::blocking(|| dead.into_iter().for_each(|path| drop(fs::remove_file(path)))).await);
        }
        running.sort_by_key(|client| (client.id.len(), client.id.clone()));
        Ok(running)
    }

    /// The gateway at a URL, or each of the replicas there.
    pub async fn all_at(remote: &Remote) -> io::Result<Vec<Self>> {
        let client = |id, remote| Self { id, way: Way::Remote(remote), is_suspended: false };
        let any = client(remote.root().to_owned(), remote.clone());
        let replicas: Vec<String> = any.get("/v1/replicas").await.map_err(io::Error::other)?;
        if replicas.is_empty() {
            return Ok(vec![any]);
        }
        replicas.iter().map(|address| Ok(client(address.clone(), remote.replica(address)?))).collect()
    }

    fn in_folder(folder: &Path) -> io::Result<Vec<(Self, PathBuf)>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(state::naming(folder))?,
        };
        let paths = entries.flatten().map(|entry| entry.path());
        let clients = paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).map(|path| {
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let pid = id.split('-').next().and_then(|pid| pid.parse().ok());
            let is_suspended = pid.is_some_and(lineage::is_suspended);
            (Self { id, way: Way::Socket(path.clone()), is_suspended }, path)
        });
        Ok(clients.collect())
    }

    /// Whether it was a gateway of this machine that is gone by now.
    pub async fn has_ended(&self) -> bool {
        let Way::Socket(path) = &self.way else { return false };
        let refusal = streams::connect(path).await.err().map(|error| error.kind());
        // macOS also refuses for a suspended process whose backlog is full.
        matches!(refusal, Some(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound))
            && !self.is_suspended
    }

    /// Gets one message.
    pub async fn get<T: DeserializeOwned>(&self, target: &str) -> Result<T, ControlError> {
        self.exchange(Method::GET, target, Bytes::new()).await
    }

    /// [`get`](Self::get), with less patience.
    pub async fn get_within<T: DeserializeOwned>(
        &self,
        patience: Duration,
        target: &str,
    ) -> Result<T, ControlError> {
        timeout(patience, self.get(target)).await.map_err(|late| self.unreachable(late.into()))?
    }

    /// Posts one message and gets another.
    pub async fn post<T: DeserializeOwned>(
        &self,
        target: &str,
        message: &impl Serialize,
    ) -> Result<T, ControlError> {
        self.exchange(Method::POST, target, json::encode(message)).await
    }

    /// Whether its process was stopped when it was found, as an agent's are after Ctrl-Z. Waiting for it
    /// would slow every other agent.
    pub fn is_suspended(&self) -> bool {
        self.is_suspended
    }

    /// [`post`](Self::post), for when an agent is waiting.
    pub async fn post_briefly<T: DeserializeOwned>(
        &self,
        target: &str,
        message: &impl Serialize,
    ) -> Result<T, ControlError> {
        timeout(BRIEF_PATIENCE, self.post(target, message))
            .await
            .map_err(|late| self.unreachable(late.into()))?
    }

    /// Sends any request and gets one message.
    async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> Result<T, ControlError> {
        let body = self.accepted(method, target, body).await?;
        let text = collect(body).await.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&text).map_err(|error| self.unreachable(error.into()))
    }

    /// Gets lines as they come. They end when the gateway does, however it does.
    pub async fn lines(
        &self,
        target: &str,
    ) -> Result<impl Stream<Item = Bytes> + Send + use<>, ControlError> {
        let body = self.accepted(Method::GET, target, Bytes::new()).await?;
        let lines = stream::unfold((body, Lines::new(usize::MAX)), async |(mut body, mut lines)| {
            loop {
                if let Some(Line::Whole(line)) = lines.next_line() {
                    return Some((line, (body, lines)));
                }
                lines.push(&body.next().await?.ok()?);
            }
        });
        // A listener sends empty lines to keep the connection open.
        let is_remote = matches!(self.way, Way::Remote(_));
        Ok(lines.filter(move |line| future::ready(!(is_remote && line.is_empty()))))
    }

    /// Sends any request, and gives the answer whatever its status.
    pub async fn send(&self, method: Method, target: &str, body: Bytes) -> io::Result<(StatusCode, Bytes)> {
        let answer = self.begin(method, target, body).await?;
        Ok((answer.status(), collect(answer.into_body()).await?))
    }

    /// The refusal in an answer: the control API's, or else that of the listener or of a balancer before it.
    pub fn refusal(&self, status: StatusCode, body: &[u8]) -> ControlError {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        if let Some(message) = json["message"].as_str() {
            return ControlError::Refused { status, message: message.into() };
        }
        let text = String::from_utf8_lossy(body);
        let reason = excerpt(json["error"]["message"].as_str().unwrap_or(&text), 300);
        let mut message = format!("gateway {} answered {status}: {reason}", self.id);
        if status == StatusCode::UNAUTHORIZED {
            message += &format!("; {TOKEN_VARIABLE} must hold an operator's token");
        }
        ControlError::Refused { status, message }
    }

    async fn begin(&self, method: Method, target: &str, body: Bytes) -> io::Result<Response<AnswerBody>> {
        let path = match &self.way {
            Way::Socket(path) => path,
            Way::Remote(remote) => {
                return timeout(PATIENCE, Box::pin(remote.send(method, target, body))).await?;
            }
        };
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, "rollcall")
            .body(Full::new(body.into()));
        let exchange = async {
            let stream = streams::connect(path).await?;
            send_once(stream, request.map_err(io::Error::other)?).await.map_err(io::Error::other)
        };
        let answer = timeout(PATIENCE, exchange).await??;
        Ok(answer.map(|body| body.into_data_stream().map_err(io::Error::other).boxed()))
    }

    async fn accepted(&self, method: Method, target: &str, body: Bytes) -> Result<AnswerBody, ControlError> {
        let unreachable = |error| self.unreachable(error);
        let (head, body) = self.begin(method, target, body).await.map_err(unreachable)?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        Err(self.refusal(head.status, &collect(body).await.map_err(unreachable)?))
    }

    fn unreachable(&self, source: io::Error) -> ControlError {
        ControlError::Unreachable { id: self.id.clone(), source }
    }
}

async fn collect(mut body: AnswerBody) -> io::Result<Bytes> {
    let mut whole = Vec::new();
    while let Some(chunk) = timeout(PATIENCE, body.try_next()).await?? {
        whole.extend_from_slice(&chunk);
    }
    Ok(whole.into())
}
