//! An HTTP answer that was not the one hoped for.

use std::time::Duration;

use http::{HeaderMap, HeaderName, StatusCode, header};
use serde_json::Value;

use super::{Scene, dial, mentions};
use crate::{
    config::Remote,
    report::{
        Cause, Edit, Evidence, Failure, Field, Finding,
        redact::{clean, excerpt, looks_secret},
    },
    upstream::{HttpAnswer, LoginError},
};

const BODY_CHARS: usize = 400;
/// How much of what a server says goes into the message.
const WORDS_CHARS: usize = 160;
const SIGN_IN: &[&str] =
    &["login", "log in", "signin", "sign in", "sign-in", "sign_in", "/sso", "/authorize", "/saml"];
const BEHIND_A_SIGN_IN: &str = "a sign-in page stands before the server: join its network, or put the token that it accepts in \"headers\"";

pub(super) fn status(answer: &HttpAnswer, scene: &Scene) -> Failure {
    let body = String::from_utf8_lossy(&answer.body);
    let challenge = text(&answer.headers, header::WWW_AUTHENTICATE).unwrap_or_default();
    let message =
        format!("{} {} answered {}{}", answer.method, answer.url, answer.status.as_u16(), words(answer));
    let failure = |cause| scene.failure(cause, &message);
    let failure = match answer.status.as_u16() {
        401 => unauthorized(answer, &challenge, &message, scene),
        403 if challenge.contains("invalid_token") => unauthorized(answer, &challenge, &message, scene),
        403 if challenge.contains("insufficient_scope") => failure(Cause::Forbidden)
            .with_hint(
                "run `rollcall login SERVER` to be granted the missing scope, or use a key that has it",
            )
            .with_finding(Finding::LoginRequired),
        // These are nginx's words and statuses.
        400 | 495 | 496 if mentions(&body, &["required ssl certificate", "ssl certificate error"]) => {
            dial::wants_a_certificate(&title(&body).unwrap_or(message.clone()), scene)
        }
        400 | 404 | 405 | 410 if answer.is_singled_out => failure(Cause::HttpError)
            .with_hint("the server serves other requests; act on what it says of this one"),
        400 | 403 if blames_the_host(&body) => host_rejected(failure(Cause::HostRejected), answer, scene),
        421 => host_rejected(failure(Cause::HostRejected), answer, scene),
        403 => failure(Cause::Forbidden),
        400 | 497
            if answer.url.scheme() == "http"
                && mentions(&body, &["https port", "https server", "ssl-enabled"]) =>
        {
            dial::use_scheme(failure(Cause::WrongTransport), "https", &answer.url)
        }
        400 if mentions(&body, &["unsupported protocol version"]) => failure(Cause::VersionUnsupported),
        400 | 426 if mentions(&body, &["websocket"]) || answer.status == StatusCode::UPGRADE_REQUIRED => {
            failure(Cause::WrongTransport)
                .with_hint("this address is for WebSocket; use the server's Streamable HTTP or SSE endpoint")
                .with_finding(Finding::WrongUrl)
        }
        404 | 405 | 410 => failure(Cause::EndpointNotFound),
        407 => dial::proxy_wants_credentials(message.clone(), scene),
        413 => {
            failure(Cause::HttpError).with_hint("send less, or raise the server's limit on request bodies")
        }
        429 => match retry_after(&answer.headers).map(humantime::format_duration) {
            Some(wait) => failure(Cause::RateLimited).with_hint(format!("wait {wait}, as the server asks")),
            None => failure(Cause::RateLimited),
        },
        501 if scene.is_opening() => failure(Cause::NotMcp),
        502..=504 => failure(Cause::HttpError)
            .with_hint("the server, or the one behind its proxy, is down or overloaded; check its status")
            .with_finding(Finding::BackendUnreachable),
        _ => failure(Cause::HttpError),
    };
    failure.with_evidence(evidence(answer))
}

pub(super) fn session_lost(answer: &HttpAnswer, scene: &Scene) -> Failure {
    let message = format!(
        "the server answered {} to the session that it issued{}",
        answer.status.as_u16(),
        words(answer)
    );
    scene.failure(Cause::SessionLost, message).with_evidence(evidence(answer))
}

pub(super) fn not_mcp(answer: &HttpAnswer, scene: &Scene) -> Failure {
    let body = String::from_utf8_lossy(&answer.body);
    let kind = text(&answer.headers, header::CONTENT_TYPE).unwrap_or_default();
    let is_page = kind.contains("html") || mentions(&body, &["<html", "<!doctype html"]);
    let what = match title(&body) {
        Some(title) => format!("the HTML page \"{title}\""),
        None if is_page => "an HTML page".into(),
        None if body.is_empty() => "an empty body".into(),
        None => format!(
            "{} that is not MCP",
            kind.split(';').next().filter(|kind| !kind.is_empty()).unwrap_or("a body")
        ),
    };
    let failure = scene
        .failure(Cause::NotMcp, format!("{} {} answered with {what}", answer.method, answer.url))
        .with_evidence(evidence(answer));
    let is_sign_in = mentions(&what, SIGN_IN) || is_page && body.contains("type=\"password\"");
    if is_sign_in { failure.with_hint(BEHIND_A_SIGN_IN) } else { failure }
}

pub(super) fn redirect(answer: &HttpAnswer, scene: &Scene) -> Failure {
    let status = answer.status.as_u16();
    let failure = |message: String| scene.failure(Cause::RedirectRefused, message);
    let target = text(&answer.headers, header::LOCATION).and_then(|location| answer.url.join(&location).ok());
    let Some(target) = target else {
        return failure(format!("{} answered {status} with no usable Location", answer.url))
            .with_evidence(evidence(answer));
    };
    let moved = |why: &str| {
        let failure = failure(format!("{} redirects {why} ({status})", answer.url));
        dial::use_url(failure, &answer.url, &target)
            .with_hint(format!("if you trust that address, use it as \"url\": {target}"))
    };
    let failure = match (target.origin() == answer.url.origin(), status) {
        (true, 307 | 308) => failure(format!("{} redirects in a circle ({status})", answer.url))
            .with_hint("correct the server's redirects, or the proxy's before it"),
        _ if mentions(&target[..url::Position::AfterPath], SIGN_IN) => {
            failure(format!("{} redirects to a sign-in ({status})", answer.url)).with_hint(BEHIND_A_SIGN_IN)
        }
        (true, _) => moved("in a way that drops the request's body"),
        (false, _) => moved("to another origin"),
    };
    failure
        .with_evidence(Evidence { location: Some(excerpt(target.as_str(), BODY_CHARS)), ..evidence(answer) })
}

pub(super) fn login(error: &LoginError, scene: &Scene) -> Failure {
    let failure = |cause| scene.failure(cause, excerpt(&error.to_string(), BODY_CHARS));
    let LoginError::Unavailable { status, .. } = error else {
        let (finding, hint) = match scene.remote().map(|remote| &remote.oauth) {
            Some(oauth) if oauth.client_credentials => {
                (Finding::CredentialRejected, "check the client's id and secret in \"oauth\"")
            }
            Some(oauth) if oauth.exchange.is_some() => (
                Finding::CredentialRejected,
                "call with a token from the issuer, which must let the client in \"oauth\" exchange it",
            ),
            _ => (Finding::LoginRequired, "run `rollcall login SERVER` again"),
        };
        return failure(Cause::AuthRejected).with_finding(finding).with_hint(hint);
    };
    let cause = match *status {
        Some(StatusCode::TOO_MANY_REQUESTS) => Cause::RateLimited,
        Some(_) => Cause::HttpError,
        None => Cause::ConnectionRefused,
    };
    failure(cause)
        .with_finding(Finding::BackendUnreachable)
        .with_hint(
            "the authorization server is down or out of reach; the credentials are kept, and tried again",
        )
        .with_evidence(Evidence {
            status: status.map(|status| status.as_u16().into()),
            ..Evidence::default()
        })
}

/// `Retry-After`, which is a number of seconds or a date.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = value.parse::<u32>().map(u64::from).ok().or_else(|| {
        let date = jiff::fmt::rfc2822::parse(value).ok()?.timestamp();
        Some((date.as_second() - jiff::Timestamp::now().as_second()).try_into().unwrap_or(0))
    });
    seconds.map(Duration::from_secs)
}

fn unauthorized(answer: &HttpAnswer, challenge: &str, message: &str, scene: &Scene) -> Failure {
    let rejected = |finding, hint: &str| {
        let why = "the server did not accept the credentials that were sent";
        scene.failure(Cause::AuthRejected, message).with_finding(finding).with_why(why).with_hint(hint)
    };
    let required = |finding, hint: &str| {
        scene.failure(Cause::AuthRequired, message).with_finding(finding).with_hint(hint)
    };
    let field = || Field::Header("Authorization".into());
    let add_scheme = || Edit::Replace(field(), String::new(), "Bearer ".into());
    let ask_for_a_token = || [Edit::Ask { field: field(), secret: true }, add_scheme()];
    let configured = scene.remote().and_then(|remote| text(&remote.headers, header::AUTHORIZATION));
    match configured.as_deref().map(str::trim) {
        Some("" | "Bearer") => rejected(
            Finding::CredentialMissing,
            "the Authorization header has no token; set the variable that fills it",
        )
        .with_remedy(ask_for_a_token()),
        Some(value) if value.starts_with("Bearer Bearer ") => rejected(
            Finding::CredentialRejected,
            "the Authorization header says \"Bearer\" twice; remove one",
        )
        .with_remedy([Edit::Replace(field(), "Bearer ".into(), String::new())]),
        Some(value) if !value.contains(' ') => rejected(
            Finding::CredentialRejected,
            "write \"Bearer \" before the token in the Authorization header, or replace the token",
        )
        .with_remedy([add_scheme()]),
        Some(value) if value.starts_with("Bearer ") => rejected(
            Finding::CredentialRejected,
            "replace the token in the Authorization header, or remove that and run `rollcall login SERVER`",
        )
        .with_remedy(ask_for_a_token()),
        Some(_) => rejected(
            Finding::CredentialRejected,
            "correct the user and password, or the Authorization header",
        ),
        None if answer.authorization.is_some() => {
            rejected(Finding::LoginRequired, "run `rollcall login SERVER` again")
        }
        None if let Some(key) = scene.remote().and_then(place_of_key) => {
            let or_log_in = if offers_login(challenge) { ", or run `rollcall login SERVER`" } else { "" };
            rejected(Finding::CredentialRejected, &format!("replace the key in {key}{or_log_in}"))
        }
        None if offers_login(challenge) => required(Finding::LoginRequired, "run `rollcall login SERVER`"),
        None if mentions(challenge, &["basic "]) => required(
            Finding::CredentialMissing,
            "put a user and password in \"url\", or an Authorization header in \"headers\"",
        ),
        None => scene.failure(Cause::AuthRequired, message).with_finding(Finding::CredentialMissing),
    }
}

fn offers_login(challenge: &str) -> bool {
    challenge.contains("resource_metadata")
}

/// The header or the parameter of the URL that holds a key.
fn place_of_key(remote: &Remote) -> Option<String> {
    let mut headers =
        remote.headers.iter().map(|(name, value)| (name, String::from_utf8_lossy(value.as_bytes())));
    if let Some((name, _)) = headers.find(|(name, value)| looks_secret(name.as_str(), value)) {
        return Some(format!("the {name} header"));
    }
    let (name, _) = remote.url.query_pairs().find(|(name, value)| looks_secret(name, value))?;
    Some(format!("the {name} parameter of \"url\""))
}

/// What the server gives as its reason, after a colon: an error's text, or a body that is plain text.
fn words(answer: &HttpAnswer) -> String {
    let body = String::from_utf8_lossy(&answer.body);
    let words = match serde_json::from_str::<Value>(&body) {
        Ok(json) => ["/error/message", "/error_description", "/message", "/detail", "/error", "/title"]
            .iter()
            .find_map(|place| Some(json.pointer(place)?.as_str()?.to_owned())),
        Err(_) if body.trim_start().starts_with(['<', '{']) => None,
        Err(_) => Some(body.into_owned()),
    };
    let words = excerpt(&words.unwrap_or_default(), WORDS_CHARS);
    if words.is_empty() { words } else { format!(": {words}") }
}

/// Guards against DNS rebinding answer 400 or 403, and only their words set them apart.
fn blames_the_host(body: &str) -> bool {
    let words = body.split(|c: char| !c.is_ascii_alphabetic());
    let names_it = words.take(200).any(|word| {
        ["host", "hostname", "origin", "disallowedhost"].iter().any(|name| word.eq_ignore_ascii_case(name))
    });
    names_it
        && mentions(
            body,
            &["invalid", "allowed", "untrusted", "not permitted", "rebinding", "rejected", "unrecognized"],
        )
}

fn host_rejected(failure: Failure, answer: &HttpAnswer, scene: &Scene) -> Failure {
    let is_configured =
        |name: &HeaderName| scene.remote().is_some_and(|remote| remote.headers.contains_key(name));
    if let Some(name) = [header::HOST, header::ORIGIN].into_iter().find(is_configured) {
        return failure
            .with_hint(format!("remove the {name} header from \"headers\", or have the server allow it"));
    }
    let host = &answer.url[url::Position::BeforeHost..url::Position::AfterPort];
    failure.with_hint(format!(
        "add {host} to the server's allowed hosts, or use the name that it expects in \"url\""
    ))
}

fn evidence(answer: &HttpAnswer) -> Evidence {
    let body = String::from_utf8_lossy(&answer.body);
    let header = |name| text(&answer.headers, name).map(|value| excerpt(&value, BODY_CHARS));
    Evidence {
        url: Some(answer.url.to_string()),
        status: Some(answer.status.as_u16().into()),
        challenge: header(header::WWW_AUTHENTICATE),
        content_type: header(header::CONTENT_TYPE),
        body: Some(excerpt(&readable(&clean(&body)), BODY_CHARS)).filter(|body| !body.is_empty()),
        retry_after_ms: retry_after(&answer.headers)
            .map(|wait| wait.as_millis().try_into().unwrap_or(u32::MAX)),
        ..Evidence::default()
    }
}

/// A page's words without its markup, which would fill the excerpt. Any other body as it is.
fn readable(body: &str) -> String {
    if !body.trim_start().starts_with('<') {
        return body.to_owned();
    }
    let elements = body.split('<').filter_map(|element| element.split_once('>'));
    let is_code =
        |tag: &str| ["script", "style"].iter().any(|code| tag.to_ascii_lowercase().starts_with(code));
    let words: Vec<_> = elements.filter(|(tag, _)| !is_code(tag)).map(|(_, text)| text).collect();
    if words.iter().all(|text| text.trim().is_empty()) { body.to_owned() } else { words.join(" ") }
}

fn title(page: &str) -> Option<String> {
    let start = page.to_ascii_lowercase().find("<title>")? + "<title>".len();
    Some(excerpt(page[start..].split("</").next()?, 80))
}

/// All values of a header, as one.
fn text(headers: &HeaderMap, name: HeaderName) -> Option<String> {
    let values: Vec<_> =
        headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
    (!values.is_empty()).then(|| values.join(", "))
}
