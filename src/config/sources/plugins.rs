//! Servers that come with Claude Code's plugins and Gemini CLI's extensions.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    policy::wildcard_matches,
    source::{Provenance, Source},
};
use crate::{
    agents::{
        Dialect, GENERIC,
        clients::{CLAUDE_CODE, CLAUDE_FOLDER, GEMINI, GEMINI_HOME},
        existing,
    },
    config::{
        model::ConfigError,
        parse::{file::ConfigFile, tree::Node},
    },
    os::host::{Host, env_name},
};

/// A plugin's file, or why a file of this client cannot be read.
pub type Found = Result<Source, (ConfigError, &'static Dialect)>;

/// The files of the plugins that are on in the working directory.
pub fn find(host: &Host) -> Vec<Found> {
    let mut found = Vec::new();
    if let Err(error) = claude_code(host, &mut found) {
        found.push(Err((error, &CLAUDE_CODE.dialect)));
    }
    if let Err(error) = gemini(host, &mut found) {
        found.push(Err((error, &GEMINI.dialect)));
    }
    found
}

fn claude_code(host: &Host, found: &mut Vec<Found>) -> Result<(), ConfigError> {
    let Some(folder) = CLAUDE_FOLDER.folder(host).map(|it| it.join("plugins")) else { return Ok(()) };
    let Some(installed) = json(&folder.join("installed_plugins.json"), host)? else { return Ok(()) };
    let marketplaces = json(&folder.join("known_marketplaces.json"), host)?;
    let mut switches = BTreeMap::new();
    // Settings that cannot be read are reported with the servers that they could switch off.
    for settings in CLAUDE_CODE.policies(host, &host.cwd).iter().flat_map(|path| json(path, host)).flatten() {
        let listed = settings.root.get("enabledPlugins").map(Node::members).unwrap_or_default();
        switches.extend(listed.into_iter().map(|(id, on)| (id.to_owned(), on.bool() != Some(false))));
    }
    for id in switches.iter().filter_map(|(id, &is_on)| is_on.then_some(id)) {
        let Some(copies) = installed.root.descend(&["plugins", id]) else { continue };
        let is_for_here =
            |copy: &&Node| text(copy, &["projectPath"]).is_none_or(|it| host.cwd.starts_with(it));
        let Some(copy) = copies.list().unwrap_or(std::slice::from_ref(copies)).iter().rfind(is_for_here)
        else {
            continue;
        };
        let (name, marketplace) = id.split_once('@').unwrap_or((id, ""));
        // A plugin of a marketplace on this disk runs where it is, and not from its copy.
        let in_place = || {
            let source = marketplaces.as_ref()?.root.descend(&[marketplace, "source"])?;
            let relative = text(copy, &["entryDeclarations", "relativeSource"])?;
            (text(source, &["source"])? == "directory")
                .then_some(Path::new(text(source, &["path"])?).join(relative))
        };
        let Some(root) = in_place().or_else(|| text(copy, &["installPath"]).map(PathBuf::from)) else {
            continue;
        };
        let root: PathBuf = root.components().collect();
        let data =
            folder.join("data").join(id.replace(|it: char| !it.is_ascii_alphanumeric() && it != '_', "-"));
        let mut host = host.clone();
        let variables =
            [("CLAUDE_PLUGIN_ROOT", &root), ("CLAUDE_PLUGIN_DATA", &data), ("CLAUDE_PROJECT_DIR", &host.cwd)];
        host.env.extend(variables.map(|(name, path)| (env_name(name), path.into())));
        let prefix = format!("plugin:{name}:");
        found.extend(
            server_files(&root, &host).iter().map(|path| source(&CLAUDE_CODE.dialect, path, &prefix, &host)),
        );
    }
    Ok(())
}

/// A Claude Code plugin's `.mcp.json`, and its manifest or the files that this names.
fn server_files(root: &Path, host: &Host) -> Vec<PathBuf> {
    let manifest = root.join(".claude-plugin/plugin.json");
    let mut files = Vec::from_iter(Some(root.join(".mcp.json")).filter(|path| path.is_file()));
    match json(&manifest, host).as_ref().map(|file| file.as_ref()?.root.get("mcpServers")) {
        Ok(None) => {}
        Ok(Some(servers)) if !servers.is_map() => {
            let named = servers.list().unwrap_or(std::slice::from_ref(servers)).iter().filter_map(Node::text);
            // The others are bundles, which the client alone can unpack.
            files.extend(
                named
                    .filter(|path| path.ends_with(".json"))
                    .map(|path| root.join(path).components().collect()),
            );
        }
        _ => files.push(manifest),
    }
    files
}

fn gemini(host: &Host, found: &mut Vec<Found>) -> Result<(), ConfigError> {
    for path in existing(&[(GEMINI_HOME, ".gemini/extensions/*/gemini-extension.json")], host) {
        let switches = json(&path.with_file_name("../extension-enablement.json"), host)?;
        let extension = source(&GEMINI.dialect, &path, "", host);
        // The last rule that fits the working directory counts, and one that starts with `!` switches off.
        let is_off = || {
            let name = text(&extension.as_ref().ok()?.file.root, &["name"])?;
            let rules = switches.as_ref()?.root.descend(&[name, "overrides"])?.texts()?;
            let here = format!("/{}/", host.cwd.to_string_lossy().replace('\\', "/").trim_matches('/'));
            Some(
                rules
                    .iter()
                    .rfind(|rule| wildcard_matches(rule.trim_start_matches('!'), &here))?
                    .starts_with('!'),
            )
        };
        if is_off() != Some(true) {
            found.push(extension);
        }
    }
    Ok(())
}

fn source(dialect: &'static Dialect, path: &Path, name_prefix: &str, host: &Host) -> Found {
    let file = ConfigFile::read_as(dialect, path, host).map_err(|error| (error, dialect))?;
    Ok(Source { name_prefix: name_prefix.to_owned(), ..Source::new(file, Provenance::Plugin, host) })
}

/// None if there is no such file.
fn json(path: &Path, host: &Host) -> Result<Option<ConfigFile>, ConfigError> {
    path.is_file().then(|| ConfigFile::read_as(&GENERIC, path, host)).transpose()
}

fn text<'a>(node: &'a Node, keys: &[&str]) -> Option<&'a str> {
    node.descend(keys)?.text()
}
