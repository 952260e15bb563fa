//! Regular expressions as JavaScript reads them with the `u` flag, which is how validators compile them.

/// A pattern past either of these is not compiled, and counts as invalid. The compiler recurses for each alternative.
const MAX_LENGTH: usize = 16 << 10;
const MAX_ALTERNATIVES: usize = 1000;

pub(super) fn is_valid(pattern: &str) -> bool {
    let flags = regress::Flags { unicode: true, no_opt: true, ..Default::default() };
    // Inline flags such as `(?i:a)` came only with Node 23.
    let has_inline_flags = pattern
        .match_indices("(?")
        .any(|(at, _)| !pattern[..at].ends_with('\\') && pattern[at + 2..].starts_with(['i', 'm', 's', '-']));
    pattern.len() <= MAX_LENGTH
        && pattern.matches('|').count() < MAX_ALTERNATIVES
        && !has_inline_flags
        && regress::Regex::with_flags(pattern, flags).is_ok()
}

/// The same pattern without the spellings of Python and Go, if that makes it valid.
pub(super) fn respell(pattern: &str) -> Option<String> {
    let (mut respelled, mut in_class) = (String::new(), false);
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => match letters.next()? {
                'A' if !in_class => respelled.push('^'),
                'Z' | 'z' if !in_class => respelled.push('$'),
                '-' if in_class => respelled.push_str("\\-"),
                plain if !plain.is_ascii_alphanumeric() && !r"^$\.*+?()[]{}|/".contains(plain) => {
                    respelled.push(plain);
                }
                escaped => respelled.extend(['\\', escaped]),
            },
            'P' if !in_class && respelled.ends_with("(?") && letters.as_str().starts_with('<') => {}
            _ => {
                in_class = (in_class || letter == '[') && letter != ']';
                respelled.push(letter);
            }
        }
    }
    is_valid(&respelled).then_some(respelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_languages_spellings_become_javascripts() {
        assert_eq!(respell(r"\A(?P<id>[a\-z\_]+)\-\d\Z").as_deref(), Some(r"^(?<id>[a\-z_]+)-\d$"));
        assert_eq!(respell("(?i)a"), None);
        assert!(is_valid(r"^(?!a)\p{L}+$") && !is_valid(r"a\-b") && !is_valid("(?i:a)"));
    }
}
