//! The control API's routes about servers and telemetry.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{Method, StatusCode, request::Parts};
use tokio::sync::broadcast::error::RecvError;

use super::{
    Controlled, Operator,
    audit::Action,
    reply::{self, Refusal, Reply},
    sessions,
};
use crate::{
    gateway::{Goal, RestartError},
    relay::NoSuchServer,
    report::{api, redact::excerpt},
    tasks,
    telemetry::{METRICS_CONTENT_TYPE, Telemetry},
    wire::{self, json},
};

/// A request's query.
struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, key: &str) -> Vec<String> {
        self.0.iter().filter(|(name, _)| name == key).map(|(_, value)| value.clone()).collect()
    }

    fn is_set(&self, key: &str) -> bool {
        self.all(key) == ["true"]
    }
}

impl From<NoSuchServer> for Refusal {
    fn from(error: NoSuchServer) -> Self {
        Self::new(StatusCode::NOT_FOUND, error)
    }
}

pub(super) async fn answer(
    controlled: &Arc<Controlled>,
    operator: &Operator,
    head: &Parts,
    body: &[u8],
) -> Reply {
    let action = Action::begin(controlled.gateway.telemetry().audit(), operator, head, body);
    let reply = route(controlled, head, body).await.unwrap_or_else(Refusal::into_reply);
    match action {
        Some(action) => action.end(reply).await,
        None => reply,
    }
}

async fn route(controlled: &Arc<Controlled>, head: &Parts, body: &[u8]) -> Result<Reply, Refusal> {
    if sessions::serves(head.uri.path()) {
        return sessions::route(controlled, head, body).await;
    }
    let query = Query(
        url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
    );
    let gateway = &controlled.gateway;
    Ok(match (&head.method, head.uri.path()) {
        (&Method::GET, "/v1/status") if query.is_set("follow") => {
            follow_status(controlled.clone(), query.all("server"))
        }
        (&Method::GET, "/v1/status") => {
            let servers = gateway.report_with_past(controlled.state.as_ref()).await;
            reply::json(&api::Status { servers, ..controlled.status() })
        }
        // With a store, the listener answers this itself.
        (&Method::GET, "/v1/replicas") => reply::json(&[""; 0]),
        (&Method::GET, "/v1/events") => events(controlled, &query),
        (&Method::GET, "/v1/tools") => {
            let tools =
                gateway.relay().inventory_for(query.all("user").pop().as_deref(), &query.all("group"));
            reply::whole(wire::header::JSON, tools.to_json(query.is_set("definitions")))
        }
        (&Method::GET, "/v1/logs") => logs(controlled, &query)?,
        (&Method::GET, "/v1/trace") => {
            of_telemetry(gateway.telemetry(), wire::header::JSON, Telemetry::trace_json).await?
        }
        (&Method::GET, "/metrics") => {
            of_telemetry(gateway.telemetry(), METRICS_CONTENT_TYPE, Telemetry::metrics_text).await?
        }
        (&Method::POST, "/v1/refresh") => {
            gateway.refresh(&reply::read::<api::RefreshRequest>(body)?.servers)?;
            reply::json(&gateway.report())
        }
        (&Method::POST, "/v1/restart") => {
            match gateway.reread_and_restart(&reply::read::<api::RestartRequest>(body)?.server).await {
                Ok(()) => reply::json(&gateway.report()),
                Err(RestartError::Unknown(unknown)) => return Err(unknown.into()),
                Err(RestartError::Unreadable(reason)) => return Err(Refusal(StatusCode::CONFLICT, reason)),
            }
        }
        (&Method::POST, "/v1/reload") => {
            gateway.reread().await.map_err(|reason| Refusal::new(StatusCode::CONFLICT, reason))?;
            reply::json(&gateway.report())
        }
        _ => return Err(Refusal::no_route(head)),
    })
}

/// Writing out thousands of spans or series would hold up the calls on this thread.
async fn of_telemetry(
    telemetry: &Telemetry,
    kind: &'static str,
    write: fn(&Telemetry) -> String,
) -> Result<Reply, Refusal> {
    let telemetry = telemetry.clone();
    Ok(tasks::blocking(move || reply::whole(kind, write(&telemetry))).await?)
}

impl Controlled {
    fn status(&self) -> api::Status {
        let servers = self.gateway.report().servers;
        let gateway = api::GatewayInfo {
            id: self.id.clone(),
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            front: self.front.clone(),
            configs: self.configs.clone(),
            servers: servers.iter().map(|server| server.name.clone()).collect(),
            client: self.client_name(),
            reload_error: self.gateway.reload_error(),
            troubles: self.gateway.telemetry().all_troubles(),
        };
        api::Status { servers, gateways: vec![gateway] }
    }

    fn client_name(&self) -> Option<String> {
        let info = wire::Object::parse(&self.gateway.relay().only_client.declared()?.client_info).ok()?;
        Some(excerpt(&info.str("name")?, 60))
    }
}

/// Somebody waits on these servers, so they are retried for as long as the stream is open.
fn follow_status(controlled: Arc<Controlled>, servers: Vec<String>) -> Reply {
    let goal = Goal { servers, ..Goal::default() };
    let mut events = controlled.gateway.events();
    while events.try_next().is_some() {}
    let (retrying, first) = (controlled.gateway.keep_retrying(&goal), json::encode(&controlled.status()));
    let later = stream::unfold(
        (controlled, goal, events, retrying),
        async |(controlled, goal, mut events, _earlier)| {
            events.next().await?;
            while events.try_next().is_some() {}
            // A reload may have replaced the servers.
            let retrying = controlled.gateway.keep_retrying(&goal);
            Some((json::encode(&controlled.status()), (controlled, goal, events, retrying)))
        },
    );
    reply::lines(stream::iter([first]).chain(later))
}

fn events(controlled: &Controlled, query: &Query) -> Reply {
    let (telemetry, follow) = (controlled.gateway.telemetry(), query.is_set("follow"));
    let events = if query.is_set("calls") { telemetry.subscribe_with_calls() } else { telemetry.subscribe() };
    reply::lines(stream::unfold(events, move |mut events| async move {
        let event = if follow { events.next().await } else { events.try_next() }?;
        Some((json::encode(&event), events))
    }))
}

/// The stderr of every instance of the server.
fn logs(controlled: &Controlled, query: &Query) -> Result<Reply, Refusal> {
    let servers = controlled.gateway.relay().select(&query.all("server"))?;
    let (recent, later): (Vec<_>, Vec<_>) =
        servers.iter().filter_map(|server| server.output()).map(|output| output.follow()).unzip();
    let later = later.into_iter().filter(|_| query.is_set("follow")).map(|lines| {
        Box::pin(stream::unfold(lines, async |mut lines| match lines.recv().await {
            Ok(line) => Some((line, lines)),
            Err(RecvError::Lagged(count)) => Some((format!("[{count} lines were missed]"), lines)),
            Err(RecvError::Closed) => None,
        }))
    });
    Ok(reply::lines(stream::iter(recent.concat()).chain(stream::select_all(later)).map(Bytes::from)))
}
