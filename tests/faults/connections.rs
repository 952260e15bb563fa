//! Ports, certificates and proxies.

use std::io::{self, Write};

use crate::{
    cases::*,
    support::*,
    web::{self, tls::*},
};

fn trusting(pem: String) -> World {
    let world = World::new();
    let file = world.write("roots.pem", pem);
    world.env("SSL_CERT_FILE", file)
}

/// A port that refuses connections, and that nobody else can take while the socket lives.
fn closed_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[test]
fn a_refused_certificate_is_shown() {
    let (known, unknown, named, own) =
        (authority("Known"), authority("Unknown"), authority("Named"), authority("Own"));
    let sound = https(issued(&known, "127.0.0.1", CURRENT));
    let expired = https(issued(&known, "127.0.0.1", (2019, 2021)));
    let early = https(issued(&known, "127.0.0.1", (2190, 2200)));
    let misnamed = https(issued(&known, "elsewhere.test", CURRENT));
    let stranger = https(issued(&unknown, "127.0.0.1", CURRENT));
    let self_signed = https(tls(own.der(), own.key()));
    let vouched_for = https(tls(named.der(), named.key()));
    let by_another_name = json!({"url": format!("https://localhost:{}/mcp", vouched_for.address.port())});
    expect(
        &trusting(known.pem() + &named.pem()),
        &[
            ("sound", secure(&sound), "ready", &[]),
            ("vouched_for", secure(&vouched_for), "ready", &[]),
            ("by_another_name", by_another_name, "failed connect tls_name_mismatch", &["is for 127.0.0.1"]),
            (
                "expired",
                secure(&expired),
                "failed connect tls_expired",
                &["expired on 2021-01-01", "2019-01-01"],
            ),
            (
                "early",
                secure(&early),
                "failed connect tls_expired",
                &["not valid before 2190-01-01", "clock"],
            ),
            ("misnamed", secure(&misnamed), "failed connect tls_name_mismatch", &["is for elsewhere.test"]),
            ("stranger", secure(&stranger), "failed connect tls_untrusted", &["CN=Unknown", "SSL_CERT_FILE"]),
            ("self_signed", secure(&self_signed), "failed connect tls_untrusted", &["self-signed"]),
        ],
    );
    expect(
        &trusting("not a certificate".into()),
        &[("a", secure(&sound), "failed connect tls_untrusted", &["roots.pem"])],
    );
}

#[test]
fn a_port_that_speaks_something_else_is_recognised() {
    let known = authority("Known");
    let encrypted = https(issued(&known, "127.0.0.1", CURRENT));
    let greeting = |text: &'static [u8]| {
        web::accept(move |mut stream| {
            stream.write_all(text).and_then(|()| io::copy(&mut stream, &mut io::sink())).map(drop)
        })
    };
    let (plain, ssh) = (greeting(b"HTTP/1.1 400 Bad Request\r\n\r\n"), greeting(b"SSH-2.0-OpenSSH_9.6\r\n"));
    let curt = web::accept(|stream| {
        let mut first = [0];
        stream.peek(&mut first)?;
        if first[0].is_ascii_uppercase() { web::exchange(stream, web::mcp) } else { Ok(()) }
    });
    let rude = web::accept(|stream| web::read(stream).map(drop));
    let (_socket, nobody) = closed_port();
    let not_spoken = "failed connect tls_not_spoken";
    expect(
        &trusting(known.pem()),
        &[
            ("nobody", json!({"url": nobody}), "failed connect connection_refused", &["nothing listens"]),
            ("rude", rude.entry(), "failed handshake connection_closed", &["closed"]),
            ("plain", secure(&plain), not_spoken, &[&format!("use {}", plain.url("/mcp"))]),
            ("curt", secure(&curt), not_spoken, &["plain text"]),
            ("encrypted", encrypted.entry(), "failed handshake wrong_transport", &["use https://127.0.0.1:"]),
            ("ssh", ssh.entry(), "failed handshake not_mcp", &["another protocol"]),
        ],
    );
}

#[test]
fn a_proxy_is_used_and_named() {
    let known = authority("Known");
    let tunnelled = issued(&known, "inside.test", CURRENT);
    // It plays the servers behind it too, so no name is ever resolved.
    let proxy = web::accept(move |mut stream| {
        let request = web::read(&mut stream)?;
        assert_eq!(request.header("proxy-authorization"), Some("Basic YW5uOm9wZW5zZXNhbWU="));
        match request.target.as_str() {
            "http://inside.test/mcp" => stream.write_all(&web::mcp(&request)),
            "inside.test:443" => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").and_then(|()| mcp_over_tls(&tunnelled, stream))
            }
            "members.test:443" => stream.write_all(&web::response(407, &[], "")),
            _ => stream.write_all(&web::response(403, &[], "not for ann:opensesame")),
        }
    });
    let local = web::serve(web::mcp);
    let world = trusting(known.pem()).env("ALL_PROXY", format!("http://ann:opensesame@{}", proxy.address));
    let named = &format!("\"proxy\":\"{}\"", proxy.url(""));
    let output = expect(
        &world,
        &[
            ("forwarded", json!({"url": "http://inside.test/mcp"}), "ready", &[]),
            ("tunnelled", json!({"url": "https://inside.test/mcp"}), "ready", &[]),
            ("local", local.entry(), "ready", &[]),
            (
                "barred",
                json!({"url": "https://outside.test/mcp"}),
                "failed connect connection_refused",
                &[named, "403"],
            ),
            (
                "barred_plain",
                json!({"url": "http://outside.test/mcp"}),
                "failed handshake forbidden",
                &[named],
            ),
            (
                "members",
                json!({"url": "https://members.test/mcp"}),
                "failed connect auth_required",
                &["proxy's user"],
            ),
        ],
    );
    assert!(!output.stdout.contains("opensesame"));

    let (_socket, nobody) = closed_port();
    let entry = json!({"url": "https://inside.test/mcp"});
    let world = World::new().env("HTTPS_PROXY", nobody);
    expect(
        &world,
        &[("a", entry, "failed connect connection_refused", &["the proxy 127.0.0.1", "NO_PROXY"])],
    );
}
