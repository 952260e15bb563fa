//! Hashes that are equal when two calls, or two outcomes, are the same.

use xxhash_rust::xxh3::xxh3_64;

use crate::wire::{Arguments, Outcome, meta::META};

pub fn of_text(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

pub fn of_tool(server: u64, tool: &str) -> u64 {
    pair(server, of_text(tool))
}

/// Ignores white space, the order of keys and how strings are escaped. No arguments equal `{}`.
pub fn of_call(tool: u64, arguments: Option<&Arguments>) -> u64 {
    pair(tool, arguments.map_or(0, Arguments::digest))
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

fn pair(first: u64, second: u64) -> u64 {
    xxh3_64(&(u128::from(first) << 64 | u128::from(second)).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Object;

    #[test]
    fn a_call_is_its_server_its_tool_and_its_arguments() {
        let with = |text| of_call(of_tool(0, "tool"), Some(&Arguments::parse(text).unwrap()));
        let bare = of_call(of_tool(0, "tool"), None);
        assert_eq!(bare, with("{}"));
        assert_ne!(bare, with(r#"{"a":1}"#));
        assert_ne!(bare, of_call(of_tool(1, "tool"), None));
        assert_ne!(bare, of_call(of_tool(0, "other"), None));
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
