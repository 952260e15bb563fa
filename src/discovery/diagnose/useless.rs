//! A server that opens, and is of no use: it offers nothing, has no real key, or refuses every call.

use super::{Scene, complete, mentions, setup::Launched};
use crate::report::{Cause, Failure, Finding, redact::excerpt};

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

fn with_settings(scene: &Scene, failure: &Failure) -> Option<Failure> {
    Launched { config: scene.config, launch: scene.launch()?, output: &scene.output.of_process() }
        .judge_settings(failure)
}
