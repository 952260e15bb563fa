//! The clients, each on a kept-alive connection, and their verdict on every answer.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{net::TcpStream, time::timeout};

use super::SERVERS;
use crate::support::*;

const CLIENTS: u64 = 32;

/// What a client was told of its call, with the cause.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Answered,
    DidNotRun(String),
    MayHaveRun(String),
}

/// Makes calls for as long as `meanwhile` runs. Returns each call's arguments, which are unique, and its fate.
pub fn call_during(
    gateway: &Gateway,
    phase: &str,
    seed: u64,
    meanwhile: impl FnOnce(),
) -> Vec<(String, Fate)> {
    let clients: Vec<_> = (0..CLIENTS).map(|n| gateway.client(Era::BOTH[n as usize % 2])).collect();
    let stop = AtomicBool::new(false);
    let calls = thread::scope(|scope| {
        let callers = scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            let each = (0..).zip(&clients).map(|(n, client)| {
                keep_calling(
                    gateway,
                    client,
                    format!("{phase}-{n}"),
                    StdRng::seed_from_u64(seed * CLIENTS + n),
                    &stop,
                )
            });
            runtime.block_on(join_all(each))
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(meanwhile));
        stop.store(true, Ordering::Relaxed);
        outcome.unwrap();
        callers.join().unwrap()
    });
    clients.iter().for_each(Client::end_session);
    calls.into_iter().flatten().collect()
}

async fn keep_calling(
    gateway: &Gateway,
    client: &Client,
    name: String,
    mut random: StdRng,
    stop: &AtomicBool,
) -> Vec<(String, Fate)> {
    let address = gateway.origin.trim_start_matches("http://");
    let (mut sender, connection) =
        http1::handshake(TokioIo::new(TcpStream::connect(address).await.unwrap())).await.unwrap();
    tokio::spawn(connection);
    let mut calls = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let tool = format!(
            "s{}__{}",
            random.random_range(0..SERVERS),
            if random.random_ratio(1, 8) { "sleep" } else { "echo" }
        );
        let arguments = json!({"call": format!("{name}-{}", calls.len()), "ms": random.random_range(0..20)});
        let (id, message) = client.compose("tools/call", json!({"name": tool, "arguments": arguments}));
        let request = client
            .headers_for(&message)
            .into_iter()
            .fold(http::Request::post("/mcp"), |request, (name, value)| request.header(name, value));
        let request =
            request.header("host", address).body(Full::new(Bytes::from(message.to_string()))).unwrap();
        let exchange = async {
            sender.ready().await.unwrap();
            sender.send_request(request).await.unwrap().into_body().collect().await.unwrap().to_bytes()
        };
        let body = timeout(PATIENCE, exchange).await.unwrap_or_else(|_| panic!("{message} got no answer"));
        calls.push((arguments.to_string(), judge(str::from_utf8(&body).unwrap(), id, &arguments)));
    }
    calls
}

fn judge(body: &str, id: u64, arguments: &Value) -> Fate {
    let messages =
        body.lines().filter_map(|line| serde_json::from_str::<Value>(line.trim_start_matches("data:")).ok());
    let [response] = &messages.collect::<Vec<_>>()[..] else { panic!("not one answer: {body}") };
    assert_eq!(response["id"], id, "{body}");
    let text = text_of(response);
    if response["error"]["code"] == -32602 {
        return Fate::DidNotRun("not in the config".into());
    }
    if response["result"]["isError"] != true {
        assert_eq!(response["result"]["structuredContent"]["call"], arguments["call"], "{body}");
        return Fate::Answered;
    }
    let mut words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let cause = words
        .find(|word| word.parse::<rollcall::report::Cause>().is_ok())
        .unwrap_or_else(|| panic!("no cause in {text}"));
    match (text.contains("did not run"), text.contains("may have run")) {
        (true, false) => Fate::DidNotRun(cause.into()),
        (false, true) => Fate::MayHaveRun(cause.into()),
        _ => panic!("it is not said whether the call ran: {text}"),
    }
}
