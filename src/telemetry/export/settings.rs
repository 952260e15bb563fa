//! The standard variables that the SDK leaves to its user.

use std::{env, fs, io, path::Path};

use crate::state::naming;

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Signal {
    Traces,
    Metrics,
}

impl Signal {
    /// Whether to export. Unlike an SDK's default, silence means no: most users have no collector.
    pub fn is_wanted(self) -> bool {
        if is_true(variable("OTEL_SDK_DISABLED")) {
            return false;
        }
        match variable(&format!("OTEL_{self}_EXPORTER")) {
            Some(exporters) => exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => self.setting("ENDPOINT").is_some(),
        }
    }

    /// Whether the collector is reached without TLS.
    pub fn is_plain_text(self) -> bool {
        self.setting("ENDPOINT").is_none_or(|endpoint| match endpoint.split_once("://") {
            Some((scheme, _)) => scheme == "http",
            None => is_true(self.setting("INSECURE")),
        })
    }

    /// `OTEL_EXPORTER_OTLP_name`, unless the signal has its own.
    pub fn setting(self, name: &str) -> Option<String> {
        variable(&format!("OTEL_EXPORTER_OTLP_{self}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    /// The contents of the file that a setting names.
    pub fn file(self, name: &str) -> io::Result<Option<Vec<u8>>> {
        self.setting(name).map(|path| fs::read(&path).map_err(naming(Path::new(&path)))).transpose()
    }
}

/// A whole number, or `default` with a warning if `name` holds anything else.
pub fn number(name: &str, default: usize) -> usize {
    let Some(text) = variable(name) else { return default };
    text.parse().unwrap_or_else(|error| {
        tracing::warn!("{name} is ignored: {error}");
        default
    })
}

fn is_true(value: Option<String>) -> bool {
    value.is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
