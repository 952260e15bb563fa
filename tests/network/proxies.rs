//! SOCKS proxies, and the hosts that no proxy is for.

use std::io::{self, Read, Write};

use crate::{
    cases::*,
    support::*,
    web::{self, tls::*},
};

fn bytes(mut stream: impl Read, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Bytes that follow their count.
fn counted(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let count = bytes(&mut stream, 1)?[0];
    bytes(stream, count)
}

#[test]
fn a_socks_proxy_is_given_the_name_and_the_password() {
    let known = authority("Known");
    let inside = issued(&known, "inside.test", CURRENT);
    // It plays the servers behind it too, so no name is ever resolved.
    let proxy = web::accept(move |mut stream| {
        let (_version, _methods) = (bytes(&stream, 1)?, counted(&stream)?);
        stream.write_all(&[5, 2])?;
        let (_version, user, password) = (bytes(&stream, 1)?, counted(&stream)?, counted(&stream)?);
        stream.write_all(&[1, u8::from((&user[..], &password[..]) != (b"ann", b"open@sesame"))])?;
        let (_command, host, port) = (bytes(&stream, 4)?, counted(&stream)?, bytes(&stream, 2)?);
        stream.write_all(&[5, if host == b"inside.test" { 0 } else { 2 }, 0, 1, 0, 0, 0, 0, 0, 0])?;
        if port == [0, 80] { web::exchange(stream, web::mcp) } else { mcp_over_tls(&inside, stream) }
    });
    let through = |password: &str| {
        let world = World::new().env("ALL_PROXY", format!("socks5://ann:{password}@{}", proxy.address));
        let roots = world.write("roots.pem", known.pem());
        world.env("SSL_CERT_FILE", roots)
    };
    let at = |url: &str| json!({"url": url});
    let output = expect(
        &through("open%40sesame"),
        &[
            ("plain", at("http://inside.test/mcp"), "ready", &[]),
            ("secure", at("https://inside.test/mcp"), "ready", &[]),
            ("barred", at("https://outside.test/mcp"), "failed connect connection_refused", &["not allowed"]),
        ],
    );
    assert!(!output.stdout.contains("sesame"));
    expect(
        &through("wrong"),
        &[("a", at("http://inside.test/mcp"), "failed connect auth_required", &["ALL_PROXY"])],
    );
}

#[test]
fn no_proxy_takes_wildcards_ports_and_spaces() {
    // A name that is exempt would be looked up for real. So the test runs itself again with the variables
    // set, and there asks a dialer which way it would go.
    if let Ok(expected) = std::env::var("EXPECTED_PROXY") {
        let dialer = rollcall::Dialer::default();
        let proxy_for = |url: &str| dialer.proxy_for(&url.parse().unwrap());
        for direct in ["https://a.corp.test/", "https://wiki.test:8443/", "https://last.test/"] {
            assert_eq!(proxy_for(direct), None, "{direct}");
        }
        assert_eq!(proxy_for("https://wiki.test/"), Some(expected));
        return;
    }
    let world = World::new()
        .env("https_proxy", "127.0.0.1:3128")
        .env("EXPECTED_PROXY", "http://127.0.0.1:3128")
        .env("NO_PROXY", "*.corp.test, wiki.test:8443 last.test");
    let mut again = world.program(std::env::current_exe().unwrap());
    let output = Running::spawn(again.arg("no_proxy_takes")).finish().ok();
    assert_mentions(&output.stdout, &["1 passed"]);
}
