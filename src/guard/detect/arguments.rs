//! A call's arguments as a handover shows them: cut short when the call is made, and redacted when shown.

use std::borrow::Cow;

use bytes::Bytes;

use crate::{
    report::redact,
    wire::{Arguments, Object, json},
};

const ARGUMENT_BYTES: usize = 200;
const VALUE_BYTES: usize = 120;
const LEFT_OUT: &[u8] = "\"…\"".as_bytes();

/// The members that fit. A value is kept whole or left out, as half a secret would escape redaction.
pub fn excerpt(arguments: &Arguments) -> Cow<'_, [u8]> {
    if arguments.text().len() <= ARGUMENT_BYTES {
        return arguments.text().into();
    }
    let mut kept = Vec::with_capacity(ARGUMENT_BYTES + 16);
    let mut complete = true;
    for (key, value) in arguments.members() {
        let value = if value.len() <= VALUE_BYTES { value } else { LEFT_OUT };
        let member = [if kept.is_empty() { b"{" } else { b"," }, key, b":", value];
        if kept.len() + member.iter().map(|part| part.len()).sum::<usize>() <= ARGUMENT_BYTES {
            kept.extend(member.into_iter().flatten());
        } else {
            complete = false;
        }
    }
    if kept.is_empty() {
        return LEFT_OUT.into();
    }
    kept.extend_from_slice(if complete { "}" } else { r#","…":"…"}"# }.as_bytes());
    kept.into()
}

/// JSON on one line, with known secrets and the values of secret-sounding names as `***`.
pub fn redacted(raw: &Bytes) -> String {
    let quoted = |text: &str| serde_json::Value::from(redact::clean(text)).to_string();
    if let Ok(object) = Object::parse(raw) {
        let members = object.entries().map(|(name, value)| {
            // By name alone: the ids and hashes that an agent needs back look as random as keys do.
            let secret = redact::looks_secret(&name, redact::MASK);
            format!("{}:{}", quoted(&name), if secret { quoted(redact::MASK) } else { redacted(&value) })
        });
        format!("{{{}}}", members.collect::<Vec<_>>().join(","))
    } else if let Ok(elements) = json::elements(raw) {
        format!("[{}]", elements.iter().map(redacted).collect::<Vec<_>>().join(","))
    } else {
        json::text(raw).map_or_else(|| redact::clean(&String::from_utf8_lossy(raw)), |text| quoted(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(arguments: &str) -> String {
        redacted(&excerpt(&Arguments::parse(arguments.to_owned()).unwrap()).into_owned().into())
    }

    #[test]
    fn a_long_value_gives_way_to_the_members_after_it() {
        let arguments = format!(r#"{{"content":"{}","path":"a.txt"}}"#, "x".repeat(100_000));
        assert_eq!(shown(&arguments), r#"{"content":"…","path":"a.txt"}"#);
    }

    #[test]
    fn members_that_do_not_fit_leave_a_mark() {
        let members: Vec<_> = (0..1000).map(|n| format!(r#""k{n}":{n}"#)).collect();
        let shown = shown(&format!("{{{}}}", members.join(",")));
        assert!(
            shown.starts_with(r#"{"k0":0,"#) && shown.ends_with(r#","…":"…"}"#) && shown.len() < 220,
            "{shown}"
        );
    }

    #[test]
    fn secrets_are_masked_however_they_are_spelled() {
        redact::register_secret("ledger-secret/42");
        let arguments = r#"{"note":"is ledger-secret\/42", "to":[{"API_Key":7}], "n":1.10}"#;
        assert_eq!(shown(arguments), r#"{"note":"is ***","to":[{"API_Key":"***"}],"n":1.10}"#);
    }
}
