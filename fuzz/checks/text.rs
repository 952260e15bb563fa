//! Lines, redaction, and the short values that come in headers and flags.

use std::sync::LazyLock;

use regex::Regex;

use super::assert_is_one_line;
use crate::{
    config::{parse_duration, parse_header},
    os::text::decode_line,
    report::redact,
    telemetry::{Carrier, Telemetry},
    wire::{Line, Lines, header},
};

const SECRET: &str = "Zq7/vX+9é\"pL2wT8kR4m";

pub fn check(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    assert_eq!(header::decode(&header::encode(&text)).as_deref(), Some(&*text));
    drop((
        parse_duration(&text),
        parse_header(&text),
        http::HeaderValue::from_bytes(input).as_ref().map(header::decode),
    ));
    let carrier = Carrier { traceparent: Some(&text), tracestate: Some(&text) };
    let call = Telemetry::default().call("ping", carrier, Carrier::default());
    assert_eq!(call.parent_trace(), trace_in(&text));

    assert!(text.contains(['\0', char::REPLACEMENT_CHARACTER]) || decode_line(input) == text);
    let latin = text.replace(|letter| !(' '..='ÿ').contains(&letter), "");
    assert_eq!(decode_line(&Vec::from_iter(latin.encode_utf16().flat_map(u16::to_le_bytes))), latin);

    redact::register_secret(SECRET);
    let cleaned = redact::clean(&text.replace('§', SECRET));
    assert_is_one_line(&cleaned);
    assert!(!cleaned.contains(SECRET));
    assert_eq!(redact::clean_lines(text.lines()).len(), text.lines().count());
}

/// The trace that a `traceparent` names, by the grammar of W3C Trace Context.
fn trace_in(traceparent: &str) -> Option<u128> {
    static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?s)^([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*|)$")
            .expect("it is valid")
    });
    let (_, [version, trace, span, more]) = GRAMMAR.captures(traceparent.trim())?.extract();
    let id = |digits| u128::from_str_radix(digits, 16).ok().filter(|id| *id != 0);
    id(span).and(id(trace)).filter(|_| version != "ff" && (version != "00" || more.is_empty()))
}

/// The first byte sets the size of the chunks, and the second the longest line.
pub fn lines(input: &[u8]) {
    let [chunk, limit, stream @ ..] = input else { return };
    let (mut lines, mut whole) = (Lines::new(usize::from(*limit)), Vec::new());
    for chunk in stream.chunks(usize::from(*chunk) + 1) {
        lines.push(chunk);
        while let Some(line) = lines.next_line() {
            if let Line::Whole(line) = line {
                whole.push(line.trim_ascii_end().to_vec());
            }
        }
    }
    let ended = stream.split_inclusive(|&byte| byte == b'\n').filter_map(|line| line.strip_suffix(b"\n"));
    let short = ended.filter(|line| line.len() <= usize::from(*limit));
    let unmarked = short.map(|line| line.strip_prefix(crate::wire::BYTE_ORDER_MARK).unwrap_or(line));
    assert_eq!(whole, Vec::from_iter(unmarked.map(<[u8]>::trim_ascii_end)));
}
