//! What an error status shows: whether the request ran, and whether the session is gone.
//!
//! Neither the status nor the body can say so, since a tool may do its work and then answer 404 with
//! "session expired". So the server is sent two harmless requests. If it refuses them in the same words, the
//! refusal comes from a check that stands before its tools, and the request did not run.

use std::{sync::Arc, time::Duration};

use http::{StatusCode, header};
use tokio::time::timeout;

use super::Http;
use crate::{
    upstream::{
        Ask, Broken, Fault, HttpAnswer, Purpose,
        dial::{HttpRequest, HttpResponse},
    },
    wire::{Method, Object, json, meta},
};

/// How long the answer to each harmless request is waited for.
const PATIENCE: Duration = Duration::from_secs(3);

/// Judges the error status that `request` got, and sends the request once more if a new token may mend it.
pub(super) async fn handle(
    http: &Http,
    mut request: HttpRequest,
    answer: Arc<HttpAnswer>,
) -> Result<HttpResponse, Broken> {
    let broken = judge(http, &request, answer.clone()).await;
    if !matches!(answer.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        return Err(broken);
    }
    match http.login.rejected(&answer, &http.dialer).await {
        Ok(true) if request.is_repeatable || !broken.may_have_run => match http.attempt(&mut request).await {
            Err(Broken { fault: Fault::Status(answer), .. }) => Err(judge(http, &request, answer).await),
            decided => decided,
        },
        Ok(_) => Err(broken),
        Err(error) => Err(Broken { fault: Fault::Login(error), ..broken }),
    }
}

async fn judge(http: &Http, request: &HttpRequest, mut answer: Arc<HttpAnswer>) -> Broken {
    if is_refused_unread(&answer) {
        return Broken::unsent(Fault::Status(answer));
    }
    let is_about_the_session = http.is_in_session() && may_end_a_session(answer.status);
    let is_from_a_handler =
        answer.rpc_error().is_some_and(|(id, _)| id.is_some_and(|id| id.minted().is_some()));
    let is_in_doubt = answer.status.is_client_error() && !request.is_repeatable && !is_from_a_handler;
    if !is_about_the_session && !is_in_doubt {
        return Broken::sent(Fault::Status(answer));
    }
    let (may_have_run, is_lost) = match probe(http).await {
        Probed::Served => {
            Arc::make_mut(&mut answer).is_singled_out = true;
            (true, false)
        }
        Probed::Refused(other) => (!is_alike(&answer, &other), may_end_a_session(other.status)),
        // The specification's word for a lost session stands, where nothing speaks against it.
        Probed::Unknown => (true, answer.status == StatusCode::NOT_FOUND),
    };
    let fault =
        if is_about_the_session && is_lost { Fault::SessionLost(answer) } else { Fault::Status(answer) };
    Broken { fault, may_have_run }
}

/// Whether HTTP itself defines the answer as a refusal to process the request.
fn is_refused_unread(answer: &HttpAnswer) -> bool {
    match answer.status.as_u16() {
        401 | 403 => answer.headers.contains_key(header::WWW_AUTHENTICATE),
        status => matches!(status, 407 | 411 | 413 | 414 | 415 | 421 | 431),
    }
}

/// The specification says 404. Servers built on the TypeScript SDK's examples say 400, and a few say 410.
fn may_end_a_session(status: StatusCode) -> bool {
    matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND | StatusCode::GONE)
}

/// How the server takes requests that run no tool.
enum Probed {
    Served,
    Refused(Arc<HttpAnswer>),
    Unknown,
}

/// Some servers refuse every `ping`, so one that does is asked for its tools as well.
async fn probe(http: &Http) -> Probed {
    match send_harmless(http, Method::Ping).await {
        Probed::Refused(_) => send_harmless(http, Method::ListTools).await,
        decided => decided,
    }
}

async fn send_harmless(http: &Http, method: Method) -> Probed {
    let (id, revision) = (http.pending.mint(), http.revision());
    let mut ask =
        Ask { id, method, params: Object::default(), purpose: Purpose::Own, revision, headers: Vec::new() };
    if let Some(revision) = revision.filter(|_| ask.is_stateless()) {
        let version = json::string(revision.as_str());
        ask.params
            .set(meta::META, Object::default().with(meta::VERSION, version).with(meta::CAPABILITIES, "{}"));
    }
    match timeout(PATIENCE, http.attempt(&mut http.post_of(ask))).await {
        Ok(Ok(response)) => {
            response.body.discard();
            Probed::Served
        }
        Ok(Err(Broken { fault: Fault::Status(answer), .. })) if answer.status.is_client_error() => {
            Probed::Refused(answer)
        }
        _ => Probed::Unknown,
    }
}

/// Whether two refusals say the same. Words with digits in them are ids and times, which always differ.
fn is_alike(one: &HttpAnswer, other: &HttpAnswer) -> bool {
    fn words(answer: &HttpAnswer) -> impl Iterator<Item = &[u8]> {
        let words =
            answer.body.split(|byte| byte.is_ascii() && !byte.is_ascii_alphanumeric() && *byte != b'-');
        words.filter(|word| !word.is_empty() && !word.iter().any(u8::is_ascii_digit))
    }
    one.status == other.status && words(one).eq(words(other))
}
