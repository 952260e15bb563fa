//! Checks a server's certificate, and keeps a refused one as evidence.

use std::{io, net::IpAddr, sync::Arc};

use jiff::Timestamp;
use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::extensions::GeneralName;

use super::{Certificate, Obstacle};

/// What the error of a TLS handshake says.
pub(super) fn obstacle(error: io::Error) -> Obstacle {
    match error.downcast::<Error>() {
        Err(error) => Obstacle::Broken(error),
        Ok(error) => match &error {
            Error::InvalidCertificate(CertificateError::Other(OtherError(other)))
                if let Some(RefusedCertificate { reason, certificate }) = other.downcast_ref() =>
            {
                Obstacle::Certificate { reason: reason.clone(), certificate: certificate.clone() }
            }
            _ => Obstacle::Tls(error),
        },
    }
}

/// Carries the certificate out of the handshake, inside its error.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct RefusedCertificate {
    reason: Error,
    certificate: Option<Box<Certificate>>,
}

#[derive(Debug)]
pub(super) struct Verifier {
    pub chains: rustls_platform_verifier::Verifier,
    /// The certificates in the files that the user has named.
    pub named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let mut reason = match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            Ok(verified) => return Ok(verified),
            Err(reason) => reason,
        };
        let certificate = read(presented).map(Box::new);
        // `openssl req -x509` marks its certificates as authorities, which may not end a chain. One
        // that the user has named needs no chain: only its dates and its name must hold.
        let is_current = |it: &Certificate| (it.not_before..=it.not_after).contains(&Timestamp::now());
        if self.named.contains(presented) && certificate.as_deref().is_some_and(is_current) {
            match ParsedCertificate::try_from(presented).and_then(|parsed| verify_server_name(&parsed, name))
            {
                Ok(()) => return Ok(ServerCertVerified::assertion()),
                Err(mismatch) => reason = mismatch,
            }
        }
        Err(CertificateError::Other(OtherError(Arc::new(RefusedCertificate { reason, certificate }))).into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

fn read(der: &[u8]) -> Option<Certificate> {
    let (_, certificate) = x509_parser::parse_x509_certificate(der).ok()?;
    let alternatives = certificate.subject_alternative_name().ok().flatten();
    let names =
        alternatives.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => <[u8; 4]>::try_from(*bytes)
                .map(IpAddr::from)
                .or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from))
                .ok()
                .map(|address| address.to_string()),
            _ => None,
        });
    Some(Certificate {
        names: names.collect(),
        subject: certificate.subject().to_string(),
        issuer: certificate.issuer().to_string(),
        not_before: Timestamp::from_second(certificate.validity().not_before.timestamp()).ok()?,
        // "Never" is written as the last second of 9999, which is just past the range.
        not_after: Timestamp::from_second(certificate.validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX),
    })
}
