//! A connection that did not come about, or ended too early.

use std::io::{self, ErrorKind};

use jiff::Timestamp;
use rustls::{AlertDescription, CertificateError, Error};
use url::{Position, Url};

use super::{Scene, mentions};
use crate::{
    os::system,
    report::{Cause, Edit, Evidence, Failure, Field, Finding},
    upstream::dial::{Certificate, DialError, Obstacle, is_loopback},
};

const CHECK_PROXY: &str = "check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY, or list this host in NO_PROXY";
const TRUST_IT: &str = "as \"ca\" in the entry's \"tls\", or in NODE_EXTRA_CA_CERTS or SSL_CERT_FILE";

pub(super) fn from_error(error: &DialError, scene: &Scene) -> Failure {
    let DialError { peer, proxy, obstacle } = error;
    let is_at_proxy = proxy.as_ref().is_some_and(|proxy| proxy.ends_with(&format!("//{peer}")));
    let peer = if is_at_proxy { &format!("the proxy {peer}") } else { peer };
    let with_error = |failure: Failure, error: &io::Error| {
        let failure = if is_at_proxy {
            failure.with_hint(CHECK_PROXY).with_finding(Finding::NetworkUnreachable)
        } else {
            failure
        };
        failure.with_evidence(Evidence { os_error: Some(error.to_string()), ..Evidence::default() })
    };
    match obstacle {
        Obstacle::Dns(error) => with_error(unresolved(error, peer, scene), error),
        Obstacle::NotAllowed => scene.failure(Cause::DnsFailed, error.to_string()),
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
        Obstacle::Socks(error) => no_socks_tunnel(error, peer, scene),
        Obstacle::Roots(why) => {
            scene.failure(Cause::TlsUntrusted, why).with_finding(Finding::CertificateUntrusted)
        }
        Obstacle::EntryFile(why) => scene
            .failure(Cause::ConfigInvalid, why)
            .with_hint("name a readable PEM file in the entry's \"tls\""),
        Obstacle::Tls(error) => no_tls(error, peer, scene),
        Obstacle::Certificate { reason, certificate } => refused(reason, certificate.as_deref(), peer, scene),
    }
}

pub(super) fn closed(how: &str, scene: &Scene) -> Failure {
    // In TLS 1.3 the alerts about a client's certificate come only once the handshake seems complete.
    let alerts =
        ["certificaterequired", "badcertificate", "unknownca", "certificateunknown", "certificateexpired"];
    if mentions(how, &["alert: "]) && mentions(how, &alerts) {
        return wants_a_certificate(how, scene);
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
        .with_hint("put the proxy's user and password in its URL in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY")
}

/// `failure`, with the advice to reach the same port under another scheme.
pub(super) fn use_scheme(failure: Failure, scheme: &str, url: &Url) -> Failure {
    let other = with_scheme(scheme, url);
    use_url(failure.with_hint(format!("use {other}")), url, &other)
}

/// `failure`, with the edits that turn `url` into `right`. They leave the query, and its variables, alone.
pub(super) fn use_url(failure: Failure, url: &Url, right: &Url) -> Failure {
    let failure = failure.with_finding(Finding::WrongUrl);
    // An edit must not send credentials to another host, or over a network in the clear.
    if right.host() != url.host() || right.scheme() == "http" && url.scheme() == "https" && !is_loopback(url)
    {
        return failure;
    }
    let replace = |from: &str, to: &str| [Edit::Replace(Field::Url, from.into(), to.into())];
    let (whole, right_whole) = (&url[..Position::AfterPath], &right[..Position::AfterPath]);
    let failure = failure.with_remedy(replace(whole, right_whole));
    // The entry may leave out the path's slash or name the usual port, or have a variable for the host.
    match url.path() {
        _ if right.scheme() != url.scheme() => failure.with_remedy(replace(url.scheme(), right.scheme())),
        "/" => failure.with_remedy(replace(&url[..Position::BeforePath], right_whole)),
        path => failure.with_remedy(replace(path, right.path())),
    }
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
        Some(remote) => use_scheme(failure, "http", &remote.url),
        None => failure,
    }
}

fn unresolved(error: &io::Error, peer: &str, scene: &Scene) -> Failure {
    let host = peer.rsplit_once(':').map_or(peer, |(host, _)| host);
    let failure = scene.failure(Cause::DnsFailed, format!("{host} could not be resolved"));
    if mentions(&error.to_string(), &["temporary", "try again"]) {
        return failure
            .with_finding(Finding::NetworkUnreachable)
            .with_hint("no name server answers: check that the network or VPN is up, or set HTTPS_PROXY");
    }
    failure.with_hint(format!(
        "check the spelling of {host} in \"url\", and join the VPN if the name is an internal one"
    ))
}

fn no_socks_tunnel(error: &tokio_socks::Error, peer: &str, scene: &Scene) -> Failure {
    use tokio_socks::Error::{AuthorizationRequired, NoAcceptableAuthMethods, PasswordAuthFailure};
    let message = format!("the proxy refused to connect to {peer}: {error}");
    match error {
        AuthorizationRequired | NoAcceptableAuthMethods | PasswordAuthFailure(_) => {
            proxy_wants_credentials(message, scene)
        }
        _ => scene.failure(Cause::ConnectionRefused, message).with_hint(CHECK_PROXY),
    }
}

fn not_accepted(error: &io::Error, peer: &str, scene: &Scene) -> Failure {
    let unreachable = |cause| scene.failure(cause, format!("{peer} could not be reached: {error}"));
    match error.kind() {
        _ if system::is_exhaustion(error) => unreachable(Cause::LimitReached)
            .with_hint(system::RAISE_LIMITS)
            .with_finding(Finding::ResourceExhausted),
        ErrorKind::ConnectionRefused => {
            let failure = scene.failure(Cause::ConnectionRefused, format!("{peer} refused the connection"));
            if scene.remote().is_some_and(|remote| is_loopback(&remote.url)) {
                failure.with_hint(format!(
                    "nothing listens on {peer}: start the server, or correct the port in \"url\""
                ))
            } else {
                failure
            }
        }
        kind => {
            unreachable(if kind == ErrorKind::TimedOut { Cause::Timeout } else { Cause::ConnectionRefused })
                .with_hint("check the host, and that the network or VPN is up")
                .with_finding(Finding::NetworkUnreachable)
        }
    }
}

fn no_tls(error: &Error, peer: &str, scene: &Scene) -> Failure {
    match error {
        Error::InvalidMessage(_) => speaks_plain_text(peer, scene),
        Error::AlertReceived(
            AlertDescription::CertificateRequired
            | AlertDescription::BadCertificate
            | AlertDescription::UnknownCA
            | AlertDescription::CertificateUnknown
            | AlertDescription::CertificateExpired,
        ) => wants_a_certificate(&error.to_string(), scene),
        Error::AlertReceived(AlertDescription::NoApplicationProtocol) => {
            scene.failure(Cause::NotMcp, format!("{peer} speaks neither HTTP/1.1 nor HTTP/2"))
        }
        Error::AlertReceived(AlertDescription::UnrecognisedName) => {
            scene.failure(Cause::TlsNameMismatch, format!("{peer} has no certificate for that name"))
        }
        Error::InvalidCertificate(_) => refused(error, None, peer, scene),
        _ => scene.failure(Cause::TlsNotSpoken, format!("no TLS could be agreed with {peer}: {error}")).with_hint(
            "check that the server offers TLS 1.2 or later for this name; a client certificate goes in the entry's \"tls\"",
        ),
    }
}

/// The failure of a server that turns the client's certificate, or the lack of one, away in these words.
pub(super) fn wants_a_certificate(words: &str, scene: &Scene) -> Failure {
    match scene.remote().and_then(|remote| remote.tls.certificate.as_ref()) {
        Some(path) => scene
            .failure(Cause::AuthRejected, format!("the server refused the client certificate: {words}"))
            .with_hint(format!(
                "replace {} with a current certificate that the server trusts",
                path.display()
            ))
            .with_finding(Finding::CredentialRejected),
        None => scene
            .failure(Cause::AuthRequired, "the server wants a client certificate")
            .with_hint("name the PEM files as \"certificate\" and \"key\" in the entry's \"tls\"")
            .with_finding(Finding::CredentialMissing),
    }
}

fn refused(reason: &Error, certificate: Option<&Certificate>, peer: &str, scene: &Scene) -> Failure {
    let Some(Certificate { names, subject, issuer, not_before, not_after }) = certificate else {
        return scene
            .failure(Cause::TlsUntrusted, format!("the certificate of {peer} is untrusted: {reason}"))
            .with_finding(Finding::CertificateUntrusted);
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
            .with_hint(format!("if you trust it, name a PEM file with this certificate {TRUST_IT}")),
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            failure(Cause::TlsUntrusted, &format!("has an untrusted issuer, {issuer}"))
                .with_hint(format!("name a PEM file with that authority's certificate {TRUST_IT}"))
        }
        _ => failure(Cause::TlsUntrusted, &format!("is untrusted: {reason}")),
    };
    let finding = (failure.cause == Cause::TlsUntrusted).then_some(Finding::CertificateUntrusted);
    Failure { finding, ..failure }.with_evidence(Evidence {
        certificate_names: names.iter().take(20).cloned().collect(),
        certificate_issuer: Some(issuer.clone()),
        not_before: Some(not_before.to_string()),
        not_after: Some(not_after.to_string()),
        ..Evidence::default()
    })
}
