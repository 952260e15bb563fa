//! The log: lines of text or JSON on stderr, written by a thread so that a full pipe stops no call.

use std::{
    env, fmt,
    io::{self, Write},
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, SyncSender},
    },
    thread,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;
use tracing::{
    Level, Subscriber,
    field::{Field, Visit},
};
pub use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::Context, prelude::*};

use super::events::now;
use crate::report::redact::clean;

const QUEUED_LINES: usize = 1024;
const LONGEST_VALUE: usize = 4096;
const FLUSH_LIMIT: Duration = Duration::from_millis(200);

/// How a line of the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One JSON object per line.
    Json,
}

/// Waits a moment for queued lines when it is dropped. Hold it until the program ends.
#[must_use = "the last lines may be lost unless this is held until the end"]
pub struct Flush(());

/// Sends `tracing` events to stderr. `ROLLCALL_LOG` (`debug`, `rollcall::guard=debug,warn`) overrides
/// `level`. Trouble with the export is shown at any default level, as nothing else would tell of it.
pub fn init(format: Format, level: LevelFilter) -> Flush {
    let default = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("rollcall", level)
        .with_target("opentelemetry", LevelFilter::WARN)
        .with_target("rollcall::telemetry::export", level.max(LevelFilter::WARN));
    let asked = env::var("ROLLCALL_LOG").ok().filter(|text| !text.is_empty()).map(|text| text.parse());
    let (filter, mistake) = match asked {
        Some(Ok(filter)) => (filter, None),
        Some(Err(error)) => (default, Some(error)),
        None => (default, None),
    };
    // A program that embeds the commands may have a subscriber of its own, which then stays.
    tracing_subscriber::registry().with(Lines(format)).with(filter).try_init().ok();
    if let Some(error) = mistake {
        send(warning(format, format!("ROLLCALL_LOG is ignored: {error}")));
    }
    Flush(())
}

struct Lines(Format);

impl<S: Subscriber> Layer<S> for Lines {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        let lost = LOST.swap(0, Ordering::Relaxed);
        if lost > 0 {
            let message = format!("{lost} lines of the log were lost, because stderr was not being read");
            if !send(warning(self.0, message)) {
                LOST.fetch_add(lost, Ordering::Relaxed);
            }
        }
        let mut fields = Fields::default();
        event.record(&mut fields);
        if !send(line(self.0, *event.metadata().level(), &fields.0)) {
            LOST.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// An event's fields, cleaned one by one: once quoted, a secret might not be recognised.
#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let mut text = clean(value);
        text.truncate(text.floor_char_boundary(LONGEST_VALUE));
        self.0.push((field.name(), text.into()));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.push((field.name(), value.into()));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.push((field.name(), value.into()));
    }
}

fn warning(format: Format, message: String) -> String {
    line(format, Level::WARN, &[("message", message.into())])
}

fn line(format: Format, level: Level, fields: &[(&'static str, Value)]) -> String {
    let fields = fields.iter().map(|(name, value)| match (format, value.as_str()) {
        (Format::Json, _) => format!(",{}:{value}", Value::from(*name)),
        (Format::Text, Some(text)) if *name == "message" => format!(" {text}"),
        (Format::Text, Some(text)) if !text.contains([' ', '"', '=']) => format!(" {name}={text}"),
        (Format::Text, _) => format!(" {name}={value}"),
    });
    let (time, fields) = (now(), fields.collect::<String>());
    match format {
        Format::Text => format!("{time} {level:>5}{fields}\n"),
        Format::Json => format!("{{\"time\":\"{time}\",\"level\":\"{level}\"{fields}}}\n"),
    }
}

static LOST: AtomicU64 = AtomicU64::new(0);
static UNWRITTEN: Mutex<usize> = Mutex::new(0);
static WRITTEN: Condvar = Condvar::new();

/// Queues `line` if there is room. The first one starts the writer.
fn send(line: String) -> bool {
    static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();
    let queue = QUEUE.get_or_init(|| {
        let (queue, lines) = mpsc::sync_channel::<String>(QUEUED_LINES);
        thread::spawn(move || {
            for line in lines {
                // With stderr closed there is nowhere left to complain.
                io::stderr().write_all(line.as_bytes()).ok();
                *UNWRITTEN.lock() -= 1;
                WRITTEN.notify_all();
            }
        });
        queue
    });
    let mut unwritten = UNWRITTEN.lock();
    let queued = queue.try_send(line).is_ok();
    *unwritten += usize::from(queued);
    queued
}

impl Drop for Flush {
    fn drop(&mut self) {
        WRITTEN.wait_while_for(&mut UNWRITTEN.lock(), |unwritten| *unwritten > 0, FLUSH_LIMIT);
    }
}
