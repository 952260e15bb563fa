//! A connection that did not come about, or ended too early.

use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rustls::{AlertDescription, CertificateError, Error};
use url::Url;

use super::{Scene, mentions};
use crate::{
    os::system,
    report::{Cause, Evidence, Failure},
    upstream::dial::{Certificate, DialError, Obstacle, is_loopback},
};

const CHECK_PROXY: &str = "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list this host in NO_PROXY";

pub(super) fn from_error(error: &DialError, scene: &Scene) -> Failure {
    let DialError { peer, proxy, obstacle } = error;
    let is_at_proxy = proxy.as_ref().is_some_and(|proxy| proxy.ends_with(&format!("//{peer}")));
    let peer = if is_at_proxy { &format!("the proxy {peer}") } else { peer };
    let with_error = |failure: Failure, error: &io::Error| {
        let failure = if is_at_proxy { failure.with_hint(CHECK_PROXY) } else { failure };
        failure.with_evidence(Evidence { os_error: Some(error.to_string()), ..Evidence::default() })
    };
    match obstacle {
        Obstacle::Dns(error) => {
            let host = peer.rsplit_once(':').map_or(peer.as_str(), |(host, _)| host);
            with_error(scene.failure(Cause::DnsFailed, format!("{host} could not be resolved")), error)
        }
        Obstacle::Connect { error, .. } => with_error(not_accepted(error, peer, scene), error),
        Obstacle::Broken(error) => {
            let message = format!("{peer} closed the connection before TLS was set up");
            with_error(scene.failure(Cause::ConnectionClosed, message), error)
        }
        Obstacle::ProxyScheme => {
            scene.failure(Cause::ConfigInvalid, obstacle.to_string()).with_hint(CHECK_PROXY)
        }
        Obstacle::Tunnel { status, line } => {
            let message = format!("the proxy refused to connect to {peer}: \"{line}\"");
            let failure = match status {
                Some(407) => proxy_wants_credentials(message, scene),
                _ => scene.failure(Cause::ConnectionRefused, message).with_hint(CHECK_PROXY),
            };
            failure.with_evidence(Evidence { status: status.map(u32::from), ..Evidence::default() })
        }
        Obstacle::Roots(why) => scene.failure(Cause::TlsUntrusted, why),
        Obstacle::Tls(error) => no_tls(error, peer, scene),
        Obstacle::Certificate { reason, certificate } => refused(reason, certificate.as_deref(), peer, scene),
    }
}

pub(super) fn closed(how: &str, scene: &Scene) -> Failure {
    // In TLS 1.3 this alert comes only once the handshake seems complete.
    if mentions(how, &["alert: certificaterequired"]) {
        return wants_a_certificate(scene);
    }
    match scene.remote() {
        Some(_) if mentions(how, &["closed"]) => scene.failure(Cause::ConnectionClosed, how),
        Some(_) => scene.failure(Cause::ConnectionClosed, format!("the connection was closed: {how}")),
        None => scene
            .failure(Cause::ConnectionClosed, how)
            .with_hint("make the server keep its stdout open, and stay in the foreground"),
    }
}

pub(super) fn proxy_wants_credentials(message: String, scene: &Scene) -> Failure {
    scene
        .failure(Cause::AuthRequired, message)
        .with_hint("put the proxy's user and password in its URL in HTTPS_PROXY or HTTP_PROXY")
}

/// The hint to reach the same port under another scheme.
pub(super) fn use_scheme(scheme: &str, url: &Url) -> String {
    format!("use {}", with_scheme(scheme, url))
}

/// `url` under `scheme`, on the port that it has now.
pub(super) fn with_scheme(scheme: &str, url: &Url) -> Url {
    let mut other = url.clone();
    // Neither can fail between `http` and `https`.
    other.set_scheme(scheme).ok();
    other.set_port(url.port_or_known_default()).ok();
    other
}

pub(super) fn speaks_plain_text(peer: &str, scene: &Scene) -> Failure {
    let failure = scene.failure(Cause::TlsNotSpoken, format!("{peer} speaks plain text, not TLS"));
    match scene.remote() {
        Some(remote) => failure.with_hint(use_scheme("http", &remote.url)),
        None => failure,
    }
}

fn not_accepted(error: &io::Error, peer: &str, scene: &Scene) -> Failure {
    let unreachable = |cause| scene.failure(cause, format!("{peer} could not be reached: {error}"));
    match error.kind() {
        _ if system::is_exhaustion(error) => unreachable(Cause::LimitReached).with_hint(system::RAISE_LIMITS),
        ErrorKind::ConnectionRefused => {
            let failure = scene.failure(Cause::ConnectionRefused, format!("{peer} refused the connection"));
            if scene.remote().is_some_and(|remote| is_loopback(&remote.url)) {
                failure.with_hint("nothing listens on that port: start the server, or correct \"url\"")
            } else {
                failure
            }
        }
        kind => {
            unreachable(if kind == ErrorKind::TimedOut { Cause::Timeout } else { Cause::ConnectionRefused })
                .with_hint("check the host, and that the network or VPN is up")
        }
    }
}

fn no_tls(error: &Error, peer: &str, scene: &Scene) -> Failure {
    match error {
        Error::InvalidMessage(_) => speaks_plain_text(peer, scene),
        Error::AlertReceived(AlertDescription::CertificateRequired) => wants_a_certificate(scene),
        Error::AlertReceived(AlertDescription::UnrecognisedName) => {
            scene.failure(Cause::TlsNameMismatch, format!("{peer} has no certificate for that name"))
        }
        Error::InvalidCertificate(_) => refused(error, None, peer, scene),
        _ => scene.failure(Cause::TlsNotSpoken, format!("no TLS could be agreed with {peer}: {error}")).with_hint(
            "check that the server offers TLS 1.2 or later for this name, and wants no client certificate",
        ),
    }
}

fn wants_a_certificate(scene: &Scene) -> Failure {
    scene
        .failure(Cause::AuthRequired, "the server wants a client certificate")
        .with_hint("reach it through a local proxy that presents the certificate")
}

fn refused(reason: &Error, certificate: Option<&Certificate>, peer: &str, scene: &Scene) -> Failure {
    let Some(Certificate { names, subject, issuer, not_before, not_after }) = certificate else {
        return scene
            .failure(Cause::TlsUntrusted, format!("the certificate of {peer} is untrusted: {reason}"));
    };
    let failure = |cause, what: &str| scene.failure(cause, format!("the certificate of {peer} {what}"));
    let failure = match reason {
        _ if *not_after < Timestamp::now() => {
            failure(Cause::TlsExpired, &format!("expired on {}", not_after.strftime("%F")))
        }
        _ if Timestamp::now() < *not_before => {
            failure(Cause::TlsExpired, &format!("is not valid before {}", not_before.strftime("%F")))
                .with_hint("check this machine's clock, and the issuer's")
        }
        Error::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            failure(Cause::TlsExpired, "depends on an issuer's certificate that has expired")
        }
        Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => match &names[..] {
            [] => failure(Cause::TlsNameMismatch, &format!("has no alternative names, only {subject}")),
            [name] => failure(Cause::TlsNameMismatch, &format!("is for {name}")),
            [name, more @ ..] => {
                failure(Cause::TlsNameMismatch, &format!("is for {name} and {} more", more.len()))
            }
        },
        _ if subject == issuer => failure(Cause::TlsUntrusted, "is self-signed")
            .with_hint("if you trust it, set SSL_CERT_FILE to a PEM file with this certificate"),
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            failure(Cause::TlsUntrusted, &format!("has an untrusted issuer, {issuer}"))
        }
        _ => failure(Cause::TlsUntrusted, &format!("is untrusted: {reason}")),
    };
    failure.with_evidence(Evidence {
        certificate_names: names.iter().take(20).cloned().collect(),
        certificate_issuer: Some(issuer.clone()),
        not_before: Some(not_before.to_string()),
        not_after: Some(not_after.to_string()),
        ..Evidence::default()
    })
}
