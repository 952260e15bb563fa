//! Getting text from outside a config: a file, a pipe, or what a command prints.
//!
//! A password manager's pipe or command can wait for a person, so each gets a thread and a deadline.

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    ffi::OsString,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use humantime::format_duration;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::{report::redact::excerpt, tasks::start_thread};

/// How long a pipe or a command may take, unless its entry has a `connectTimeout`.
pub const PATIENCE: Duration = Duration::from_secs(10);
/// How long a reload waits for a pipe whose last text is at hand. Many pipes are written only once.
const PATIENCE_AGAIN: Duration = Duration::from_secs(1);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// Claude Code's `~/.claude.json` also holds caches, and grows to tens of megabytes.
const MAX_FILE_BYTES: u64 = 128 << 20;

/// The text, or why there is none.
type Fetched = Result<String, String>;

/// The pipes that this process has opened.
static PIPES: Mutex<BTreeMap<PathBuf, Pipe>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Pipe {
    /// A read that outlasted its deadline. It cannot be interrupted, and a second would race it for the text.
    unfinished: Option<Receiver<Fetched>>,
    last_text: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Wanted {
    File(PathBuf),
    Command { program: String, args: Vec<String>, cwd: PathBuf, env: BTreeMap<OsString, OsString> },
}

/// Fetches all that one roster needs, each thing once and all at the same time.
pub struct Fetcher {
    /// No pipe is opened and no command is run.
    is_dry: bool,
    /// None while it is awaited.
    answers: RefCell<HashMap<Wanted, Option<Fetched>>>,
    awaited: RefCell<Vec<(Wanted, Wait)>>,
}

/// Blocks until there is an answer, or until the deadline.
type Wait = Box<dyn FnOnce() -> Fetched>;

impl Fetcher {
    pub fn new(is_dry: bool) -> Self {
        Self { is_dry, answers: RefCell::default(), awaited: RefCell::default() }
    }

    /// The text, or none if it is not there yet; see [`settle`](Self::settle).
    pub fn get(&self, wanted: Wanted, patience: Duration) -> Result<Option<String>, String> {
        let mut answers = self.answers.borrow_mut();
        let answer = answers.entry(wanted).or_insert_with_key(|wanted| {
            let wait = match wanted.clone() {
                Wanted::File(path) if !may_hang(&path) => return Some(read_now(&path)),
                _ if self.is_dry => return None,
                Wanted::File(path) => read_pipe(path, patience),
                Wanted::Command { program, args, cwd, env } => {
                    let mut command = tokio::process::Command::new(program);
                    command.args(args).current_dir(cwd).env_clear().envs(env);
                    let answer = on_thread(move || run(command, patience));
                    Box::new(move || answer.recv().map_err(|error| error.to_string())?)
                }
            };
            self.awaited.borrow_mut().push((wanted.clone(), wait));
            None
        });
        answer.clone().transpose()
    }

    /// Calls `build` until all that it asked for was there. The first call only sets the fetches going.
    pub fn settle<T>(&self, build: impl Fn() -> T) -> T {
        loop {
            let built = build();
            let awaited = self.awaited.take();
            if awaited.is_empty() {
                return built;
            }
            self.answers
                .borrow_mut()
                .extend(awaited.into_iter().map(|(wanted, wait)| (wanted, Some(wait()))));
        }
    }
}

/// The text of the file or pipe at `path`.
pub fn read(path: &Path) -> Fetched {
    if may_hang(path) { read_pipe(path.to_owned(), PATIENCE)() } else { read_now(path) }
}

fn may_hang(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir())
}

fn read_now(path: &Path) -> Fetched {
    read_text(path).map_err(|error| error.to_string())
}

fn read_pipe(path: PathBuf, patience: Duration) -> Wait {
    let Pipe { unfinished, last_text } = PIPES.lock().remove(&path).unwrap_or_default();
    let deadline = Instant::now() + if last_text.is_some() { patience.min(PATIENCE_AGAIN) } else { patience };
    let reading = unfinished.unwrap_or_else(|| {
        let path = path.clone();
        on_thread(move || read_now(&path))
    });
    Box::new(move || {
        let read = reading.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok();
        let unfinished = read.is_none().then_some(reading);
        let answer = match (read.filter(|read| last_text.is_none() || read.as_deref() != Ok("")), &last_text)
        {
            (Some(read), _) => read,
            (None, Some(text)) => {
                tracing::info!("nothing new came from {}, so its last text holds", path.display());
                Ok(text.clone())
            }
            (None, None) => {
                Err(format!("it is a pipe, and its text did not come within {}", format_duration(patience)))
            }
        };
        PIPES.lock().insert(path, Pipe { unfinished, last_text: answer.clone().ok().or(last_text) });
        answer
    })
}

fn on_thread(work: impl FnOnce() -> Fetched + Send + 'static) -> Receiver<Fetched> {
    let (sender, receiver) = mpsc::channel();
    let own = sender.clone();
    if let Err(error) = start_thread(thread::Builder::new(), move || drop(own.send(work()))) {
        drop(sender.send(Err(error.to_string())));
    }
    receiver
}

/// What `command` prints. It is killed if it takes too long or prints too much.
fn run(mut command: tokio::process::Command, patience: Duration) -> Fetched {
    let output = async {
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let (stdout, stderr) = (child.stdout.take(), child.stderr.take());
        let (mut printed, mut complaints) = (Vec::new(), Vec::new());
        let finished = async { tokio::try_join!(collect(stdout, &mut printed), child.wait()) };
        // An agent that the command leaves behind may keep stderr open, so its end is not waited for.
        let listening = async {
            collect(stderr, &mut complaints).await?;
            std::future::pending().await
        };
        let ((), status) = tokio::select! {
            biased;
            failed = listening => failed,
            finished = finished => finished,
        }?;
        if !status.success() {
            let complaints = String::from_utf8_lossy(&complaints);
            let last = complaints.lines().rfind(|line| !line.trim().is_empty());
            let said = last.map(|line| format!(": {}", excerpt(line, 200))).unwrap_or_default();
            return Err(io::Error::other(format!("it ended with {status}{said}")));
        }
        String::from_utf8(printed).map_err(|_| io::Error::other("what it printed is not UTF-8 text"))
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let ended = runtime
        .map_err(|error| error.to_string())?
        .block_on(async { tokio::time::timeout(patience, output).await });
    ended
        .map_err(|_| format!("it did not end within {}", format_duration(patience)))?
        .map_err(|error| error.to_string())
}

async fn collect(stream: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) -> io::Result<()> {
    let Some(stream) = stream else { return Ok(()) };
    match stream.take(MAX_OUTPUT_BYTES + 1).read_to_end(into).await? as u64 {
        ..=MAX_OUTPUT_BYTES => Ok(()),
        _ => Err(io::Error::other(format!("it printed more than {} MiB", MAX_OUTPUT_BYTES >> 20))),
    }
}

/// A file's text: UTF-8, or UTF-16 with a byte order mark, as PowerShell writes it.
fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    match text.find(|it| it == '\0' || malformed && it == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(io::Error::other(format!(
            "line {} is not UTF-8 text; save the file as UTF-8",
            text[..at].matches('\n').count() + 1
        ))),
        None => Ok(text.into_owned()),
    }
}
