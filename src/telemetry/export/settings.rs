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
        if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return false;
        }
        match variable(&format!("OTEL_{self}_EXPORTER")) {
            Some(exporters) => exporters.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp")),
            None => self.setting("ENDPOINT").is_some(),
        }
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
    variable(name).map_or(default, |text| {
        text.parse().inspect_err(|error| tracing::warn!("{name} is ignored: {error}")).unwrap_or(default)
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
