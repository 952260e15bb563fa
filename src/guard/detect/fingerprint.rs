//! Hashes that are equal when two calls, or two outcomes, are the same.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::wire::{
    Outcome,
    json::{self, JsonError, MAX_DEPTH, Scanner},
    meta::META,
};

// Seeds that keep values of different kinds apart.
const OBJECT: u64 = 1;
const ARRAY: u64 = 2;
const STRING: u64 = 3;
const LITERAL: u64 = 4;

pub fn of_text(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

pub fn of_tool(server: u64, tool: &str) -> u64 {
    pair(server, of_text(tool))
}

/// Ignores white space, the order of keys and how strings are escaped. No arguments equal `{}`.
pub fn of_call(tool: u64, arguments: Option<&[u8]>) -> u64 {
    let text = arguments.filter(|text| *text != b"null").unwrap_or(b"{}");
    let canonical = Scanner::new(text).and_then(|mut scanner| value(&mut scanner, text, 0));
    pair(tool, canonical.unwrap_or_else(|_| xxh3_64(text)))
}

/// A call or a tool with its outcome, less `_meta`. Members are hashed as they came, since they can be large.
pub fn of_outcome(call: u64, outcome: &Outcome) -> u64 {
    let (Ok(object) | Err(object)) = outcome;
    let members = object.entries().filter(|(key, _)| key != META);
    let sum = members.fold(u64::from(outcome.is_ok()), |sum, (key, value)| {
        sum.wrapping_add(pair(of_text(&key), xxh3_64(&value)))
    });
    pair(call, sum)
}

/// Members are summed, which ignores their order in one pass with nothing to sort or allocate.
fn value(scanner: &mut Scanner<'_>, text: &[u8], depth: usize) -> Result<u64, JsonError> {
    let mut hash = 0u64;
    match scanner.peek() {
        Some(b'{') if depth < MAX_DEPTH => {
            scanner.object(|scanner, key| {
                hash = hash.wrapping_add(pair(scalar(&text[key]), value(scanner, text, depth + 1)?));
                Ok(())
            })?;
            Ok(pair(OBJECT, hash))
        }
        Some(b'[') if depth < MAX_DEPTH => {
            scanner.array(|scanner| {
                hash = pair(hash, value(scanner, text, depth + 1)?);
                Ok(())
            })?;
            Ok(pair(ARRAY, hash))
        }
        _ => Ok(scalar(&text[scanner.value()?])),
    }
}

fn scalar(raw: &[u8]) -> u64 {
    match raw {
        [b'"', plain @ .., b'"'] if memchr::memchr(b'\\', plain).is_none() => {
            xxh3_64_with_seed(plain, STRING)
        }
        _ => match json::text(raw) {
            Some(unescaped) => xxh3_64_with_seed(unescaped.as_bytes(), STRING),
            None => xxh3_64_with_seed(raw, LITERAL),
        },
    }
}

fn pair(first: u64, second: u64) -> u64 {
    xxh3_64(&(u128::from(first) << 64 | u128::from(second)).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Object;

    fn call(arguments: &str) -> u64 {
        of_call(of_tool(0, "tool"), Some(arguments.as_bytes()))
    }

    #[test]
    fn spelling_does_not_matter() {
        assert_eq!(
            call(r#"{"a":1,"b":{"c":"é/","d":[]}}"#),
            call(r#"{ "b":{"d":[ ],"\u0063":"\u00e9\/"}, "a":1 }"#)
        );
        assert_eq!(call("{ }"), of_call(of_tool(0, "tool"), None));
        assert_eq!(call("null"), of_call(of_tool(0, "tool"), None));
    }

    #[test]
    fn meaning_does() {
        let distinct = [
            "{}",
            r#"{"a":{}}"#,
            r#"{"a":[]}"#,
            r#"{"a":[[]]}"#,
            r#"{"a":null}"#,
            r#"{"a":1}"#,
            r#"{"a":"1"}"#,
            r#"{"a":[1,2]}"#,
            r#"{"a":[2,1]}"#,
            r#"{"a":[[1],2]}"#,
            r#"{"a":1,"b":2}"#,
            r#"{"a":2,"b":1}"#,
            r#"{"a":"b"}"#,
            r#"{"b":"a"}"#,
            r#"{"a":9007199254740992}"#,
            r#"{"a":9007199254740993}"#,
            r#"{"a":"\ud800"}"#,
            r#"{"a":"\ud801"}"#,
        ];
        assert_eq!(std::collections::HashSet::from(distinct.map(call)).len(), distinct.len());
        assert_ne!(of_call(of_tool(0, "tool"), None), of_call(of_tool(1, "tool"), None));
        assert_ne!(of_call(of_tool(0, "tool"), None), of_call(of_tool(0, "other"), None));
    }

    #[test]
    fn the_deepest_arguments_are_canonical_too() {
        let nested = |leaf| r#"{"a":"#.repeat(MAX_DEPTH - 1) + leaf + &"}".repeat(MAX_DEPTH - 1);
        assert_eq!(call(&nested(r#"{"x":1,"y":2}"#)), call(&nested(r#"{"y":2,"x":1}"#)));
        assert_ne!(call(&nested("1")), call(&nested("2")));
    }

    #[test]
    fn an_outcome_is_its_kind_and_every_member_but_meta() {
        let object = |text: &'static str| Object::parse(&text.into()).unwrap();
        let plain = of_outcome(0, &Ok(object(r#"{"content":[],"isError":true}"#)));
        assert_eq!(plain, of_outcome(0, &Ok(object(r#"{"isError":true,"_meta":{"t":1},"content":[]}"#))));
        assert_ne!(plain, of_outcome(0, &Ok(object(r#"{"content":[]}"#))));
        assert_ne!(plain, of_outcome(0, &Err(object(r#"{"content":[],"isError":true}"#))));
    }
}
