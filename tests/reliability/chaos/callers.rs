//! The clients, each on a kept-alive connection, and their verdict on every answer.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::{
    net::TcpStream,
    time::{sleep, timeout},
};

use super::{Deadlocked, SERVERS};
use crate::support::*;

const CLIENTS: u64 = 32;
/// The first clients get results that no socket buffers, and take their time to read them.
const SLOW_READERS: u64 = 2;
const LARGE_RESULT: usize = 1 << 20;
/// How long a client waits for a deadlocked server.
const GIVE_UP_AFTER: Duration = Duration::from_millis(100);

/// What a client was told of its call, with the cause.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Answered,
    DidNotRun(String),
    MayHaveRun(String),
    /// Its server was deadlocked, and the client cancelled the call or hung up.
    GivenUp,
}

/// Makes calls for as long as `meanwhile` runs. Returns each call's arguments, which are unique, and its fate.
pub fn call_during(
    gateway: &Gateway,
    deadlocked: &Deadlocked,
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
                let address = gateway.origin.trim_start_matches("http://");
                let caller = Caller { address, client, deadlocked, is_slow: n < SLOW_READERS };
                caller.keep_calling(format!("{phase}-{n}"), StdRng::seed_from_u64(seed * CLIENTS + n), &stop)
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

struct Caller<'a> {
    address: &'a str,
    client: &'a Client,
    deadlocked: &'a Deadlocked,
    is_slow: bool,
}

impl Caller<'_> {
    async fn keep_calling(self, name: String, mut random: StdRng, stop: &AtomicBool) -> Vec<(String, Fate)> {
        let (mut sender, mut calls) = (self.connect().await, Vec::new());
        while !stop.load(Ordering::Relaxed) {
            let server = random.random_range(0..SERVERS);
            let tool = match random.random_ratio(1, 8) {
                _ if self.is_slow => "blob",
                true => "sleep",
                false => "echo",
            };
            let call = format!("{name}-{}", calls.len());
            let arguments = json!({"call": call, "ms": random.random_range(0..20), "bytes": LARGE_RESULT});
            let params = json!({"name": format!("s{server}__{tool}"), "arguments": arguments});
            let (id, message) = self.client.compose("tools/call", params);
            let answer = tokio::select! {
                body = timeout(PATIENCE, self.post(&mut sender, &message)) => Some(body),
                () = self.give_up_on(server) => None,
            };
            let fate = match answer {
                Some(body) => {
                    judge(&body.unwrap_or_else(|_| panic!("{message} got no answer")), id, &arguments)
                }
                None => {
                    // Hanging up cancels a stateless call. In a session it does not, and half the clients say no more.
                    sender = self.connect().await;
                    if message["params"].get("_meta").is_none() && random.random() {
                        let params = json!({"requestId": id});
                        let cancel =
                            json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
                        self.post(&mut sender, &cancel).await;
                    }
                    Fate::GivenUp
                }
            };
            calls.push((arguments.to_string(), fate));
        }
        calls
    }

    async fn connect(&self) -> SendRequest<Full<Bytes>> {
        let stream = TcpStream::connect(self.address).await.unwrap();
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        sender
    }

    async fn post(&self, sender: &mut SendRequest<Full<Bytes>>, message: &Value) -> String {
        let headers = self.client.headers_for(message).into_iter().chain([("host", self.address)]);
        let request =
            headers.fold(http::Request::post("/mcp"), |request, (name, value)| request.header(name, value));
        let request = request.body(Full::new(Bytes::from(message.to_string()))).unwrap();
        sender.ready().await.unwrap();
        let (mut body, mut text) = (sender.send_request(request).await.unwrap().into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            text.extend_from_slice(&frame.unwrap().into_data().unwrap());
            if self.is_slow {
                sleep(Duration::from_millis(50)).await;
            }
        }
        String::from_utf8(text).unwrap()
    }

    async fn give_up_on(&self, server: usize) {
        sleep(GIVE_UP_AFTER).await;
        while !self.deadlocked[server].load(Ordering::Relaxed) {
            sleep(GIVE_UP_AFTER).await;
        }
    }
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
    if matches!(response["error"]["code"].as_i64(), Some(-32001 | -32000)) {
        return Fate::MayHaveRun("the server's own error".into());
    }
    if response["result"]["isError"] != true {
        let is_large = response["result"]["content"][0]["text"].as_str().map(str::len) == Some(LARGE_RESULT);
        assert!(is_large || response["result"]["structuredContent"]["call"] == arguments["call"], "{body}");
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
