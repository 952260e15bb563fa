//! One running gateway, and how to speak to its control API.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{EXTENSION, folder};
use crate::{
    os::{lineage, streams},
    report::api,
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
#[derive(Clone, Debug)]
pub struct Client {
    /// Its pid, a dash and a few letters.
    pub id: String,
    path: PathBuf,
    is_suspended: bool,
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
        for client in tasks::blocking(move || Self::in_folder(&folder)).await?? {
            match streams::connect(&client.path).await.map_err(|error| error.kind()) {
                // macOS also refuses for a suspended process whose backlog is full.
                Err(io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) if !client.is_suspended => {
                    dead.push(client.path)
                }
                _ => running.push(client),
            }
        }
        if !dead.is_empty() {
            // A socket that stays is found dead again.
            drop(tasks::blocking(|| dead.into_iter().for_each(|path| drop(fs::remove_file(path)))).await);
        }
        running.sort_by_key(|client| (client.id.len(), client.id.clone()));
        Ok(running)
    }

    fn in_folder(folder: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(state::naming(folder))?,
        };
        let paths = entries.flatten().map(|entry| entry.path());
        let clients = paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).map(|path| {
            let id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            let pid = id.split('-').next().and_then(|pid| pid.parse().ok());
            Self { is_suspended: pid.is_some_and(lineage::is_suspended), id, path }
        });
        Ok(clients.collect())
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
    pub async fn exchange<T: DeserializeOwned>(
        &self,
        method: Method,
        target: &str,
        body: Bytes,
    ) -> Result<T, ControlError> {
        let text = self.collect(self.accepted(method, target, body).await?).await?;
        serde_json::from_slice(&text).map_err(|error| self.unreachable(error.into()))
    }

    /// Gets lines as they come. They end when the gateway does, however it does.
    pub async fn lines(
        &self,
        target: &str,
    ) -> Result<impl Stream<Item = Bytes> + Send + use<>, ControlError> {
        let body = self.accepted(Method::GET, target, Bytes::new()).await?;
        Ok(stream::unfold((body, Lines::new(usize::MAX)), async |(mut body, mut lines)| {
            loop {
                if let Some(Line::Whole(line)) = lines.next_line() {
                    return Some((line, (body, lines)));
                }
                lines.push(body.frame().await?.ok()?.data_ref()?);
            }
        }))
    }

    /// Sends any request, and gives the answer whatever its status.
    pub async fn send(&self, method: Method, target: &str, body: Bytes) -> io::Result<Response<Incoming>> {
        let request = Request::builder()
            .method(method)
            .uri(target)
            .header(header::HOST, "rollcall")
            .body(Full::new(body.into()));
        let exchange = async {
            let stream = streams::connect(&self.path).await?;
            send_once(stream, request.map_err(io::Error::other)?).await.map_err(io::Error::other)
        };
        timeout(PATIENCE, exchange).await?
    }

    async fn accepted(&self, method: Method, target: &str, body: Bytes) -> Result<Incoming, ControlError> {
        let (head, body) =
            self.send(method, target, body).await.map_err(|error| self.unreachable(error))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let refusal: api::ControlError = serde_json::from_slice(&self.collect(body).await?)
            .map_err(|error| self.unreachable(error.into()))?;
        Err(ControlError::Refused { status: head.status, message: refusal.message })
    }

    async fn collect(&self, body: Incoming) -> Result<Bytes, ControlError> {
        Ok(body.collect().await.map_err(|error| self.unreachable(io::Error::other(error)))?.to_bytes())
    }

    fn unreachable(&self, source: io::Error) -> ControlError {
        ControlError::Unreachable { id: self.id.clone(), source }
    }
}
