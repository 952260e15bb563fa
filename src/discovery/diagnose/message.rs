//! A message that was an error, broke the protocol, or passed a limit.

use strum::VariantArray;

use super::{Scene, mentions};
use crate::{
    report::{Cause, Evidence, Failure, redact::excerpt},
    wire::{
        Revision,
        error::{METHOD_NOT_FOUND, UNSUPPORTED_VERSION},
    },
};

const EXCERPT_CHARS: usize = 400;

pub(super) fn rpc(method: &str, code: i64, text: &str, data: Option<&str>, scene: &Scene) -> Failure {
    let is_about_versions = code == UNSUPPORTED_VERSION
        || scene.is_opening() && mentions(text, &["protocol version", "protocolversion"]);
    let cause = if is_about_versions { Cause::VersionUnsupported } else { Cause::RpcError };
    let failure = scene
        .failure(cause, format!("error {code} \"{}\"", excerpt(text, EXCERPT_CHARS)))
        .with_evidence(Evidence {
            rpc_code: code.try_into().ok(),
            body: data.map(|data| excerpt(data, EXCERPT_CHARS)),
            ..Evidence::default()
        });
    match (cause, code) {
        (Cause::RpcError, METHOD_NOT_FOUND) if scene.is_opening() => failure.with_hint(format!(
            "it speaks JSON-RPC and does not know {method}; check that it is an MCP server"
        )),
        (Cause::RpcError, METHOD_NOT_FOUND) => {
            failure.with_hint(format!("the server declares a capability and lacks its {method}; update it"))
        }
        _ => failure,
    }
}

pub(super) fn invalid(reason: &str, start: &str, scene: &Scene) -> Failure {
    let body = Some(excerpt(start, EXCERPT_CHARS)).filter(|start| !start.is_empty());
    scene
        .failure(Cause::InvalidResponse, excerpt(reason, EXCERPT_CHARS))
        .with_evidence(Evidence { body, ..Evidence::default() })
}

pub(super) fn version(offered: &[String], scene: &Scene) -> Failure {
    let offered = match offered {
        [] => "no protocol revision".to_owned(),
        _ => format!("only revision {}", excerpt(&offered.join(", "), EXCERPT_CHARS)),
    };
    let hint = match scene.config.options.protocol {
        Some(pinned) => format!("remove \"protocol\": \"{pinned}\" from the entry"),
        None => format!(
            "update the server or rollcall, which speaks {} to {}",
            Revision::VARIANTS[0],
            Revision::LATEST
        ),
    };
    scene.failure(Cause::VersionUnsupported, format!("the server offers {offered}")).with_hint(hint)
}

pub(super) fn too_large(limit: usize, scene: &Scene) -> Failure {
    let limit = format!("{limit} bytes");
    scene
        .failure(
            Cause::MessageTooLarge,
            format!("a message was longer than {limit}, which is limits.messageBytes"),
        )
        .with_evidence(Evidence { limit: Some(limit), ..Evidence::default() })
}

pub(super) fn cursor_repeats(cursor: &str, scene: &Scene) -> Failure {
    scene.failure(Cause::PaginationLoop, format!("the cursor \"{}\" came a second time", excerpt(cursor, 80)))
}

pub(super) fn limit(setting: &str, limit: usize, scene: &Scene) -> Failure {
    // A list with ever new cursors is as endless as one that repeats them.
    let (cause, what) = if setting.ends_with("listPages") {
        (Cause::PaginationLoop, "each page gave a new cursor until ")
    } else {
        (Cause::LimitReached, "")
    };
    scene
        .failure(cause, format!("{what}{setting} ({limit}) was reached"))
        .with_hint(format!("if that much is to be expected, raise {setting} in the \"rollcall\" object"))
        .with_evidence(Evidence { limit: Some(limit.to_string()), ..Evidence::default() })
}
