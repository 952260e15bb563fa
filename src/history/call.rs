//! One call, and its line in a file.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// A tool call that has ended. A text that is not known is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Call<'a> {
    /// When it began, in [`millis`].
    pub time: u64,
    pub duration: Duration,
    pub outcome: Outcome,
    pub result_bytes: u64,
    pub server: &'a str,
    /// As its server names it.
    pub tool: &'a str,
    pub session: &'a str,
    pub user: &'a str,
    pub error: &'a str,
    pub arguments: &'a str,
    pub result: &'a str,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, EnumString, IntoStaticStr, Serialize, Deserialize)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[default]
    Ok,
    /// A result with `isError`.
    ToolError,
    /// A JSON-RPC error.
    #[strum(serialize = "rpc_error")]
    #[serde(rename = "rpc_error")]
    Rpc,
    /// The server could not be asked, or did not answer.
    Failed,
    Cancelled,
    /// The caller was not let in, or an access rule or a rate kept the call back.
    Refused,
}

impl Outcome {
    pub fn is_error(self) -> bool {
        !matches!(self, Self::Ok | Self::Cancelled)
    }
}

/// Milliseconds since 1970.
pub fn millis(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

pub(super) const TEXTS: usize = 7;

impl<'a> Call<'a> {
    pub(super) fn texts(&self) -> [&'a str; TEXTS] {
        [self.server, self.tool, self.session, self.user, self.error, self.arguments, self.result]
    }

    pub(super) fn with_texts<'b>(&self, texts: [&'b str; TEXTS]) -> Call<'b> {
        let [server, tool, session, user, error, arguments, result] = texts;
        let Self { time, duration, outcome, result_bytes, .. } = *self;
        Call { time, duration, outcome, result_bytes, server, tool, session, user, error, arguments, result }
    }

    /// Appends its fields with tabs between them. The texts must have no control character.
    pub(super) fn write_line(&self, out: &mut String) {
        let [mut time, mut micros, mut bytes] = [itoa::Buffer::new(); 3];
        out.push_str(time.format(self.time));
        let micros = micros.format(self.duration.as_micros());
        for field in
            [micros, self.outcome.into(), bytes.format(self.result_bytes)].iter().chain(&self.texts())
        {
            out.push('\t');
            out.push_str(field);
        }
        out.push('\n');
    }

    /// None if the line is damaged.
    pub(super) fn parse(line: &'a str) -> Option<Self> {
        let (mut fields, mut count, mut start) = ([""; 4 + TEXTS], 0, 0);
        for end in memchr::memchr_iter(b'\t', line.as_bytes()).chain([line.len()]) {
            *fields.get_mut(count)? = &line[start..end];
            (count, start) = (count + 1, end + 1);
        }
        let [time, micros, outcome, result_bytes, texts @ ..] = fields;
        let numbers = Self {
            time: time.parse().ok()?,
            duration: Duration::from_micros(micros.parse().ok()?),
            outcome: outcome.parse().ok()?,
            result_bytes: result_bytes.parse().ok()?,
            ..Self::default()
        };
        (count == fields.len()).then(|| numbers.with_texts(texts))
    }
}
