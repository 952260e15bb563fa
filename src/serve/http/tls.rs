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
};
use tokio::{sync::Mutex, time::timeout};
use tokio_rustls::TlsAcceptor;

use crate::{config::ListenerTls, gateway::Gateway, tasks};

/// A new connection has the files read again if they were last read longer ago than this. That finds a
/// renewal however it is made: in place, by a rename, or by a swap of links as in Kubernetes.
const FRESH: Duration = Duration::from_millis(250);
/// A disk that takes longer does not hold up a handshake, and is left alone for a while.
const PATIENCE: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_secs(60);

/// The certificate in use.
pub struct Certificate(Mutex<InUse>);

struct InUse {
    pem: Pem,
    acceptor: TlsAcceptor,
    read_after: Instant,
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
        Ok(Self(Mutex::new(InUse { acceptor: pem.acceptor(files)?, pem, read_after: Instant::now() })))
    }

    /// What a new connection is accepted with. While the files are of no use, as halfway through a renewal,
    /// the last good pair stays.
    pub(super) async fn acceptor(&self, gateway: &Gateway) -> TlsAcceptor {
        let mut in_use = self.0.lock().await;
        if let Some(files) = gateway.settings().tls.as_ref().filter(|_| in_use.read_after <= Instant::now()) {
            let fault = in_use.renew(files).await.err();
            let trouble = fault.map(|error| format!("{error}; the last good certificate stays in use"));
            gateway.telemetry().troubles().set("the certificate", trouble);
        }
        in_use.acceptor.clone()
    }
}

impl InUse {
    async fn renew(&mut self, files: &ListenerTls) -> io::Result<()> {
        let to_read = files.clone();
        let read = timeout(PATIENCE, tasks::blocking(move || Pem::read(&to_read))).await;
        self.read_after = Instant::now() + if read.is_ok() { FRESH } else { REST };
        let pem = read.map_err(|_| unusable(&files.certificate, "reading it takes too long"))???;
        if pem != self.pem {
            (self.acceptor, self.pem) = (pem.acceptor(files)?, pem);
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

    fn acceptor(&self, files: &ListenerTls) -> io::Result<TlsAcceptor> {
        // The parser's own words could quote a line of the key.
        let chain = CertificateDer::pem_slice_iter(&self.certificate).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain
            .filter(|chain| !chain.is_empty())
            .ok_or_else(|| unusable(&files.certificate, "it holds no whole PEM certificate"))?;
        let key = PrivateKeyDer::from_pem_slice(&self.key)
            .map_err(|_| unusable(&files.key, "it holds no PEM key, or one that needs a passphrase"))?;
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    unusable(&files.key, format!("it is not the key of {}", files.certificate.display()))
                }
                error => unusable(&files.certificate, error),
            })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config).into())
    }
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, format!("{} is of no use for TLS: {why}", path.display()))
}
