//! Registering `rollcall hook` among a client's hooks, and taking it out again.

use std::path::Path;

use jsonc_parser::cst::{CstArray, CstInputValue, CstObject};

use super::{client::HookFile, fields::Fields, json, memory::Memory, plan::Change};
use crate::config::invocation::is_rollcall;

/// Adds the hook to each event that lacks it. An error names a key that holds something unexpected.
pub fn register(
    root: &CstObject,
    file: &HookFile,
    program: &str,
    memory: &mut Memory,
) -> Result<Option<Change>, String> {
    let command = format!("{} hook {}", for_shell(program), <&str>::from(file.agent));
    if root.properties().is_empty() && file.path.exists() {
        memory.were_empty.insert("/".into());
    }
    if json::value(root, "hooks").and_then(|it| it.as_object()).is_some_and(|it| it.properties().is_empty()) {
        memory.were_empty.insert("/hooks".into());
    }
    let events = root.object_value_or_create("hooks").ok_or("\"hooks\" is no object")?;
    let mut added = Vec::new();
    for &(event, matcher) in file.agent.registrations() {
        if events.list(event).is_some_and(|groups| groups.is_empty()) {
            memory.were_empty.insert(format!("/hooks/{event}"));
        }
        let groups = events.array_value_or_create(event).ok_or(format!("\"hooks.{event}\" is no list"))?;
        match ours(&groups).pop() {
            Some((_, _, old)) if !Path::new(&old).is_absolute() || Path::new(&old).exists() => continue,
            Some((_, mut hook, _)) => hook.set_text("command", &command),
            None => {
                groups.append(group(matcher, &command, file.timeout));
            }
        }
        added.push(event);
    }
    Ok((!added.is_empty()).then(|| Change::HooksAdded { events: added.join(", "), command }))
}

/// Removes rollcall's hooks, and the lists and objects that are there only for them.
pub fn remove(root: &CstObject, memory: &mut Memory) -> Option<Change> {
    let events = root.object_value("hooks")?;
    let (mut removed, mut command) = (Vec::new(), None);
    for property in events.properties() {
        let (Some(event), Some(groups)) = (property.decoded_name(), property.array_value()) else { continue };
        let found = ours(&groups);
        if found.is_empty() {
            continue;
        }
        for (group, hook, _) in found {
            command = hook.text("command");
            if group.list("hooks").is_some_and(|hooks| hooks.len() == 1) {
                group.remove();
            } else {
                hook.remove();
            }
        }
        if !memory.were_empty.remove(&format!("/hooks/{event}")) && groups.elements().is_empty() {
            property.remove();
        }
        removed.push(event);
    }
    let command = command?;
    if !memory.were_empty.remove("/hooks") && events.properties().is_empty() {
        json::property(root, "hooks")?.remove();
    }
    Some(Change::HooksRemoved { events: removed.join(", "), command })
}

/// Each hook that runs `rollcall hook CLIENT` and nothing else: its group, itself, and the program's path.
fn ours(groups: &CstArray) -> Vec<(CstObject, CstObject, String)> {
    let objects = |list: &CstArray| list.elements().into_iter().filter_map(|item| item.as_object());
    let mut found = Vec::new();
    for group in objects(groups) {
        for hook in group.array_value("hooks").iter().flat_map(objects) {
            let words =
                hook.text("command").and_then(|line| shell_words::split(&line).ok()).unwrap_or_default();
            if matches!(&words[..], [program, verb, _] if verb == "hook" && is_rollcall(program)) {
                found.push((group.clone(), hook, words[0].clone()));
            }
        }
    }
    found
}

fn group(matcher: Option<&str>, command: &str, timeout: u32) -> CstInputValue {
    let hook = jsonc_parser::json!({"type": "command", "command": command, "timeout": timeout});
    let matcher = matcher.map(|matcher| ("matcher".to_owned(), matcher.into()));
    CstInputValue::Object(
        matcher.into_iter().chain([("hooks".to_owned(), CstInputValue::Array(vec![hook]))]).collect(),
    )
}

/// On Windows the shell may be cmd, PowerShell or bash, and all three take forward slashes.
fn for_shell(program: &str) -> String {
    match cfg!(windows) {
        true if program.contains(' ') => format!("\"{}\"", program.replace('\\', "/")),
        true => program.replace('\\', "/"),
        false => shell_words::quote(program).into_owned(),
    }
}
