//! Taking records from the serving thread, and writing them on another.

use std::{
    collections::BTreeMap,
    env, io,
    io::Write,
    mem,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use super::{
    call::{Call, millis},
    folder,
    kept::{Kept, Kind},
    spool::{Locked, Sink, Spool},
    waiting::WaitingCalls,
};
use crate::{
    os::private,
    report::redact::clean,
    state::{self, StateDir, VersionedFile, naming},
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
pub struct Writer {
    state: StateDir,
    spool: Arc<Spool<Disk>>,
}

#[derive(Default)]
struct Batch {
    calls: WaitingCalls,
    dropped: usize,
    /// The new contents of servers' files.
    kept: BTreeMap<PathBuf, Vec<u8>>,
}

struct Disk {
    state: StateDir,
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
        let disk = Disk { state: state.clone(), file: None, has_pruned_servers: false, is_failing: false };
        (!is_off).then(|| Self { state: state.clone(), spool: Spool::new(disk) })
    }

    /// Records a call. Its texts are masked later, on the writing thread.
    pub fn call(&self, call: &Call<'_>) {
        self.add(|batch| match batch.calls.bytes() < MAX_WAITING_BYTES {
            true => batch.calls.push(call),
            false => batch.dropped += 1,
        });
    }

    /// Replaces what is kept of this kind for `server`. The value must be masked already.
    pub fn keep<T: Kind>(&self, server: &str, value: T) {
        let kept = Kept { time: millis(SystemTime::now()), server: clean(server), value };
        match VersionedFile::encode(&kept) {
            Ok(contents) => {
                self.add(|batch| drop(batch.kept.insert(Kept::<T>::path(&self.state, server), contents)))
            }
            Err(error) => tracing::warn!(server, "its history cannot be kept: {error}"),
        }
    }

    /// Waits until all is written, or for a few seconds.
    pub async fn flush(&self) {
        if let Err(error) = self.spool.flush().await {
            tracing::warn!("the last calls may not be in the history: {error}");
        }
    }

    fn add(&self, add: impl FnOnce(&mut Batch)) {
        let mut batch = self.spool.lock();
        add(&mut batch);
        if let Err(error) = self.spool.wake(&mut batch) {
            tracing::debug!("the history waits, since {error}");
        }
    }
}

impl Sink for Disk {
    type Queue = Batch;
    const THREAD_NAME: &str = "history";

    fn has_work(batch: &Batch) -> bool {
        !batch.calls.is_empty() || !batch.kept.is_empty()
    }

    fn write_next(&mut self, queue: &mut Locked<'_, Batch>) -> Option<Duration> {
        let batch: Batch = mem::take(queue);
        Locked::unlocked(queue, || self.write(batch));
        Some(PAUSE)
    }
}

impl Batch {
    fn lines(&self) -> String {
        let mut lines = String::new();
        self.calls.masked(|call| call.write_line(&mut lines));
        lines
    }
}

impl Disk {
    fn write(&mut self, batch: Batch) {
        if batch.dropped > 0 {
            tracing::warn!("{} calls are not in the history, since the disk is too slow", batch.dropped);
        }
        let written = self.append(&batch.lines()).and(self.replace(&batch.kept));
        if let Err(error) = &written
            && !self.is_failing
        {
            tracing::warn!("the history cannot be written, so calls are missing from it: {error}");
        }
        self.is_failing = written.is_err();
    }

    fn append(&mut self, lines: &str) -> io::Result<()> {
        if lines.is_empty() {
            return Ok(());
        }
        let folder = folder::calls(&self.state);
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

    fn replace(&mut self, files: &BTreeMap<PathBuf, Vec<u8>>) -> io::Result<()> {
        files.iter().try_for_each(|(path, contents)| state::write_unsynced(path, contents))?;
        if !mem::replace(&mut self.has_pruned_servers, true) {
            folder::prune(&folder::servers(&self.state))?;
            // An agent that calls nothing must still see old calls go.
            folder::prune(&folder::calls(&self.state))?;
        }
        Ok(())
    }
}
