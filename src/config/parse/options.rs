//! A server's options: rollcall's own keys, over what the clients' keys of the same meaning say.

use std::time::Duration;

use strum::VariantArray;

use super::{
    entry,
    fields::Remarks,
    file::ConfigFile,
    keys::{self, Key},
    spelling::{is_remark, nearest},
    tree::Node,
};
use crate::{
    agents::Dialect,
    config::{
        invocation::values_of,
        model::{ServerOptions, Sharing, Start, ToolFilter, ToolList, ToolPattern},
    },
    wire::Revision,
};

/// rollcall's own keys, but for the two tool lists.
pub const KEYS: &[Key<ServerOptions>] = &[
    ("prefix", |it, node| prefix(node).map(|value| it.prefix = Some(value))),
    ("required", |it, node| keys::switch(node).map(|value| it.required = value)),
    ("requiredTools", |it, node| keys::strings(node).map(|value| it.required_tools = value)),
    ("connectTimeout", |it, node| keys::period(node).map(|value| it.connect_timeout = Some(value))),
    ("listTimeout", |it, node| keys::period(node).map(|value| it.list_timeout = Some(value))),
    ("callTimeout", |it, node| keys::period(node).map(|value| it.call_timeout = Some(value))),
    ("refreshInterval", |it, node| keys::period(node).map(|value| it.refresh_interval = Some(value))),
    ("idleTimeout", |it, node| keys::period(node).map(|value| it.idle_timeout = Some(value))),
    ("protocol", |it, node| {
        let revisions: Vec<_> = Revision::VARIANTS.iter().map(|&it| (it.as_str(), it)).collect();
        keys::one_of(node, &revisions).map(|value| it.protocol = Some(value))
    }),
    ("sharing", |it, node| {
        let choices = [
            ("per-user", Sharing::PerUser),
            ("shared", Sharing::Shared),
            ("per-session", Sharing::PerSession),
        ];
        keys::one_of(node, &choices).map(|value| it.sharing = value)
    }),
    ("start", |it, node| {
        keys::one_of(node, &[("eager", Start::Eager), ("lazy", Start::Lazy)]).map(|value| it.start = value)
    }),
];

/// The first that is present counts.
const ALLOW_LISTS: &[&str] = &["includeTools", "enabled_tools", "available_tools"];
const DENY_LISTS: &[&str] = &["excludeTools", "disabled_tools", "disabledTools"];
/// Of two, the later counts.
const START_TIMEOUTS: &[(&str, Duration)] = &[
    ("connectionTimeout", Duration::from_millis(1)),
    ("startup_timeout_ms", Duration::from_millis(1)),
    ("startup_timeout_sec", Duration::from_secs(1)),
];
/// Clients' keys that resemble ours, and are no misspelling.
const OTHER_KEYS: &[&str] =
    &["timeout", "tool_timeout_sec", "tools", "name", "icon", "icons", "auth", "tags", "dev"];
/// A `timeout` that is there to let long calls finish should not let `open` hang as long.
const LONGEST_IMPLIED_START: Duration = Duration::from_secs(60);

/// The options in the entry `node`. `denied` are globs of tools that other parts of the file switch off.
pub fn read(
    node: &Node,
    file: &ConfigFile,
    denied: Vec<ToolPattern>,
    remarks: &mut Remarks,
) -> ServerOptions {
    let dialect = file.dialect;
    let mut options = ServerOptions { tools: tools(node, file, denied, remarks), ..Default::default() };
    read_clients_timeouts(node, dialect, &mut options, &mut remarks.warnings);
    for (key, read) in KEYS {
        let Some(value) = node.get(key) else { continue };
        remarks.check(read(&mut options, value).map_err(|it| value.flaw(keys::complaint(key, &it, value))));
    }
    remarks.warnings.extend(oddities(node, dialect));
    options
}

/// Takes over what a `rollcall wrap` around the server is told, for that is what the agent gets.
pub fn read_wrapper_flags(flags: &[String], options: &mut ServerOptions) {
    let duration = |flag| values_of(flag, flags).find_map(|text| keys::parse_duration(text).ok());
    options.connect_timeout = duration("--connect-timeout").or(options.connect_timeout);
    options.list_timeout = duration("--list-timeout").or(options.list_timeout);
    options.call_timeout = duration("--call-timeout").or(options.call_timeout);
    options.protocol = values_of("--protocol", flags).find_map(|text| text.parse().ok()).or(options.protocol);
}

fn prefix(node: &Node) -> Result<String, String> {
    let is_name = |text: &&str| text.chars().all(|it| it.is_ascii_alphanumeric() || matches!(it, '_' | '-'));
    node.text()
        .filter(is_name)
        .map(str::to_owned)
        .ok_or_else(|| "made of letters, digits, _ and -".to_owned())
}

fn read_clients_timeouts(
    node: &Node,
    dialect: &Dialect,
    options: &mut ServerOptions,
    warnings: &mut Vec<String>,
) {
    let mut read = |key: &str, unit: Duration, least: f64| {
        let value = node.get(key)?;
        let Some(number) = value.number() else {
            warnings.push(format!("\"{key}\" is ignored: it is {}, and no number", value.kind()));
            return None;
        };
        if number < least {
            warnings
                .push(format!("\"{key}\" is ignored: {dialect} counts it in milliseconds, from {least} up"));
            return None;
        }
        let duration = Duration::try_from_secs_f64(number * unit.as_secs_f64()).ok();
        duration.filter(|duration| !duration.is_zero()).map(|duration| duration.min(keys::LONGEST))
    };
    if let Some(timeout) = dialect.timeout {
        options.call_timeout = read("timeout", timeout.unit, timeout.least);
        let start =
            options.call_timeout.filter(|_| timeout.covers_start).map(|it| it.min(LONGEST_IMPLIED_START));
        (options.connect_timeout, options.list_timeout) = (start, start);
    }
    for (key, unit) in START_TIMEOUTS {
        options.connect_timeout = read(key, *unit, 0.0).or(options.connect_timeout);
    }
    options.call_timeout = read("tool_timeout_sec", Duration::from_secs(1), 0.0).or(options.call_timeout);
    if dialect.timeout.is_none() && node.get("timeout").is_some() && node.get("callTimeout").is_none() {
        warnings.push(
            "\"timeout\" is ignored, as clients differ on its unit; write \"callTimeout\": \"60s\"".into(),
        );
    }
}

fn tools(node: &Node, file: &ConfigFile, denied: Vec<ToolPattern>, remarks: &mut Remarks) -> ToolFilter {
    let mut list = |key: &str| {
        let value = node.get(key)?;
        // Files also use `tools` to describe what a server offers.
        if key == "tools" && value.texts().is_none() {
            return None;
        }
        let globs =
            remarks.check(keys::globs(value).map_err(|it| value.flaw(keys::complaint(key, &it, value))))?;
        let pattern = |(glob, item): (&String, &Node)| {
            remarks.check(
                ToolPattern::new(glob, key, file.origin(item.at)).map_err(|it| item.flaw(it.to_string())),
            )
        };
        let patterns = globs.iter().zip(value.list()?).filter_map(pattern).collect();
        // To Goose an empty list means every tool.
        (key != "available_tools" || !globs.is_empty())
            .then(|| ToolList::new(key, file.origin(value.at), patterns))
    };
    let mut filter = ToolFilter::default();
    filter.include = ALLOW_LISTS.iter().chain(file.dialect.allow_lists).find_map(|key| list(key));
    filter.exclude = denied;
    filter.exclude.extend(DENY_LISTS.iter().filter_map(|key| list(key)).flat_map(|list| list.patterns));
    filter
}

/// Keys that are misspelt or repeated, or that the file's client and rollcall treat differently.
fn oddities(node: &Node, dialect: &Dialect) -> Vec<String> {
    let known = || {
        let theirs =
            entry::KEYS.iter().copied().chain([ALLOW_LISTS, DENY_LISTS, OTHER_KEYS]).flatten().copied();
        KEYS.iter().map(|(key, _)| *key).chain(theirs).chain(START_TIMEOUTS.iter().map(|(key, _)| *key))
    };
    let remark = |(key, value): (&str, &Node)| match key {
        _ if dialect.ignores.contains(&key) && value.bool() != Some(false) => {
            Some(format!("rollcall honours \"{key}\", but {dialect} ignores it"))
        }
        _ if is_remark(key) || known().any(|known| known == key) => None,
        _ => nearest(key, known()).map(|near| format!("\"{key}\" is ignored; did you mean \"{near}\"?")),
    };
    let repeated = |(key, _)| format!("\"{key}\" is given twice, and the last one counts");
    node.members()
        .into_iter()
        .filter_map(remark)
        .chain(node.hidden_members().into_iter().map(repeated))
        .collect()
}
