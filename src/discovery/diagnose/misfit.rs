//! A process that runs and never answers, because it asks a question, serves HTTP or writes in its own way.

use super::{mentions, recast};
use crate::{
    report::{Cause, Edit, Failure, Finding, redact::shorten},
    upstream::output::ProcessOutput,
};

pub(super) const LINES_NOT_HEADERS: &str =
    "use a version of the server that speaks MCP's stdio transport: one JSON message a line, no headers";

/// A recast of `failure` if the process never answered because it asked a question, or
/// wrote its answer in its own way.
pub(super) fn find(failure: &Failure, output: &ProcessOutput) -> Option<Failure> {
    if is_a_shell(output) {
        let failure = recast(failure, Cause::NotMcp, "a shell reads the requests as commands");
        return Some(failure.with_hint("make \"command\" and \"args\" start the server, and no shell"));
    }
    if let Some(question) = question(output) {
        return Some(asks(failure, question));
    }
    let objects = || output.stdout.lines.iter().filter(|line| line.starts_with('{'));
    if objects().any(|line| line.contains(r#""method":"initialize""#)) {
        let message = "the process repeats its input, and gives no answer";
        let hint = "check that the command is an MCP server, and runs without a terminal (no \"-t\")";
        return Some(recast(failure, Cause::NotMcp, message).with_hint(hint));
    }
    if let Some((message, hint)) = misframing(output) {
        return Some(recast(failure, Cause::WrongFraming, message).with_hint(hint));
    }
    if objects().any(|line| mentions(line, &["protocolversion"]) && mentions(line, &["result"])) {
        let message = "the process answers in something other than JSON-RPC 2.0";
        let hint = "make the server write valid JSON, with \"jsonrpc\": \"2.0\" in each message";
        return Some(recast(failure, Cause::InvalidResponse, message).with_hint(hint));
    }
    None
}

/// Whether a shell has tried to run the handshake. It takes the quotes off, and bash expands the braces.
pub(super) fn is_a_shell(output: &ProcessOutput) -> bool {
    output.stderr.lines.iter().any(|line| {
        line.contains("jsonrpc:2.0") && mentions(line, &["not found", "no such file", "too long"])
    })
}

/// A prompt that was not followed by a line end, whatever its words.
pub(super) fn open_prompt(output: &ProcessOutput) -> Option<&str> {
    let open = [&output.stderr, &output.stdout].into_iter().filter(|stream| stream.unfinished);
    open.filter_map(|stream| stream.lines.last()).map(String::as_str).find(|line| {
        let is_progress = line.split([' ', ':']).next().is_some_and(|verb| verb.ends_with("ing"));
        line.ends_with([':', '?', '>', '›']) && !is_progress
    })
}

/// A recast of `failure` if the process sends its user to a page, and so waits for a sign-in.
pub(super) fn sign_in(failure: &Failure, output: &ProcessOutput) -> Option<Failure> {
    let invites = |line: &str| {
        mentions(line, &["visit", "open ", "opening ", "browser", "go to"])
            && mentions(line, &["authoriz", "authenticat", "sign in", "log in", "login", "enter the code"])
    };
    let waits =
        output.lines().any(invites) && output.lines().any(|line| mentions(line, &["https://", "/authorize"]));
    waits.then(|| {
        recast(failure, Cause::WaitingForInput, "the process waits for a sign-in in a browser")
            .with_finding(Finding::LoginRequired)
            .with_hint("run the command once in a terminal, and sign in at the address that it prints")
    })
}

/// The port on which the process says that it serves, unless that is for something other than MCP.
pub(super) fn serving_port(output: &ProcessOutput) -> Option<u16> {
    const SERVES: &[&str] = &[
        "listening",
        "running on",
        "running at",
        "serving",
        "started on",
        "started at",
        "available at",
        "server on",
        "transport",
    ];
    const OTHER_USES: &[&str] = &[
        "callback",
        "oauth",
        "dashboard",
        "metric",
        "debug",
        "inspect",
        "health",
        "web ui",
        "websocket",
        "bridge",
        "admin",
        "stdio",
    ];
    let announces = |line: &&str| mentions(line, SERVES) && !mentions(line, OTHER_USES);
    let after_signs = |line| {
        ["port ", "port: ", "port=", "localhost:", "0.0.0.0:", "127.0.0.1:", "]:", " :"]
            .map(|sign| str::split_once(line, sign))
    };
    let mut rests = output.lines().filter(announces).flat_map(after_signs).flatten();
    rests.find_map(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
}

/// An unmistakable question among the last lines. The process may have taken a message for the answer.
fn question(output: &ProcessOutput) -> Option<&str> {
    let last =
        [&output.stderr, &output.stdout].into_iter().flat_map(|stream| stream.lines.iter().rev().take(2));
    last.map(|line| line.split('{').next().unwrap_or(line).trim()).find(|line| {
        let lowercase = line.to_ascii_lowercase();
        let opens = ["enter ", "please enter ", "password", "username"];
        mentions(line, &["y/n)", "y/n]", "(yes/no", "[yes/no", "? (y)", "press enter", "press any key"])
            || line.ends_with(':') && opens.iter().any(|start| lowercase.starts_with(start))
    })
}

fn misframing(output: &ProcessOutput) -> Option<(&'static str, &'static str)> {
    let is_answer = |line: &str| line.contains("\"jsonrpc\"") && mentions(line, &["\"result\"", "\"error\""]);
    let stdout = &output.stdout.lines;
    let writes_a_header = stdout.iter().any(|line| line.to_ascii_lowercase().starts_with("content-length:"));
    if writes_a_header || output.lines().any(misses_a_length) {
        Some(("the process expects messages framed with Content-Length headers", LINES_NOT_HEADERS))
    } else if stdout.iter().any(|line| line.trim_start().starts_with("\"jsonrpc\"")) {
        Some((
            "the process spreads a message over several lines",
            "make the server write its JSON without indentation",
        ))
    } else if output.stdout.unfinished
        && stdout.last().is_some_and(|line| line.starts_with('{') && is_answer(line))
    {
        Some((
            "the process writes no newline after its messages",
            "make the server end each message with a newline",
        ))
    } else if stdout.iter().any(|line| is_answer(line)) {
        Some((
            "the process writes other text on the line of a message",
            "make the server log to stderr, and write its messages in UTF-8",
        ))
    } else if output.stderr.lines.iter().any(|line| line.starts_with('{') && is_answer(line)) {
        Some(("the process writes its answers to stderr", "make the server write its messages to stdout"))
    } else {
        None
    }
}

/// Whether `line` speaks of a `Content-Length` that did not come. A server whose own HTTP request has
/// failed prints that header too, but with its value, or as an item of a list.
fn misses_a_length(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let Some((_, after)) = line.split_once("content-length") else {
        return line.trim_end_matches('.').ends_with("missing header");
    };
    let value = after.trim_start_matches(['\\', '"', '\'', ':', '=', ',', ' ', '[']);
    let is_item = value.is_empty() && after.ends_with(',');
    !is_item && !value.starts_with(|c: char| c.is_ascii_digit())
}

/// A recast of `failure` for a process that asks `question`.
pub(super) fn asks(failure: &Failure, question: &str) -> Failure {
    let message = format!("the process asks \"{}\"", shorten(question.to_owned(), 80));
    let failure = recast(failure, Cause::WaitingForInput, message);
    if mentions(question, &["ok to proceed"]) {
        failure
            .with_hint("put \"-y\" first in npx's \"args\"")
            .with_finding(Finding::ArgumentMissing)
            .with_remedy([Edit::Insert(1, vec!["-y".into()])])
    } else {
        failure
    }
}
