//! URI templates, and the words that a search compares.

use std::sync::LazyLock;

use regex::Regex;

use super::first_line;
use crate::catalog::{
    search::words::{term, words},
    uris::{expands_to, literals},
};

/// The first line is a template, and the rest a URI. They must match if the same regular expression does.
pub fn uri(input: &[u8]) {
    static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^{}]*\}").expect("it is valid"));
    let (template, uri) = first_line(input);
    let uri = String::from_utf8_lossy(uri.trim_ascii_end());
    let matches = |uri: &str| expands_to(&literals(template), uri);
    let is_match = matches(&uri);

    let between: Vec<_> = EXPRESSION.split(template).collect();
    if between.iter().any(|literal| literal.contains(['{', '}'])) {
        return;
    }
    assert!(matches(&between.join(&uri)));
    let pattern = Vec::from_iter(between.into_iter().map(regex::escape)).join(".*");
    if let Ok(pattern) = Regex::new(&format!("(?s)^{pattern}$")) {
        assert_eq!(is_match, pattern.is_match(&uri));
    }
}

/// A text has the same words wherever it stands.
pub fn search(input: &[u8]) {
    let words_in = |text: &str| {
        let mut found = Vec::new();
        words(text, |word| found.push((word.to_owned(), term(word))));
        found
    };
    let text = String::from_utf8_lossy(input);
    let found = words_in(&text);
    assert!(found.iter().all(|(word, _)| !word.is_empty() && !word.contains(char::is_whitespace)));
    assert_eq!(words_in(&format!("{text} {text}")), [&found[..], &found].concat());
}
