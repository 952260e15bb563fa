//! What is noted of a call's arguments in the pass that checks them, so that they are walked only once.

use std::{hash::Hasher, ops::Range};

use bytes::Bytes;
use foldhash::{SharedSeed, fast::FoldHasher};
use memchr::memmem;
use smallvec::SmallVec;

use super::json::{self, JsonError, Scanner};

/// The members after these count in the digest, and cannot be listed.
const MAX_LISTED: usize = 64;

/// A call's arguments: a digest of their meaning, and where their first members stand.
#[derive(Clone)]
pub struct Arguments {
    text: Bytes,
    digest: u64,
    /// Each key and its value.
    members: SmallVec<[[Range<usize>; 2]; 3]>,
}

impl Arguments {
    /// Checks that `text` is one JSON value.
    pub fn parse(text: impl Into<Bytes>) -> Result<Self, JsonError> {
        let text = text.into();
        let mut scanner = Scanner::new(&text)?;
        let arguments = Self::scan(&mut scanner, &text)?;
        scanner.finish().map(|()| arguments)
    }

    /// Consumes the value at which `scanner`, a scanner over `whole`, stands.
    pub(super) fn scan(scanner: &mut Scanner<'_>, whole: &Bytes) -> Result<Self, JsonError> {
        let (first, start) = (scanner.peek(), scanner.position());
        let (mut digest, mut members) = (0u64, SmallVec::new());
        if first == Some(b'{') {
            scanner.object(|scanner, key| {
                let path = hash(0, &whole[key.clone()], scanner.key_is_escaped());
                let (value, sum) = scanner.walk(path, hash)?;
                digest = digest.wrapping_add(sum);
                if members.len() < MAX_LISTED {
                    members.push([key, value].map(|span| span.start - start..span.end - start));
                }
                Ok(())
            })?;
        } else if first == Some(b'n') {
            scanner.value()?;
        } else {
            (_, digest) = scanner.walk(0, hash)?;
        }
        Ok(Self { text: whole.slice(start..scanner.position()), digest, members })
    }

    /// The text as it arrived.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// A hash that ignores white space, the order of keys and how strings are escaped. That of `{}` and of `null` is 0.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// The raw keys and values of the first 64 members.
    pub fn members(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.members.iter().map(|[key, value]| (&self.text[key.clone()], &self.text[value.clone()]))
    }
}

/// Hashes a key or a scalar with the path that leads to it.
#[inline(always)]
fn hash(path: u64, raw: &[u8], is_escaped: bool) -> u64 {
    if is_escaped { hash_escaped(path, raw) } else { hash_as_spelled(path, raw) }
}

#[inline(always)]
fn hash_as_spelled(path: u64, raw: &[u8]) -> u64 {
    let mut hasher = FoldHasher::with_seed(path, SharedSeed::global_fixed());
    hasher.write(raw);
    hasher.finish()
}

/// Hashes a string as it is spelled with the fewest and shortest escapes. Only `\u` and `\/` leave a choice.
#[inline(never)]
fn hash_escaped(path: u64, raw: &[u8]) -> u64 {
    let has_choice = [br"\u", br"\/"].iter().any(|escape| memmem::find(raw, *escape).is_some());
    let respelled = has_choice.then(|| json::text(raw)).flatten().map(|text| json::string(&text));
    hash_as_spelled(path, respelled.as_deref().unwrap_or(raw))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Object, json::MAX_DEPTH};

    fn digest(arguments: &str) -> u64 {
        Arguments::parse(arguments.to_owned()).unwrap().digest()
    }

    #[test]
    fn spelling_does_not_matter() {
        assert_eq!(
            digest(r#"{"a":1,"b":{"c":"é/\n","d":[],"e":[{"f":1,"g":"\""}]}}"#),
            digest(r#"{ "b":{"e":[{"g":"\u0022","f":1}],"d":[ ],"\u0063":"\u00e9\/\u000a"}, "\u0061":1 }"#)
        );
        assert_eq!([digest("{ }"), digest("null")], [0, 0]);
    }

    #[test]
    fn meaning_does() {
        let distinct = [
            "{}",
            "[]",
            "[1]",
            r#"{"a":{}}"#,
            r#"{"a":[]}"#,
            r#"{"a":[[]]}"#,
            r#"{"a":null}"#,
            r#"{"a":1}"#,
            r#"{"a":"1"}"#,
            r#"{"a":[1]}"#,
            r#"{"a":[[1]]}"#,
            r#"{"a":[1,2]}"#,
            r#"{"a":[2,1]}"#,
            r#"{"a":[[1],2]}"#,
            r#"{"a":[[1,2]]}"#,
            r#"{"a":[[1,2],[3,4]]}"#,
            r#"{"a":[[1,3],[2,4]]}"#,
            r#"{"a":[{"b":1},{"c":2}]}"#,
            r#"{"a":[{"b":1,"c":2},{}]}"#,
            r#"{"a":{"b":1}}"#,
            r#"{"b":{"a":1}}"#,
            r#"{"a":1,"b":2}"#,
            r#"{"a":2,"b":1}"#,
            r#"{"a":"b"}"#,
            r#"{"b":"a"}"#,
            r#"{"a":"\n"}"#,
            r#"{"a":"\\u000a"}"#,
            r#"{"a":9007199254740992}"#,
            r#"{"a":9007199254740993}"#,
            r#"{"a":"\ud800"}"#,
            r#"{"a":"\ud801"}"#,
        ];
        assert_eq!(std::collections::HashSet::from(distinct.map(digest)).len(), distinct.len());
    }

    #[test]
    fn the_deepest_arguments_and_the_last_of_many_members_count_too() {
        let nested = |leaf| r#"{"a":"#.repeat(MAX_DEPTH - 1) + leaf + &"}".repeat(MAX_DEPTH - 1);
        assert_eq!(digest(&nested(r#"{"x":1,"y":2}"#)), digest(&nested(r#"{"y":2,"x":1}"#)));
        assert_ne!(digest(&nested("1")), digest(&nested("2")));
        let many = |last| format!(r#"{{{}"z":{last}}}"#, r#""k":1,"#.repeat(MAX_LISTED));
        assert_ne!(digest(&many(1)), digest(&many(2)));
    }

    #[test]
    fn an_object_gives_the_arguments_that_it_holds_after_edits() {
        let of = |params: &Object| params.arguments().map(|arguments| arguments.digest());
        let mut params = Object::parse(&r#"{"arguments":{"a":1}}"#.into()).unwrap();
        assert_eq!(of(&params), Some(digest(r#"{"a":1}"#)));
        params.set("arguments", r#"{"a":2}"#);
        assert_eq!(of(&params), Some(digest(r#"{"a":2}"#)));
        params.remove("arguments");
        assert_eq!(of(&params), None);
    }
}
