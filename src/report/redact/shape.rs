//! Tells secrets by their looks: their issuer's prefix, their randomness, or their place in a URL.

use std::ops::Range;

use super::{
    MASK, labelled,
    names::{is_key_file, is_public, names_a_secret},
};

/// Nothing shorter can be told for a key by its looks.
const SHORTEST_KEY: usize = 20;

/// How well-known issuers begin their keys.
const ISSUER_PREFIXES: &[&str] = &[
    "sk-",
    "sk_live_",
    "sk_test_",
    "rk_live_",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat_",
    "glpat-",
    "xoxb-",
    "xoxp-",
    "xoxc-",
    "xoxd-",
    "xapp-",
    "AKIA",
    "ASIA",
    "AIza",
    "ntn_",
    "lin_api_",
    "sbp_",
    "figd_",
    "tvly-",
    "pplx-",
    "sntrys_",
    "sntryu_",
];

/// Whether the variable, header, flag or query parameter `name` seems to hold a secret.
/// `name` is empty for a value that has none.
pub fn looks_secret(name: &str, value: &str) -> bool {
    let value = value.trim();
    if value.is_empty() || is_public(name) || labelled::is_no_value(value) || is_key_file(name, value) {
        return false;
    }
    names_a_secret(name)
        || after_scheme(value).is_some_and(|credentials| credentials.len() >= 8)
        || looks_random(value) && !value.starts_with(['/', '-'])
        || !find(value).is_empty()
        || in_pairs(value).next().is_some()
}

/// Where `text` has secrets that nobody registered.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut found = in_urls(text);
    found.extend(labelled::find(text).into_iter().map(|secret| place_in(text, secret)));
    if text.len() < SHORTEST_KEY {
        return found;
    }
    let mut previous = "";
    for word in text.split(|c| !is_key_char(c) && c != '.').filter(|word| !word.is_empty()) {
        let word = word.trim_end_matches('.');
        let follows_scheme = ["bearer", "basic"].iter().any(|scheme| previous.eq_ignore_ascii_case(scheme));
        if is_issued(word) || follows_scheme && word.split('.').any(looks_random) {
            found.push(place_in(text, word));
        }
        previous = word;
    }
    found
}

/// Where the URLs in `text` have passwords, secret parameters and keys in their paths.
pub(super) fn in_urls(text: &str) -> Vec<Range<usize>> {
    if !text.contains(':') {
        return Vec::new();
    }
    let words = text.split(|c: char| c.is_whitespace() || matches!(c, '"' | '<' | '>' | '`' | '\\'));
    let mut secrets = Vec::new();
    // A URL runs to the end of its word, and may have others in its path or query.
    let urls = words.flat_map(|word| word.splitn(2, "://").skip(1).chain(word.split("://").skip(2)));
    for url in urls {
        let url = url.trim_end_matches(['.', ',', ';', ':', ')', ']', '\'']);
        // A password may hold a `/` or a `#` that nobody escaped. What follows a host's colon is a port.
        if let Some((_, rest)) =
            url.split_once(':').filter(|(user, _)| !user.contains(['/', '?', '#', '[', '@']))
            && let Some((password, _)) = rest.rsplit_once('@')
            && password.split(['/', '?', '#']).next().is_some_and(|port| port.parse::<u16>().is_err())
        {
            secrets.push(password);
        }
        let (address, parameters) = url.split_once(['?', '#']).unwrap_or((url, ""));
        let (authority, path) = address.split_once('/').unwrap_or((address, ""));
        if let Some((user_info, _)) = authority.rsplit_once('@') {
            let (user, password) = user_info.split_once(':').unwrap_or((user_info, ""));
            secrets.push(password);
            if looks_random(user) || password.is_empty() && user != "git" {
                secrets.push(user);
            }
        }
        // A `file:` URL has no authority, and no keys among its folders.
        if !authority.is_empty() {
            secrets.extend(in_path(authority, path));
        }
        let pairs = parameters.split(['&', '#', ';']).filter_map(|pair| pair.split_once('='));
        secrets.extend(
            pairs.filter(|(name, _)| *name == "code" || names_a_secret(name)).map(|(_, value)| value),
        );
    }
    secrets.retain(|secret| !secret.is_empty() && *secret != MASK && !secret.starts_with(['$', '{']));
    secrets.into_iter().map(|secret| place_in(text, secret)).collect()
}

/// The segments of a URL's path that are keys. A webhook's address is its key, so there every segment
/// counts that is no plain word.
fn in_path<'a>(host: &str, path: &'a str) -> impl Iterator<Item = &'a str> {
    let mut is_hook = host.contains("hook");
    path.split('/').filter(move |segment| {
        let is_plain = segment.split(['-', '_', '.']).all(|word| {
            let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
            word.len() < 14
                && word.len() - letters.len() < 3
                && letters.chars().all(|c| c.is_ascii_lowercase())
        });
        let is_key = is_hook && !is_plain || segment.split(':').any(looks_random);
        is_hook |= segment.contains("hook") || matches!(*segment, "key" | "token");
        is_key
    })
}

/// The secrets in a value that is a list of pairs: a cookie, a connection string, a JSON object.
pub(super) fn in_pairs(value: &str) -> impl Iterator<Item = &str> {
    let is_wrapping = |c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '{' | '}');
    let pairs = value.split([';', ',', '&', '\n']).filter_map(|pair| pair.split_once(['=', ':']));
    pairs.filter_map(move |(name, value)| {
        let (name, value) = (name.trim_matches(is_wrapping), value.trim_matches(is_wrapping));
        let is_secret = name.chars().all(is_key_char) && names_a_secret(name) && !is_key_file(name, value);
        (is_secret && value.len() >= 6).then(|| after_scheme(value).unwrap_or(value))
    })
}

/// The credentials of `Bearer CREDENTIALS` and the like.
pub(super) fn after_scheme(value: &str) -> Option<&str> {
    let (scheme, credentials) = value.split_once(' ')?;
    let schemes = ["bearer", "basic", "token", "apikey", "api-key", "key", "bot"];
    schemes.iter().any(|known| scheme.eq_ignore_ascii_case(known)).then(|| credentials.trim())
}

/// Whether `word` seems drawn by a machine: a UUID, or a long stretch that keeps changing between letters
/// and digits, or between the cases.
pub(super) fn looks_random(word: &str) -> bool {
    let changes = |stretch: &str, kind: fn(&u8) -> bool| {
        stretch.as_bytes().windows(2).filter(|pair| kind(&pair[0]) != kind(&pair[1])).count()
    };
    let is_mixed = |stretch: &str| {
        stretch.len() >= 16
            && (changes(stretch, u8::is_ascii_digit) >= 3
                || changes(stretch, u8::is_ascii_uppercase) * 5 >= stretch.len() * 2)
    };
    let is_uuid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && word.chars().all(|c| c == '-' || c.is_ascii_hexdigit());
    word.len() >= SHORTEST_KEY
        && word.chars().all(is_token_char)
        && (is_uuid || word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_mixed))
}

/// Whether base64, in either alphabet, has `c`.
pub(super) fn is_token_char(c: char) -> bool {
    is_key_char(c) || matches!(c, '+' | '/' | '=')
}

fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

fn is_issued(word: &str) -> bool {
    let is_jwt = word.starts_with("eyJ") && word.matches('.').count() >= 2;
    word.len() >= SHORTEST_KEY && (is_jwt || ISSUER_PREFIXES.iter().any(|prefix| word.starts_with(prefix)))
}

/// Where `part`, a slice of `text`, stands in it.
fn place_in(text: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - text.as_ptr().addr();
    start..start + part.len()
}
