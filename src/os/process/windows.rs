//! Job objects. Windows ends a job when its last handle closes, so no watchdog is needed.

use std::{
    env,
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::windows::{
        io::{AsHandle, BorrowedHandle},
        process::{CommandExt, ExitStatusExt},
    },
    path::{self, Path, PathBuf, is_separator},
    process::{self, ExitCode, ExitStatus},
};

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};

use super::{Launch, Pipes};

const DETACHED_PROCESS: u32 = 0x8;
const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// The endings of what can be launched, in the order in which Windows tries them. `PATHEXT` is no guide: some
/// clients do not pass it on, and its other endings are those of documents.
const ENDINGS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// Tells the second of the two processes of a detached launch from the first.
const DETACHED_MARK: &str = "ROLLCALL_DETACHED";

/// A job, from its launch until it is dropped and killed.
#[derive(Debug)]
pub(super) struct Group {
    job: Box<dyn ChildWrapper>,
    id: u32,
}

impl Group {
    pub(super) fn spawn(command: Command) -> io::Result<(Self, Pipes)> {
        // With a hidden console of its own, a server gets no Ctrl-C that was meant for rollcall.
        let own_console = CreationFlags(CREATE_NO_WINDOW);
        let mut job =
            CommandWrap::from(command).wrap(own_console).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        let id = job.id().expect("a child that was not waited for has an id");
        let pipes = Pipes::of(job.stdin().take(), job.stdout().take(), job.stderr().take());
        Ok((Self { job, id }, pipes))
    }

    pub(super) fn id(&self) -> u32 {
        self.id
    }

    pub(super) async fn wait_for_leader(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    pub(super) async fn wait_for_all(&mut self) {
        let _ = self.job.wait().await;
    }

    /// Windows has no gentler way to end a process that has no window.
    pub(super) fn terminate(&mut self) {
        self.kill();
    }

    pub(super) fn kill(&mut self) {
        if let Err(error) = self.job.start_kill() {
            tracing::debug!(pid = self.id, %error, "a job was not ended");
        }
    }
}

/// The standard library would hand the process our own streams too, and our client would never see their end.
pub(super) fn spawn_detached(launch: &Launch) -> io::Result<Pipes> {
    use windows_spawn::{CreationFlags as Flags, SpawnOptions, Stdio};

    let mut command = windows_spawn::Command::new(resolve(launch)?);
    command.args(&launch.args).env_clear().envs(&launch.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(cwd) = &launch.cwd {
        command.current_dir(cwd);
    }
    let mut spawn = |flags| command.spawn_with(SpawnOptions::new().creation_flags(flags));
    // A client's job may forbid leaving it. The process then ends with that client.
    let child = spawn(Flags::DETACHED_PROCESS | Flags::BREAKAWAY_FROM_JOB)
        .or_else(|_| spawn(Flags::DETACHED_PROCESS))?;
    let own = |pipe: Option<BorrowedHandle>| pipe.map(|it| it.try_clone_to_owned()).transpose();
    let stdin = own(child.stdin.as_ref().map(AsHandle::as_handle))?.map(process::ChildStdin::from);
    let stdout = own(child.stdout.as_ref().map(AsHandle::as_handle))?.map(process::ChildStdout::from);
    let stderr = own(child.stderr.as_ref().map(AsHandle::as_handle))?.map(process::ChildStderr::from);
    Ok(Pipes::of(
        stdin.map(ChildStdin::from_std).transpose()?,
        stdout.map(ChildStdout::from_std).transpose()?,
        stderr.map(ChildStderr::from_std).transpose()?,
    ))
}

/// Leaves the process tree of whoever started this process, which clients end with `taskkill /T`. False if a copy
/// of this process goes on in its place, and this one is to exit.
pub fn detach() -> io::Result<bool> {
    if env::var_os(DETACHED_MARK).is_some() {
        return Ok(true);
    }
    super::this_again()?.env(DETACHED_MARK, "1").creation_flags(DETACHED_PROCESS).spawn().map(|_| false)
}

/// How a process ended, as a number for another process on this machine.
pub fn exit_to_raw(status: ExitStatus) -> i64 {
    status.code().unwrap_or_default().into()
}

/// The reverse of [`exit_to_raw`].
pub fn exit_from_raw(raw: i64) -> ExitStatus {
    ExitStatus::from_raw(raw as u32)
}

/// The file that `launch` would run: its command, looked up in its own `PATH`, among the system's programs, and
/// last in its working directory.
pub fn resolve(launch: &Launch) -> io::Result<PathBuf> {
    find(&launch.command, launch).ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "no such program"))
}

fn find(name: &str, launch: &Launch) -> Option<PathBuf> {
    let cwd = launch.cwd.as_deref().unwrap_or(Path::new(""));
    let path = launch.env.iter().find_map(|(name, value)| name.eq_ignore_ascii_case("PATH").then_some(value));
    let system = env::var_os("SYSTEMROOT").map(|root| Path::new(&root).join("System32"));
    let is_path = name.contains(is_separator);
    let searched = path.into_iter().flat_map(env::split_paths).chain(system).filter(|_| !is_path);
    let folders: Vec<_> = searched.chain([PathBuf::new()]).map(|folder| cwd.join(folder)).collect();
    // npm puts a shell script named `npx` beside `npx.cmd`, so a file with no known ending is the last resort.
    let as_written =
        || folders.iter().map(|folder| folder.join(name)).find(|it| it.is_file() || is_path && it.is_dir());
    path::absolute(folders.iter().find_map(|folder| command_in(folder, name)).or_else(as_written)?).ok()
}

/// The program in `folder` that `name` stands for, such as `npx.cmd` for `npx`.
pub fn command_in(folder: &Path, name: &str) -> Option<PathBuf> {
    let file = folder.join(name);
    let mut files = ENDINGS.iter().map(|ending| match has_ending(&file, ending) {
        true => file.clone(),
        false => file.with_added_extension(ending),
    });
    // The alias of an app from the Store is a link that cannot be followed.
    files.find(|file| file.symlink_metadata().is_ok_and(|it| !it.is_dir()))
}

/// What runs `file` with the launch's arguments. The standard library quotes those of a batch file for `cmd`.
pub(super) fn invoke(file: &Path, launch: &Launch) -> Command {
    let interpreter = interpreter_of(file).and_then(|name| find(&name, launch));
    let mut command = Command::new(interpreter.as_deref().unwrap_or(file));
    command.args(interpreter.map(|_| file));
    let is_cmd = file.file_name().is_some_and(|name| name.eq_ignore_ascii_case("cmd.exe"));
    match &launch.args[..] {
        // `cmd` knows no `\"`. It takes off the outermost quotes, and reads the rest as a line.
        [switches @ .., last, line] if is_cmd && last.eq_ignore_ascii_case("/c") && line.contains('"') => {
            command.args(switches).args(["/s", last]).raw_arg(format!("\"{line}\""))
        }
        args => command.args(args),
    };
    command
}

/// The name in a script's `#!` line. Windows ignores that line, but clients built on the TypeScript SDK obey it.
fn interpreter_of(file: &Path) -> Option<String> {
    if ENDINGS.iter().any(|ending| has_ending(file, ending)) {
        return None;
    }
    let line = BufReader::new(File::open(file).ok()?.take(256)).lines().next()?.ok()?;
    let mut names = line.strip_prefix("#!")?.split_whitespace().filter_map(|word| word.rsplit('/').next());
    names.find(|name| *name != "env" && !name.starts_with('-')).map(str::to_owned)
}

fn has_ending(file: &Path, ending: &str) -> bool {
    file.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

/// Windows has no signal that stops a process.
pub fn is_stopped(_id: u32) -> bool {
    false
}

/// Windows has no such limit on handles.
pub fn raise_descriptor_limit() {}

/// A pipe's size is fixed when it is made.
pub fn widen(_stdout: &ChildStdout) {}

/// Windows has no orphans to reap.
pub fn run_as_init() -> Option<io::Result<ExitCode>> {
    None
}
