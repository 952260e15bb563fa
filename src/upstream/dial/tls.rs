//! TLS that trusts the system's authorities and, beside them, those that the user has named.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio_rustls::TlsConnector;

use super::{
    NetworkStream, Obstacle,
    pinned::Pinned,
    verifier::{Verifier, obstacle},
};
use crate::{config::Tls, tasks};

/// Where systems of the Unix family keep their roots in one file.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The cryptography for both sides of TLS.
pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// The client's side of TLS, ready for handshakes.
pub(super) struct TlsClient(Arc<ClientConfig>);

impl TlsClient {
    /// Reads the system's roots, the files that the environment names, and those of `entry`.
    pub async fn load(entry: Tls) -> Result<Self, Obstacle> {
        let loaded = tasks::blocking(move || Self::from_files(&entry)).await;
        loaded.map_err(|error| Obstacle::Roots(format!("the trusted roots could not be read: {error}")))?
    }

    /// Trusts only the certificate with this digest.
    pub fn pinned_to(digest: &str) -> Result<Self, rustls::Error> {
        let provider = crypto_provider();
        let pinned = Pinned { digest: digest.into(), algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(pinned));
        Ok(Self(Arc::new(builder.with_no_client_auth())))
    }

    fn from_files(entry: &Tls) -> Result<Self, Obstacle> {
        let in_entry = |key: &str, path| {
            certificates_in(path, &format!("\"{key}\" in \"tls\"")).map_err(Obstacle::EntryFile)
        };
        let (mut named, mut roots) = from_environment().map_err(Obstacle::Roots)?;
        if let Some(path) = &entry.ca {
            named.extend(in_entry("ca", path)?);
        }
        roots.extend(named.iter().cloned());
        // One certificate that cannot be a root must not cost the others.
        roots.retain(|root| rustls::RootCertStore::empty().add(root.clone()).is_ok());

        let provider = crypto_provider();
        let chains = rustls_platform_verifier::Verifier::new_with_extra_roots(roots, provider.clone())
            .map_err(|error| {
                Obstacle::Roots(format!("this machine trusts no certificate authority: {error}"))
            })?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Obstacle::Tls)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, named }));
        let mut config = match &entry.certificate {
            None => builder.with_no_client_auth(),
            Some(path) => {
                let chain = in_entry("certificate", path)?;
                let key_path = entry.key.as_ref().unwrap_or(path);
                let unusable = |why: String| {
                    Obstacle::EntryFile(format!(
                        "the private key in {} is of no use: {why}",
                        key_path.display()
                    ))
                };
                let key = key_in(key_path).map_err(unusable)?;
                builder.with_client_auth_cert(chain, key).map_err(|error| unusable(error.to_string()))?
            }
        };
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        Ok(Self(Arc::new(config)))
    }

    pub async fn connect(
        &self,
        stream: NetworkStream,
        host: &str,
        offers_http2: bool,
    ) -> Result<NetworkStream, Obstacle> {
        let name =
            ServerName::try_from(host.to_owned()).map_err(|error| Obstacle::Dns(io::Error::other(error)))?;
        let mut config = self.0.clone();
        if !offers_http2 {
            Arc::make_mut(&mut config).alpn_protocols.truncate(1);
        }
        let stream = TlsConnector::from(config).connect(name, stream).await.map_err(obstacle)?;
        Ok(NetworkStream::Tls(Box::new(stream)))
    }
}

type Certificates = Vec<CertificateDer<'static>>;

/// The certificates that variables name, and the system's roots where those variables would hide them.
fn from_environment() -> Result<(Certificates, Certificates), String> {
    let path_in = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let mut named = Vec::new();
    if let Some(path) = path_in("SSL_CERT_FILE") {
        named.extend(certificates_in(&path, "SSL_CERT_FILE")?);
    }
    if let Some(path) = path_in("NODE_EXTRA_CA_CERTS") {
        // Node goes on without a file that it cannot read, so users have such settings and don't know.
        match certificates_in(&path, "NODE_EXTRA_CA_CERTS") {
            Ok(certificates) => named.extend(certificates),
            Err(reason) => tracing::warn!("{reason}"),
        }
    }
    // Where the system's roots are files, the verifier reads these two variables in their place.
    let hides_the_system =
        ["SSL_CERT_FILE", "SSL_CERT_DIR"].into_iter().any(|name| env::var_os(name).is_some());
    let bundle = SYSTEM_BUNDLES.iter().map(Path::new).find(|bundle| hides_the_system && bundle.exists());
    Ok((named, bundle.and_then(|bundle| certificates_in(bundle, "the system").ok()).unwrap_or_default()))
}

/// The certificates in the PEM file that `setting` names: at least one.
fn certificates_in(path: &Path, setting: &str) -> Result<Certificates, String> {
    let unusable = |why: String| format!("{setting} names {}, which is of no use: {why}", path.display());
    let text = fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let certificates: Certificates = CertificateDer::pem_slice_iter(&text).flatten().collect();
    if certificates.is_empty() {
        Err(unusable("it holds no PEM certificate".into()))
    } else {
        Ok(certificates)
    }
}

fn key_in(path: &Path) -> Result<PrivateKeyDer<'static>, String> {
    let text = fs::read(path).map_err(|error| error.to_string())?;
    // The parser's own words could quote a line of the key.
    PrivateKeyDer::from_pem_slice(&text)
        .map_err(|_| "the file holds no PEM key, or one that needs a passphrase".into())
}
