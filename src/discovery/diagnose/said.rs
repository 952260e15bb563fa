//! Reads what a process wrote: for questions, misplaced messages, and troubles that runtimes name.

use super::{mentions, recast};
use crate::{
    report::{Cause, Failure, redact::shorten},
    upstream::output::{Output, Stream},
};

pub(super) const LINES_NOT_HEADERS: &str =
    "use a version of the server that speaks MCP's stdio transport: one JSON message a line, no headers";

/// How runtimes and launchers say what they lack, and what to do about it.
const TROUBLES: &[(&[&str], &str)] = &[
    (
        &["no module named", "modulenotfounderror"],
        "install the missing module for this Python, or name the Python of the server's own environment",
    ),
    (
        &["cannot find module", "cannot find package", "err_module_not_found"],
        "check the script's path, and that the server is built and its packages are installed",
    ),
    (&["can't open file"], "correct the script's path in \"args\"; a relative one starts from \"cwd\""),
    (
        &["code e404", "code etarget", "not found in the package registry", "pull access denied"],
        "check the package's name and version in \"args\"",
    ),
    (&["ebadengine", "node_module_version"], "run it with the version of Node.js that it was made for"),
    (&["connect to the docker daemon", "docker daemon is not running"], "start Docker"),
    (&["input device is not a tty"], "remove \"-t\" from the container's arguments, and keep \"-i\""),
    (&["eaddrinuse", "address already in use"], "stop what holds its port, which may be another copy of it"),
    (&["error while loading shared libraries", "library not loaded"], "install the library that it names"),
    (&["out of memory", "memoryerror"], "give it more memory"),
];

/// The output of a server's current process.
#[derive(Clone)]
pub(super) struct Said {
    pub stderr: Stream,
    pub stdout: Stream,
}

impl Said {
    pub fn by(output: &Output) -> Self {
        let output = output.of_process();
        Self { stderr: output.stderr.clone(), stdout: output.stdout.clone() }
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.stderr.lines.iter().chain(&self.stdout.lines).map(String::as_str)
    }

    /// The hint for a trouble that the runtime has named.
    pub fn known_trouble(&self) -> Option<&'static str> {
        let is_named = |signs: &[&str]| self.lines().any(|line| mentions(line, signs));
        TROUBLES.iter().find(|(signs, _)| is_named(signs)).map(|(_, hint)| *hint)
    }

    /// The environment variable that the process says it lacks.
    pub fn wanted_variable(&self) -> Option<&str> {
        const LACKS: &[&str] = &[
            "required",
            "not set",
            "unset",
            "missing",
            "must be",
            "please set",
            "provide",
            "undefined",
            "not defined",
            "keyerror",
            "environment variable",
        ];
        let is_variable = |word: &&str| {
            word.starts_with(|c: char| c.is_ascii_uppercase())
                && word.contains('_')
                && word.split('_').next().is_some_and(|first| first != "ERR" && first == first.to_uppercase())
        };
        let lines = self.lines().filter(|line| !line.starts_with(' ') && mentions(line, LACKS));
        lines.flat_map(|line| line.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')).find(is_variable)
    }

    /// A recast of `failure` if the process never answered because it asked a question, or
    /// wrote its answer in its own way.
    pub fn misfit(&self, failure: &Failure) -> Option<Failure> {
        if let Some(question) = self.question() {
            return Some(asks(failure, question));
        }
        let objects = || self.stdout.lines.iter().filter(|line| line.starts_with('{'));
        if objects().any(|line| line.contains(r#""method":"initialize""#)) {
            let message = "the process repeats its input, and gives no answer";
            let hint = "check that the command is an MCP server, and runs without a terminal (no \"-t\")";
            return Some(recast(failure, Cause::NotMcp, message).with_hint(hint));
        }
        if let Some((message, hint)) = self.misframing() {
            return Some(recast(failure, Cause::WrongFraming, message).with_hint(hint));
        }
        if objects().any(|line| mentions(line, &["protocolversion"]) && mentions(line, &["result"])) {
            let message = "the process answers in something other than JSON-RPC 2.0";
            let hint = "make the server write valid JSON, with \"jsonrpc\": \"2.0\" in each message";
            return Some(recast(failure, Cause::InvalidResponse, message).with_hint(hint));
        }
        None
    }

    /// A prompt that was not followed by a line end, whatever its words.
    pub fn open_prompt(&self) -> Option<&str> {
        let open = [&self.stderr, &self.stdout].into_iter().filter(|stream| stream.unfinished);
        open.filter_map(|stream| stream.lines.last()).map(String::as_str).find(|line| {
            let is_progress = line.split([' ', ':']).next().is_some_and(|verb| verb.ends_with("ing"));
            line.ends_with([':', '?', '>', '›']) && !is_progress
        })
    }

    /// Whether the process sends its user to a page, and so waits for a sign-in.
    pub fn wants_sign_in(&self) -> bool {
        let invites = |line: &str| {
            mentions(line, &["visit", "open", "browser", "go to"])
                && mentions(
                    line,
                    &["authoriz", "authenticat", "sign in", "log in", "login", "enter the code"],
                )
        };
        self.lines().any(invites) && self.lines().any(|line| mentions(line, &["https://", "/authorize"]))
    }

    /// The port that the process says it serves on.
    pub fn announced_port(&self) -> Option<u16> {
        let announcements =
            self.lines().filter(|line| mentions(line, &["listening", "running on", "running at", "serving"]));
        announcements
            .flat_map(|line| {
                ["port ", "localhost:", "0.0.0.0:", "127.0.0.1:", "]:", " :"]
                    .map(|sign| line.split_once(sign))
            })
            .flatten()
            .find_map(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
    }

    /// An unmistakable question among the last lines. The process may have taken a message for the answer.
    fn question(&self) -> Option<&str> {
        let last =
            [&self.stderr, &self.stdout].into_iter().flat_map(|stream| stream.lines.iter().rev().take(2));
        last.map(|line| line.split('{').next().unwrap_or(line).trim()).find(|line| {
            let lowercase = line.to_ascii_lowercase();
            let opens = ["enter ", "please enter ", "password", "username"];
            mentions(line, &["y/n)", "y/n]", "(yes/no", "[yes/no", "? (y)", "press enter", "press any key"])
                || line.ends_with(':') && opens.iter().any(|start| lowercase.starts_with(start))
        })
    }

    fn misframing(&self) -> Option<(&'static str, &'static str)> {
        let is_answer =
            |line: &str| line.contains("\"jsonrpc\"") && mentions(line, &["\"result\"", "\"error\""]);
        let stdout = &self.stdout.lines;
        let writes_a_header =
            stdout.iter().any(|line| line.to_ascii_lowercase().starts_with("content-length:"));
        if writes_a_header || self.lines().any(misses_a_length) {
            Some(("the process expects messages framed with Content-Length headers", LINES_NOT_HEADERS))
        } else if stdout.iter().any(|line| line.trim_start().starts_with("\"jsonrpc\"")) {
            Some((
                "the process spreads a message over several lines",
                "make the server write its JSON without indentation",
            ))
        } else if self.stdout.unfinished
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
        } else if self.stderr.lines.iter().any(|line| line.starts_with('{') && is_answer(line)) {
            Some(("the process writes its answers to stderr", "make the server write its messages to stdout"))
        } else {
            None
        }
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
        failure.with_hint("put \"-y\" first in npx's \"args\"")
    } else {
        failure
    }
}
