//! Taking records from the serving thread, and writing them on another.

use std::{
    collections::BTreeMap,
    env, io,
    io::Write,
    mem,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{
    LAST_WRITE,
    call::{Call, millis},
    folder,
    kept::{Kept, Kind},
    waiting::WaitingCalls,
};
use crate::{
    os::private,
    report::redact::clean,
    state::{self, StateDir, VersionedFile, naming},
    tasks,
};

/// Calls past this many waiting bytes are not recorded.
const MAX_WAITING_BYTES: usize = 4 << 20;
/// The least time between two writes, so that a busy gateway writes in batches.
const PAUSE: Duration = Duration::from_millis(100);
/// Files are pruned whole, so each holds little and covers a short time.
const FILE_BYTES: usize = 4 << 20;
const FILE_SPAN: Duration = Duration::from_secs(24 * 3600);

/// One gateway's way into the history. No method but [`flush`](Self::flush) waits for the disk.
#[derive(Clone)]
pub struct Writer(Arc<Shared>);

struct Shared {
    state: StateDir,
    queue: Mutex<Queue>,
    /// Tells the thread to hurry, and those who wait that it has ended.
    changed: Condvar,
    /// Only the thread takes this.
    disk: Mutex<Disk>,
}

#[derive(Default)]
struct Queue {
    batch: Batch,
    /// The thread lives only while there is something to write.
    has_thread: bool,
    is_flushing: bool,
}

#[derive(Default)]
struct Batch {
    calls: WaitingCalls,
    dropped: usize,
    /// The new contents of servers' files.
    kept: BTreeMap<PathBuf, Vec<u8>>,
}

#[derive(Default)]
struct Disk {
    /// The file that calls go to, when it was begun, and its size.
    file: Option<(PathBuf, Instant, usize)>,
    has_pruned_servers: bool,
    /// A fault is logged once, until a write has worked again.
    is_failing: bool,
}

impl Writer {
    /// None if `ROLLCALL_HISTORY` is `off`.
    pub fn new(state: &StateDir) -> Option<Self> {
        let is_off =
            env::var("ROLLCALL_HISTORY").is_ok_and(|it| ["off", "0", "false"].contains(&&*it.to_lowercase()));
        let shared = Shared {
            state: state.clone(),
            queue: Mutex::default(),
            changed: Condvar::new(),
            disk: Mutex::default(),
        };
        (!is_off).then(|| Self(Arc::new(shared)))
    }

    /// Records a call. Its texts are masked later, on the writing thread.
    pub fn call(&self, call: &Call<'_>) {
        let mut queue = self.0.queue.lock();
        let Batch { calls, dropped, .. } = &mut queue.batch;
        if calls.bytes() < MAX_WAITING_BYTES {
            calls.push(call);
        } else {
            *dropped += 1;
        }
        self.wake(queue);
    }

    /// Replaces what is kept of this kind for `server`. The value must be masked already.
    pub fn keep<T: Kind>(&self, server: &str, value: T) {
        let kept = Kept { time: millis(SystemTime::now()), server: clean(server), value };
        match VersionedFile::encode(&kept) {
            Ok(contents) => {
                let mut queue = self.0.queue.lock();
                queue.batch.kept.insert(Kept::<T>::path(&self.0.state, server), contents);
                self.wake(queue);
            }
            Err(error) => tracing::warn!(server, "its history cannot be kept: {error}"),
        }
    }

    /// Waits until all is written, or for [`LAST_WRITE`].
    pub async fn flush(&self) {
        let shared = self.0.clone();
        let wait = move || {
            let mut queue = shared.queue.lock();
            queue.is_flushing = true;
            shared.changed.notify_all();
            shared.changed.wait_while_for(&mut queue, |queue| queue.has_thread, LAST_WRITE);
            queue.is_flushing = false;
            queue.batch.is_empty() && !queue.has_thread
        };
        match tasks::blocking(wait).await {
            Ok(true) => {}
            Ok(false) => tracing::warn!(
                "the last calls are not in the history, since they could not be written in time"
            ),
            Err(error) => tracing::warn!("the last calls may not be in the history: {error}"),
        }
    }

    fn wake(&self, mut queue: MutexGuard<'_, Queue>) {
        if !queue.has_thread {
            let shared = self.0.clone();
            // If no thread can be started, the records wait for the next try.
            queue.has_thread =
                thread::Builder::new().name("history".into()).spawn(move || shared.write_all()).is_ok();
        }
    }
}

impl Shared {
    fn write_all(&self) {
        let mut queue = self.queue.lock();
        while !queue.batch.is_empty() {
            let batch = mem::take(&mut queue.batch);
            MutexGuard::unlocked(&mut queue, || self.disk.lock().write(&self.state, batch));
            self.changed.wait_while_for(&mut queue, |queue| !queue.is_flushing, PAUSE);
        }
        queue.has_thread = false;
        self.changed.notify_all();
    }
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.kept.is_empty()
    }

    fn lines(&self) -> String {
        let mut lines = String::new();
        self.calls.masked(|call| call.write_line(&mut lines));
        lines
    }
}

impl Disk {
    fn write(&mut self, state: &StateDir, batch: Batch) {
        if batch.dropped > 0 {
            tracing::warn!("{} calls are not in the history, since the disk is too slow", batch.dropped);
        }
        let written = self.append(state, &batch.lines()).and(self.replace(state, &batch.kept));
        if let Err(error) = &written
            && !self.is_failing
        {
            tracing::warn!("the history cannot be written, so calls are missing from it: {error}");
        }
        self.is_failing = written.is_err();
    }

    fn append(&mut self, state: &StateDir, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let folder = folder::calls(state);
        // After a failed write the file is not used again, so that a torn line is always a file's last.
        let open =
            self.file.take().filter(|(_, begun, bytes)| *bytes < FILE_BYTES && begun.elapsed() < FILE_SPAN);
        let is_new = open.is_none();
        let (path, begun, bytes) = open.unwrap_or_else(|| {
            (
                folder.join(format!("{:016x}{}", rand::random::<u64>(), folder::CALLS_SUFFIX)),
                Instant::now(),
                0,
            )
        });
        // The user may have deleted the history, or another gateway pruned this file, since the last write.
        state::create_private_dir(&folder)?;
        let file = private::file_options().append(true).create(true).open(&path);
        let written = file.and_then(|mut file| file.write_all(lines.as_bytes())).map_err(naming(&path));
        match written {
            Ok(()) => self.file = Some((path, begun, bytes + lines.len())),
            // A full disk must not collect an empty file for each try.
            Err(_) if is_new => drop(std::fs::remove_file(path)),
            Err(_) => {}
        }
        written.and(if is_new { folder::prune(&folder) } else { Ok(()) })
    }

    fn replace(&mut self, state: &StateDir, files: &BTreeMap<PathBuf, Vec<u8>>) -> io::Result<()> {
        files.iter().try_for_each(|(path, contents)| state::write_unsynced(path, contents))?;
        if !mem::replace(&mut self.has_pruned_servers, true) {
            folder::prune(&folder::servers(state))?;
            // An agent that calls nothing must still see old calls go.
            folder::prune(&folder::calls(state))?;
        }
        Ok(())
    }
}
