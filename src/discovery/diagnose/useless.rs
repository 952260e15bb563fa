//! A server that opens, and is of no use: it offers nothing, has no real key, or refuses every call.

use super::{Scene, complete, mentions, setup::Launched};
use crate::report::{
    Cause, Edit, Failure, Field, Finding,
    redact::{clean, excerpt, is_placeholder},
};

/// How servers pass on that their backend refuses their login, or say that they have none.
const REFUSALS: &[&str] = &[
    "unauthorized",
    "unauthorised",
    "unauthenticated",
    "not authenticated",
    "not logged in",
    "authentication failed",
    "authentication required",
    "authentication error",
    "requires authentication",
    "bad credentials",
    "invalid credentials",
    "invalid api key",
    "incorrect api key",
    "api key is invalid",
    "api key not valid",
    "api key is required",
    "missing api key",
    "invalid token",
    "invalid access token",
    "token is invalid",
    "token expired",
    "token has expired",
    "invalid_auth",
    "invalid_grant",
    "invalid_token",
    "not_authed",
    "status 401",
    "status code 401",
    "http 401",
    "error: 401",
    "(401)",
];
const REFUSAL_CHARS: usize = 200;

/// Why a server that has opened is of no use, if that shows. It does no I/O.
pub fn doubt(scene: &Scene, offers_nothing: bool) -> Option<Failure> {
    let failure = if offers_nothing {
        let failure = scene.failure(Cause::NothingOffered, "the server offers no tools");
        with_settings(scene, &failure).unwrap_or(failure)
    } else {
        with_settings(
            scene,
            &scene.failure(Cause::ConfigInvalid, "the server opens, but its calls may fail"),
        )?
    };
    Some(complete(failure, scene))
}

/// The failure of a server that answers a call with the error `text`, if that refuses its login.
pub fn refusal(text: &str, scene: &Scene) -> Option<Failure> {
    if !mentions(&text[..text.floor_char_boundary(10 * REFUSAL_CHARS)], REFUSALS) {
        return None;
    }
    let message = format!("its calls are refused: {}", excerpt(text, REFUSAL_CHARS));
    let failure = scene.failure(Cause::AuthRejected, message).with_finding(Finding::CredentialRejected);
    Some(complete(with_settings(scene, &failure).unwrap_or(failure), scene))
}

/// `failure` with its reason, if one of a remote server's headers is still the documentation's example.
pub(super) fn with_placeholder(scene: &Scene, failure: &Failure) -> Option<Failure> {
    let mut headers = scene.remote()?.headers.iter();
    let (name, value) = headers
        .find_map(|(name, value)| Some((name, value.to_str().ok().filter(|value| is_placeholder(value))?)))?;
    let mut written = scene.config.written.headers.iter();
    let name = written.find(|written| written.eq_ignore_ascii_case(name.as_str()))?;
    let message = clean(&format!("{}: {name} is still the placeholder {value}", failure.message));
    let failure = Failure { message, why: None, remedies: Vec::new(), ..failure.clone() }
        .with_finding(Finding::Placeholder);
    let ask = Edit::Ask { field: Field::Header(name.clone()), secret: true };
    Some(
        failure
            .with_hint(format!("replace the placeholder in the header {name} with your own real value"))
            .with_remedy([ask]),
    )
}

fn with_settings(scene: &Scene, failure: &Failure) -> Option<Failure> {
    let Some(launch) = scene.launch() else { return with_placeholder(scene, failure) };
    Launched { config: scene.config, launch, output: &scene.output.of_process() }.judge_settings(failure)
}
