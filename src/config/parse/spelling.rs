//! Comparing keys that may be misspelt.

/// `name` without its case and its separators.
pub fn squash(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The one of `known` that `key` is likeliest a misspelling of.
pub fn nearest<'a>(key: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let key = squash(key);
    let allowed = if key.len() > 6 { 2 } else { usize::from(key.len() > 2) };
    let distance = |name: &'a str| {
        let squashed = squash(name);
        (squashed.len().abs_diff(key.len()) <= allowed).then(|| (strsim::osa_distance(&key, &squashed), name))
    };
    let closest = known.into_iter().filter_map(distance).min_by_key(|(distance, _)| *distance);
    closest.filter(|(distance, _)| *distance <= allowed).map(|(_, name)| name)
}

/// Whether `key` is one that people use for a comment, since JSON has none.
pub fn is_remark(key: &str) -> bool {
    key.starts_with(['_', '/', '#', '$'])
}

/// What to say after refusing `key`: the one of `known` that was meant, or else all of them.
pub fn alternatives<'a>(key: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match nearest(key, known.clone()) {
        Some(near) => format!("did you mean \"{near}\"?"),
        None => format!("there are: {}", Vec::from_iter(known).join(", ")),
    }
}
