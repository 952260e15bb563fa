//! A command that is not where the entry says, or is the wrong one for what it is to run.

use std::path::{Path, is_separator};

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        command_line::{Launcher, program_name, without_ending},
        facts::Kind,
        machine::near_names,
        verdict::{Verdict, owned, quoted},
    },
    os::{IS_WINDOWS, host::PYTHON, process},
    report::{Cause, Edit, Field, Finding, Stage},
};

/// The launchers that most entries name, and what brings them.
const BROUGHT_BY: &[(&str, &str)] = &[
    ("npx", "Node.js"),
    ("node", "Node.js"),
    ("npm", "Node.js"),
    ("uvx", "uv"),
    ("uv", "uv"),
    ("python3", "Python"),
    ("python", "Python"),
    ("docker", "Docker"),
    ("bunx", "Bun"),
    ("bun", "Bun"),
    ("deno", "Deno"),
    ("pipx", "pipx"),
    ("java", "a Java runtime"),
    ("git", "Git"),
];
/// Commands that take the same arguments as one that is missing.
const STAND_INS: &[(&str, &str)] = &[
    ("python", "python3"),
    ("py", "python3"),
    ("python3", "python"),
    ("python", "py"),
    ("nodejs", "node"),
    ("bunx", "npx"),
    ("pnpx", "npx"),
];

/// The entry's command, or one that its process runs in turn, was not found.
pub fn missing(case: &Case) -> Option<Verdict> {
    // A command behind `cmd /c` is missed only after the launch.
    if case.failure.stage == Stage::Connect || process::resolve(case.launch).is_err() {
        return (case.failure.cause == Cause::CommandNotFound).then(|| own_command(case));
    }
    let fact = case.fact(Kind::NoCommand)?;
    let name = &fact.subject;
    let verdict = match case.machine.elsewhere(name).next().filter(|_| case.machine.on_path(name).is_none()) {
        _ if name.contains(is_separator) => {
            Verdict::new(Finding::PathMissing, format!("install or build {name}, or correct its path"))
        }
        Some(found) => off_path(&found, None),
        None => not_installed(name),
    };
    Some(verdict.on_line(Some(fact.line)))
}

fn own_command(case: &Case) -> Verdict {
    let (command, machine) = (case.launch.command.as_str(), case.machine);
    let instead = |finding, meant: &str| {
        Verdict::new(finding, format!("did you mean {meant}? Use that as \"command\""))
            .trying([Edit::Set(Field::Word(0), meant.into())])
    };
    let file_name = command.rsplit(['/', '\\']).next().unwrap_or(command);
    let name = without_ending(file_name);
    let is_foreign =
        if IS_WINDOWS { command.starts_with('/') } else { name != file_name || command.contains('\\') };
    if machine.on_path(name).is_some() && name != command {
        return instead(if is_foreign { Finding::OtherSystem } else { Finding::PathMissing }, name);
    }
    if let Some(found) = machine.elsewhere(name).next() {
        return off_path(&found, Some(Field::Word(0)));
    }
    let stand_in = STAND_INS.iter().find(|(missing, other)| {
        [name, program_name(name)].contains(missing) && machine.on_path(other).is_some()
    });
    if let Some((_, other)) = stand_in {
        return instead(Finding::RuntimeMissing, other);
    }
    // A launcher's name is no slip, however like another it is.
    if BROUGHT_BY.iter().any(|(launcher, _)| *launcher == name) {
        return not_installed(name);
    }
    if IS_WINDOWS && is_foreign {
        return Verdict::new(
            Finding::OtherSystem,
            "install the server for Windows, and write its path as \"command\"",
        )
        .because("the entry was written for macOS, Linux or WSL");
    }
    if command.contains(is_separator) {
        let hint = match Path::new(command).is_relative() {
            true => {
                format!("give the full path, or set \"cwd\": it was sought in {}", machine.folder().display())
            }
            false => "install or build the server, or correct the path in \"command\"".into(),
        };
        return Verdict::new(Finding::PathMissing, hint);
    }
    let near = near_names(name, &machine.path());
    let launcher = BROUGHT_BY
        .iter()
        .map(|(launcher, _)| *launcher)
        .find(|launcher| near.iter().any(|near| near == launcher));
    match (launcher, near.first()) {
        (Some(launcher), _) => instead(Finding::CommandMisspelt, launcher),
        // Any other program may do harm with arguments that were not meant for it, so it is not tried.
        (None, Some(near)) => {
            Verdict::new(Finding::CommandMisspelt, format!("did you mean {near}? If not, install {name}"))
        }
        (None, None) => not_installed(name),
    }
}

/// For a command that was `found` outside the server's `PATH`. `field` is where the entry names it.
pub fn off_path(found: &Path, field: Option<Field>) -> Verdict {
    let (shown, folder) = (found.display(), found.parent().unwrap_or(found));
    let prepend = Edit::PrependPath(folder.display().to_string());
    let why = format!("{shown} exists, but its folder is not on this server's PATH");
    let add_folder = format!("put {} first on PATH in \"env\"", folder.display());
    let verdict = |hint: String| Verdict::new(Finding::CommandOffPath, hint).because(why);
    let Some(field) = field else { return verdict(add_folder).trying([prepend]) };
    let use_it = format!("use \"command\": {}", quoted([shown.to_string()]));
    let set = Edit::Set(field, shown.to_string());
    // Node's scripts find `node` on PATH, whatever path they were started by.
    if process::command_in(folder, "node").is_some_and(|node| node != found) {
        return verdict(format!("{use_it}, and {add_folder}")).trying([set, prepend]);
    }
    verdict(format!("{use_it}, or {add_folder}")).trying([set.clone()]).trying([set, prepend])
}

fn not_installed(name: &str) -> Verdict {
    match BROUGHT_BY.iter().find(|(launcher, _)| *launcher == name) {
        Some((_, package)) => {
            Verdict::new(Finding::RuntimeMissing, format!("install {package}, which brings {name}"))
        }
        None => Verdict::new(Finding::DependencyMissing, format!("install {name}, or give its full path")),
    }
}

/// Windows has a `python` and a `python3` that only offer to install Python, and that hide one later on `PATH`.
pub fn store_alias(case: &Case) -> Option<Verdict> {
    let is_alias = |file: &Path| file.parent().is_some_and(|folder| folder.ends_with("WindowsApps"));
    let own = process::resolve(case.launch).ok().filter(|file| is_alias(file) && case.program() == "python");
    // Its words are in the user's language.
    let has_refused = own.is_some() && case.failure.evidence.exit_code == Some(9009);
    if !has_refused && case.fact(Kind::StoreAlias).is_none() {
        return None;
    }
    let why = "Windows ran its alias for the Microsoft Store in place of Python";
    let on_path = case.machine.path().into_iter().filter_map(|folder| process::command_in(&folder, "python"));
    let mut pythons = on_path.chain(case.machine.elsewhere("python")).chain(case.machine.on_path("py"));
    Some(match pythons.find(|python| !is_alias(python)) {
        Some(python) if own.is_some() => {
            let python = python.display().to_string();
            Verdict::new(Finding::CommandOffPath, format!("use \"command\": {}", quoted([&python])))
                .headed(why)
                .trying([Edit::Set(Field::Word(0), python)])
        }
        Some(python) => off_path(&python, None).headed(why),
        None => {
            Verdict::new(Finding::RuntimeMissing, "install Python, from python.org or the Store").headed(why)
        }
    })
}

/// `node server.py`, `python notes` for `python -m notes`, or `uvx` for a package of npm's.
pub fn wrong_runtime(case: &Case) -> Option<Verdict> {
    let (at, target) =
        case.command_line.target.zip(case.target()).filter(|_| case.failure.stage > Stage::Connect)?;
    let script = case.script();
    let exists = script.as_ref().is_some_and(|script| script.exists());
    let is_scoped = target.starts_with('@') && target.contains('/');
    let is_bare = !exists && script.is_some() && !target.contains(['.', '/', '\\', ' ']);
    let (kind, command): (_, &[&str]) = match (
        case.launcher(),
        target.rsplit_once('.').map(|(_, ending)| ending),
    ) {
        (Launcher::Node | Launcher::Shell, Some("py")) if exists => ("a Python script", &[PYTHON]),
        (Launcher::Python | Launcher::Shell, Some("js" | "mjs" | "cjs")) if exists => {
            ("a Node.js script", &["node"])
        }
        (Launcher::Uvx, Some("py")) if case.folder().join(target).is_file() => {
            ("a script, and no package", &["uv", "run"])
        }
        (Launcher::Uvx | Launcher::Pipx | Launcher::Node, _) if is_scoped && !exists => {
            ("the name of an npm package", &["npx", "-y"])
        }
        (Launcher::Node, _) if is_bare && case.machine.npm_manifest(target).is_some() => {
            ("an npm package", &["npx", "-y"])
        }
        (Launcher::Python, _) if is_bare => {
            let verdict = Verdict::new(
                Finding::ArgumentMissing,
                format!(
                    "if {target} is a module, put \"-m\" before it in \"args\"; else give the script's full path"
                ),
            );
            return Some(verdict.trying([Edit::Insert(at, owned(&["-m"]))]));
        }
        _ => return None,
    };
    let hint = format!("run it with `{}`: use \"command\": \"{}\"", command.join(" "), command[0]);
    let remedy = [Edit::Insert(at, owned(command)), Edit::Remove(0..at)];
    Some(
        Verdict::new(Finding::WrongRuntime, hint)
            .headed(format!("{target} is {kind}, which {} does not run", case.program()))
            .trying(remedy),
    )
}

/// `npm install notes` or `pip install notes`, copied from a README's first step; and `npm notes`.
pub fn installer(case: &Case) -> Option<Verdict> {
    const PLAIN: &[&str] = &["-g", "--global", "-y", "--yes", "-U", "--upgrade", "--user"];
    let words = case.args().filter(|(_, word)| !PLAIN.contains(word));
    let (places, words): (Vec<usize>, Vec<&str>) = words.unzip();
    let is_unknown = |word: &str| case.fact(Kind::UnknownWord).is_some_and(|fact| fact.subject == word);
    let (skipped, runner): (usize, &[&str]) = match (case.program(), &words[..]) {
        ("npm" | "pnpm", ["install" | "i" | "add", _, ..]) => (1, &["npx", "-y"]),
        // Any other word may be a slip for one of npm's commands, and is not fetched.
        ("npm", [word, ..]) if is_unknown(word) && (word.starts_with('@') || word.contains("mcp")) => {
            (0, &["npx", "-y"])
        }
        ("pip" | "pip3" | "pipx", ["install", _, ..]) => (1, &["uvx"]),
        ("uv", ["pip" | "tool", "install", _, ..]) => (2, &["uvx"]),
        ("python", ["-m", "pip", "install", _, ..]) => (3, &["uvx"]),
        _ => return None,
    };
    let why = match skipped {
        0 => "npm takes a package's name for one of its own commands",
        _ => "the entry only installs the package, and does not run it",
    };
    let hint = format!("run the package with `{}`: use \"command\": \"{}\"", runner.join(" "), runner[0]);
    // Further words may choose a registry, without which the name could be another's package.
    let is_alone = words.len() == skipped + 1 && !words[skipped].starts_with(['-', '.', '/']);
    let at = places[skipped];
    let remedy = is_alone.then(|| {
        vec![Edit::Remove(at + 1..case.words.len()), Edit::Insert(at, owned(runner)), Edit::Remove(0..at)]
    });
    Some(Verdict::new(Finding::WrongRuntime, hint).headed(why).trying_each(remedy))
}
