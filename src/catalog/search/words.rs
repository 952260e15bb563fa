//! Cuts names, descriptions and queries into the terms that are compared.

use rust_stemmers::{Algorithm, Stemmer};

/// Longer runs of letters are data, such as a token or a hash.
const MAX_WORD: usize = 64;

/// Calls `take` with each word of `text` in lower case. `readHTMLFile` gives its three parts and then itself.
/// Text in a script without spaces gives each character and each pair of neighbours.
pub(crate) fn words(text: &str, mut take: impl FnMut(&str)) {
    for run in text.split(|letter: char| !letter.is_alphanumeric() && !is_unspaced(letter)) {
        let mut rest = run;
        while let Some(first) = rest.chars().next() {
            let end = rest.find(|letter| is_unspaced(letter) != is_unspaced(first)).unwrap_or(rest.len());
            match is_unspaced(first) {
                true => pairs(&rest[..end], &mut take),
                false if end <= MAX_WORD => parts(&rest[..end], &mut take),
                false => {}
            }
            rest = &rest[end..];
        }
    }
}

/// The term for a word, unless it is one that says nothing of a tool.
pub(crate) fn term(word: &str) -> Option<String> {
    const COMMON: &str = "a an and are as at be by can could do does for from has have how i if in into is it its \
        me my of on or our please s should so that the their them then there these this to us was we what when \
        which will with would you your";
    let is_common = word.len() <= 6 && COMMON.split(' ').any(|common| common == word);
    (!is_common).then(|| Stemmer::create(Algorithm::English).stem(word).into())
}

/// The parts of one word in camel case, and the whole of it.
fn parts(word: &str, take: &mut impl FnMut(&str)) {
    let letters: Vec<_> = word.char_indices().collect();
    let mut start = 0;
    for (index, &(at, letter)) in letters.iter().enumerate().skip(1) {
        // `URLs` is one part, and `HTMLFile` two.
        let starts_word =
            || matches!(letters[index + 1..], [(_, a), (_, b), ..] if a.is_lowercase() && b.is_lowercase());
        if letter.is_uppercase() && (letters[index - 1].1.is_lowercase() || starts_word()) {
            take(&word[start..at].to_lowercase());
            start = at;
        }
    }
    if start > 0 {
        take(&word[start..].to_lowercase());
    }
    take(&word.to_lowercase());
}

fn pairs(run: &str, take: &mut impl FnMut(&str)) {
    let mut previous = None;
    for (at, letter) in run.char_indices() {
        let end = at + letter.len_utf8();
        take(&run[at..end]);
        if let Some(start) = previous.replace(at) {
            take(&run[start..end]);
        }
    }
}

/// Thai, Lao, Burmese, Khmer, kana and Han. Korean has spaces, but joins its particles to the word before.
fn is_unspaced(letter: char) -> bool {
    matches!(letter, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}')
        || matches!(letter, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}')
        || matches!(letter, '\u{f900}'..='\u{faff}' | '\u{20000}'..='\u{323af}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn terms(text: &str) -> String {
        let mut terms = Vec::new();
        words(text, |word| terms.extend(term(word)));
        terms.join(" ")
    }

    #[test]
    fn identifiers_are_split_and_stemmed() {
        assert_eq!(terms("readHTMLFile lists the URLs"), "read html file readhtmlfil list url");
        assert_eq!(terms("get_open-issues.v2"), "get open issu v2");
        assert_eq!(terms("查天气API"), "查 天 查天 气 天气 api");
    }
}
