//! A growing list to wait on.

use std::{
    fmt::Debug,
    io::{BufRead, BufReader, Read},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

/// How long any wait may take. It is only the way to fail, so it allows for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Everything that some source has produced so far. Waits also see what came before them.
pub struct Feed<T>(Arc<(Mutex<State<T>>, Condvar)>);

struct State<T> {
    items: Vec<T>,
    closed: bool,
}

impl<T> Default for Feed<T> {
    fn default() -> Self {
        Self(Arc::new((Mutex::new(State { items: Vec::new(), closed: false }), Condvar::new())))
    }
}

impl<T> Clone for Feed<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Clone + Debug> Feed<T> {
    pub fn push(&self, item: T) {
        self.0.0.lock().items.push(item);
        self.0.1.notify_all();
    }

    /// Nothing more will come.
    pub fn close(&self) {
        self.0.0.lock().closed = true;
        self.0.1.notify_all();
    }

    pub fn all(&self) -> Vec<T> {
        self.0.0.lock().items.clone()
    }

    /// Waits for the first item that matches.
    #[track_caller]
    pub fn wait(&self, what: &str, matches: impl Fn(&T) -> bool) -> T {
        self.wait_nth(1, what, matches)
    }

    /// Waits for the `n`th item that matches, counting from 1.
    #[track_caller]
    pub fn wait_nth(&self, n: usize, what: &str, matches: impl Fn(&T) -> bool) -> T {
        let (mut seen, mut found) = (0, 0);
        self.wait_until(what, |items, _| {
            let fresh = &items[std::mem::replace(&mut seen, items.len())..];
            fresh
                .iter()
                .filter(|item| matches(item))
                .find(|_| {
                    found += 1;
                    found == n
                })
                .cloned()
        })
    }

    /// Waits for the end, and returns everything.
    #[track_caller]
    pub fn wait_closed(&self) -> Vec<T> {
        self.wait_until("the end", |items, closed| closed.then(|| items.to_vec()))
    }

    /// Waits until `check`, given the items and whether they have ended, returns something.
    #[track_caller]
    pub fn wait_until<R>(&self, what: &str, mut check: impl FnMut(&[T], bool) -> Option<R>) -> R {
        let deadline = Instant::now() + PATIENCE;
        let mut state = self.0.0.lock();
        loop {
            if let Some(found) = check(&state.items, state.closed) {
                return found;
            }
            if state.closed || Instant::now() >= deadline {
                let last = &state.items[state.items.len().saturating_sub(40)..];
                let last: Vec<_> =
                    last.iter().map(|item| format!("  {:.600}", format!("{item:?}"))).collect();
                let how = if state.closed { "the source ended" } else { "time ran out" };
                panic!("{how} while waiting for {what}; the last items were:\n{}", last.join("\n"));
            }
            self.0.1.wait_until(&mut state, deadline);
        }
    }
}

impl Feed<String> {
    /// The lines that `source` produces.
    pub fn lines(source: impl Read + Send + 'static) -> Self {
        let feed = Self::default();
        let writer = feed.clone();
        thread::spawn(move || {
            for line in BufReader::new(source).split(b'\n').map_while(Result::ok) {
                writer.push(String::from_utf8_lossy(&line).into_owned());
            }
            writer.close();
        });
        feed
    }

    /// Waits for the first line that contains `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait(&format!("{text:?}"), |line| line.contains(text))
    }

    /// The lines so far, each with its line break.
    pub fn text(&self) -> String {
        self.all().into_iter().map(|line| line + "\n").collect()
    }
}
