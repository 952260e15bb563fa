//! `open --dry-run`: the roster as it is written, with nothing started.

use console::{measure_text_width, style};
use serde::Serialize;

use super::{
    draw::{counted, labelled},
    print_json,
};
use crate::{
    config::{Roster, ServerConfig, Written},
    report::{State, api::FailureReport, redact::clean},
};

#[derive(Serialize)]
struct Listing<'a> {
    servers: Vec<Listed<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    state: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    args: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<&'a str>,
    env: &'a [String],
    headers: &'a [String],
    origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    client: Option<&'a str>,
    warnings: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<FailureReport>,
}

/// Prints the roster to stdout, for people or as JSON.
pub fn print(roster: &Roster, json: bool) {
    let servers = roster.servers.iter().map(listed).collect();
    if json {
        print_json(&Listing { servers, warnings: &roster.warnings });
    } else {
        outln!("{}", draw(roster, &servers));
    }
}

/// What an entry runs or contacts, on one line.
pub fn summary(written: &Written) -> String {
    let words = written.command.iter().chain(&written.args).chain(&written.url);
    // Escaped and not stripped: whoever is asked to trust a command must see all of it.
    let quoted = |word: &String| match word {
        _ if clean(word) != *word => format!("{word:?}"),
        _ if word.is_empty() || word.contains(' ') => shell_words::quote(word).into_owned(),
        _ => word.clone(),
    };
    let names = [("env", &written.env), ("headers", &written.headers)];
    let names = names.iter().filter(|(_, names)| !names.is_empty());
    let names = names.map(|(kind, names)| format!(" ({kind}: {})", clean(&names.join(", "))));
    words.map(quoted).chain(names).collect::<Vec<_>>().join(" ")
}

fn listed(server: &ServerConfig) -> Listed<'_> {
    let Written { command, args, url, env, headers, .. } = &server.written;
    let (state, failure) = match &server.target {
        _ if !server.enabled => (State::Disabled, None),
        Ok(_) => (State::Idle, None),
        Err(failure) => (State::Failed, Some(failure.into())),
    };
    Listed {
        name: &server.name,
        state: state.into(),
        command: command.as_deref(),
        args: command.as_ref().map(|_| args.as_slice()),
        url: url.as_deref(),
        env,
        headers,
        origin: server.origin.to_string(),
        client: server.origin.client.as_deref(),
        warnings: &server.warnings,
        failure,
    }
}

fn draw(roster: &Roster, servers: &[Listed]) -> String {
    let width = servers.iter().map(|server| measure_text_width(server.name)).max().unwrap_or(0).min(32);
    let mut lines = Vec::new();
    for (config, server) in roster.servers.iter().zip(servers) {
        let (name, origin) = (clean(server.name), style(clean(&server.origin)).dim());
        let name = console::pad_str(&name, width, console::Alignment::Left, None);
        lines.push(format!(
            "{}  {:8}  {}  {origin}",
            style(name).bold(),
            server.state,
            summary(&config.written)
        ));
        let failure = server.failure.iter().flat_map(|it| [("config", &it.message), ("fix", &it.hint)]);
        let warnings = server.warnings.iter().map(|warning| ("warning", warning));
        lines.extend(labelled(failure.chain(warnings)).map(|line| format!("    {line}")));
    }
    lines.push(format!("{}; nothing was started", counted(servers.len(), "server")));
    lines.join("\n")
}
