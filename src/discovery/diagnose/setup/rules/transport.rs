//! A server that serves HTTP where the entry expects stdio.

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        command_line::Launcher,
        facts::{Kind, find_all},
        verdict::{Verdict, owned, quoted},
    },
    report::{Cause, Edit, Field, Finding, Remedy, redact::words_of},
};

/// How servers are asked for stdio, the commonest first.
const ASKS_FOR_STDIO: &[&[&str]] = &[&["--stdio"], &["--transport", "stdio"], &["stdio"]];
const TRANSPORT_VARIABLES: &[&str] = &["MCP_TRANSPORT", "TRANSPORT"];

/// It listens on a port, or would if that were free.
pub fn serves_http(case: &Case) -> Option<Verdict> {
    let taken = case.fact(Kind::PortTaken);
    if case.failure.cause != Cause::WrongTransport && taken.is_none() {
        return None;
    }
    let choices = choices_of_http(case);
    let end = case.words.len();
    let mut asks = ASKS_FOR_STDIO.to_vec();
    asks.sort_by_key(|words| !case.text.contains(words[0]) || !words[0].starts_with('-'));
    let guesses = asks
        .iter()
        .filter(|words| !case.words.iter().any(|word| word == words[0]))
        .map(|words| vec![Edit::Insert(end, owned(words))]);
    let variables = TRANSPORT_VARIABLES.iter().filter(|_| case.launcher() != Launcher::Docker);
    let guesses =
        guesses.chain(variables.map(|&name| vec![Edit::Set(Field::Variable(name.into()), "stdio".into())]));

    let change = choices
        .first()
        .map_or("add its flag for stdio to \"args\" (often --stdio, or --transport stdio)", |(change, _)| {
            change
        });
    let verdict = if let Some(taken) = taken {
        let port = Some(taken.subject.as_str())
            .filter(|port| !port.is_empty())
            .map_or_else(|| "its port".into(), |port| format!("port {port}"));
        let stop = format!("stop what holds {port}, which may be another copy of it");
        let hint = if choices.is_empty() {
            format!("{stop}; if it serves HTTP there, {change}")
        } else {
            format!("{change}, since an entry with a command needs stdio; or {stop}")
        };
        Verdict::of(taken, Finding::PortTaken, hint)
    } else {
        let port = find_all(r"port (\d+)", &case.failure.message).pop()?;
        let url = match find_all(r":\d+(/(?:mcp|sse))\b", &case.text).first() {
            Some(path) => format!("use \"url\": \"http://localhost:{port}{path}\""),
            None => format!("give its address on port {port} as \"url\""),
        };
        Verdict::new(Finding::StdioNotChosen, format!("{change}, or run it yourself and {url}"))
    };
    let is_guess = choices.is_empty();
    Some(
        verdict
            .trying_each(choices.into_iter().map(|(_, remedy)| remedy))
            .trying_each(guesses.take(if is_guess { usize::MAX } else { 2 })),
    )
}

pub fn asks_for_http(case: &Case) -> bool {
    !choices_of_http(case).is_empty()
}

/// What in the entry asks for HTTP: how to change that in words, and as edits.
fn choices_of_http(case: &Case) -> Vec<(String, Remedy)> {
    let is_http = |word: &str| {
        ["http", "sse", "streamablehttp", "httpstream", "streamable", "httponly"]
            .contains(&words_of(word).concat().as_str())
    };

    // From the last, so that each removal leaves the places of the others as they are.
    let removed = case.words_in(case.command_line.args.clone()).rev().filter_map(|(at, word)| {
        let takes_value = !word.contains('=')
            && case
                .words
                .get(at + 1)
                .is_some_and(|next| !next.starts_with('-') && next.contains(|c: char| c.is_ascii_digit()));
        let flag = word.split('=').next().filter(|flag| flag.starts_with('-'))?;
        let is_port = words_of(flag) == ["port"] || flag == "-p" && takes_value;
        (is_port || is_http(flag)).then(|| at..at + 1 + usize::from(takes_value))
    });
    let removed: Vec<_> = removed.collect();
    let removals: Remedy = removed.iter().cloned().map(Edit::Remove).collect();

    let mut choices = Vec::new();
    if let Some(value) = case.values().find(|value| !case.is_target(value) && is_http(value.text)) {
        let change =
            format!("write stdio in place of {} as {}", value.text, value.name.unwrap_or("its argument"));
        let edit = [value.replacing(value.text, "stdio")];
        choices.push((change.clone(), edit.to_vec()));
        choices.extend((!removals.is_empty()).then(|| (change, [&edit[..], &removals].concat())));
    }
    if !removed.is_empty() {
        let words = removed.iter().rev().flat_map(|range| &case.words[range.clone()]);
        let change = format!("remove {} from \"args\"", quoted(words));
        let end = case.words.len() - removed.iter().map(ExactSizeIterator::len).sum::<usize>();
        choices.push((change.clone(), removals.clone()));
        choices.push((change, [&removals[..], &[Edit::Insert(end, owned(&["--stdio"]))]].concat()));
    }
    let switched_on = case.values().find(|value| {
        let words = value
            .name
            .filter(|_| matches!(value.field, Field::Variable(_)))
            .map(words_of)
            .unwrap_or_default();
        ["true", "1"].contains(&value.text) && words.iter().any(|word| is_http(word))
    });
    choices.extend(switched_on.map(|value| {
        (format!("set {} to false", value.place()), vec![Edit::Set(value.field, "false".into())])
    }));
    choices
}
