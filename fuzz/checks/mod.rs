//! What must hold of each parser for any input. The checks are a module of the crate, since most parsers are private.
//!
//! `scripts/fuzz` runs them under libFuzzer, and the unit tests run them on their seeds. None launches a process or
//! opens a connection.

mod catalog;
mod config;
mod diagnosis;
mod door;
mod guard;
mod json;
mod login;
mod processes;
mod proxy;
mod sse;
mod stored;
mod text;
mod tool;

use std::{path::Path, sync::LazyLock};

use http::{HeaderMap, HeaderName};

/// Panics if the parser does, or if it breaks a promise.
pub type Check = fn(&[u8]);

/// Each has a folder of its name in `fuzz/seeds`.
pub const CHECKS: [(&str, Check); 26] = [
    ("json", json::check),
    ("sse", sse::check),
    ("lines", text::lines),
    ("text", text::check),
    ("config", config::read),
    ("edit", config::edit),
    ("output", diagnosis::output),
    ("answer", diagnosis::answer),
    ("tool", tool::check),
    ("lock", stored::lock),
    ("history", stored::history),
    ("trace", stored::trace),
    ("variables", config::variables),
    ("uri", catalog::uri),
    ("search", catalog::search),
    ("hook", guard::hook),
    ("call", guard::call),
    ("proxy", proxy::check),
    ("challenge", login::challenge),
    ("token", login::token),
    ("headers", door::headers),
    ("claims", door::claims),
    ("key", door::key),
    ("command", processes::command),
    ("stat", processes::stat),
    ("hub", processes::hub),
];

/// The input's first line, and the rest.
fn first_line(input: &[u8]) -> (&str, &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'\n');
    (str::from_utf8(parts.next().unwrap_or_default()).unwrap_or_default(), parts.next().unwrap_or_default())
}

/// The headers at the start of the input, one on each line, and the rest.
fn leading_headers(mut input: &[u8]) -> (HeaderMap, &[u8]) {
    let mut headers = HeaderMap::new();
    while let (line, rest) = first_line(input)
        && let Some((name, value)) = line.split_once(": ")
        && let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse())
    {
        headers.append(name, value);
        input = rest;
    }
    (headers, input)
}

/// Writes `contents` to the file `name` in a new folder, and gives `read` its path.
fn with_file<T>(name: &str, contents: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().expect("a folder can be made");
    let path = folder.path().join(name);
    std::fs::create_dir_all(path.parent().expect("it is in the folder")).expect("a folder can be made");
    std::fs::write(&path, contents).expect("a file can be written");
    read(&path)
}

fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime starts")
    });
    RUNTIME.block_on(future)
}

#[track_caller]
fn assert_is_one_line(text: &str) {
    assert!(!text.contains(char::is_control), "{text:?} has a control character");
}

#[test]
fn every_check_holds_for_its_seeds() {
    for (name, check) in CHECKS {
        let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
        for seed in std::fs::read_dir(seeds).unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            check(&std::fs::read(seed).unwrap());
        }
    }
}
