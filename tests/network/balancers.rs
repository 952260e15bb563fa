//! What stands before a server: cookies, redirects to TLS, and HTTP/2.

use std::{convert::Infallible, io, sync::Arc};

use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use tokio_rustls::TlsAcceptor;

use crate::{
    cases::*,
    support::*,
    web::{self, Web, tls::*},
};

#[test]
fn a_cookie_is_returned_beside_the_entrys_own() {
    let sticky = web::serve(|request| match (request.message["method"].as_str(), request.header("cookie")) {
        (Some("initialize"), _) => {
            let headers =
                ["Set-Cookie: route=a; Path=/", "Set-Cookie: other=b; Path=/other", "Set-Cookie: team=red"];
            web::mcp_with(request, &headers, String::into_bytes)
        }
        (Some("server/discover"), _) | (_, Some("team=blue; route=a")) => web::mcp(request),
        (_, cookie) => web::response(404, &[], format!("{cookie:?}")),
    });
    let entry = with(sticky.entry(), json!({"headers": {"Cookie": "team=blue"}}));
    expect(&World::new(), &[("a", entry, "ready", &[])]);
}

#[test]
fn a_redirect_to_tls_is_followed_on_the_same_host_alone() {
    let known = authority("Known");
    let (here, elsewhere) =
        (https(issued(&known, "127.0.0.1", CURRENT)), https(issued(&known, "localhost", CURRENT)));
    let to = |status, host: &str, web: &Web| {
        web::always(status, &[&format!("Location: https://{host}:{}/mcp", web.address.port())], "")
    };
    let (kept, lost, away) =
        (to(308, "127.0.0.1", &here), to(301, "127.0.0.1", &here), to(308, "localhost", &elsewhere));
    let world = World::new();
    let roots = world.write("roots.pem", known.pem());
    let refused = "failed handshake redirect_refused";
    expect(
        &world.env("SSL_CERT_FILE", roots),
        &[
            ("kept", kept.entry(), "ready", &[]),
            ("lost", lost.entry(), refused, &["\"fixable\":true"]),
            ("away", away.entry(), refused, &["another origin"]),
        ],
    );
}

/// A sound server that speaks nothing but HTTP/2.
fn http2_only(tls: Option<Arc<ServerConfig>>) -> Web {
    let answer = async |request: http::Request<Incoming>| {
        assert!(request.uri().authority().is_some() && !request.headers().contains_key("host"));
        let body = request.into_body().collect().await.unwrap().to_bytes();
        let head = format!("POST /mcp HTTP/1.1\r\ncontent-length: {}\r\n\r\n", body.len());
        let answer =
            String::from_utf8(web::mcp(&web::read(&[head.as_bytes(), &body].concat()[..]).unwrap())).unwrap();
        let body = answer.split_once("\r\n\r\n").unwrap().1.to_owned();
        Ok::<_, Infallible>(http::Response::builder().status(&answer[9..12]).body(body).unwrap())
    };
    web::accept(move |stream| {
        stream.set_nonblocking(true)?;
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (stream, server) =
                (tokio::net::TcpStream::from_std(stream)?, http2::Builder::new(TokioExecutor::new()));
            let served = match tls.clone().map(TlsAcceptor::from) {
                Some(tls) => {
                    server.serve_connection(TokioIo::new(tls.accept(stream).await?), service_fn(answer)).await
                }
                None => server.serve_connection(TokioIo::new(stream), service_fn(answer)).await,
            };
            served.map_err(io::Error::other)
        })
    })
}

#[test]
fn a_server_of_http2_alone_is_spoken_to_with_and_without_tls() {
    let known = authority("Known");
    let mut config = issued(&known, "127.0.0.1", CURRENT);
    Arc::make_mut(&mut config).alpn_protocols = vec![b"h2".to_vec()];
    let (encrypted, plain) = (http2_only(Some(config)), http2_only(None));
    let world = World::new();
    let entry = with(secure(&encrypted), json!({"tls": {"ca": world.write("ca.pem", known.pem())}}));
    expect(
        &world,
        &[
            ("encrypted", entry, "ready", &["\"tools\":1"]),
            ("plain", plain.entry(), "ready", &["\"tools\":1"]),
        ],
    );
}
