//! TLS with the system's roots and `SSL_CERT_FILE`, keeping a refused certificate as evidence.

use std::{env, io, net::IpAddr, path::Path, sync::Arc};

use jiff::Timestamp;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, OtherError, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};
use tokio_rustls::TlsConnector;
use url::Url;
use x509_parser::extensions::GeneralName;

use super::{Certificate, Obstacle, Stream};

/// Where systems keep their roots in one file.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

pub(super) struct Tls(TlsConnector);

impl Tls {
    pub async fn load() -> Result<Self, Obstacle> {
        let loaded = tokio::task::spawn_blocking(Self::from_environment).await;
        loaded.unwrap_or_else(|error| Err(error.to_string())).map_err(Obstacle::Roots)
    }

    fn from_environment() -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        let mut named = Vec::new();
        // With the variable set, this reads the file in place of the system's roots.
        roots.add_parsable_certificates(load_native_certs().certs);
        if let Some(file) = env::var_os("SSL_CERT_FILE") {
            let loaded = load_certs_from_paths(Some(Path::new(&file)), None);
            if loaded.certs.is_empty() && !file.is_empty() {
                let why =
                    loaded.errors.first().map_or("it holds no PEM certificate".into(), ToString::to_string);
                return Err(format!("SSL_CERT_FILE names {}, which is of no use: {why}", file.display()));
            }
            named = loaded.certs;
            let bundle = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| bundle.exists());
            roots.add_parsable_certificates(load_certs_from_paths(bundle, None).certs);
        }

        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|error| format!("this machine trusts no certificate authority: {error}"))?;
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, named }))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn connect(&self, stream: Stream, url: &Url) -> Result<Stream, Obstacle> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = ServerName::try_from(host).map_err(|error| Obstacle::Dns(io::Error::other(error)))?;
        let stream = self.0.connect(name, stream).await.map_err(obstacle)?;
        Ok(Stream::Tls(Box::new(stream)))
    }
}

fn obstacle(error: io::Error) -> Obstacle {
    match error.downcast::<Error>() {
        Err(error) => Obstacle::Broken(error),
        Ok(error) => match &error {
            Error::InvalidCertificate(CertificateError::Other(OtherError(other)))
                if let Some(Refusal { reason, certificate }) = other.downcast_ref() =>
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
struct Refusal {
    reason: Error,
    certificate: Option<Box<Certificate>>,
}

#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    /// The certificates in `SSL_CERT_FILE`.
    named: Vec<CertificateDer<'static>>,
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
        Err(CertificateError::Other(OtherError(Arc::new(Refusal { reason, certificate }))).into())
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
