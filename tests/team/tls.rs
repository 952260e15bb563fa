//! The listener's TLS. The client is rollcall too, on a machine that trusts one certificate.

use std::time::Instant;

use crate::*;

/// A certificate and its key, in PEM.
fn identity() -> (String, String) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    (made.cert.pem(), made.signing_key.serialize_pem())
}

fn prepare_with(certificate: &str, key: &str) -> (World, Mock) {
    let (world, notes) = prepare(json!({"tls": {"certificate": "cert.pem", "key": "key.pem"}}));
    world.write("cert.pem", certificate);
    world.write("key.pem", key);
    (world, notes)
}

/// The gateway, and the URL of its `/mcp`.
fn serve(world: &World) -> (Running, String) {
    let gateway = world.spawn(&["serve", CONFIG, "--listen", "127.0.0.1:0"]);
    let line = gateway.stderr.wait_for("listening on https://");
    (gateway, line[line.find("https://").unwrap()..].trim().to_owned())
}

fn trusting(certificate: &str) -> World {
    let machine = World::new().env("ROLLCALL_TOKEN", OLGA);
    let trusted = machine.write("trusted.pem", certificate);
    machine.env("SSL_CERT_FILE", trusted)
}

/// Connects until `status` prints `wanted`. It is a new connection that has the gateway look at its files.
#[track_caller]
fn connect_until(machine: &World, url: &str, wanted: &str) -> String {
    let start = Instant::now();
    loop {
        let status = machine.run(&["status", "--gateway", url]);
        if status.stdout.contains(wanted) {
            return status.stdout;
        }
        assert!(start.elapsed() < PATIENCE, "no {wanted:?} in {status:#?}");
    }
}

#[test]
fn calls_pass_through_tls_and_plain_http_is_told_so() {
    let (certificate, key) = identity();
    let (world, _notes) = prepare_with(&certificate, &key);
    let ((_gateway, url), machine) = (serve(&world), trusting(&certificate));
    machine.servers(json!({"team": {"url": url, "headers": {"Authorization": format!("Bearer {ALICE}")}}}));
    let (_process, client) = machine.serve_stdio(Era::Old);
    let long = "x".repeat(1 << 20);
    let answer = client.call("team__notes__echo", json!({"long": long}));
    assert!(answer["result"]["structuredContent"]["long"] == *long, "{:.300}", answer.to_string());

    assert_refused(&http("GET", &url.replace("https", "http"), &[], ""), 400, "use https://");
    assert_mentions(&trusting(&identity().0).run(&["status", "--gateway", &url]).stderr, &["certificate"]);
}

#[test]
fn a_renewed_certificate_is_taken_up_and_half_a_renewal_does_no_harm() {
    let (old, new) = (identity(), identity());
    let (world, notes) = prepare_with(&old.0, &old.1);
    let (_gateway, url) = serve(&world);
    let before = trusting(&old.0);
    let follower = before.spawn(&["events", "--follow", "--gateway", &url]);
    follower.stdout.wait_for("notes");

    world.write("cert.pem", &new.0);
    assert_mentions(&connect_until(&before, &url, "is not the key of"), &["the last good certificate stays"]);
    world.write("key.pem", &new.1);
    let after = trusting(&new.0);
    assert!(!connect_until(&after, &url, "notes").contains("certificate"));
    assert_eq!(before.run(&["status", "--gateway", &url]).code, 1);

    world.config(config(&notes, json!({"tls": null})));
    assert_mentions(&follower.stdout.wait_for("refused"), &["only by a restart"]);
}

#[test]
fn files_of_no_use_stop_the_start() {
    let ((certificate, key), other) = (identity(), identity());
    for (certificate, key, reason) in [
        ("", &*key, "cert.pem is of no use for TLS: it holds no whole PEM certificate"),
        (&*certificate, "", "key.pem is of no use for TLS: it holds no PEM key"),
        (&*certificate, &*other.1, "it is not the key of"),
    ] {
        let (world, _notes) = prepare_with(certificate, key);
        let refused = world.run(&["serve", CONFIG, "--listen", "127.0.0.1:0"]);
        assert_eq!(refused.code, 2);
        assert_mentions(&refused.stderr, &[reason]);
    }
}
