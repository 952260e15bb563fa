//! The listener's TLS, which takes up a renewed certificate.

use std::{
    fs, io,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio::{sync::Mutex, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{
    config::ListenerTls,
    gateway::Gateway,
    tasks,
    upstream::dial::{crypto_provider, digest_of},
};

/// A new connection has the files read again if they were last read longer ago than this. That finds a
/// renewal however it is made: in place, by a rename, or by a swap of links as in Kubernetes.
const FRESH: Duration = Duration::from_millis(250);
/// A disk that takes longer does not hold up a handshake, and is left alone for a while.
const PATIENCE: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_secs(60);

/// The name under which replicas ask each other for the certificate that they started with, and have published.
pub(super) const REPLICA_NAME: &str = "replica.invalid";

/// The certificate in use.
pub struct Certificate {
    first: Arc<CertifiedKey>,
    in_use: Mutex<InUse>,
}

struct InUse {
    pem: Pem,
    acceptor: TlsAcceptor,
    read_after: Instant,
}

#[derive(Debug)]
struct ByName {
    first: Arc<CertifiedKey>,
    latest: Arc<CertifiedKey>,
}

/// The contents of the two files.
#[derive(PartialEq)]
struct Pem {
    certificate: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    /// Reads and checks the files. It blocks.
    pub fn load(files: &ListenerTls) -> io::Result<Self> {
        let pem = Pem::read(files)?;
        let first = pem.certified_key(files)?;
        let acceptor = ByName { first: first.clone(), latest: first.clone() }.into_acceptor()?;
        Ok(Self { first, in_use: Mutex::new(InUse { acceptor, pem, read_after: Instant::now() }) })
    }

    /// What other replicas know this one by.
    pub(super) fn first_digest(&self) -> String {
        digest_of(&self.first.cert[0])
    }

    /// What a new connection is accepted with. While the files are of no use, as halfway through a renewal,
    /// the last good pair stays.
    pub(super) async fn acceptor(&self, gateway: &Gateway) -> TlsAcceptor {
        let mut in_use = self.in_use.lock().await;
        if let Some(files) = gateway.settings().tls.as_ref().filter(|_| in_use.read_after <= Instant::now()) {
            let fault = in_use.renew(files, &self.first).await.err();
            let trouble = fault.map(|error| format!("{error}; the last good certificate stays in use"));
            gateway.telemetry().troubles().set("the certificate", trouble);
        }
        in_use.acceptor.clone()
    }
}

impl InUse {
    async fn renew(&mut self, files: &ListenerTls, first: &Arc<CertifiedKey>) -> io::Result<()> {
        let to_read = files.clone();
        let read = timeout(PATIENCE, tasks::blocking(move || Pem::read(&to_read))).await;
        self.read_after = Instant::now() + if read.is_ok() { FRESH } else { REST };
        let pem = read.map_err(|_| unusable(&files.certificate, "reading it takes too long"))???;
        if pem != self.pem {
            let renewed = ByName { first: first.clone(), latest: pem.certified_key(files)? };
            (self.acceptor, self.pem) = (renewed.into_acceptor()?, pem);
            tracing::info!("the certificate in {} has been taken up", files.certificate.display());
        }
        Ok(())
    }
}

impl Pem {
    fn read(files: &ListenerTls) -> io::Result<Self> {
        let read = |path| fs::read(path).map_err(|error| unusable(path, error));
        Ok(Self { certificate: read(&files.certificate)?, key: read(&files.key)? })
    }

    fn certified_key(&self, files: &ListenerTls) -> io::Result<Arc<CertifiedKey>> {
        // The parser's own words could quote a line of the key.
        let chain = CertificateDer::pem_slice_iter(&self.certificate).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| unusable(&files.certificate, "it holds no whole PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| unusable(&files.key, "it holds no PEM key, or one that needs a passphrase"))?;
        CertifiedKey::from_der(chain, key, &crypto_provider()).map(Arc::new).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                unusable(&files.key, format!("it is not the key of {}", files.certificate.display()))
            }
            error => unusable(&files.certificate, error),
        })
    }
}

impl ByName {
    fn into_acceptor(self) -> io::Result<TlsAcceptor> {
        let builder =
            ServerConfig::builder_with_provider(crypto_provider()).with_safe_default_protocol_versions();
        let mut config =
            builder.map_err(io::Error::other)?.with_no_client_auth().with_cert_resolver(Arc::new(self));
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(if hello.server_name() == Some(REPLICA_NAME) { &self.first } else { &self.latest }.clone())
    }
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{} is of no use for TLS: {why}", path.display()))
}
