//! The spans of gateways that have ended, which `rollcall trace` shows when none runs.

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use super::otlp_json::{self, TracesData};
use crate::state::{self, StateDir};

/// Enough for the wrappers of a few agents that quit together.
const KEPT: usize = 64;
/// The format is OTLP's, so its version is in the name.
const SUFFIX: &str = ".v1.json";

/// Keeps one gateway's spans, and removes the oldest of the others'.
pub(super) fn save(state: &StateDir, json: &str) -> io::Result<()> {
    let name = format!("{:016x}{SUFFIX}", rand::random::<u64>());
    state::write_unsynced(&state.join("traces").join(name), json.as_bytes())?;
    for (_, file) in newest_first(state).into_iter().skip(KEPT) {
        // Another gateway that is ending may have removed it.
        fs::remove_file(file).ok();
    }
    Ok(())
}

/// The spans of the gateway that ended last, and of those that ran at the same time. None if none has ended.
pub fn last_run(state: &StateDir) -> io::Result<Option<TracesData>> {
    let (mut traces, mut began) = (TracesData::default(), None);
    for (ended, file) in newest_first(state) {
        if began.is_some_and(|began| ended < began) {
            break;
        }
        let read = fs::read(&file).and_then(|json| Ok(otlp_json::read_into(&mut traces, &json)?));
        read.map_err(state::naming(&file))?;
        began = began.or(Some(first_start(&traces).unwrap_or(ended)));
    }
    Ok(began.map(|_| traces))
}

/// Each file, with the time at which its gateway ended.
fn newest_first(state: &StateDir) -> Vec<(SystemTime, PathBuf)> {
    let saved = fs::read_dir(state.join("traces")).into_iter().flatten().flatten().map(|entry| entry.path());
    // Release 0.1 kept a single file.
    let files = saved
        .filter(|file| file.to_string_lossy().ends_with(SUFFIX))
        .chain([state.join("last-trace.v1.json")]);
    let mut files: Vec<_> =
        files.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file))).collect();
    files.sort_by(|one, other| other.cmp(one));
    files
}

fn first_start(traces: &TracesData) -> Option<SystemTime> {
    let scopes = traces.resource_spans.iter().flat_map(|resource| &resource.scope_spans);
    let first = scopes.flat_map(|scope| &scope.spans).map(|span| span.start_time_unix_nano).min()?;
    Some(UNIX_EPOCH + Duration::from_nanos(first))
}
