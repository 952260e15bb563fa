//! Paths in an entry that lead nowhere.

use std::path::Path;

use crate::{
    discovery::diagnose::setup::{
        case::{Case, Value},
        command_line::Launcher,
        facts::{Kind, find_all},
        machine,
        respelling::{BUILD_FOLDERS, Respelling, expanded, respellings},
        verdict::{Verdict, quoted},
    },
    os::IS_WINDOWS,
    report::{Cause, Edit, Field, Finding, Stage, lines::Role},
};

/// A path with a space in it that stands in two items of `args`.
pub fn split_at_a_space(case: &Case) -> Option<Verdict> {
    let exists =
        |path: &str| case.folder().join(path.split_once('=').map_or(path, |(_, value)| value)).exists();
    let starts = case.words_in(0..case.words.len()).filter(|(_, word)| word.contains(['/', '\\']));
    let mut ranges =
        starts.flat_map(|(at, _)| (at + 2..=case.words.len().min(at + 5)).map(move |end| at..end));
    let range = ranges.find(|range| exists(&case.words[range.clone()].join(" ")))?;
    let path = case.words[range.clone()].join(" ");
    let verdict =
        Verdict::new(Finding::ArgumentsSplit, format!("join them into one item: {}", quoted([&path])));
    Some(
        verdict
            .headed(format!("the path {path} is split into several arguments"))
            .trying([Edit::Join(range)]),
    )
}

pub fn working_directory(case: &Case) -> Option<Verdict> {
    let cwd =
        case.launch.cwd.as_ref().filter(|_| case.failure.cause == Cause::CwdNotFound)?.display().to_string();
    let respelt =
        respellings(case, &cwd).next().map(|Respelling { from, to, .. }| cwd.replacen(&from, &to, 1));
    Some(match respelt {
        Some(meant) => Verdict::new(Finding::PathMissing, format!("write {meant} as \"cwd\""))
            .trying([Edit::Set(Field::Cwd, meant)]),
        None => Verdict::new(
            Finding::PathMissing,
            format!("replace {cwd} in \"cwd\" with a folder that exists, or create it"),
        ),
    })
}

/// The command, the script, or a folder or file that the launcher itself opens.
pub fn of_the_launcher(case: &Case) -> Option<Verdict> {
    let command = Value { field: Field::Word(0), text: &case.launch.command, name: None, is_joined: false };
    if case.failure.stage == Stage::Connect && command.text.contains(['/', '\\']) {
        let respelt = respellings(case, command.text).next()?;
        return Some(mend(&command, &respelt, true));
    }
    let folder = case
        .option_value(&["--directory"])
        .filter(|folder| !case.machine.folder().join(folder.text).exists());
    let opened = || {
        case.option_value(&["--project", "--env-file", "--with-requirements", "--prefix"])
            .filter(|file| !case.folder().join(file.text).exists())
    };
    let script = || {
        // Node adds the ending by itself.
        let script =
            case.script().filter(|script| !script.exists() && !script.with_added_extension("js").exists());
        script.and(case.values().find(|value| case.is_target(value)))
    };
    let is_launched = case.failure.cause == Cause::ProcessExited;
    folder.or_else(opened).or_else(script).filter(|_| is_launched).map(|value| explain(case, &value))
}

/// A missing path that the server complains of.
pub fn named_in_the_output(case: &Case) -> Option<Verdict> {
    let is_about_a_file = |line: usize| {
        let said = &case.lines[line].text;
        // A server that may not create the file says so, which is the better reason.
        !said.contains("ermission") && !said.contains("EACCES") && !said.contains("EROFS")
    };
    let named = missing(case).find_map(|value| {
        let tail = value.text.trim_start_matches(['~', '.']).trim_end_matches('/');
        let by_name = || {
            value
                .name
                .and_then(|name| case.complaint_about(name))
                .filter(|_| case.fact(Kind::NoSuchFile).is_some())
        };
        let by_tail = || {
            case.lines
                .iter()
                .rposition(|line| line.role > Role::Chatter && tail.len() > 3 && line.text.contains(tail))
        };
        let line = by_tail().or_else(by_name).filter(|&line| is_about_a_file(line))?;
        Some(explain(case, &value).on_line(Some(line).filter(|_| case.deciding < Some(line + 3))))
    });
    // Some errors name no file, or only the first folder that is missing.
    named.or_else(|| {
        let fact = case.fact(Kind::NoSuchFile)?;
        let said = find_all(r"(?:^|\s)((?:/|[a-z]:\\)[^\s:,]+)", &case.lines[fact.line].text);
        let value = missing(case)
            .find(|value| said.is_empty() || said.iter().any(|path| value.text.starts_with(path.as_str())))?;
        Some(explain(case, &value).on_line(Some(fact.line)))
    })
}

/// A path that only a shell, or another system, would understand, whatever the server says.
pub fn any_missing(case: &Case) -> Option<Verdict> {
    let is_plainly_wrong =
        |verdict: &Verdict| matches!(verdict.finding, Finding::OtherSystem | Finding::Placeholder);
    missing(case)
        .filter(|_| case.failure.cause != Cause::Timeout)
        .map(|value| explain(case, &value))
        .find(|verdict| is_plainly_wrong(verdict) || case.deciding.is_none() && !verdict.remedies.is_empty())
}

/// A file that the entry does not name, and that the server looks for by itself.
pub fn sought_by_the_server(case: &Case) -> Option<Verdict> {
    let fact = case
        .fact(Kind::NoSuchFile)
        .filter(|fact| case.lines[fact.line].role >= Role::Complaint && !case.text.contains("npm error"))?;
    let files = find_all(
        r"([a-z]:\\[\w.\\-]+\w)|([\w~./-]+\.(?:json|ya?ml|toml|env|ini|conf|pem|key|txt))\b|(~?/[\w./-]+\w)",
        &case.lines[fact.line].text,
    );
    let file =
        files.into_iter().find(|file| !file.starts_with("//") && !case.folder().join(file).exists())?;
    let is_relative = !Path::new(&file).is_absolute() || Path::new(&file).starts_with(case.folder());
    let other_way = if is_relative {
        "set \"cwd\" to the folder that has it"
    } else {
        "point the server at another file"
    };
    Some(Verdict::of(
        fact,
        Finding::PathMissing,
        format!("create {file} as the server's documentation says, or {other_way}"),
    ))
}

/// A file or folder that the server may not use.
pub fn forbidden(case: &Case) -> Option<Verdict> {
    let fact =
        case.fact(Kind::PermissionDenied).filter(|_| case.failure.cause != Cause::CommandNotExecutable)?;
    let path = find_all(r"(?:^|\s)((?:\.?/|[a-z]:\\)[^\s:,]+)", &case.lines[fact.line].text).pop()?;
    // macOS guards these folders for each app, whatever their permissions, and a server counts as its client.
    let is_guarded = path.starts_with("/Users/")
        && matches!(path.split('/').nth(3), Some("Desktop" | "Documents" | "Downloads" | "Library"))
        && case.lines[fact.line].text.contains("not permitted");
    let allow = match is_guarded {
        true => format!("give the client access to {path} under Privacy & Security in System Settings"),
        false => format!("give your user access to {path}"),
    };
    let hint = format!("{allow}, or point the server at another place in \"args\", \"env\" or \"cwd\"");
    Some(Verdict::of(fact, Finding::PermissionDenied, hint))
}

/// The entry's values that are paths on this machine, and do not exist.
fn missing<'a>(case: &'a Case) -> impl Iterator<Item = Value<'a>> {
    let on_this_machine = case.values().filter_map(|value| match (case.launcher(), value.name) {
        (Launcher::Docker, Some("-v" | "--volume")) => {
            Some(Value { text: value.text.rsplit_once(":/")?.0, ..value })
        }
        (Launcher::Docker, Some("--mount")) => {
            let source = value
                .text
                .split(',')
                .find_map(|part| part.strip_prefix("src=").or(part.strip_prefix("source=")))?;
            Some(Value { text: source, ..value })
        }
        (Launcher::Docker | Launcher::Shell, _) | (_, Some("PATH")) => None,
        _ => Some(value),
    });
    on_this_machine.filter(|value| {
        is_missing(case, value.text)
            && Some(value.text) != case.target().filter(|target| target.starts_with('@'))
    })
}

fn is_missing(case: &Case, text: &str) -> bool {
    let has_ending = text.rsplit_once('.').is_some_and(|(_, ending)| {
        (2..=7).contains(&ending.len()) && ending.chars().all(char::is_alphanumeric)
    });
    let is_file_name =
        [".json", ".yaml", ".yml", ".toml", ".db", ".sqlite", ".env", ".pem", ".py", ".js", ".ts"]
            .iter()
            .any(|ending| text.ends_with(ending));
    let is_switch = IS_WINDOWS && text.rfind('/') == Some(0);
    let is_path = text.starts_with(['/', '~', '.']) && !is_switch
        || text.contains('\\')
        || is_file_name
        || text.contains('/') && (has_ending || text.starts_with(['$', '%']));
    is_path && !text.contains("://") && !text.contains(['\n', '"']) && !case.folder().join(text).exists()
}

fn explain(case: &Case, value: &Value) -> Verdict {
    let (path, file) = (value.text, case.folder().join(value.text));
    let expands_it = |respelt: &Respelling| {
        respelt.finding == Finding::ArgumentUnexpanded
            && case.complaint_about(&path.replacen(&respelt.from, &respelt.to, 1)).is_some()
    };
    if let Some(respelt) = respellings(case, path).find(|respelt| !expands_it(respelt)) {
        return mend(value, &respelt, false);
    }
    let project =
        file.ancestors().skip(1).take(4).find_map(|folder| Some((folder, machine::manifest(folder)?)));
    let is_built =
        BUILD_FOLDERS.iter().any(|folder| file.components().any(|part| part.as_os_str() == *folder));
    if let Some((folder, _)) = project.filter(|(folder, manifest)| {
        is_built && (manifest["scripts"]["build"].is_string() || folder.join("tsconfig.json").exists())
    }) {
        let hint = format!("run `npm install && npm run build` in {}", folder.display());
        return Verdict::new(Finding::ServerUnbuilt, hint)
            .headed(format!("{path} does not exist, for the server has not been built"));
    }
    let place = value.place();
    let lowercase = path.to_ascii_lowercase().replace('\\', "/");
    let is_example = ["path/to", "/username", "/your", "<", "path_to", "/absolute/"]
        .iter()
        .any(|sign| lowercase.contains(sign));
    let replace = || {
        format!(
            "replace {path} ({}) with a path that exists on this machine",
            value.name.unwrap_or("in \"args\"")
        )
    };
    let (finding, why, hint) = if is_example {
        (Finding::Placeholder, "is an example's path, and does not exist".into(), replace())
    } else if path.get(1..2) == Some(":") && !Path::new(path).is_absolute() {
        (Finding::OtherSystem, "is a Windows path, and does not exist here".into(), replace())
    } else if IS_WINDOWS && path.starts_with('/') {
        (Finding::OtherSystem, "is a path of macOS, Linux or WSL, and does not exist here".into(), replace())
    } else if let Some(expanded) = expanded(case, path) {
        let full = path.replacen(&expanded.0, &expanded.1, 1);
        // Some servers expand it by themselves.
        let why = if case.text.contains(&full) {
            "does not exist".into()
        } else {
            format!("is not expanded, and {full} does not exist either")
        };
        (Finding::PathMissing, why, format!("write the full path of a file or folder that exists as {place}"))
    } else if path.contains('$') {
        (
            Finding::ArgumentUnexpanded,
            "has a variable that is not filled in".into(),
            format!("write the full path as {place}"),
        )
    } else if Path::new(path).is_relative() {
        let why = format!("does not exist in {}, where the server starts", case.folder().display());
        (
            Finding::PathMissing,
            why,
            format!("give the absolute path of {path}, or set \"cwd\" to the folder that it starts from"),
        )
    } else {
        let folder = file
            .parent()
            .filter(|folder| !folder.exists())
            .map(|folder| format!(", nor does its folder {}", folder.display()));
        (
            Finding::PathMissing,
            format!("does not exist{}", folder.unwrap_or_default()),
            format!("{}, or create it", replace()),
        )
    };
    Verdict::new(finding, hint).headed(format!("{path} {why}"))
}

/// `is_named` says that the message has the path already.
fn mend(value: &Value, Respelling { finding, why, from, to }: &Respelling, is_named: bool) -> Verdict {
    let (path, meant) = (value.text, value.text.replacen(from, to, 1));
    let hint = match finding {
        Finding::PathMissing if is_named => format!("did you mean {meant}?"),
        _ => format!("write the full path {meant} in place of {path}"),
    };
    let verdict = Verdict::new(*finding, hint).trying([value.replacing(from, to)]);
    if is_named { verdict.because(format!("it {why}")) } else { verdict.headed(format!("{path} {why}")) }
}
