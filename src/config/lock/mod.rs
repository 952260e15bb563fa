//! `rollcall.lock`: the tools and instructions of each server, as they were reviewed.

mod value;

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use self::value::Value;
use crate::{os::files::folder_of, state};

const VERSION: u32 = 1;
const OF_PROJECT: &str = " of the project ";

/// Where the lock file of a config is, or would be. The configs of one folder share it.
pub fn beside(config: &Path) -> PathBuf {
    config.with_file_name("rollcall.lock")
}

/// What an entry is pinned under. `keys` lead to it in its file, which may have entries for several projects.
pub fn key(name: &str, keys: &[String]) -> String {
    match keys {
        [projects, folder, _, _] if projects == "projects" => format!("{name}{OF_PROJECT}{folder}"),
        _ => name.into(),
    }
}

/// Fails if a lock file of these configs cannot be used.
pub fn check(configs: &[PathBuf]) -> Result<(), Damaged> {
    configs.iter().filter_map(|config| Lock::beside(config)).try_for_each(|lock| lock.configs.map(drop))
}

/// Replaces a lock file in one step, since running gateways read it at once. Others may read it, as they may the config.
pub fn write(file: &Path, text: &str) -> io::Result<()> {
    let target = fs::canonicalize(file).unwrap_or_else(|_| file.into());
    let replace = || {
        let mut draft =
            tempfile::Builder::new().make_in(folder_of(&target), |path| fs::File::create_new(path))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&target)?;
        Ok(())
    };
    replace().map_err(state::naming(file))
}

/// The server and the tool that the `lines` of a rendered file end in.
pub fn place(lines: &[&str]) -> String {
    let mut keys = Vec::new();
    for line in lines.iter().map(|line| line.trim()) {
        if line.starts_with(['}', ']']) {
            keys.pop();
        } else if let Some(key) = line.strip_suffix(['{', '[']) {
            keys.push(key.trim_end_matches([':', ' ']).trim_matches('"'));
        }
    }
    // The root, `configs` and the config's name come first.
    keys.into_iter().skip(3).take(3).collect::<Vec<_>>().join(" > ")
}

/// A lock file that cannot be used. The text starts with the file and line.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}; mend the file, or delete it and run `rollcall lock`")]
pub struct Damaged(String);

/// The lock file beside one config.
#[derive(Clone, Debug)]
pub struct Lock {
    config: PathBuf,
    /// Servers by name, under the name of their config file.
    configs: Result<BTreeMap<String, BTreeMap<String, Pinned>>, Damaged>,
}

/// What a lock file says of one server. A server that it does not name has no tool pinned.
#[derive(Clone, Debug, PartialEq)]
pub struct Pins {
    config: PathBuf,
    pinned: Result<Pinned, Damaged>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Pinned {
    instructions: String,
    tools: BTreeMap<String, Pin>,
}

#[derive(Clone, Debug, PartialEq)]
struct Pin {
    line: usize,
    /// It is parsed only to be compared, since the text takes far less memory.
    definition: Bytes,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredLock<'a> {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(borrow)]
    configs: BTreeMap<String, BTreeMap<String, StoredServer<'a>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredServer<'a> {
    #[serde(default)]
    instructions: Vec<String>,
    #[serde(borrow)]
    tools: BTreeMap<String, &'a RawValue>,
}

impl Lock {
    /// Reads the lock file of `config`, if there is one. One that cannot be read allows no tool.
    pub fn beside(config: &Path) -> Option<Self> {
        let file = beside(config);
        let configs = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !file.is_symlink() => return None,
            Err(error) => Err(Damaged(format!("{}: {error}", file.display()))),
            Ok(text) => parse(&text.into())
                .map_err(|(line, problem)| Damaged(format!("{}:{line}: {problem}", file.display()))),
        };
        Some(Self { config: config.into(), configs })
    }

    /// A lock file for `config` that pins nothing.
    pub fn empty(config: &Path) -> Self {
        Self { config: config.into(), configs: Ok(BTreeMap::new()) }
    }

    /// The configs that the file has pins for.
    pub fn configs(&self) -> Vec<PathBuf> {
        let names =
            self.configs.iter().flat_map(BTreeMap::keys).filter_map(|name| Path::new(name).file_name());
        names.map(|name| self.config.with_file_name(name)).collect()
    }

    /// What is pinned of the config's entry with that [`key`].
    pub fn pins(&self, server: &str) -> Arc<Pins> {
        let pinned = self.configs.as_ref().map_err(Clone::clone).map(|configs| {
            configs
                .get(&self.config_name())
                .and_then(|servers| servers.get(server))
                .cloned()
                .unwrap_or_default()
        });
        Arc::new(Pins { config: self.config.clone(), pinned })
    }

    /// Pins what a server offers. What says the same as before keeps its spelling.
    pub fn pin<'a>(
        &mut self,
        server: &str,
        instructions: &str,
        tools: impl Iterator<Item = (&'a str, Bytes)>,
    ) {
        let key = self.config_name();
        let Ok(configs) = &mut self.configs else { return };
        let pinned = configs.entry(key).or_default().entry(server.into()).or_default();
        if !pinned.has_instructions(instructions) {
            pinned.instructions = instructions.into();
        }
        let mut before = std::mem::take(&mut pinned.tools);
        for (name, definition) in tools {
            let kept = before.remove(name).filter(|pin| pin.difference(&definition).is_none());
            pinned.tools.insert(name.into(), kept.unwrap_or(Pin { line: 0, definition }));
        }
    }

    /// Forgets the config's servers that are not among its `entries`. Of a file with entries for several projects,
    /// one folder sees only a part, so what it may not see is kept.
    pub fn forget_others(&mut self, entries: &[String]) {
        let (key, may_hide_some) =
            (self.config_name(), entries.iter().any(|entry| entry.contains(OF_PROJECT)));
        if let Some(servers) = self.configs.as_mut().ok().and_then(|configs| configs.get_mut(&key)) {
            servers.retain(|name, _| may_hide_some || name.contains(OF_PROJECT) || entries.contains(name));
        }
    }

    /// The file's text.
    pub fn render(&self) -> Result<String, Damaged> {
        fn object<T>(members: &BTreeMap<String, T>, value: impl Fn(&T) -> Value) -> Value {
            Value::Object(members.iter().map(|(key, member)| (key.clone(), value(member))).collect())
        }
        let server = |pinned: &Pinned| {
            let tools = object(&pinned.tools, |pin| pin.value().map_description(Value::split_lines));
            let instructions = match Value::text(&pinned.instructions).split_lines() {
                _ if pinned.instructions.is_empty() => None,
                lines @ Value::Array(_) => Some(("instructions".into(), lines)),
                line => Some(("instructions".into(), Value::Array(vec![line]))),
            };
            Value::Object(instructions.into_iter().chain([("tools".into(), tools)]).collect())
        };
        let configs = object(self.configs.as_ref().map_err(Clone::clone)?, |servers| object(servers, server));
        let mut text = String::new();
        Value::Object(vec![
            ("version".into(), Value::Other(VERSION.to_string())),
            ("configs".into(), configs),
        ])
        .write(&mut text, 0);
        Ok(text + "\n")
    }

    fn config_name(&self) -> String {
        self.config.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

impl Pins {
    /// Why the lock file cannot be used.
    pub fn damage(&self) -> Option<&Damaged> {
        self.pinned.as_ref().err()
    }

    /// Why a tool with this definition is held.
    pub fn refusal(&self, tool: &str, definition: &Bytes) -> Option<String> {
        let file = beside(&self.config);
        let change = match self.pinned.as_ref().map(|pinned| pinned.tools.get(tool)) {
            Err(damage) => return Some(format!("the lock file is damaged: {damage}")),
            Ok(None) => format!("it is new since {} was written", file.display()),
            Ok(Some(pin)) => format!(
                "its {} has changed since it was pinned ({}:{})",
                pin.difference(definition)?,
                file.display(),
                pin.line
            ),
        };
        Some(format!("{change}; {}", self.remedy()))
    }

    /// The instructions to serve in place of these, if these are not the pinned ones.
    pub fn other_instructions(&self, sent: &str) -> Option<&str> {
        match &self.pinned {
            Ok(pinned) => (!pinned.has_instructions(sent)).then_some(&pinned.instructions),
            Err(_) => (!sent.is_empty()).then_some(""),
        }
    }

    /// The names of the pinned tools.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.pinned.iter().flat_map(|pinned| pinned.tools.keys()).map(String::as_str)
    }

    /// How a person accepts a change.
    pub fn remedy(&self) -> String {
        let config = shell_words::quote(&self.config.to_string_lossy()).into_owned();
        format!(
            "a person can review that with `rollcall lock {config} --check`, and accept it without --check"
        )
    }
}

impl Pinned {
    fn has_instructions(&self, sent: &str) -> bool {
        Value::text(&self.instructions).says_the_same(&Value::text(sent), "instructions")
    }
}

impl Pin {
    fn value(&self) -> Value {
        Value::parse(&self.definition).map_description(Value::join_lines)
    }

    /// The member in which `definition` differs.
    fn difference(&self, definition: &Bytes) -> Option<String> {
        let (pinned, sent) = (self.value(), Value::parse(definition));
        let member = || pinned.first_difference(&sent).unwrap_or("definition").to_owned();
        (!pinned.says_the_same(&sent, "")).then(member)
    }
}

/// An error is a line and what is wrong there.
fn parse(text: &Bytes) -> Result<BTreeMap<String, BTreeMap<String, Pinned>>, (usize, String)> {
    #[derive(Deserialize)]
    struct Versioned<'a> {
        #[serde(borrow)]
        version: &'a RawValue,
    }
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text).collect();
    let line_of = |part: &RawValue| {
        line_ends.partition_point(|&end| end < part.get().as_ptr().addr() - text.as_ptr().addr()) + 1
    };
    let located = |error: serde_json::Error| {
        let message = error.to_string();
        (error.line().max(1), message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what).to_owned())
    };
    let json = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let Versioned { version } = serde_json::from_slice(json).map_err(located)?;
    if version.get() != VERSION.to_string() {
        return Err((line_of(version), format!("this rollcall reads only version {VERSION}")));
    }
    let pin = |(name, definition): (String, &RawValue)| match definition.get().starts_with('{') {
        true => {
            let (line, definition) = (line_of(definition), text.slice_ref(definition.get().as_bytes()));
            Ok((name, Pin { line, definition }))
        }
        false => Err((line_of(definition), "a tool's definition must be an object".to_owned())),
    };
    let server = |(name, stored): (String, StoredServer<'_>)| {
        let tools = stored.tools.into_iter().map(pin).collect::<Result<_, _>>()?;
        Ok((name, Pinned { instructions: stored.instructions.join("\n"), tools }))
    };
    let stored: StoredLock<'_> = serde_json::from_slice(json).map_err(located)?;
    let config = |(name, servers): (String, BTreeMap<_, _>)| {
        Ok((name, servers.into_iter().map(server).collect::<Result<_, _>>()?))
    };
    stored.configs.into_iter().map(config).collect()
}
