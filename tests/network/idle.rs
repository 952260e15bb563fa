//! A call never goes on a kept connection that the server may be closing.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use crate::{
    serve,
    support::*,
    web::{self, Web},
};

/// A server whose closing of a connection that was idle for `limit` always crosses the next request.
/// Gives the number of connections so far as well.
fn keeping_connections(limit: Duration, header: &'static str) -> (Web, Arc<AtomicUsize>) {
    let connections = Arc::new(AtomicUsize::new(0));
    let counted = connections.clone();
    let web = web::accept(move |mut stream| {
        counted.fetch_add(1, Ordering::SeqCst);
        let mut idle_since = None;
        loop {
            let request = web::read(&mut stream)?;
            if request.method.is_empty() || idle_since.is_some_and(|since: Instant| since.elapsed() >= limit)
            {
                return Ok(());
            }
            let answer = String::from_utf8(web::mcp(&request)).unwrap();
            stream.write_all(answer.replace("Connection: close", header).as_bytes())?;
            idle_since = Some(Instant::now());
        }
    });
    (web, connections)
}

#[test]
fn a_connection_is_given_up_before_the_server_gives_it_up() {
    let limit = Duration::from_secs(2);
    thread::scope(|threads| {
        for header in ["Keep-Alive: timeout=2, max=100", "Connection: keep-alive"] {
            threads.spawn(move || {
                let (web, _) = keeping_connections(limit, header);
                let (_world, _gateway, client) = serve(web.entry());
                // Time itself is what is tested here.
                thread::sleep(limit);
                assert_eq!(text_of(&client.call("a__one", json!({}))), "done", "{header}");
            });
        }
    });
}

#[test]
fn a_connection_is_used_for_as_long_as_the_server_promises() {
    let (web, connections) = keeping_connections(Duration::MAX, "Keep-Alive: timeout=60");
    let (_world, _gateway, client) = serve(web.entry());
    client.call("a__one", json!({"n": 1}));
    let before = connections.load(Ordering::SeqCst);
    thread::sleep(Duration::from_secs(2));
    assert_eq!(text_of(&client.call("a__one", json!({"n": 2}))), "done");
    assert_eq!(connections.load(Ordering::SeqCst), before);
}

#[cfg(target_os = "linux")]
#[test]
fn tcp_probes_start_within_a_minute() {
    let (web, _) = keeping_connections(Duration::MAX, "Keep-Alive: timeout=60");
    let (_world, _gateway, client) = serve(web.entry());
    client.call("a__one", json!({}));
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    let rows = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let to_server = rows.filter(|row| row[2].ends_with(&format!(":{:04X}", web.address.port())));
    // Timer 2 is the keep-alive, and it counts hundredths of a second.
    let timers: Vec<_> =
        to_server.filter_map(|row| u32::from_str_radix(row[5].strip_prefix("02:")?, 16).ok()).collect();
    assert!(!timers.is_empty() && timers.iter().all(|&timer| timer <= 60 * 100), "{timers:?}");
}
