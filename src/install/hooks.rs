//! Registering `rollcall hook` among a client's hooks, and taking it out again.

use super::{memory::Memory, program::is_stale};
use crate::{
    agents::{AgentProfile, HookFile, Syntax},
    config::{
        edit::{Document, Keys, Part, Value, join},
        invocation::resembles_rollcall,
    },
    os::{IS_WINDOWS, shell},
};

/// What is added to a file that holds no value, or is not there.
const NEW_OBJECT: &str = "{}\n";
/// The memory's names for a file that held an empty object, and for one that held no value.
const EMPTY_ROOT: &str = "/";
const NO_ROOT: &str = "//";

/// The events whose hooks were changed, and the hook's command.
pub struct Hooked {
    pub events: Vec<String>,
    pub command: String,
}

/// Adds the hook to each event that lacks it. An error names a key that holds something unexpected.
pub fn register(
    document: &mut Document,
    exists: bool,
    (agent, file): (&AgentProfile, &HookFile),
    program: &str,
    memory: &mut Memory,
) -> Result<Option<Hooked>, String> {
    let command = format!("{} hook {}", shell::invoking(program, file.shell), agent.id());
    if document.get(&[]).is_none_or(|root| root.span.is_empty()) {
        memory.were_empty.extend(exists.then(|| NO_ROOT.to_owned()));
        *document = Document::parse(Syntax::Json, format!("{}{NEW_OBJECT}", document.text()))?;
    } else if is_empty(document, &[]) {
        memory.were_empty.insert(EMPTY_ROOT.to_owned());
    }
    let hooks = ["hooks".to_owned()];
    let mut events = Vec::new();
    for &(event, matcher) in agent.hooks.iter().flat_map(|hooks| hooks.events) {
        let groups = join(&hooks, event);
        match ours(document, &groups).pop() {
            Some((hook, old)) if still_runs(document, &hook, &old) => continue,
            Some((hook, _)) => document.set(&join(&hook, "command"), &command.as_str().into())?,
            None => {
                let timeout = Value::number(file.timeout);
                let hook =
                    [("type", "command".into()), ("command", command.as_str().into()), ("timeout", timeout)];
                let matcher = matcher.map(|matcher| ("matcher", matcher.into()));
                let group =
                    Value::map(matcher.into_iter().chain([("hooks", Value::List(vec![Value::map(hook)]))]));
                add_group(document, &groups, group, memory)?;
            }
        }
        events.push(event.to_owned());
    }
    Ok((!events.is_empty()).then_some(Hooked { events, command }))
}

/// Whether a hook that is there already can stay. PowerShell runs no line that begins with a quote.
fn still_runs(document: &Document, hook: &Keys, program: &str) -> bool {
    let line = document.get(&join(hook, "command")).and_then(Part::scalar).unwrap_or_default();
    !(is_stale(program) || IS_WINDOWS && line.starts_with(['"', '\'']))
}

/// Appends `group` to the list at `groups`, which is `hooks.EVENT`.
fn add_group(
    document: &mut Document,
    groups: &Keys,
    group: Value,
    memory: &mut Memory,
) -> Result<(), String> {
    let hooks = &groups[..1];
    for keys in [hooks, groups].into_iter().filter(|keys| is_empty(document, keys)) {
        memory.were_empty.insert(format!("/{}", keys.join("/")));
    }
    match (document.get(hooks), document.get(groups)) {
        (None, _) => document.set(hooks, &Value::map([(&*groups[1], Value::List(vec![group]))])),
        (Some(events), _) if !events.is_map() => Err("\"hooks\" is no object".to_owned()),
        (_, None) => document.set(groups, &Value::List(vec![group])),
        (_, Some(list)) if list.is_list() => document.insert(groups, list.children().len(), None, &group),
        _ => Err(format!("\"{}\" is no list", groups.join("."))),
    }
}

/// Removes rollcall's hooks, and the lists and objects that are there only for them.
pub fn remove(document: &mut Document, memory: &mut Memory) -> Result<Option<Hooked>, String> {
    let hooks = ["hooks".to_owned()];
    let names = document.children(&hooks).iter().filter_map(Part::name);
    let (mut events, mut command) = (Vec::new(), None);
    // The last first, as they were added.
    for event in names.rev().map(str::to_owned).collect::<Vec<_>>() {
        let groups = join(&hooks, &event);
        let found = ours(document, &groups);
        for (hook, _) in found.iter().rev() {
            command = document.value(&join(hook, "command"));
            let is_alone = document.get(&hook[..4]).is_some_and(|list| list.children().len() == 1);
            document.remove(if is_alone { &hook[..3] } else { hook })?;
        }
        if !found.is_empty() {
            remove_if_hollow(document, &groups, memory)?;
            events.insert(0, event);
        }
    }
    let Some(command) = command else { return Ok(None) };
    remove_if_hollow(document, &hooks, memory)?;
    Ok(Some(Hooked { events, command: command.text().to_owned() }))
}

/// The text of a file whose hooks were removed. None if `install` made the file, and nothing else is in it.
pub fn what_is_left(document: &Document, memory: &mut Memory) -> Option<String> {
    let text = document.text();
    let (had_root, had_none) = (memory.were_empty.remove(EMPTY_ROOT), memory.were_empty.remove(NO_ROOT));
    if had_none {
        return Some(text.strip_suffix(NEW_OBJECT).unwrap_or(text).to_owned());
    }
    (had_root || text.split_whitespace().collect::<String>() != "{}").then(|| text.to_owned())
}

fn remove_if_hollow(document: &mut Document, keys: &Keys, memory: &mut Memory) -> Result<(), String> {
    let was_empty = memory.were_empty.remove(&format!("/{}", keys.join("/")));
    if is_empty(document, keys) && !was_empty { document.remove(keys) } else { Ok(()) }
}

fn is_empty(document: &Document, keys: &Keys) -> bool {
    document.get(keys).is_some_and(|part| part.children().is_empty())
}

/// Each hook that runs `rollcall hook CLIENT` and nothing else: `hooks.EVENT.N.hooks.N`, and its program.
fn ours(document: &Document, groups: &Keys) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for (group_index, group) in document.children(groups).iter().enumerate() {
        for (index, hook) in group.get("hooks").map_or(&[][..], Part::children).iter().enumerate() {
            let line = hook.get("command").and_then(Part::scalar).unwrap_or_default();
            if let Ok([program, verb, _]) = shell::split(line).as_deref()
                && verb == "hook"
                && resembles_rollcall(program)
            {
                found.push((join(&join(&join(groups, group_index), "hooks"), index), program.clone()));
            }
        }
    }
    found
}
