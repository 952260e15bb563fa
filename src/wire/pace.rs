//! Keeps a long message, or a flood of short ones, from holding up the thread that serves everyone.

use bytes::Bytes;
use tokio::{sync::Mutex, task::yield_now};

use crate::tasks;

/// How many bytes a reader handles before other tasks get a turn.
const TURN: usize = 64 * 1024;
/// What handling a message costs beside its bytes, counted in bytes.
const PER_MESSAGE: usize = 256;
/// The densest JSON of this length takes about 10 ms to check.
const LONG: usize = 2 << 20;

/// Counts the work of one reader, and makes it yield at intervals.
#[derive(Debug, Default)]
pub struct Pace(usize);

impl Pace {
    /// Counts a message or a chunk of `bytes`, and yields if the reader's turn is over.
    pub async fn after(&mut self, bytes: usize) {
        self.count(bytes);
        self.turn().await;
    }

    /// Counts a message or a chunk of `bytes`.
    pub fn count(&mut self, bytes: usize) {
        self.0 += bytes + PER_MESSAGE;
    }

    /// Yields if the reader's turn is over. The runtime then looks at its sockets before it goes on.
    pub async fn turn(&mut self) {
        if self.0 >= TURN {
            self.0 = 0;
            yield_now().await;
        }
    }
}

/// Whether [`scan`] would take `text` to another thread.
pub fn is_long(text: &[u8]) -> bool {
    text.len() > LONG
}

/// Runs `parse` on `text`: here if it is short, and on another thread if it is long.
pub async fn scan<T: Send + 'static>(text: &Bytes, parse: fn(&Bytes) -> T) -> T {
    // One thread at a time, since each costs a stack and an arena of the allocator.
    static THREAD: Mutex<()> = Mutex::const_new(());
    if is_long(text) {
        let text = text.clone();
        let elsewhere = async {
            let _turn = THREAD.lock().await;
            tasks::blocking(move || parse(&text)).await
        };
        match Box::pin(elsewhere).await {
            Ok(parsed) => return parsed,
            Err(error) => tracing::debug!("a long message is parsed on the serving thread: {error}"),
        }
    }
    parse(text)
}
