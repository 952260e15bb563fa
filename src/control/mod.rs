//! The control API, on a socket that only the gateway's owner can open, and for a team's operators on the
//! listener. `proto/` defines its messages.

mod arrivals;
mod audit;
pub mod calls;
mod client;
pub mod gateways;
mod remote;
pub mod reply;
mod routes;
pub mod sessions;

use std::{convert::Infallible, fs, io, path::PathBuf, sync::Arc};

pub use arrivals::Arrivals;
pub use audit::Operator;
use bytes::Bytes;
pub use client::{Client, ControlError};
use futures_util::stream::BoxStream;
use http::{Request, StatusCode, request::Parts};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
pub use remote::{REPLICA, Remote};
use tokio::sync::Semaphore;

use self::reply::{Refusal, Reply};
use crate::{
    config::User,
    gateway::Gateway,
    os::streams::{self, ACCEPT_PAUSE, Listener},
    state::{self, StateDir},
    tasks::Tasks,
};

const EXTENSION: &str = "sock";
const MAX_CONNECTIONS: usize = 1024;

/// The body of a gateway's answer, as it comes.
type AnswerBody = BoxStream<'static, io::Result<Bytes>>;

/// Where every running gateway has its socket.
pub fn folder(state: &StateDir) -> PathBuf {
    state.join("gateways")
}

/// A gateway's control socket. Dropping it ends the API and removes the socket.
pub struct Control {
    path: PathBuf,
    _tasks: Tasks,
    _membership: sessions::Membership,
}

/// The process that sent a request, as one of its extensions. Not every system can tell.
#[derive(Clone, Copy)]
struct CallerPid(u32);

/// What the routes work on.
struct Controlled {
    gateway: Arc<Gateway>,
    state: Option<StateDir>,
    id: String,
    front: String,
    configs: Vec<String>,
}

/// The routes, for a listener to serve.
#[derive(Clone)]
pub struct ControlApi(Arc<Controlled>);

impl ControlApi {
    /// `front` and `configs` tell people which gateway this is.
    pub fn new(gateway: &Arc<Gateway>, state: Option<StateDir>, front: String, configs: &[PathBuf]) -> Self {
        // Containers that share a state folder can have the same pid.
        let id = format!("{}-{:04x}", std::process::id(), rand::random::<u16>());
        let configs = configs
            .iter()
            .map(|file| std::path::absolute(file).as_ref().unwrap_or(file).display().to_string())
            .collect();
        Self(Arc::new(Controlled { gateway: gateway.clone(), state, id, front, configs }))
    }

    /// Answers an operator on the listener. What hooks and gateways say to each other stays on the socket.
    pub async fn answer_remote(&self, operator: Operator, head: &Parts, body: Bytes) -> Reply {
        if sessions::is_local(head.uri.path()) {
            return Refusal::new(StatusCode::NOT_FOUND, "only the control socket has this route")
                .into_reply();
        }
        if calls::serves(head) {
            return calls::route(&self.0, head, &body).await.unwrap_or_else(Refusal::into_reply);
        }
        routes::answer(&self.0, &operator, head, &body).await
    }
}

impl Control {
    /// Starts to serve `api` on a socket in `state`.
    pub fn start(api: &ControlApi, state: &StateDir) -> io::Result<Self> {
        let path = folder(state).join(&api.0.id).with_extension(EXTENSION);
        state::create_private_dir(&folder(state))?;
        let listener = Listener::bind(&path).map_err(state::naming(&path))?;
        let membership = sessions::Membership::begin(&api.0, state);
        let tasks = Tasks::default();
        tasks.spawn(accept(listener, api.0.clone()));
        Ok(Self { path, _tasks: tasks, _membership: membership })
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        // A socket that stays is removed by the next command that finds it dead.
        drop(fs::remove_file(&self.path));
    }
}

async fn accept(mut listener: Listener, controlled: Arc<Controlled>) {
    let (connections, room) = (Tasks::default(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    while let Ok(permit) = room.clone().acquire_owned().await {
        let stream = match listener.accept().await {
            Ok(stream) => stream,
            Err(error) => {
                tracing::warn!("a control connection cannot be accepted: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let controlled = controlled.clone();
        connections.spawn(async move {
            let caller = streams::peer_pid(&stream).map(CallerPid);
            let owner = Operator { user: User::owner(), address: None };
            let (controlled, owner) = (&controlled, &owner);
            let service = service_fn(|mut request: Request<Incoming>| async move {
                if let Some(caller) = caller {
                    request.extensions_mut().insert(caller);
                }
                let (head, body) = request.into_parts();
                Ok::<_, Infallible>(match reply::collect(body).await {
                    Ok(body) => routes::answer(controlled, owner, &head, &body).await,
                    Err(refusal) => refusal.into_reply(),
                })
            });
            // A command that leaves in the middle of a stream is no fault of ours.
            drop(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await);
            drop(permit);
        });
    }
}
