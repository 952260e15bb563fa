//! Command lines whose words were joined, split or quoted as a shell would want them, and not as an entry does.

use std::path::is_separator;

use crate::{
    discovery::diagnose::setup::{
        case::Case,
        command_line::{Launcher, program_name},
        facts::Kind,
        verdict::{Verdict, owned, quoted},
    },
    os::IS_WINDOWS,
    report::{Cause, Edit, Field, Finding, Remedy, Stage, remedy::split_words},
};

const SHELL_OPERATORS: &[&str] = &["&&", "||", "|", ";"];
/// What runs a line that is given as one more argument.
const SHELL: [&str; 2] = if IS_WINDOWS { ["cmd", "/c"] } else { ["bash", "-c"] };
/// What word processors and web pages make of hyphens, quotes and spaces.
const LOOK_ALIKES: &[(char, &str)] =
    &[('—', "--"), ('–', "--"), ('−', "-"), ('‑', "-"), ('\u{a0}', " "), ('\u{200b}', "")];

/// `"command": "npx -y notes"`.
pub fn whole_line_as_command(case: &Case) -> Option<Verdict> {
    let command = &case.launch.command;
    let words = split_words(command)
        .filter(|words| case.failure.cause == Cause::CommandNotFound && *words != [command.as_str()])?;
    let program = words.first()?;
    // Otherwise this is a path with a space in it.
    let is_whole_line = !program.contains(is_separator) && !program.contains('\\')
        || case.machine.folder().join(program).is_file()
        || words.iter().any(|word| word.starts_with('-'));
    let variables: Vec<&str> = words.iter().map_while(|word| assigned_variable(word)).collect();
    if let Some(program) = words.get(variables.len()).filter(|_| !variables.is_empty()) {
        let hint = format!(
            "move {} to \"env\", use \"command\": {program:?}, and put the other words in \"args\"",
            variables.join(" and ")
        );
        let remedy: Remedy =
            [Edit::Split(0)].into_iter().chain(variables.iter().map(|_| Edit::IntoVariable(0))).collect();
        return Some(
            Verdict::new(Finding::ArgumentsJoined, hint)
                .headed("a shell's whole command line stands in \"command\"")
                .trying(remedy),
        );
    }
    if words.iter().any(|word| SHELL_OPERATORS.contains(&word.as_str())) {
        let remedy = [Edit::Join(0..case.words.len()), Edit::Insert(0, owned(&SHELL))];
        return Some(
            Verdict::new(Finding::ArgumentsJoined, use_a_shell())
                .headed("a shell's whole command line stands in \"command\"")
                .trying(remedy),
        );
    }
    let args = quoted(words[1..].iter().chain(&case.launch.args));
    let hint =
        format!("\"command\" takes the program alone: use \"command\": {program:?}, \"args\": [{args}]");
    let verdict = match words.len() {
        1 => Verdict::new(Finding::ArgumentQuoted, hint)
            .headed("the quotes or spaces around it count as part of its name"),
        _ => Verdict::new(Finding::ArgumentsJoined, hint)
            .headed("the whole command line stands in \"command\""),
    };
    is_whole_line.then(|| verdict.trying([Edit::Split(0)]))
}

/// `cmd /c npx …` where there is no `cmd`.
pub fn windows_shell(case: &Case) -> Option<Verdict> {
    let shell = case.program().to_ascii_lowercase();
    let last_own = match shell.as_str() {
        _ if IS_WINDOWS || case.failure.cause != Cause::CommandNotFound => return None,
        "cmd" | "powershell" | "pwsh" => {
            case.args()
                .find(|(_, word)| ["/c", "/k", "-c", "-command"].contains(&&*word.to_ascii_lowercase()))?
                .0
        }
        "wsl" => case.args().find(|(_, word)| ["-e", "--exec", "--"].contains(word)).map_or(0, |(at, _)| at),
        _ => return None,
    };
    without_shell(case, last_own, format!("the entry was written for Windows, and only that has {shell}"))
}

/// `bash -c "npx …"` or `env KEY=value npx …` on Windows.
pub fn unix_shell(case: &Case) -> Option<Verdict> {
    if !IS_WINDOWS || case.failure.stage != Stage::Connect || case.failure.cause != Cause::CommandNotFound {
        return None;
    }
    let why = format!("the entry was written for macOS, Linux or WSL, and Windows has no {}", case.program());
    if case.program() == "env" {
        let variables =
            case.args().map_while(|(_, word)| assigned_variable(word)).map(|_| Edit::IntoVariable(0));
        let hint = "move the variables to \"env\", and use the word after them as \"command\"";
        let remedy: Remedy = [Edit::Remove(0..1)].into_iter().chain(variables).collect();
        return Some(Verdict::new(Finding::OtherSystem, hint).headed(why).trying(remedy));
    }
    let at = case.command_line.target.filter(|_| case.launcher() == Launcher::Shell)?;
    match case.script().is_none() && !case.words[at].contains(['&', '|', ';', '$', '<', '>']) {
        true => without_shell(case, at - 1, why),
        false => {
            let hint = "name the server's own program as \"command\", or run the entry in WSL with \"command\": \"wsl\"";
            Some(Verdict::new(Finding::OtherSystem, hint).headed(why))
        }
    }
}

/// For an entry whose words up to `last_own` are another system's shell and its switches.
fn without_shell(case: &Case, last_own: usize, why: String) -> Option<Verdict> {
    let inner = case.words.get(last_own + 1)?;
    let program = inner.split(' ').next().unwrap_or(inner);
    let hint = format!(
        "remove {} from the entry, and use \"command\": {program:?}",
        quoted(&case.words[..=last_own])
    );
    let split = (last_own + 2 == case.words.len() && inner.contains(' ')).then_some(Edit::Split(0));
    let remedy: Remedy = [Edit::Remove(0..last_own + 1)].into_iter().chain(split).collect();
    Some(Verdict::new(Finding::OtherSystem, hint).headed(why).trying(remedy))
}

/// `sh -c npx -y notes`, which runs `npx` alone; and `sh "npx -y notes"`, which seeks a file.
pub fn shell_line_split(case: &Case) -> Option<Verdict> {
    let at = case.command_line.target.filter(|_| case.launcher() == Launcher::Shell)?;
    let script = &case.words[at];
    let runs_a_line = case.words[1..at].iter().any(|flag| !flag.starts_with("--") && flag.contains('c'));
    if !runs_a_line {
        let is_a_line = script.contains(' ')
            && !script.starts_with(['/', '.', '~'])
            && !case.folder().join(script).exists();
        let verdict =
            Verdict::new(Finding::ArgumentMissing, "put \"-c\" before the command line in \"args\"");
        return is_a_line.then(|| {
            verdict
                .headed("without -c the shell takes the command line for a file's name")
                .trying([Edit::Insert(at, owned(&["-c"]))])
        });
    }
    let uses_them = ["$@", "$*", "$0", "$1", "${1", "${@"].iter().any(|parameter| script.contains(parameter));
    if case.command_line.args.is_empty() || uses_them {
        return None;
    }
    let (end, join) = (case.words.len(), if script.contains(' ') { Edit::Join } else { Edit::JoinForShell });
    let hint =
        format!("join the words after \"-c\" into one argument: {}", quoted([case.words[at..].join(" ")]));
    let why = format!("the shell runs only the first word after -c, {}", quoted([script]));
    Some(Verdict::new(Finding::ArgumentsSplit, hint).headed(why).trying([join(at..end)]))
}

/// `cd app && node index.js`, or `KEY=value npx notes`, with no shell to read it.
pub fn needs_a_shell(case: &Case) -> Option<Verdict> {
    if let Some(name) = assigned_variable(&case.launch.command) {
        let verdict =
            Verdict::new(Finding::ArgumentUnknown, format!("move {name} from the command line to \"env\""));
        return Some(
            verdict.headed("only a shell reads NAME=VALUE before a command").trying([Edit::IntoVariable(0)]),
        );
    }
    let has_a_shell = case.launcher() == Launcher::Shell || case.program().eq_ignore_ascii_case("cmd");
    let (_, operator) = case.args().find(|(_, word)| SHELL_OPERATORS.contains(word) && !has_a_shell)?;
    // `cmd` reads all of its arguments as one line.
    let join = (!IS_WINDOWS).then_some(Edit::JoinForShell(0..case.words.len()));
    let remedy: Remedy = join.into_iter().chain([Edit::Insert(0, owned(&SHELL))]).collect();
    Some(
        Verdict::new(Finding::ArgumentUnexpanded, use_a_shell())
            .headed(format!("no shell runs the entry, so {operator} is passed on as an argument"))
            .trying(remedy),
    )
}

fn use_a_shell() -> String {
    let [shell, flag] = SHELL;
    format!(
        "use \"command\": {shell:?}, with {flag:?} and the whole line as one argument in \"args\"; or set \"cwd\" in place of cd"
    )
}

/// `"command": "uv", "args": ["uv", …]`, and `uvx run notes`.
pub fn launcher_repeated(case: &Case) -> Option<Verdict> {
    let first = case.words.get(1)?;
    let is_subcommand = matches!(case.launcher(), Launcher::Uvx | Launcher::Npx)
        && case.command_line.target == Some(1)
        && first == "run";
    // npx finds npx, so that repetition does no harm.
    let is_repeated =
        program_name(first) == case.program() && !first.contains('/') && case.launcher() != Launcher::Npx;
    if !is_subcommand && !is_repeated || case.words.len() < 3 {
        return None;
    }
    let why = format!("{} takes the {first:?} in \"args\" for what it is to run", case.program());
    let verdict =
        Verdict::new(Finding::ArgumentUnknown, format!("remove {first:?} from the start of \"args\""));
    Some(verdict.headed(why).trying([Edit::Remove(1..2)]))
}

/// `—stdio`, pasted from a web page.
pub fn typographic(case: &Case) -> Option<Verdict> {
    let (at, word, odd, plain) = case.args().find_map(|(at, word)| {
        let &(odd, plain) =
            LOOK_ALIKES.iter().find(|(odd, _)| word.trim_start_matches('-').starts_with(*odd))?;
        let is_one_hyphen = word.chars().count() == 2 || word.starts_with('-');
        Some((at, word, odd, if plain == "--" && is_one_hyphen { "-" } else { plain }))
    })?;
    let hint = format!("write {} in \"args\", with plain hyphens", word.replacen(odd, plain, 1));
    let why = format!("{word} has the typographic character U+{:04X}", u32::from(odd));
    Some(Verdict::new(Finding::ArgumentUnknown, hint).headed(why).trying([Edit::Replace(
        Field::Word(at),
        odd.into(),
        plain.into(),
    )]))
}

/// `["-y notes"]` or `["notes --stdio"]`, on which the launcher itself stumbles.
pub fn joined_for_the_launcher(case: &Case) -> Option<Verdict> {
    let target = case.command_line.target;
    let is_joined = |&(at, word): &(usize, &str)| match case.launcher() {
        Launcher::Shell => false,
        Launcher::None => {
            at == 1
                && ["uv", "docker", "podman", "npm", "pipx", "deno"].contains(&case.program())
                && word.contains(' ')
        }
        _ if Some(at) != target => case.command_line.options().contains(&at) && is_flag_with_more(word),
        Launcher::Npx | Launcher::Uvx | Launcher::Pipx | Launcher::Docker | Launcher::UvRun
            if case.script().is_none() =>
        {
            word.contains(' ')
                && case.option(&["-c", "--call"]).is_none()
                && !word.contains(['<', '>'])
                && !word.contains(" @ ")
                && !case.folder().join(word).exists()
        }
        _ => {
            case.script().is_some_and(|script| !script.exists())
                && word.split_once(' ').is_some_and(|(script, rest)| {
                    rest.starts_with('-') || case.folder().join(script).is_file()
                })
                || case.option(&["-m"]).is_some() && word.contains(' ')
        }
    };
    case.args().find(is_joined).map(|(at, _)| split(case, at))
}

/// `["--port 80"]`, where the server complains of that flag.
pub fn joined(case: &Case) -> Option<Verdict> {
    let is_refused = |word: &str| {
        let flag = word.split([' ', '=']).next().unwrap_or(word);
        let is_only_a_flag = is_flag_with_more(word);
        let has_flags = word.contains(" --") && !case.folder().join(word).exists();
        (is_only_a_flag || has_flags) && case.complaint_about(word).is_some()
            || is_only_a_flag
                && [flag, flag.trim_start_matches('-')]
                    .iter()
                    .any(|flag| case.complaint_about(flag).is_some())
    };
    let (at, _) = case.words_in(case.command_line.args.clone()).find(|(_, word)| is_refused(word))?;
    Some(split(case, at))
}

/// The same, whatever the server says.
pub fn joined_anywhere(case: &Case) -> Option<Verdict> {
    let (at, _) = case.words_in(case.command_line.args.clone()).find(|(_, word)| is_flag_with_more(word))?;
    Some(split(case, at))
}

fn is_flag_with_more(word: &str) -> bool {
    word.starts_with('-')
        && (word.split('=').next().is_some_and(|flag| flag.contains(' ')) || word.contains(" --"))
}

fn split(case: &Case, at: usize) -> Verdict {
    let word = &case.words[at];
    let parts = split_words(word).unwrap_or_default();
    // From the last, so that each split leaves the places of the others as they are.
    let later = case.args().rev().filter(|&(other, word)| other > at && is_flag_with_more(word));
    let splits: Remedy = later.map(|(other, _)| other).chain([at]).map(Edit::Split).collect();
    let hint = format!("split it into separate items of \"args\": {}", quoted(&parts));
    let verdict = Verdict::new(Finding::ArgumentsJoined, hint)
        .headed(format!("{} is passed as one argument", quoted([word])));
    // A flag's value may be a path with spaces in it.
    let has_spaced_value =
        parts.len() > 2 && !parts[1..].iter().any(|part| part.starts_with('-')) && word.starts_with("--");
    let rejoined = has_spaced_value.then(|| [&splits[..], &[Edit::Join(at + 1..at + parts.len())]].concat());
    verdict.trying_each(rejoined).trying(splits)
}

/// `"'/srv/notes'"`: quotes, or spaces at the ends, that a shell would have taken off.
pub fn quoted_value(case: &Case) -> Option<Verdict> {
    let has_ended = case.failure.cause != Cause::Timeout && case.launcher() != Launcher::Shell;
    let (value, edits) = case.values().filter(|_| has_ended).find_map(|value| {
        let text = value.text;
        let quote = ['"', '\'']
            .into_iter()
            .find(|&quote| text.len() > 2 && text.starts_with(quote) && text.ends_with(quote));
        let inner = quote.map_or(text.trim(), |quote| text.trim_matches(quote));
        let is_suspect = inner != text && !inner.is_empty() && !inner.starts_with(['{', '[']);
        let is_blamed = case.complaint_about(inner).is_some()
            || value.name.is_some_and(|name| case.complaint_about(name).is_some())
            || case.states(&[Kind::InvalidUrl, Kind::NoSuchFile, Kind::LoginRefused, Kind::UnknownHost]);
        let (before, after) = text.split_once(inner).filter(|_| is_suspect && is_blamed)?;
        // The first occurrence is replaced, so white space can be taken off the end only if there is none inside.
        let ends = [before, after].into_iter().filter(|end| !end.is_empty() && !inner.contains(end));
        let edits: Remedy = ends.map(|end| value.replacing(end, "")).collect();
        Some((value, edits))
    })?;
    let verdict = Verdict::new(
        Finding::ArgumentQuoted,
        format!("remove the quotes or spaces around {}", value.place()),
    );
    let why = format!(
        "the quotes or spaces around {} reach the server as part of the value",
        value.name.unwrap_or(value.text)
    );
    Some(verdict.headed(why).trying_each(Some(edits).filter(|edits| !edits.is_empty())))
}

/// `"args": ["notes", "NOTES_KEY=…"]`, with or without Docker's `-e`.
pub fn variable_as_argument(case: &Case) -> Option<Verdict> {
    let assignments = case.args().filter(|&(at, _)| {
        case.launcher() != Launcher::Docker && case.program() != "env" && case.command_line.target <= Some(at)
    });
    let assignments: Vec<_> =
        assignments.filter_map(|(at, word)| Some((at, assigned_variable(word)?))).collect();
    let (_, name) = assignments.iter().find(|(_, name)| case.complaint_about(name).is_some())?;
    let remedy = assignments.iter().rev().flat_map(|&(at, _)| {
        let flag = matches!(case.words[at - 1].as_str(), "-e" | "--env").then(|| Edit::Remove(at - 1..at));
        [Edit::IntoVariable(at)].into_iter().chain(flag)
    });
    let verdict = Verdict::new(Finding::VariableNotPassed, format!("move {name} from \"args\" to \"env\""));
    Some(
        verdict
            .headed(format!("{name} stands in \"args\", where it sets no variable"))
            .trying(remedy.collect::<Remedy>()),
    )
}

fn assigned_variable(word: &str) -> Option<&str> {
    let (name, _) = word.split_once('=')?;
    let is_name = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    is_name.then_some(name)
}

/// `"command": "node"` and no more, which takes the requests for a program.
pub fn nothing_to_launch(case: &Case) -> Option<Verdict> {
    let what = match case.launcher() {
        _ if !case.command_line.is_bare || case.failure.cause == Cause::CommandNotFound => return None,
        Launcher::Npx | Launcher::Uvx | Launcher::Pipx => "package",
        Launcher::Docker => "image",
        Launcher::None => return None,
        _ => "script",
    };
    let verdict = Verdict::new(Finding::ArgumentMissing, format!("add the server's {what} to \"args\""));
    Some(verdict.headed(format!("\"args\" names no {what} for {} to run", case.program())))
}
