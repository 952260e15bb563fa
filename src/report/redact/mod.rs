//! The one place where secrets and control characters leave text.
//!
//! Clean first and shorten afterwards: a secret that has been cut is harder to recognise.

mod known;
mod labelled;
mod names;
mod shape;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use known::{register_labelled, register_secret, register_token};
pub use names::{is_placeholder, names_a_secret, words_of};
pub use shape::looks_secret;

/// What stands in a secret's place.
pub const MASK: &str = "***";

/// `text` on one line, with every secret as `***` and nothing that a terminal would obey.
pub fn clean(text: &str) -> String {
    on_one_line(mask(printable(text)))
}

/// [`clean`] for consecutive lines, across which a secret may have been wrapped.
pub fn clean_lines<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> Vec<String> {
    let lines: Vec<String> = lines.into_iter().map(|line| on_one_line(printable(line.as_ref()))).collect();
    if lines.is_empty() {
        return lines;
    }
    mask(lines.join("\n")).split('\n').map(str::to_owned).collect()
}

/// Where registered secrets stand in `text`, in any spelling, in order.
pub fn known_secrets(text: &str) -> Vec<Range<usize>> {
    merged(known::find(text))
}

/// The start of `text`, cleaned, with runs of white space as one space and at most `chars` characters.
pub fn excerpt(text: &str, chars: usize) -> String {
    shorten(clean(text).split_whitespace().collect::<Vec<_>>().join(" "), chars)
}

/// Cuts text that is already clean to `chars` characters and an ellipsis.
pub fn shorten(mut text: String, chars: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(chars) {
        text.truncate(end);
        text.push('…');
    }
    text
}

/// `text` without escape sequences, and with no control character but the line feed.
pub fn printable(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut kept = String::with_capacity(text.len());
    // Line by line, so that an escape sequence that never ends swallows one line at most.
    for line in text.split_inclusive('\n') {
        let content = line.trim_end_matches(['\r', '\n']);
        kept.extend(without_escapes(content).filter_map(|c| match c {
            '\t' | '\r' | '\u{2028}' | '\u{2029}' => Some(' '),
            '\u{200b}' | '\u{feff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => None,
            _ => (!c.is_control()).then_some(c),
        }));
        if line.ends_with('\n') {
            kept.push('\n');
        }
    }
    kept
}

/// The characters of `line` outside a terminal's escape sequences (ECMA-48).
fn without_escapes(line: &str) -> impl Iterator<Item = char> {
    let mut chars = line.chars().peekable();
    std::iter::from_fn(move || {
        while let Some(escape) = chars.next_if(|c| matches!(c, '\x1b' | '\u{9b}')) {
            if escape == '\u{9b}' || chars.next_if_eq(&'[').is_some() {
                while chars.next_if(|c| matches!(c, ' '..='?')).is_some() {}
            } else if chars.next_if(|c| matches!(c, ']' | 'P' | 'X' | '^' | '_')).is_some() {
                while chars.next_if(|c| !c.is_control()).is_some() {}
            } else {
                while chars.next_if(|c| matches!(c, '!'..='/')).is_some() {}
            }
            chars.next_if(|c| matches!(c, '0'..='~'));
        }
        chars.next()
    })
}

fn on_one_line(text: String) -> String {
    if text.contains('\n') { text.replace('\n', " ") } else { text }
}

fn merged(mut secrets: Vec<Range<usize>>) -> Vec<Range<usize>> {
    secrets.sort_by_key(|secret| secret.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for secret in secrets {
        match merged.last_mut() {
            Some(last) if secret.start <= last.end => last.end = last.end.max(secret.end),
            _ => merged.push(secret),
        }
    }
    merged
}

/// Replaces each secret with [`MASK`], once on every line that it touches.
fn mask(text: String) -> String {
    let secrets = merged([known::find(&text), shape::find(&text)].concat());
    if secrets.is_empty() {
        return text;
    }
    let mut masked = String::with_capacity(text.len());
    let mut done = 0;
    for secret in secrets {
        masked.push_str(&text[done..secret.start]);
        done = secret.end;
        masked.push_str(&text[secret].split('\n').map(|_| MASK).collect::<Vec<_>>().join("\n"));
    }
    masked + &text[done..]
}
