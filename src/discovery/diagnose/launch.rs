//! A process that could not be started. One error number covers several faults; the files tell which.

use std::{
    env,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::Path,
};

use super::{Scene, command, recast};
use crate::{
    config::Launch,
    os::{process, system},
    report::{Cause, Evidence, Failure},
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
pub(super) fn inspect(error: &io::Error, failure: Failure, launch: &Launch) -> Option<Failure> {
    if let Some(cwd) = &launch.cwd
        // Looking up `.` inside a folder takes the same permission as entering it.
        && let Err(error) = fs::metadata(cwd.join("."))
    {
        let trouble = match error.kind() {
            ErrorKind::NotFound => "does not exist",
            ErrorKind::NotADirectory => "is not a folder",
            _ => "cannot be entered",
        };
        let message = format!("the working directory {} {trouble}", cwd.display());
        return Some(recast(&failure, Cause::CwdNotFound, message));
    }
    let file = process::resolve(launch).ok().filter(|file| file.exists());
    match (failure.cause, file) {
        (Cause::CommandNotFound, None) => Some(command::missing(&failure, launch)),
        (Cause::CommandNotFound, Some(file)) => without_interpreter(&failure, &file, launch),
        (Cause::CommandNotExecutable, Some(file)) if error.kind() != ErrorKind::ExecutableFileBusy => {
            Some(not_executable(&failure, &file))
        }
        (Cause::ExecFormat, Some(file)) => bad_format(&failure, &file),
        _ => None,
    }
}

/// For a file that exists and was "not found": what it needs in order to run is missing.
pub(super) fn without_interpreter(failure: &Failure, file: &Path, launch: &Launch) -> Option<Failure> {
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
        return Some(missing(message).with_hint(format!("save {shown} with LF line ends")));
    }
    let mut words = line.split_whitespace();
    let mut interpreter = words.next()?;
    if Path::new(interpreter).exists() {
        // `env` looks the real interpreter up in turn.
        interpreter = words
            .find(|word| !word.starts_with('-') && !word.contains('='))
            .filter(|_| interpreter.ends_with("/env"))?;
        if command::is_on_path(interpreter, launch) {
            return None;
        }
    }
    let hint = match command::elsewhere(interpreter, launch) {
        Some(found) if !interpreter.contains('/') => command::add_to_path(&found),
        _ if file.parent().and_then(Path::parent).is_some_and(|root| root.join("pyvenv.cfg").exists()) => {
            "create this virtual environment again: it has moved, or its Python is gone".to_owned()
        }
        _ => format!("install {interpreter}, or correct the first line of {shown}"),
    };
    Some(missing(format!("{shown} needs the interpreter {interpreter}, which was not found")).with_hint(hint))
}

fn not_executable(failure: &Failure, file: &Path) -> Failure {
    let shown = file.display();
    let refused = |message: String| recast(failure, Cause::CommandNotExecutable, message);
    if file.is_dir() {
        return refused(format!("{shown} is a folder, not an executable file"))
            .with_hint("name the program itself as \"command\"");
    }
    if !system::has_run_bit(file) {
        let quoted = shell_words::quote(&shown.to_string()).into_owned();
        let has_no_shebang = start_of(file).is_some_and(|start| shebang(&start).is_none());
        let hint = run_with_interpreter(file).filter(|_| has_no_shebang);
        return refused(format!("{shown} is not executable"))
            .with_hint(hint.unwrap_or_else(|| format!("run `chmod +x {quoted}`")));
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
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => (
            "begins with a byte order mark, which hides its #! line".into(),
            "save it as UTF-8 without a byte order mark".into(),
        ),
        [0x7f, b'E', b'L', b'F', ..] => foreign(&format!("an ELF binary for {}", processor(&start))),
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => foreign("a macOS binary"),
        [b'M', b'Z', ..] => foreign("a Windows binary"),
        [b'P', b'K', ..] | [0x1f, 0x8b, ..] => (
            "is an archive".into(),
            run_with_interpreter(file).unwrap_or_else(|| "unpack it, and name the program inside".into()),
        ),
        _ if start.contains(&0) => foreign("in no executable format"),
        _ => (
            "is text with no usable #! line".into(),
            run_with_interpreter(file).unwrap_or_else(|| "begin it with a line such as #!/bin/sh".into()),
        ),
    };
    Some(recast(failure, Cause::ExecFormat, format!("{} {what}", file.display())).with_hint(hint))
}

fn run_with_interpreter(file: &Path) -> Option<String> {
    let (interpreter, flag) = match file.extension()?.to_str()? {
        "js" | "mjs" | "cjs" | "ts" => ("node", ""),
        "py" => ("python3", ""),
        "sh" => ("sh", ""),
        "rb" => ("ruby", ""),
        "jar" => ("java", "\"-jar\" and "),
        _ => return None,
    };
    Some(format!("use \"command\": \"{interpreter}\", with {flag}this file in \"args\""))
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
