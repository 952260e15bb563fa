//! Telling redaction about the secrets in a config, before any text that may hold them is shown.

use crate::{
    agents::{AGENTS, Form},
    config::parse::{entry::Entry, references},
    os::host::{BASIC_VARIABLES, Host},
    report::redact::{is_placeholder, known_secrets, looks_secret, register_labelled, register_secret},
};

/// Desktops set `DESKTOP_SESSION=ubuntu` and its like. A session's key is longer than this.
const LONGEST_SESSION_NAME: usize = 20;

const SHORTEST_OPAQUE: usize = 12;
/// Values under such names look opaque too, and are evidence.
const NAMES_OF_SETTINGS: &[&str] = &["model", "region", "version", "host", "name", "project"];

const EVERY_FORM: &[Form] = &[
    Form::Editor,
    Form::Braced,
    Form::Bare,
    Form::Env,
    Form::File,
    Form::Command,
    Form::Input,
    Form::CurlyEnv,
    Form::CurlyFile,
    Form::Secrets,
];

/// Masks `value` from now on if it, or its `name`, suggests a secret.
pub fn note(name: &str, value: &str) {
    // A variable's spelling and a placeholder are evidence: they show that the key was never filled in.
    let credentials = value.trim().strip_prefix("Bearer ").unwrap_or(value.trim());
    match references::split(credentials, EVERY_FORM) {
        Some(("", reference, "")) if !is_bare_password(reference.spelling) => {
            if let Some(default) = reference.default {
                note(name, default);
                note(reference.name, default);
            }
        }
        _ if is_placeholder(credentials) => {}
        _ if looks_secret(name, value) => register_secret(value),
        _ => {}
    }
}

/// [`note`] for a value that the user put into an entry, where an opaque one is a secret under any name.
pub fn note_own(name: &str, value: &str) {
    note(name, value);
    let has = |kind: fn(&char) -> bool| value.chars().any(|letter| kind(&letter));
    let is_opaque = value.len() >= SHORTEST_OPAQUE
        && has(char::is_ascii_digit)
        && has(char::is_ascii_alphabetic)
        && !value.contains([' ', '/', '\\', '.', ',', ':', '{']);
    let name = name.to_ascii_lowercase();
    if is_opaque && !is_placeholder(value) && !NAMES_OF_SETTINGS.iter().any(|word| name.contains(word)) {
        register_secret(value);
    }
}

/// Notes the secrets that are written in `entry` itself.
pub fn note_entry(entry: &Entry) {
    note_command_line(entry.command.as_deref().unwrap_or_default());
    note_args(&entry.args);
    note("", entry.url.as_deref().unwrap_or_default());
    note("client_secret", entry.oauth.client_secret.as_deref().unwrap_or_default());
    for (name, value) in &entry.env {
        note(name, value.as_deref().unwrap_or_default());
    }
    for (name, value) in &entry.headers {
        note(name, value);
    }
}

/// `$ecret1` is likelier a password than a variable.
fn is_bare_password(spelling: &str) -> bool {
    !spelling.contains('{') && spelling.contains(char::is_lowercase)
}

/// Notes `--flag VALUE`, `--flag=VALUE`, `NAME=VALUE`, `Header: VALUE`, JSON and bare keys.
pub fn note_args(args: &[String]) {
    register_labelled(args);
    let (mut flag, mut has_user) = ("", false);
    for arg in args {
        let is_flag = arg.starts_with('-');
        match flag {
            _ if is_flag => note_arg("", arg),
            // With no user, `-p` is a port, a package or a profile.
            "-p" | "-P" if has_user && !is_port(arg) => note("--password", arg),
            _ => note_arg(flag, arg),
        }
        // Python's `-u` takes no value.
        has_user |=
            matches!(flag, "-u" | "-U" | "--user" | "--username") && !is_flag && !arg.ends_with(".py");
        flag = if is_flag && !arg.contains('=') { arg } else { "" };
    }
}

/// A port, or a container's mapping of one.
fn is_port(arg: &str) -> bool {
    let numbers = arg.trim_end_matches("/tcp").trim_end_matches("/udp");
    numbers.chars().all(|it| it.is_ascii_digit() || ".:-[]".contains(it))
}

fn note_arg(flag: &str, arg: &str) {
    let is_name =
        |name: &str| name.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '-' | '_' | '.'));
    if let Some(json) = embedded_json(arg) {
        return note_json(flag, &json);
    }
    match arg.split_once(['=', ':']).filter(|(name, value)| is_name(name) && !value.starts_with("//")) {
        Some((name, value)) if name.starts_with('-') && !value.starts_with('-') => note_arg(name, value),
        // After a flag such as `--token`, a `=` or `:` is part of the secret.
        Some(_) if looks_secret(flag, "value") => note(flag, arg),
        Some((name, value)) if !value.trim_matches('=').is_empty() => note(name, value),
        _ if arg.contains(' ') && !looks_secret(flag, "value") => note_command_line(arg),
        _ => note(flag, arg),
    }
}

/// Notes the words of a whole command line, such as a shell's `-c` is given.
fn note_command_line(line: &str) {
    match shell_words::split(line) {
        Ok(words) if words.len() > 1 => note_args(&words),
        _ => note("", line),
    }
}

/// The object in `arg`, which files written for Windows quote a second time.
fn embedded_json(arg: &str) -> Option<serde_json::Value> {
    match serde_json::from_str(arg).ok()? {
        serde_json::Value::String(inner) => embedded_json(&inner),
        value => value.is_object().then_some(value),
    }
}

fn note_json(name: &str, json: &serde_json::Value) {
    match json {
        serde_json::Value::String(value) => note(name, value),
        serde_json::Value::Array(items) => {
            for item in items {
                note_json(name, item);
            }
        }
        serde_json::Value::Object(members) => {
            for (name, value) in members {
                note_json(name, value);
            }
        }
        _ => {}
    }
}

/// Notes what servers inherit, since some print their environment as they fail.
pub fn note_inherited(host: &Host) {
    for (name, value) in &host.env {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let names_a_session = name.contains("SESSION") && value.len() <= LONGEST_SESSION_NAME
            || AGENTS.iter().any(|agent| agent.session_variable == Some(&name));
        if !names_a_session {
            note(&name, &value);
        }
    }
}

/// Whether the inherited variable `name` holds a secret that only some servers need.
pub fn is_credential(name: &str, host: &Host) -> bool {
    let Some(value) = host.var(name) else { return false };
    // A proxy's URL may hold a password, and no server reaches the network without it.
    let is_for_all = BASIC_VARIABLES.contains(&name) || name.to_ascii_uppercase().ends_with("_PROXY");
    let is_mostly_secret = known_secrets(&value).iter().any(|secret| secret.len() * 2 > value.len());
    !is_for_all && (looks_secret(name, &value) || is_mostly_secret)
}
