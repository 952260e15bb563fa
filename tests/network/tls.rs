//! Certificate authorities, and servers with their certificates.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::CertificateDer};

use super::Web;
use crate::support::{Value, json};

pub type Authority = CertifiedIssuer<'static, KeyPair>;

/// Years between which a certificate is valid today.
pub const CURRENT: (i32, i32) = (2020, 2200);

pub fn authority(name: &str) -> Authority {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// A certificate for `name`, valid from the start of one year to that of another, and its key.
pub fn certificate(by: &Authority, name: &str, years: (i32, i32)) -> (rcgen::Certificate, KeyPair) {
    let mut params = CertificateParams::new([name.to_owned()]).unwrap();
    (params.not_before, params.not_after) = (date_time_ymd(years.0, 1, 1), date_time_ymd(years.1, 1, 1));
    let key = KeyPair::generate().unwrap();
    (params.signed_by(&key, by).unwrap(), key)
}

pub fn tls(certificate: &CertificateDer<'static>, key: &KeyPair) -> Arc<ServerConfig> {
    #[expect(deprecated, reason = "ring is the provider that rollcall is built with")]
    let builder = ServerConfig::builder().with_no_client_auth();
    Arc::new(
        builder.with_single_cert(vec![certificate.clone()], key.serialize_der().try_into().unwrap()).unwrap(),
    )
}

/// TLS with a new [`certificate`].
pub fn issued(by: &Authority, name: &str, years: (i32, i32)) -> Arc<ServerConfig> {
    let (certificate, key) = certificate(by, name, years);
    tls(certificate.der(), &key)
}

pub fn mcp_over_tls(config: &Arc<ServerConfig>, stream: impl Read + Write) -> io::Result<()> {
    super::exchange(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), super::mcp)
}

pub fn https(config: Arc<ServerConfig>) -> Web {
    super::accept(move |stream| mcp_over_tls(&config, stream))
}

/// An entry for `/mcp` over TLS.
pub fn secure(web: &Web) -> Value {
    json!({"url": format!("https://{}/mcp", web.address)})
}
