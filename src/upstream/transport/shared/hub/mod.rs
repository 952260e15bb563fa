//! The hub: a small process that holds one server for the wrappers that share it.
//!
//! It launches the server for the first wrapper that joins, and again for the first after an exit. Both
//! end a little after the last wrapper has left. This file has the I/O, and `switchboard` the routing.

mod handshake;
mod roots;
mod switchboard;
mod wrappers;

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite},
    process::ChildStdout,
    sync::{Notify, mpsc, oneshot},
    time::{sleep, sleep_until, timeout},
};

use self::switchboard::Switchboard;
use super::event::{Blob, Charter, Event, VERSION};
use crate::{
    config::Launch,
    os::{
        process::{self, Pipes, Process},
        streams::{ACCEPT_PAUSE, Accepted, Listener},
    },
    state,
    tasks::{Queue, Tasks, blocking, if_any},
    upstream::{
        Fault,
        pending::ServerText,
        transport::stdio::{self, InputQueue, USUAL_PIPE},
    },
    wire::{self, Line, Lines, Message, Pace, Rope},
};

/// How long the server outlasts its last wrapper, and the hub a server that has exited. A window that has
/// listed the tools and calls one at once thus costs one launch.
const LINGER: Duration = Duration::from_secs(3);
/// How long the process has to exit once its stdin is closed, and wrappers to read their last lines.
const GRACE: Duration = Duration::from_secs(1);
/// What killed hubs have left, and the note that a server sends requests, go after this long.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

/// Reads a charter from stdin, and serves until no wrapper is left.
pub async fn run() -> io::Result<()> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    let charter = serde_json::from_str(&line).ok().filter(|charter: &Charter| charter.version == VERSION);
    let charter =
        charter.ok_or_else(|| io::Error::other("it was not started by a wrapper of its version"))?;
    state::prune(charter.socket.parent().unwrap_or(Path::new("")), FORGOTTEN_AFTER);
    let listener = Listener::bind(&charter.socket).map_err(state::naming(&charter.socket))?;
    writeln!(io::stdout())?;

    let (door, (arrived, mut arrivals)) = (Tasks::default(), mpsc::channel(1));
    door.spawn(accept(listener, arrived));
    let mut patience = LINGER;
    while let Ok(Some(first)) = timeout(patience, arrivals.recv()).await {
        patience = hold(&charter, first, &mut arrivals).await;
    }
    // The socket goes while this hub still listens, so that it cannot be the next hub's.
    fs::remove_file(&charter.socket)
}

/// Passes on the connections whose other end has said that it joins.
async fn accept(mut listener: Listener, arrived: mpsc::Sender<Accepted>) {
    let greetings = Tasks::default();
    loop {
        let Ok(mut stream) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let arrived = arrived.clone();
        greetings.spawn(async move {
            let join = Event::Join.encode().into_line().into_bytes();
            let mut said = vec![0; join.len()];
            if matches!(timeout(super::JOIN_PATIENCE, stream.read_exact(&mut said)).await, Ok(Ok(_)) if said == join) {
                drop(arrived.send(stream).await);
            }
        });
    }
}

/// The switchboard of one process, for the tasks that feed it.
struct Shared {
    board: Mutex<Switchboard>,
    /// A wrapper has left, or the server has sent its first request.
    changed: Notify,
}

/// Sees one process through from its launch to its end. Gives how long to wait for the next wrapper.
async fn hold(charter: &Charter, mut first: Accepted, arrivals: &mut mpsc::Receiver<Accepted>) -> Duration {
    let launch = Launch {
        command: charter.command.clone(),
        args: charter.args.clone(),
        env: charter.env.iter().cloned().collect(),
        own_env: Vec::new(),
        cwd: charter.cwd.clone(),
    };
    let (mut process, Pipes { mut stdin, stdout, stderr }) = match Process::launch(&launch).await {
        Ok(launched) => launched,
        // The wrapper tries for itself, and so gets the system's own error to diagnose.
        Err(error) => {
            let refusal = Event::Apart(format!("its hub cannot launch it: {error}"));
            drop(wire::write_lines(&mut first, refusal.encode(), || None).await);
            return LINGER;
        }
    };
    let input = Arc::<InputQueue>::default();
    let board = Mutex::new(Switchboard::new(process.id(), input.clone()));
    let shared = Arc::new(Shared { board, changed: Notify::new() });
    let (pipes, seats) = (Tasks::default(), Tasks::default());
    let ((stdout_open, stdout_ended), (stderr_open, stderr_ended)) = (oneshot::channel(), oneshot::channel());
    let (stdin_failed, stdin_fault) = oneshot::channel();
    let (queue, listening) = (input.clone(), shared.clone());
    pipes.spawn(async move {
        if let Err(error) = queue.write_to(&mut stdin).await {
            drop(stdin_failed.send(stdio::unless_it_exits(error).await));
        }
    });
    pipes.spawn(read_stdout(stdout, charter.message_bytes, shared.clone(), stdout_open));
    pipes.spawn(stdio::drain(stderr, stderr_open, move |chunk| {
        listening.board.lock().wrappers.show(Event::Stderr(Blob::of(chunk)).encode());
    }));
    seats.spawn(serve(first, charter.message_bytes, shared.clone()));

    let attend = async {
        let (mut empty_since, mut is_noted) = (None, false);
        loop {
            tokio::select! {
                // A wrapper that has had the process ended comes back at once, for the next one.
                biased;
                () = shared.changed.notified() => {
                    if shared.board.lock().asks && !std::mem::replace(&mut is_noted, true) {
                        let note = charter.asks.clone();
                        // Without the note, the next hub finds it out anew.
                        drop(blocking(move || File::create(note)).await);
                    }
                    let mut board = shared.board.lock();
                    match board.ending.take() {
                        Some(why) => return Some(why),
                        None if !board.wrappers.is_empty() => {}
                        None if board.is_worth_keeping() => _ = empty_since.get_or_insert_with(tokio::time::Instant::now),
                        None => return None,
                    }
                }
                Some(stream) = arrivals.recv() => {
                    empty_since = None;
                    seats.spawn(serve(stream, charter.message_bytes, shared.clone()));
                }
                () = if_any(empty_since.map(|since| sleep_until(since + LINGER))) => return None,
            }
        }
    };
    let (last_words, grace, patience) = tokio::select! {
        fault = stdio::watch(&mut process, stdout_ended, stderr_ended) => (event_of(fault), Duration::ZERO, LINGER),
        Ok(fault) = stdin_fault => (event_of(fault), Duration::ZERO, LINGER),
        why = attend => match why {
            Some(why) => (Event::Ended(why), GRACE, LINGER),
            None => (Event::Ended("its hub had no more use for the shared process".into()), GRACE, Duration::ZERO),
        },
    };
    shared.board.lock().wrappers.dismiss_all(&last_words);
    input.close();
    _ = tokio::join!(process.end(grace), timeout(GRACE, seats.join()));
    patience
}

fn event_of(fault: Fault) -> Event {
    match fault {
        Fault::Exited(status) => Event::Exited(process::exit_to_raw(status)),
        Fault::Closed(how) => Event::Closed(how),
        other => Event::Ended(format!("{other:?}")),
    }
}

/// Seats a wrapper, and gives the future that serves it until either side ends.
fn serve(stream: Accepted, message_bytes: usize, shared: Arc<Shared>) -> impl Future<Output = ()> {
    let outbox = Arc::<Queue<Rope>>::default();
    let seat = shared.board.lock().seat(&outbox);
    async move {
        let (from_wrapper, to_wrapper) = tokio::io::split(stream);
        let read = async {
            let ending = match seat {
                Some(seat) => read_wrapper(from_wrapper, seat, message_bytes, &shared).await,
                None => std::future::pending().await,
            };
            let mut board = shared.board.lock();
            board.ending = board.ending.take().or(ending);
        };
        tokio::select! {
            () = read => {}
            _ = write_wrapper(to_wrapper, &outbox) => {}
        }
        seat.inspect(|seat| shared.board.lock().leave(*seat));
        shared.changed.notify_one();
    }
}

/// Gives the reason if the wrapper, as it leaves, ends the process for all.
async fn read_wrapper(
    mut from_wrapper: impl AsyncRead + Unpin,
    seat: u64,
    message_bytes: usize,
    shared: &Shared,
) -> Option<String> {
    // The wrapper has held its client to the limit, and has added little.
    let (mut lines, mut pace) = (Lines::new(message_bytes.saturating_mul(2)), Pace::default());
    while let Ok(count @ 1..) = from_wrapper.read_buf(lines.buffer()).await {
        while let Some(line) = lines.next_line() {
            let Line::Whole(line) = line else { continue };
            if let Some(Event::Leave(ending)) = Event::of(&line) {
                return ending;
            }
            if let Ok(message) = wire::scan(&line, Message::parse).await {
                shared.board.lock().hear_wrapper(seat, message, &line);
            }
        }
        pace.after(count).await;
    }
    None
}

async fn write_wrapper(mut to_wrapper: impl AsyncWrite + Unpin, outbox: &Queue<Rope>) -> io::Result<()> {
    while let Some(first) = outbox.pop().await {
        wire::write_lines(&mut to_wrapper, first, || outbox.try_pop()).await?;
    }
    Ok(())
}

async fn read_stdout(mut stdout: ChildStdout, limit: usize, shared: Arc<Shared>, _open: oneshot::Sender<()>) {
    let (mut lines, mut pace, mut is_widened) = (Lines::new(limit), Pace::default(), false);
    let take = async |line: bytes::Bytes| {
        let text = wire::scan(&line, ServerText::parse).await;
        let mut board = shared.board.lock();
        let asked_before = board.asks;
        board.hear_server(text, &line);
        if board.asks != asked_before {
            shared.changed.notify_one();
        }
    };
    while let Ok(count @ 1..) = stdout.read_buf(lines.buffer()).await {
        if lines.unfinished().len() >= USUAL_PIPE && !std::mem::replace(&mut is_widened, true) {
            process::widen(&stdout);
        }
        while let Some(line) = lines.next_line() {
            match line {
                Line::Whole(line) if line.trim_ascii().is_empty() => {}
                Line::Whole(line) => take(line).await,
                Line::TooLong { start, end } => {
                    if shared.board.lock().skip(&start, end.as_deref()) {
                        lines.dismiss();
                    }
                }
            }
            pace.after(0).await;
        }
        shared.board.lock().unfinished(lines.unfinished());
        pace.after(count).await;
    }
    // The last answer may lack its line end.
    let last = bytes::Bytes::copy_from_slice(lines.unfinished());
    if wire::scan(&last, Message::parse).await.is_ok() {
        take(last).await;
    }
}
