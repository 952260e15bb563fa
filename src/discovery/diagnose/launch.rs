//! A process that could not be started. One error number covers several faults; the files tell which.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, is_separator},
};

use super::{
    Scene, recast,
    setup::{self, Machine, ThroughCmd},
};
use crate::{
    config::Launch,
    os::{IS_WINDOWS, host::PYTHON, process, system},
    report::{Cause, Edit, Evidence, Failure, Finding},
};

/// Enough of a file for its `#!` line, or a binary's header and the name of its loader.
const START_BYTES: u64 = 4096;

pub(super) fn from_error(error: &io::Error, scene: &Scene) -> Failure {
    let cause = match error.kind() {
        _ if system::is_bad_format(error) => Cause::ExecFormat,
        _ if system::is_exhaustion(error) => Cause::LimitReached,
        ErrorKind::PermissionDenied | ErrorKind::IsADirectory | ErrorKind::ExecutableFileBusy => {
            Cause::CommandNotExecutable
        }
        ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Cause::ConfigInvalid,
        _ => Cause::CommandNotFound,
    };
    let command = scene.launch().map_or("the command", |launch| &launch.command);
    let failure = scene
        .failure(cause, format!("{command} could not be started: {error}"))
        .with_evidence(Evidence { os_error: Some(error.to_string()), ..Evidence::default() });
    match cause {
        Cause::LimitReached => failure.with_hint(system::RAISE_LIMITS),
        _ => failure,
    }
}

/// Looks at the working directory and at the command's file.
pub(super) fn inspect(error: &io::Error, failure: &Failure, launch: &Launch) -> Option<Failure> {
    if let Some(cwd) = &launch.cwd
        // Looking up `.` inside a folder takes the same permission as entering it.
        && let Err(kind) = match fs::metadata(cwd.join(".")) {
            Ok(file) if !file.is_dir() => Err(ErrorKind::NotADirectory),
            found => found.map_err(|error| error.kind()),
        }
    {
        let trouble = match kind {
            ErrorKind::NotFound => "does not exist",
            ErrorKind::NotADirectory => "is not a folder",
            _ => "cannot be entered",
        };
        let message = format!("the working directory {} {trouble}", cwd.display());
        return Some(recast(failure, Cause::CwdNotFound, message));
    }
    let file = process::resolve(launch).ok().filter(|file| file.exists());
    match (failure.cause, file) {
        (Cause::CommandNotFound, None) => Some(missing(failure, launch)),
        // Windows has many errors of its own for a program that it finds and refuses.
        (Cause::CommandNotFound, Some(file)) if IS_WINDOWS && error.kind() != ErrorKind::NotFound => {
            Some(not_executable(&recast(failure, Cause::CommandNotExecutable, &failure.message), &file))
        }
        (Cause::CommandNotFound, Some(file)) => without_interpreter(failure, &file, launch),
        (Cause::CommandNotExecutable, Some(file)) if error.kind() != ErrorKind::ExecutableFileBusy => {
            Some(not_executable(failure, &file))
        }
        (Cause::ExecFormat, Some(file)) => bad_format(failure, &file),
        _ => None,
    }
}

/// For a process that exited: `cmd` may not have found its command, or the `env` of a `#!` line the interpreter.
pub(super) fn inspect_exit(failure: &Failure, launch: &Launch) -> Option<Failure> {
    if let Some(ThroughCmd { inner, .. }) = ThroughCmd::of(launch) {
        let is_missing =
            matches!(failure.evidence.exit_code, Some(1 | 9009)) && process::resolve(&inner).is_err();
        return is_missing.then(|| missing(failure, &inner));
    }
    failure.evidence.exit_code.filter(|&code| code == 127)?;
    without_interpreter(failure, &process::resolve(launch).ok()?, launch)
}

/// For a command that leads to no file.
fn missing(failure: &Failure, launch: &Launch) -> Failure {
    let (command, machine) = (launch.command.as_str(), Machine(launch));
    if !command.contains(is_separator) {
        let path = machine.variable("PATH").map(str::to_owned);
        return recast(failure, Cause::CommandNotFound, format!("no command named {command}"))
            .with_evidence(Evidence { path, ..*failure.evidence.clone() });
    }
    let message = match fs::read_link(machine.folder().join(command)) {
        Ok(target) => format!("{command} is a link to {}, which does not exist", target.display()),
        Err(_) => format!("{command} does not exist"),
    };
    recast(failure, Cause::CommandNotFound, message)
}

/// For a file that exists and was "not found": what it needs in order to run is missing.
fn without_interpreter(failure: &Failure, file: &Path, launch: &Launch) -> Option<Failure> {
    let start = start_of(file)?;
    let shown = file.display();
    let missing = |message: String| recast(failure, Cause::InterpreterNotFound, message);
    let Some(line) = shebang(&start) else {
        let loader = loader(&start).filter(|loader| !Path::new(loader).exists())?;
        return Some(
            missing(format!("{shown} needs the loader {loader}, which does not exist"))
                .with_hint("install a build for this system; builds for glibc and for musl differ"),
        );
    };
    if line.ends_with('\r') {
        let message = format!("{shown} has Windows line ends (CRLF), so it asks for \"{}\\r\"", line.trim());
        let failure = missing(message)
            .with_finding(Finding::OtherSystem)
            .with_hint(format!("save {shown} with LF line ends"));
        return Some(with_interpreter(failure, file));
    }
    let mut words = line.split_whitespace();
    let mut interpreter = words.next()?;
    if Path::new(interpreter).exists() {
        // `env` looks the real interpreter up in turn.
        interpreter = words
            .find(|word| !word.starts_with('-') && !word.contains('='))
            .filter(|_| interpreter.ends_with("/env"))?;
        if Machine(launch).on_path(interpreter).is_some() {
            return None;
        }
    }
    let failure = missing(format!("{shown} needs the interpreter {interpreter}, which was not found"));
    if let Some(found) = Machine(launch).elsewhere(interpreter).next().filter(|_| !interpreter.contains('/'))
    {
        return Some(setup::off_path(failure, &found));
    }
    let is_in_venv =
        file.parent().and_then(Path::parent).is_some_and(|root| root.join("pyvenv.cfg").exists());
    Some(failure.with_finding(Finding::RuntimeMissing).with_hint(match is_in_venv {
        true => "create this virtual environment again: it has moved, or its Python is gone".to_owned(),
        false => format!("install {interpreter}, or correct the first line of {shown}"),
    }))
}

fn not_executable(failure: &Failure, file: &Path) -> Failure {
    let shown = file.display();
    let refused = |message: String| recast(failure, Cause::CommandNotExecutable, message);
    if file.is_dir() {
        return refused(format!("{shown} is a folder, not an executable file"))
            .with_hint("name the program itself as \"command\"");
    }
    if IS_WINDOWS {
        return failure.clone().with_finding(Finding::PermissionDenied).with_hint(format!(
            "check that you may run {shown} without administrator's rights, and that no policy or virus scanner blocks it"
        ));
    }
    if !system::has_run_bit(file) {
        let quoted = shell_words::quote(&shown.to_string()).into_owned();
        let has_no_shebang = start_of(file).is_some_and(|start| shebang(&start).is_none());
        let hint = run_with_interpreter(file).filter(|_| has_no_shebang);
        let failure = refused(format!("{shown} is not executable")).with_finding(Finding::PermissionDenied);
        return with_interpreter(
            failure.with_hint(hint.unwrap_or_else(|| format!("run `chmod +x {quoted}`"))),
            file,
        );
    }
    refused(format!("{shown} may not be run, although it is marked executable"))
        .with_hint("check that its interpreter is executable, and its file system not mounted noexec")
}

fn bad_format(failure: &Failure, file: &Path) -> Option<Failure> {
    let start = start_of(file)?;
    let this_machine = format!("{} on {}", env::consts::OS, env::consts::ARCH);
    let foreign = |kind: &str| {
        (format!("is {kind}; this is {this_machine}"), format!("install a build for {this_machine}"))
    };
    let (what, hint) = match start[..] {
        [] => ("is empty".into(), "install it again".into()),
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] if !IS_WINDOWS => (
            "begins with a byte order mark, which hides its #! line".into(),
            "save it as UTF-8 without a byte order mark".into(),
        ),
        [0x7f, b'E', b'L', b'F', ..] => foreign(&format!("an ELF binary for {}", processor(&start))),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => foreign("a macOS binary"),
        [b'M', b'Z', ..] if IS_WINDOWS => foreign("damaged, or built for another processor"),
        [b'M', b'Z', ..] => foreign("a Windows binary"),
        [b'P', b'K', ..] | [0x1f, 0x8b, ..] => (
            "is an archive".into(),
            run_with_interpreter(file).unwrap_or_else(|| "unpack it, and name the program inside".into()),
        ),
        _ if start.contains(&0) => foreign("in no executable format"),
        _ if IS_WINDOWS => (
            "is a script that Windows cannot run by itself".into(),
            run_with_interpreter(file)
                .unwrap_or_else(|| "name its interpreter as \"command\", with this file in \"args\"".into()),
        ),
        _ => (
            "is text with no usable #! line".into(),
            run_with_interpreter(file).unwrap_or_else(|| "begin it with a line such as #!/bin/sh".into()),
        ),
    };
    let failure = recast(failure, Cause::ExecFormat, format!("{} {what}", file.display())).with_hint(hint);
    Some(with_interpreter(failure, file))
}

/// The command that runs a file of this kind.
fn interpreter_of(file: &Path) -> Option<&'static [&'static str]> {
    Some(match file.extension()?.to_str()? {
        "js" | "mjs" | "cjs" | "ts" => &["node"],
        "py" => &[PYTHON],
        "ps1" if IS_WINDOWS => &["powershell", "-File"],
        "sh" => &["bash"],
        "rb" => &["ruby"],
        "jar" => &["java", "-jar"],
        _ => return None,
    })
}

fn run_with_interpreter(file: &Path) -> Option<String> {
    let (interpreter, flags) = interpreter_of(file)?.split_first()?;
    let flags: String = flags.iter().flat_map(|flag| ["\"", flag, "\" and "]).collect();
    Some(format!("use \"command\": \"{interpreter}\", with {flags}this file in \"args\""))
}

/// Adds the remedy of naming a script's interpreter.
fn with_interpreter(failure: Failure, file: &Path) -> Failure {
    let Some(words) = interpreter_of(file) else { return failure };
    let finding = failure.finding.unwrap_or(Finding::WrongRuntime);
    failure
        .with_finding(finding)
        .with_remedy([Edit::Insert(0, words.iter().map(|&word| word.to_owned()).collect())])
}

fn start_of(file: &Path) -> Option<Vec<u8>> {
    // Opening a pipe or a device could block.
    if !file.is_file() {
        return None;
    }
    let mut start = Vec::new();
    File::open(file).ok()?.take(START_BYTES).read_to_end(&mut start).ok()?;
    Some(start)
}

/// What follows `#!` on the first line.
fn shebang(start: &[u8]) -> Option<&str> {
    str::from_utf8(start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?).ok()
}

/// The dynamic loader that an ELF binary names, which linkers put right after its headers.
fn loader(start: &[u8]) -> Option<&str> {
    let strings = start.strip_prefix(b"\x7fELF")?.split(|&byte| byte == 0);
    strings
        .filter_map(|string| str::from_utf8(string).ok())
        .find(|path| path.starts_with('/') && path.len() > 4)
}

/// The processor in an ELF header's `e_machine`.
fn processor(header: &[u8]) -> &'static str {
    match header.get(18..20) {
        Some([0x03, 0]) => "x86",
        Some([0x28, 0]) => "arm",
        Some([0x3e, 0]) => "x86_64",
        Some([0xb7, 0]) => "aarch64",
        Some([0xf3, 0]) => "riscv",
        _ => "another processor",
    }
}
