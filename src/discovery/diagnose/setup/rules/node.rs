//! Node.js: its version, and the modules that it cannot load.

use std::path::{Path, PathBuf};

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        command_line::Launcher,
        facts::{Kind, find_all},
        machine::{self, numbers},
        verdict::{Verdict, owned},
    },
    os::process::command_in,
    report::{Cause, Edit, Field, Finding},
};

/// What older releases lack, and the first release that has it without a flag.
const FEATURES: &[(&[u32], &[&str])] = &[
    (
        &[18],
        &[
            "fetch",
            "Request",
            "Response",
            "Headers",
            "FormData",
            "Blob",
            "ReadableStream",
            "TransformStream",
            "WritableStream",
            "structuredClone",
            "AbortController",
            "findLast",
            "hasOwn",
            "replaceAll",
            "at",
        ],
    ),
    (
        &[20],
        &[
            "File",
            "crypto",
            "CustomEvent",
            "toSorted",
            "toReversed",
            "toWellFormed",
            "canParse",
            "Invalid regular expression flags",
            "Invalid flags",
            "Unexpected token with",
        ],
    ),
    (
        &[22],
        &[
            "WebSocket",
            "navigator",
            "Iterator",
            "withResolvers",
            "groupBy",
            "fromAsync",
            "loadEnvFile",
            "markAsUncloneable",
            "enableCompileCache",
            "union",
            "ERR_IMPORT_ASSERTION_TYPE_MISSING",
        ],
    ),
    (&[22, 12], &["ERR_REQUIRE_ESM"]),
    (&[22, 13], &["node:sqlite"]),
];
/// The oldest release that the MCP SDK runs on. An older one fails on syntax before anything else.
const OLDEST_USABLE: &[u32] = &[18];

/// The error is one that a newer Node.js would not have.
pub fn too_old(case: &Case) -> Option<Verdict> {
    let (stated, feature) = (case.fact(Kind::NeedsNode), case.fact(Kind::NoNodeFeature));
    let fact = stated
        .or(feature)
        .or(case.fact(Kind::UnknownSyntax).filter(|_| case.fact(Kind::InvalidJson).is_none()))
        .or(case.fact(Kind::NoExport))?;
    let running = running_version(case);
    let of_feature = FEATURES
        .iter()
        .find(|(_, names)| names.contains(&fact.subject.as_str()))
        .map(|(version, _)| version.to_vec());
    let is_node =
        matches!(case.launcher(), Launcher::Npx | Launcher::Node) || case.text.contains("Node.js v");
    let needed = match stated {
        Some(stated) => numbers(&stated.subject),
        None => [
            of_feature,
            declared_version(case),
            Some(OLDEST_USABLE.to_vec()).filter(|_| is_node && running.is_some()),
        ]
        .into_iter()
        .flatten()
        .max()?,
    };
    running
        .as_ref()
        .is_none_or(|running| *running < needed)
        .then(|| upgrade(case, running, &needed).on_line(Some(fact.line)))
}

/// A crash that shows no other reason, on a Node.js that the package does not claim to run on.
pub fn older_than_declared(case: &Case) -> Option<Verdict> {
    let has_crashed =
        ["TypeError", "ReferenceError", "SyntaxError", "ERR_"].iter().any(|sign| case.text.contains(sign));
    let needed =
        declared_version(case).filter(|_| has_crashed || case.failure.cause == Cause::ProcessKilled)?;
    running_version(case)
        .filter(|running| *running < needed)
        .map(|running| upgrade(case, Some(running), &needed))
}

fn upgrade(case: &Case, running: Option<Vec<u32>>, needed: &[u32]) -> Verdict {
    let shown = |version: &[u32]| version.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
    let ran_on =
        running.map_or_else(|| "an older one".into(), |running| format!("Node.js {}", shown(&running)));
    let why = format!("it needs Node.js {} or newer, and ran on {ran_on}", shown(needed));
    let newer = case
        .machine
        .elsewhere("node")
        .find_map(|node| Some((version_of(&node).filter(|version| version[..] >= *needed)?, node)));
    let Some((version, node)) = newer else {
        let hint = format!(
            "install Node.js {} or newer, and put its folder first on PATH in \"env\"",
            shown(needed)
        );
        return Verdict::new(Finding::RuntimeTooOld, hint).headed(why);
    };
    let folder = node.parent().unwrap_or(&node);
    let hint =
        format!("put {}, which has Node.js {}, first on PATH in \"env\"", folder.display(), shown(&version));
    // A command that is given by its path would not be looked up anew.
    let own = command_in(folder, case.program()).filter(|_| Path::new(&case.launch.command).is_absolute());
    let edits = own
        .map(|own| Edit::Set(Field::Word(0), own.display().to_string()))
        .into_iter()
        .chain([Edit::PrependPath(folder.display().to_string())]);
    Verdict::new(Finding::RuntimeTooOld, hint).headed(why).trying(edits.collect::<Vec<_>>())
}

fn running_version(case: &Case) -> Option<Vec<u32>> {
    let said = find_all(r"(?m)^Node\.js v([\d.]+)|current: \{ node: v([\d.]+)", &case.text).pop();
    said.as_deref().map(numbers).or_else(|| match case.launcher() {
        Launcher::Node if Path::new(&case.launch.command).is_absolute() => {
            version_of(Path::new(&case.launch.command))
        }
        Launcher::Docker => None,
        _ => version_of(&case.machine.on_path("node")?),
    })
}

/// The version of a `node`, from its folder's name or from the header that is installed with it.
fn version_of(node: &Path) -> Option<Vec<u32>> {
    let node = node.canonicalize().ok()?;
    let header = machine::read(&node.parent()?.parent()?.join("include/node/node_version.h"));
    let in_header =
        header.map(|header| find_all(r"define NODE_(?:MAJOR|MINOR|PATCH)_VERSION (\d+)", &header).join("."));
    let in_path = || find_all(r"[/\\]v?(\d+\.\d+\.\d+)[/\\]", &node.to_string_lossy()).pop();
    in_header.or_else(in_path).as_deref().map(numbers).filter(|version| !version.is_empty())
}

/// The least version that npm's warning or the package's `engines` allow.
fn declared_version(case: &Case) -> Option<Vec<u32>> {
    let of_package = || match case.script() {
        Some(script) => script.ancestors().take(4).find_map(machine::manifest),
        None => case.machine.npm_manifest(case.target().filter(|_| case.launcher() == Launcher::Npx)?),
    };
    let mut ranges = find_all(r"required: \{ node: ([^}]+)", &case.text);
    ranges.extend(of_package().and_then(|manifest| Some(manifest["engines"]["node"].as_str()?.to_owned())));
    ranges
        .iter()
        .filter_map(|range| {
            find_all(r"(\d+(?:\.[1-9]\d*)?)[\d.]*", range).first().map(|least| numbers(least))
        })
        .max()
}

/// A module written in C or Rust that was never built, or built for another Node.js.
pub fn native_module(case: &Case) -> Option<Verdict> {
    let fact = case.fact(Kind::NativeModule)?;
    // The warnings before an error may name other packages.
    let start =
        case.lines[..=fact.line].iter().rposition(|line| line.text.contains("Error")).unwrap_or(fact.line);
    let from_there =
        case.text.find(&case.lines[start].text).map_or(case.text.as_str(), |at| &case.text[at..]);
    let owners = find_all(r"(\S+[/\\]node_modules[/\\](?:@[\w.-]+[/\\])?[\w.-]+)", from_there);
    let loaders = ["bindings", "node-gyp-build"];
    let owner = owners.iter().find(|owner| !loaders.iter().any(|loader| owner.ends_with(loader)));
    let place = owner.and_then(|owner| {
        owner.trim_start_matches('(').trim_start_matches("file://").rsplit_once("node_modules")
    });
    let (root, name) = place.map_or(("the server's folder", String::new()), |(root, name)| {
        (root, name.replacen(['/', '\\'], " ", 1))
    });
    let why = match case.text.contains("NODE_MODULE_VERSION") {
        true => format!("the native module{name} was built for another version of Node.js"),
        false => format!("the native module{name} was not built for this machine"),
    };
    let hint = format!(
        "run `npm rebuild{name} --ignore-scripts=false` in {root}, with the Node.js that the server runs on"
    );
    Some(Verdict::of(fact, Finding::NativeModuleUnbuilt, hint).headed(why))
}

/// A module that is not where the server's code imports it from.
pub fn missing_module(case: &Case) -> Option<Verdict> {
    if let Some(fact) = case.fact(Kind::UnknownExtension).filter(|_| case.launcher() == Launcher::Node) {
        return Some(typescript(case).on_line(Some(fact.line)));
    }
    let fact = case.fact(Kind::NoNodeModule)?;
    let module = &fact.subject;
    if let Some(cache) = find_all(r"(?:file://)?([^\s(]*[/\\]_npx[/\\]\w+)", &case.text).first() {
        let hint = format!(
            "delete {cache}, so that npx installs the server anew; if it still fails, name another version of the package"
        );
        return Some(
            Verdict::of(fact, Finding::CacheDamaged, hint).because("its copy in npx's cache lacks a file"),
        );
    }
    let script = case.script();
    if script.as_ref().is_some_and(|script| script.extension().is_some_and(|ending| ending == "ts"))
        && module.starts_with('/')
    {
        return Some(typescript(case).on_line(Some(fact.line)));
    }
    let project = script
        .as_ref()
        .and_then(|script| script.ancestors().find(|folder| folder.join("package.json").exists()));
    let project: PathBuf = project
        .or(script.as_ref().and_then(|script| script.parent()))
        .unwrap_or(Path::new("the server's folder"))
        .into();
    let shown = project.display();
    Some(if module.starts_with(['/', '.']) || Path::new(module).is_absolute() {
        Verdict::of(
            fact,
            Finding::ServerUnbuilt,
            format!(
                "{module} is missing: run `npm install && npm run build` in {shown}, or correct the path"
            ),
        )
    } else if project.join("package.json").exists() && !project.join("node_modules").exists() {
        Verdict::of(fact, Finding::DependencyMissing, format!("run `npm install` in {shown}"))
            .because("its packages are not installed")
    } else {
        let parts = if module.starts_with('@') { 2 } else { 1 };
        let package = module.split('/').take(parts).collect::<Vec<_>>().join("/");
        Verdict::of(fact, Finding::DependencyMissing, format!("run `npm install {package}` in {shown}"))
    })
}

fn typescript(case: &Case) -> Verdict {
    let at = case.command_line.target.unwrap_or(1);
    let script = case.target().unwrap_or_default();
    let built = ["dist/", "build/"].map(|folder| script.replace("src/", folder).replace(".ts", ".js"));
    let built = built.into_iter().find(|built| case.folder().join(built).exists());
    let hint = built.as_ref().map_or_else(
        || "build the server and name the .js file, or run it with `npx tsx`".into(),
        |built| format!("name the built file, {built}"),
    );
    let with_tsx = [Edit::Insert(at, owned(&["npx", "-y", "tsx"])), Edit::Remove(0..at)];
    let verdict =
        Verdict::new(Finding::WrongRuntime, hint).because("this Node.js cannot run this TypeScript as it is");
    verdict.trying_each(built.map(|built| vec![Edit::Set(Field::Word(at), built)])).trying(with_tsx)
}
