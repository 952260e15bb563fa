//! What is read in a failed server's output, and in its HTTP answers.

use std::{process::ExitStatus, sync::Arc};

use bytes::Bytes;
use http::{Method, StatusCode};

use super::{assert_is_one_line, block_on, first_line, leading_headers};
use crate::{
    config::ServerConfig,
    discovery::diagnose::{self, Scene},
    report::{Failure, Stage},
    upstream::{Fault, HttpAnswer, dial::Dialer, output::Output},
};

const URL: &str = "https://mcp.example.test/mcp";

/// The first line is the server's command, and the rest is what it wrote before it exited.
pub fn output(input: &[u8]) {
    let (command, written) = first_line(input);
    let mut words = command.split(' ');
    let config = ServerConfig::command("server", words.next().unwrap_or_default(), words);
    let (output, dialer) = (Output::default(), Dialer::default());
    output.stderr(written);
    let in_pieces = Output::default();
    written.chunks(3).for_each(|piece| in_pieces.stderr(piece));
    assert_eq!(in_pieces.of_process(), output.of_process());
    let scene =
        Scene { config: &config, stage: Stage::Handshake, output: &output, pid: None, dialer: &dialer };
    assert_fits(&block_on(diagnose::investigate(&Fault::Exited(ExitStatus::default()), &scene)));
}

/// The first line is a status. Headers follow, and then the body.
pub fn answer(input: &[u8]) {
    let (status, rest) = first_line(input);
    let (headers, body) = leading_headers(rest);
    let answer = Arc::new(HttpAnswer {
        method: Method::POST,
        url: URL.parse().expect("it is a URL"),
        authorization: None,
        status: status.parse().unwrap_or(StatusCode::UNAUTHORIZED),
        headers,
        body: Bytes::copy_from_slice(body),
        is_singled_out: false,
    });
    let message = String::from_utf8_lossy(body).into_owned();
    let rpc = Fault::Rpc { method: "initialize".into(), code: -32603, data: Some(message.clone()), message };
    let (config, output, dialer) =
        (ServerConfig::url("server", URL, [("", ""); 0]), Output::default(), Dialer::default());
    let scene =
        Scene { config: &config, stage: Stage::Handshake, output: &output, pid: None, dialer: &dialer };
    let faults = [Fault::Status, Fault::NotMcp, Fault::Redirect].map(|fault| fault(answer.clone()));
    for fault in faults.iter().chain([&rpc]) {
        diagnose::retry_after(fault);
        assert_fits(&diagnose::explain(fault, &scene));
    }
}

fn assert_fits(failure: &Failure) {
    for line in [&failure.message, &failure.hint] {
        assert_is_one_line(line);
        assert!(line.chars().count() <= 300, "{line:?} is too long");
    }
}
