//! Reading the values of rollcall's own keys.

use std::{ops::RangeInclusive, time::Duration};

use super::tree::Node;

/// Far beyond any use, and short of what would overflow a deadline.
pub const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// globset recurses once for each nested `{`.
pub const LONGEST_GLOB: usize = 512;

/// A key, and how its value goes into a `T`. An error says what the value must be.
pub type Key<T> = (&'static str, fn(&mut T, &Node) -> Result<(), String>);

/// Reads a duration such as `8s`, `250ms` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let malformed =
        || format!("{text:?} is not a duration; write a number and a unit, as in 8s, 250ms or 5m");
    let (mut rest, mut total) = (text.trim(), Duration::ZERO);
    // Term by term, since humantime panics on a sum that overflows in its last nanosecond.
    loop {
        let unit = rest.find(char::is_alphabetic).unwrap_or(rest.len());
        let end = rest[unit..].find(|it: char| it.is_ascii_digit()).map_or(rest.len(), |next| unit + next);
        total = total.saturating_add(humantime::parse_duration(rest[..end].trim()).map_err(|_| malformed())?);
        rest = &rest[end..];
        match total {
            _ if total > LONGEST => return Err("the longest duration is a year".to_owned()),
            _ if rest.is_empty() => return Ok(total),
            _ => {}
        }
    }
}

/// A duration that may be zero.
pub fn wait(node: &Node) -> Result<Duration, String> {
    let parsed = node.text().and_then(|text| parse_duration(text).ok());
    parsed
        .ok_or_else(|| "a duration with its unit, such as \"8s\" or \"250ms\", of at most a year".to_owned())
}

pub fn period(node: &Node) -> Result<Duration, String> {
    Some(wait(node)?).filter(|period| !period.is_zero()).ok_or_else(|| "longer than zero".to_owned())
}

pub fn count(node: &Node, range: RangeInclusive<usize>) -> Result<usize, String> {
    let whole = node.number().filter(|number| number.fract() == 0.0 && *number >= 0.0).map(|it| it as usize);
    let expected = || format!("a whole number from {} to {}", range.start(), range.end());
    whole.filter(|whole| range.contains(whole)).ok_or_else(expected)
}

pub fn switch(node: &Node) -> Result<bool, String> {
    node.bool().ok_or_else(|| "true or false".to_owned())
}

pub fn strings(node: &Node) -> Result<Vec<String>, String> {
    node.texts().ok_or_else(|| "a list of strings".to_owned())
}

pub fn globs(node: &Node) -> Result<Vec<String>, String> {
    let patterns = strings(node)?;
    if patterns.iter().any(|pattern| pattern.len() > LONGEST_GLOB) {
        return Err(format!("a list of globs of at most {LONGEST_GLOB} bytes each"));
    }
    let compile = |pattern: &String| globset::GlobSet::new([globset::Glob::new(pattern)?]);
    match patterns.iter().find_map(|pattern| compile(pattern).err()) {
        Some(error) => Err(format!("a list of globs ({error})")),
        None => Ok(patterns),
    }
}

pub fn one_of<T: Copy>(node: &Node, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| node.text() == Some(name));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        names.join(" or ")
    })
}

/// Says that `key` holds the wrong thing. The value is shown, unless it could be a header.
pub fn complaint(key: &str, expected: &str, node: &Node) -> String {
    match node.scalar() {
        Some(_) if !key.ends_with("headers") => {
            format!("\"{key}\" must be {expected}, not {}", node.to_json())
        }
        _ => format!("\"{key}\" must be {expected}"),
    }
}
