//! Private authorities, and client certificates.

use std::sync::Arc;

use rustls::{RootCertStore, ServerConfig, server::WebPkiClientVerifier};

use crate::{
    cases::*,
    support::*,
    web::{self, tls::*},
};

#[test]
fn authorities_from_the_environment_and_the_entry_add_up() {
    let authorities = ["Node", "OpenSSL", "Entry"].map(authority);
    let [node, openssl, own] = authorities.each_ref().map(|by| https(issued(by, "127.0.0.1", CURRENT)));
    let world = World::new();
    let [node_file, openssl_file, own_file] =
        [0, 1, 2].map(|n| world.write(format!("{n}.pem"), authorities[n].pem()));
    let with_ca = |web, file| with(secure(web), json!({"tls": {"ca": file}}));
    let missing = world.path("missing.pem");
    expect(
        &world.env("NODE_EXTRA_CA_CERTS", node_file).env("SSL_CERT_FILE", openssl_file),
        &[
            ("node", secure(&node), "ready", &[]),
            ("openssl", secure(&openssl), "ready", &[]),
            ("own", with_ca(&own, &own_file), "ready", &[]),
            ("beside", with_ca(&node, &own_file), "ready", &[]),
            (
                "not_shared",
                secure(&own),
                "failed connect tls_untrusted",
                &["certificate_untrusted", "\"ca\""],
            ),
            ("missing", with_ca(&own, &missing), "failed connect config_invalid", &["missing.pem"]),
        ],
    );
}

#[test]
fn an_entry_presents_its_client_certificate() {
    let (company, other) = (authority("Company"), authority("Other"));
    let mut roots = RootCertStore::empty();
    roots.add(company.der().clone()).unwrap();
    let (own, key) = certificate(&company, "127.0.0.1", CURRENT);
    #[expect(deprecated, reason = "ring is the provider that rollcall is built with")]
    let builder = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap());
    let config = Arc::new(
        builder.with_single_cert(vec![own.der().clone()], key.serialize_der().try_into().unwrap()).unwrap(),
    );
    let server = web::accept(move |stream| {
        // Closing with the request unread would reset the connection, and might lose the alert.
        mcp_over_tls(&config, &stream)
            .or_else(|_| std::io::copy(&mut &stream, &mut std::io::sink()).map(drop))
    });

    let world = World::new();
    let ca = world.write("ca.pem", company.pem());
    let (client, client_key) = certificate(&company, "ann", CURRENT);
    let (stranger, stranger_key) = certificate(&other, "bob", CURRENT);
    let chain = world.write("ann.pem", client.pem() + &company.pem());
    let key = world.write("ann.key", client_key.serialize_pem());
    let both = world.write("both.pem", client_key.serialize_pem() + &client.pem());
    let foreign = world.write("bob.pem", stranger.pem() + &stranger_key.serialize_pem());
    let entry = |tls: Value| with(secure(&server), json!({"tls": with(tls, json!({"ca": ca}))}));
    expect(
        &world,
        &[
            ("two_files", entry(json!({"certificate": chain, "key": key})), "ready", &[]),
            ("one_file", entry(json!({"certificate": both})), "ready", &[]),
            (
                "no_key",
                entry(json!({"certificate": chain})),
                "failed connect config_invalid",
                &["no PEM key"],
            ),
            ("none", entry(json!({})), "failed handshake auth_required", &["\"certificate\""]),
            (
                "foreign",
                entry(json!({"certificate": foreign})),
                "failed handshake auth_rejected",
                &["bob.pem"],
            ),
        ],
    );
}
