//! Reading calls back, from the files of all gateways.

use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{
    call::{Call, Outcome},
    folder,
};
use crate::{report::redact::clean, state::StateDir};

/// Which calls to read. The default is all.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub server: Option<String>,
    /// A session's id, or its start.
    pub session: Option<String>,
    pub only_errors: bool,
    /// In [`millis`](super::millis).
    pub since: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    /// The oldest first.
    pub calls: Vec<ListedCall>,
    /// How many more, all earlier, pass the filter.
    pub earlier: usize,
    /// What could not be read.
    pub warnings: Vec<String>,
}

/// A [`Call`] as it is shown.
#[derive(Serialize, Deserialize)]
pub struct ListedCall<Text = String> {
    #[serde(serialize_with = "rfc_3339", deserialize_with = "from_rfc_3339")]
    pub time: jiff::Timestamp,
    pub server: Option<Text>,
    pub tool: Text,
    pub session: Option<Text>,
    pub user: Option<Text>,
    pub outcome: Outcome,
    pub error: Option<Text>,
    pub duration_ms: f64,
    pub result_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Text>,
}

/// The last `limit` calls that pass `filter`.
pub fn latest(state: &StateDir, filter: &Filter, limit: usize) -> io::Result<Listing> {
    let (mut calls, mut total, mut oldest_kept) = (Vec::new(), 0, 0);
    let warnings = scan(state, filter, |call| {
        total += 1;
        // Cleaned again, since a damaged file can hold anything.
        calls.extend((call.time >= oldest_kept).then(|| ListedCall::with_texts(call, clean)));
        if calls.len() > limit.saturating_mul(2) {
            keep_latest(&mut calls, limit);
            oldest_kept = calls.first().map_or(u64::MAX, |call| call.time.as_millisecond() as u64);
        }
    })?;
    keep_latest(&mut calls, limit);
    Ok(Listing { earlier: total - calls.len(), calls, warnings })
}

impl Listing {
    /// The last `limit` calls of several machines' listings. Their texts are cleaned as a file's are.
    pub fn merge(parts: Vec<Self>, limit: usize) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.earlier = all.earlier.saturating_add(part.earlier).saturating_add(part.calls.len());
            all.calls.extend(part.calls);
            all.warnings.extend(part.warnings);
        }
        keep_latest(&mut all.calls, limit);
        all.earlier -= all.calls.len();
        for ListedCall { server, tool, session, user, error, arguments, result, .. } in &mut all.calls {
            for text in [server, session, user, error, arguments, result].into_iter().flatten().chain([tool])
            {
                *text = clean(text);
            }
        }
        all
    }
}

fn keep_latest(calls: &mut Vec<ListedCall>, limit: usize) {
    calls.sort_by_key(|call| call.time);
    calls.drain(..calls.len().saturating_sub(limit));
}

/// Gives `take` each call that passes `filter`, in no order, and returns what could not be read.
pub(super) fn scan(
    state: &StateDir,
    filter: &Filter,
    mut take: impl FnMut(&Call<'_>),
) -> io::Result<Vec<String>> {
    let (since, mut warnings) = (filter.since.max(folder::horizon()), Vec::new());
    // A file's time comes from a coarser clock than a call's.
    let files =
        folder::newest_first(&folder::calls(state))?.into_iter().filter(|file| file.modified + 2000 >= since);
    for folder::StoredFile { path, .. } in files {
        let mut warn = |problem: String| warnings.push(clean(&format!("{}: {problem}", path.display())));
        if !path.to_string_lossy().ends_with(folder::CALLS_SUFFIX) {
            warn("its format is not one that this rollcall reads".into());
            continue;
        }
        match fs::read(&path) {
            Ok(bytes) => match scan_lines(&bytes, |call| {
                if call.time >= since && filter.admits(call) {
                    take(call)
                }
            }) {
                0 => {}
                damaged => warn(format!("damaged lines are left out: {damaged}")),
            },
            // A gateway has just pruned it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => warn(error.to_string()),
        }
    }
    Ok(warnings)
}

/// Returns how many lines are damaged. A last line with no end is still being written, or was when its gateway died.
fn scan_lines(bytes: &[u8], mut take: impl FnMut(&Call<'_>)) -> usize {
    let (mut start, mut damaged) = (0, 0);
    for end in memchr::memchr_iter(b'\n', bytes) {
        match simdutf8::basic::from_utf8(&bytes[start..end]).ok().and_then(Call::parse) {
            Some(call) => take(&call),
            None => damaged += 1,
        }
        start = end + 1;
    }
    damaged
}

impl Filter {
    fn admits(&self, call: &Call<'_>) -> bool {
        self.server.as_ref().is_none_or(|server| server == call.server)
            && self.session.as_ref().is_none_or(|session| call.session.starts_with(session))
            && (!self.only_errors || call.outcome.is_error())
    }
}

impl<Text> ListedCall<Text> {
    /// `call`, with each of its texts put through `shown`.
    pub(super) fn with_texts<'a>(call: &Call<'a>, shown: impl Fn(&'a str) -> Text) -> Self {
        let known = |text: &'a str| (!text.is_empty()).then(|| shown(text));
        Self {
            time: i64::try_from(call.time)
                .ok()
                .and_then(|it| jiff::Timestamp::from_millisecond(it).ok())
                .unwrap_or_default(),
            server: known(call.server),
            tool: shown(call.tool),
            session: known(call.session),
            user: known(call.user),
            outcome: call.outcome,
            error: known(call.error),
            duration_ms: call.duration.as_micros() as f64 / 1000.0,
            result_bytes: call.result_bytes,
            arguments: known(call.arguments),
            result: known(call.result),
        }
    }
}

fn from_rfc_3339<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<jiff::Timestamp, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

fn rfc_3339<S: serde::Serializer>(time: &jiff::Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_args!("{time:.3}"))
}
