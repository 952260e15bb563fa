//! Finds out which era and transport a server speaks, and agrees on a revision.

use std::{pin::pin, sync::Arc, time::Duration};

use strum::VariantArray;
use tokio::time::{sleep, timeout};

use super::{Agreement, Declared};
use crate::{
    os::system,
    tasks::blocking,
    upstream::{Ask, Connection, Exchange, Fault},
    wire::{Method, Notification, Object, Outcome, Revision, error, json},
};

/// How long a silent probe is waited for before `initialize` is sent as well.
const PROCESS_PATIENCE: Duration = Duration::from_secs(1);
const URL_PATIENCE: Duration = Duration::from_secs(3);
/// No event tells that a process has read its input, so this is how often that is looked up.
const UNREAD_CHECK: Duration = Duration::from_millis(250);

/// One handshake on one connection.
pub(super) struct Handshake {
    pub connection: Arc<Connection>,
    pub declared: Declared,
    /// The config's `protocol`.
    pub pinned: Option<Revision>,
    pub prefers_sse: bool,
    /// Whether `server/discover` is sent before `initialize`, as a probe for the stateless era. Not to a
    /// process that did not survive it, or whose client prefers a handshake.
    pub probe_first: bool,
}

/// What the answer to the probe says.
enum Era {
    Stateless(Box<Agreement>),
    Handshake(Revision),
}

impl Handshake {
    pub async fn run(self) -> Result<Agreement, Fault> {
        let agreement = self.negotiate().await?;
        self.connection.agree(agreement.revision);
        if !agreement.revision.is_stateless() {
            self.connection.notify(&Notification::bare(Method::Initialized)).await?;
            self.connection.open_standalone_stream().await;
        }
        Ok(agreement)
    }

    async fn negotiate(&self) -> Result<Agreement, Fault> {
        if self.pinned.is_some_and(Revision::is_stateless) {
            let outcome = self.probe().await?;
            return match era(&outcome)? {
                Era::Stateless(agreement) => Ok(*agreement),
                Era::Handshake(revision) => Err(match outcome {
                    Err(error) => Fault::rpc(&Method::Discover, &error),
                    Ok(_) => Fault::Version { offered: vec![revision.to_string()] },
                }),
            };
        }
        let revision = self.pinned.unwrap_or(Revision::LATEST_HANDSHAKE);
        let sse_fault = match self.prefers_sse {
            true => match self.open_sse().await {
                Ok(()) => return self.initialize(revision).await,
                Err(fault) => fault,
            },
            false => None,
        };
        let negotiated =
            if self.pinned.is_some() { self.initialize_anyhow(revision).await } else { self.detect().await };
        match (negotiated, sse_fault) {
            (Err(refusal), Some(sse_fault)) if refuses_post(&refusal) => Err(sse_fault),
            // The entry was right about the transport, and the stream is only slow to name its endpoint.
            (Err(refusal), None) if refuses_post(&refusal) && self.prefers_sse => {
                self.connection.fall_back_to_sse().await?;
                self.initialize(revision).await
            }
            (decided, _) => decided,
        }
    }

    async fn detect(&self) -> Result<Agreement, Fault> {
        let patience = if self.connection.pid().is_some() { PROCESS_PATIENCE } else { URL_PATIENCE };
        let mut probe = pin!(self.probe());
        if self.probe_first
            && let Some(answer) = tokio::select! {
                answer = &mut probe => Some(answer),
                () = self.silence(patience) => None,
            }
        {
            return match answer.and_then(|outcome| era(&outcome)) {
                Ok(Era::Stateless(agreement)) => Ok(*agreement),
                Ok(Era::Handshake(revision)) => self.initialize_anyhow(revision).await,
                Err(fault) if self.connection.fault().is_none() && may_be_about_the_probe(&fault) => {
                    self.initialize_anyhow(Revision::LATEST_HANDSHAKE).await
                }
                Err(fault) => Err(fault),
            };
        }
        // Once `initialize` is written its answer decides, since a server of both eras may answer both.
        let refusal = match self.initialize_anyhow(Revision::LATEST_HANDSHAKE).await {
            Err(refusal @ (Fault::Rpc { .. } | Fault::Version { .. } | Fault::Status(_))) => refusal,
            decided => return decided,
        };
        match timeout(patience, probe).await.map(|answer| answer.and_then(|outcome| era(&outcome))) {
            Ok(Ok(Era::Stateless(agreement))) => Ok(*agreement),
            _ => Err(refusal),
        }
    }

    /// Waits until the server has had the probe for `patience`. A process that is slow to start has not had
    /// it yet, and sending `initialize` meanwhile would put it in another era than a quick start does.
    async fn silence(&self, patience: Duration) {
        let mut rest = patience;
        while !rest.is_zero() {
            sleep(UNREAD_CHECK).await;
            let has_read = match self.connection.pid() {
                Some(pid) => blocking(move || system::has_read_its_input(pid)).await.ok().flatten(),
                None => None,
            };
            if has_read != Some(false) {
                rest = rest.saturating_sub(UNREAD_CHECK);
            }
        }
    }

    /// A refusal that lists a stateless revision asks for another try with it.
    async fn probe(&self) -> Result<Outcome, Fault> {
        let outcome = self.discover(Revision::LATEST).await?;
        let refusal = outcome.as_ref().err().filter(|error| error::code(error) == error::UNSUPPORTED_VERSION);
        match refusal.and_then(supported).and_then(|offered| best(&offered)) {
            Some(revision) if revision.is_stateless() => self.discover(revision).await,
            _ => Ok(outcome),
        }
    }

    async fn discover(&self, revision: Revision) -> Result<Outcome, Fault> {
        let ask = Ask::own(&self.connection, Method::Discover, self.declared.params(revision));
        let ask = Ask { revision: Some(revision), ..ask };
        match Exchange::start(&self.connection, ask).map_err(|broken| broken.fault)?.answer().await {
            Err(Fault::Status(answer)) if answer.status == 400 => match answer.rpc_error() {
                Some((_, error)) => Ok(Err(error)),
                None => Err(Fault::Status(answer)),
            },
            answer => answer,
        }
    }

    /// `initialize`, over HTTP+SSE if the URL refuses it. The fallback's own fault is seldom the reason.
    async fn initialize_anyhow(&self, revision: Revision) -> Result<Agreement, Fault> {
        match self.initialize(revision).await {
            Err(refusal) if refuses_post(&refusal) && !self.prefers_sse => match self.open_sse().await {
                Ok(()) => self.initialize(revision).await,
                Err(fault) => Err(fault.filter(shows_sse_server).unwrap_or(refusal)),
            },
            decided => decided,
        }
    }

    /// The fault is none if a stream opened and named no endpoint, as Streamable HTTP's does.
    async fn open_sse(&self) -> Result<(), Option<Fault>> {
        timeout(URL_PATIENCE, self.connection.fall_back_to_sse())
            .await
            .map_or(Err(None), |opened| opened.map_err(Some))
    }

    async fn initialize(&self, mut revision: Revision) -> Result<Agreement, Fault> {
        let result = loop {
            let params = Object::default()
                .with("protocolVersion", json::string(revision.as_str()))
                .with("capabilities", self.declared.capabilities.clone())
                .with("clientInfo", self.declared.client_info.clone());
            let error = match self.connection.request(Method::Initialize, params).await? {
                Ok(result) => break result,
                Err(error) => error,
            };
            // A server should answer with a revision that it speaks; some refuse and list them.
            let offered = supported(&error).ok_or_else(|| Fault::rpc(&Method::Initialize, &error))?;
            revision = best(&offered).filter(|best| *best < revision).ok_or(Fault::Version { offered })?;
        };
        let missing = || Fault::invalid("the answer to initialize has no protocolVersion", result.original());
        let offered = result.str("protocolVersion").ok_or_else(missing)?.into_owned();
        match offered.parse::<Revision>() {
            Ok(revision) => Ok(Agreement::new(revision.min(Revision::LATEST_HANDSHAKE), result)),
            Err(_) => Err(Fault::Version { offered: vec![offered] }),
        }
    }
}

fn era(answer: &Outcome) -> Result<Era, Fault> {
    let offered = match answer {
        Ok(result) => result.read::<Vec<String>>("supportedVersions"),
        Err(error) => match error::code(error) {
            error::HEADER_MISMATCH | error::MISSING_CAPABILITY => {
                return Err(Fault::rpc(&Method::Discover, error));
            }
            error::UNSUPPORTED_VERSION => supported(error),
            _ => None,
        },
    };
    let Some(offered) = offered else { return Ok(Era::Handshake(Revision::LATEST_HANDSHAKE)) };
    match (best(&offered), answer) {
        (Some(revision), Ok(result)) if revision.is_stateless() => {
            Ok(Era::Stateless(Box::new(Agreement::new(revision, result.clone()))))
        }
        (Some(revision), _) => Ok(Era::Handshake(revision.min(Revision::LATEST_HANDSHAKE))),
        (None, _) => Err(Fault::Version { offered }),
    }
}

fn supported(error: &Object) -> Option<Vec<String>> {
    error.object("data")?.read("supported")
}

fn best(offered: &[String]) -> Option<Revision> {
    Revision::VARIANTS.iter().copied().rfind(|revision| offered.iter().any(|name| name == revision.as_str()))
}

/// Logins, rate limits and gateways' errors say nothing about the era; these may.
fn may_be_about_the_probe(fault: &Fault) -> bool {
    match fault {
        Fault::Status(answer) => {
            matches!(answer.status.as_u16(), 400 | 404 | 405 | 406 | 415 | 422 | 500 | 501)
        }
        Fault::Invalid { .. } | Fault::NotMcp(_) | Fault::Closed(_) => true,
        _ => false,
    }
}

fn refuses_post(fault: &Fault) -> bool {
    match fault {
        Fault::Status(answer) => matches!(answer.status.as_u16(), 400 | 404 | 405 | 501),
        _ => false,
    }
}

fn shows_sse_server(fault: &Fault) -> bool {
    match fault {
        Fault::Status(answer) => matches!(answer.status.as_u16(), 401 | 403 | 429),
        Fault::Invalid { .. } | Fault::Login(_) => true,
        _ => false,
    }
}
