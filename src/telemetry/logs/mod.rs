//! The log: lines of text or JSON on stderr, with secrets masked.

mod stderr;

use std::{
    env, fmt,
    sync::atomic::{AtomicBool, Ordering},
};

use serde_json::Value;
pub use stderr::Flush;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
};
pub use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::{
    field::RecordFields,
    filter::{Targets, dynamic_filter_fn},
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer},
    prelude::*,
    registry::LookupSpan,
};

use super::events::now;
use crate::report::redact::clean;

const LONGEST_VALUE: usize = 4096;

/// How a line of the log is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// For people.
    #[default]
    Text,
    /// One JSON object per line.
    Json,
}

/// Sends `tracing` events to stderr. `ROLLCALL_LOG` (`debug`, `rollcall::guard=debug,warn`) overrides
/// `level`. Trouble with the export is shown at any default level, as nothing else would tell of it.
pub fn init(format: Format, level: LevelFilter) -> Flush {
    let default = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        .with_target("rollcall", level)
        .with_target("opentelemetry", LevelFilter::WARN)
        .with_target(module_path!(), LevelFilter::WARN)
        .with_target("rollcall::telemetry::export", level.max(LevelFilter::WARN));
    let asked = env::var("ROLLCALL_LOG").ok().filter(|text| !text.is_empty()).map(|text| text.parse());
    let (filter, mistake) = match asked {
        Some(Ok(filter)) => (filter, None),
        Some(Err(error)) => (default, Some(error)),
        None => (default, None),
    };
    let lines = tracing_subscriber::fmt::layer().with_writer(|| stderr::Queued).fmt_fields(TextFields);
    let lines = match format {
        Format::Text => lines.with_target(false).boxed(),
        Format::Json => lines.event_format(JsonLine).boxed(),
    };
    // A program that embeds the commands may have a subscriber of its own, which then stays.
    tracing_subscriber::registry()
        .with(lines.with_filter(dynamic_filter_fn(|event, _| is_news(event))))
        .with(filter)
        .try_init()
        .ok();
    if let Some(error) = mistake {
        tracing::warn!("ROLLCALL_LOG is ignored: {error}");
    }
    Flush(())
}

/// The OTLP exporter warns at every batch, of trouble that the export reports once. Only of a partial
/// success over gRPC is its warning the one sign, so the first of those is kept.
fn is_news(event: &Metadata<'_>) -> bool {
    static WAS_SAID: AtomicBool = AtomicBool::new(false);
    !(event.target().starts_with("opentelemetry-otlp") && *event.level() <= Level::WARN)
        || (event.name().ends_with("PartialSuccess") && !WAS_SAID.swap(true, Ordering::Relaxed))
}

/// Fields, masked one by one: once quoted, a secret might not be recognised.
#[derive(Default)]
struct Masked(Vec<(&'static str, Value)>);

impl Masked {
    fn of(fields: impl RecordFields) -> Vec<(&'static str, Value)> {
        let mut masked = Self::default();
        fields.record(&mut masked);
        masked.0
    }
}

impl Visit for Masked {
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

struct TextFields;

impl<'a> FormatFields<'a> for TextFields {
    fn format_fields<R: RecordFields>(&self, mut out: Writer<'a>, fields: R) -> fmt::Result {
        let fields = Masked::of(fields).into_iter().map(|(name, value)| match value {
            Value::String(text) if name == "message" => text,
            Value::String(text) if !text.contains([' ', '"', '=']) => format!("{name}={text}"),
            value => format!("{name}={value}"),
        });
        out.write_str(&fields.collect::<Vec<_>>().join(" "))
    }
}

/// The subscriber's own JSON format reads an event's fields directly, so nothing could mask them.
struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, TextFields> for JsonLine {
    fn format_event(
        &self,
        _: &FmtContext<'_, S, TextFields>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        write!(out, r#"{{"time":"{}","level":"{}""#, now(), event.metadata().level())?;
        Masked::of(event)
            .iter()
            .try_for_each(|(name, value)| write!(out, ",{}:{value}", Value::from(*name)))?;
        writeln!(out, "}}")
    }
}
