//! Turning a remote server's entry into a wrapper's, and back.
//!
//! The URL and the headers move into `env`, since every user of a machine can read a process's arguments.
//! The client fills in its variables there as it did before. Keys are renamed where they stand, so that
//! comments and layout stay.

use super::memory::RemoteShape;
use crate::{
    agents::Syntax,
    config::{
        edit::{EntryEditor, Value, join},
        invocation::{self, values_of},
        spelling::is_remark,
    },
};

const URL_VARIABLE: &str = "ROLLCALL_URL";

/// The keys that mean the same for a launched server. Any other may be part of a login that only the
/// client can carry out, and Codex refuses to start if a launched server has one of those.
const NEUTRAL_KEYS: &str = "type name description enabled disabled required trust source gallery version \
    timeout connectionTimeout startup_timeout_sec startup_timeout_ms tool_timeout_sec \
    tools enabled_tools disabled_tools disabledTools autoApprove alwaysAllow alwaysLoad \
    default_tools_approval_mode supports_parallel_tool_calls \
    prefix protocol sharing start includeTools excludeTools requiredTools \
    connectTimeout listTimeout callTimeout idleTimeout refreshInterval tls";

/// Makes the entry run `wrapper`, which is the program and its first arguments.
pub fn wrap(entry: &mut EntryEditor, url_key: &str, mut wrapper: Vec<String>) -> Result<RemoteShape, String> {
    let headers_key = entry.headers_key();
    let is_neutral = |key: &String| {
        is_remark(key) || NEUTRAL_KEYS.split(' ').chain([url_key, headers_key]).any(|neutral| neutral == key)
    };
    if let Some(key) = entry.names().iter().find(|key| !is_neutral(key)) {
        return Err(format!("its \"{key}\" would no longer work"));
    }
    let (headers_at, env) = (entry.at(headers_key), entry.at("env"));
    let headers = entry.pairs(&headers_at);
    if headers.is_empty() && headers_key == "http_headers" && entry.get(headers_key).is_some() {
        return Err(format!(
            "its \"{headers_key}\" is empty, and a launched server may not have one; remove it"
        ));
    }
    let kind = entry.text("type").map(str::to_owned);
    let url = entry.document.value(&entry.at(url_key)).filter(|url| url.text().starts_with(['h', '$']));
    let is_http = url_key != "uri" && !matches!(kind.as_deref(), Some("remote" | "ws" | "stdio"));
    let url = url.filter(|_| is_http).ok_or("rollcall cannot wrap a remote server in this form")?;

    wrapper.extend(["--url-env".to_owned(), URL_VARIABLE.to_owned()]);
    for (header, _) in &headers {
        let mut variable = EntryEditor::header_variable(header);
        while entry.document.get(&join(&headers_at, &variable)).is_some() {
            variable.push('_');
        }
        entry.document.rename(&join(&headers_at, header), &variable)?;
        wrapper.extend(["--header-env".to_owned(), format!("{header}={variable}")]);
    }
    if headers.is_empty() {
        entry.add_after(&entry.at(url_key), "env", &Value::map([(URL_VARIABLE, url)]))?;
    } else {
        entry.document.rename(&headers_at, "env")?;
        entry.set_in(&env, URL_VARIABLE, url)?;
    }
    if kind.is_some() {
        entry.document.set(&entry.at("type"), &"stdio".into())?;
    }
    entry.document.rename(&entry.at(url_key), "command")?;
    entry.set_words(&wrapper)?;
    Ok(RemoteShape { url_key: url_key.to_owned(), kind })
}

/// Undoes [`wrap`], and also its first form, which had the URL and the headers among the wrapper's `flags`.
pub fn unwrap(entry: &mut EntryEditor, flags: &[String], shape: Option<RemoteShape>) -> Result<(), String> {
    let url_variable = values_of("--url-env", flags).next();
    // An entry with `--url` may be the user's own, for a client that takes no URL.
    let usual = || RemoteShape { url_key: "url".into(), kind: entry.get("type").map(|_| "http".into()) };
    let shape = shape.or_else(|| (url_variable == Some(URL_VARIABLE)).then(usual));
    let shape = shape.ok_or("`install` did not write it on this machine")?;
    let (url, headers) = invocation::remote(flags, |variable| entry.variable(variable))?;
    let (env, headers_at) = (entry.env_keys(), entry.at(entry.headers_key()));
    let moved: Vec<_> = values_of("--header-env", flags).filter_map(|it| it.split_once('=')).collect();
    let is_ours =
        |name: &str| Some(name) == url_variable || moved.iter().any(|(_, variable)| *variable == name);
    let theirs = entry.pairs(&env).into_iter().find(|(name, _)| !is_ours(name));
    if let Some((name, _)) = theirs.as_ref().filter(|_| entry.document.syntax() == Syntax::Toml) {
        return Err(format!("a remote server may have no \"env\"; remove {name} from it"));
    }

    let spelled_url = url_variable.and_then(|variable| entry.document.value(&join(&env, variable)));
    entry.document.remove(&entry.args_keys())?;
    entry.document.set(&entry.at("command"), &spelled_url.unwrap_or(url.into()))?;
    entry.document.rename(&entry.at("command"), &shape.url_key)?;
    if let Some(kind) = shape.kind {
        entry.document.set(&entry.at("type"), &kind.into())?;
    }
    if let Some(variable) = url_variable {
        entry.document.remove(&join(&env, variable))?;
    }
    if theirs.is_none()
        && !moved.is_empty()
        && moved.len() == headers.len()
        && entry.document.get(&headers_at).is_none()
    {
        for (header, variable) in moved {
            entry.document.rename(&join(&env, variable), header)?;
        }
        return entry.document.rename(&env, entry.headers_key());
    }
    for (header, value) in headers {
        entry.set_in(&headers_at, &header, value.into())?;
    }
    match theirs {
        Some(_) => moved.iter().try_for_each(|(_, variable)| entry.document.remove(&join(&env, variable))),
        None => entry.document.remove(&env),
    }
}
