//! Finds secrets that the text around them labels: a name and its value, a flag, a login, a PEM block.

use super::{
    MASK,
    names::{ends_in_a_secret, is_key_file, is_placeholder, leaves_no_doubt},
};

const LONGEST_NAME: usize = 80;
/// What programs print in a secret's place when they have none, or only a setting.
const NO_VALUE: &[&str] = &[
    "absent",
    "auto",
    "basic",
    "bearer",
    "configured",
    "disabled",
    "empty",
    "enabled",
    "expired",
    "false",
    "hidden",
    "invalid",
    "missing",
    "nil",
    "no",
    "none",
    "null",
    "optional",
    "present",
    "provided",
    "redacted",
    "required",
    "set",
    "str",
    "string",
    "true",
    "undefined",
    "unset",
    "yes",
];

/// The labelled secrets in `text`, as slices of it.
pub(super) fn find(text: &str) -> Vec<&str> {
    // Most text that is cleaned is one short word, such as a tool's name.
    if text.len() < 64 && !text.contains([' ', ':', '=', '@']) {
        return Vec::new();
    }
    let mut found = in_key_blocks(text);
    for line in text.lines() {
        found.extend(in_pairs(line));
        found.extend(in_flags(line));
        found.extend(in_logins(line));
    }
    found
}

pub(super) fn is_no_value(value: &str) -> bool {
    NO_VALUE.iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// `NAME=VALUE`, `name: value` and `"name": "value"`.
fn in_pairs(line: &str) -> Vec<&str> {
    let (mut found, mut done) = (Vec::new(), 0);
    for (at, sign) in line.match_indices(['=', ':']) {
        if at < done {
            continue;
        }
        let before = line[done..at].trim_end_matches(' ').trim_end_matches(['"', '\'', '\\']);
        let name = &before[before.trim_end_matches(is_name_char).len()..];
        let is_certain = name.len() <= LONGEST_NAME && leaves_no_doubt(name);
        if !is_certain && (name.len() > LONGEST_NAME || !ends_in_a_secret(name)) {
            continue;
        }
        let after = &line[at + 1..];
        let spaced = after.strip_prefix('>').unwrap_or(after).trim_start_matches(' ');
        // `NAME= OTHER=1` gives NAME nothing.
        let is_empty = sign == "=" && after.starts_with(' ') && !line[..at].ends_with(' ');
        if is_empty || spaced.starts_with(['=', ':', '{', '[']) && sign == ":" || spaced.starts_with("//") {
            continue;
        }
        let (value, is_quoted, rest) = value_at(spaced);
        done = line.len() - rest.len();
        let stands_alone = sign == "="
            || is_quoted
            || rest.trim_start_matches(' ').is_empty()
            || rest.starts_with([',', '}']);
        if may_be_secret(name, value) && (is_certain && (stands_alone || !is_word(value)) || is_mixed(value))
        {
            found.push(value);
        }
    }
    found
}

/// The value that `text` begins with, whether it was quoted, and what follows it.
fn value_at(text: &str) -> (&str, bool, &str) {
    for quote in ["\\\"", "\"", "'"] {
        let Some(inside) = text.strip_prefix(quote) else { continue };
        let mut closings = inside.match_indices(quote).map(|(at, _)| at);
        let end = closings.find(|&at| !inside[..at].ends_with('\\')).unwrap_or(inside.len());
        return (&inside[..end], true, &inside[end..]);
    }
    let begins_a_pair = |rest: &str| {
        let after_name = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_' || c == ' ');
        after_name.len() + 2 < rest.len() && after_name.starts_with('=')
    };
    let ends =
        |&(at, c): &(usize, char)| c == ' ' || matches!(c, ';' | '&' | ',') && begins_a_pair(&text[at + 1..]);
    let end = text.char_indices().find(ends).map_or(text.len(), |(at, _)| at);
    let value = text[..end].trim_end_matches([',', ';', '.', ')', '}', ']', '"', '\'', '`']);
    (value, false, &text[value.len()..])
}

/// `--token VALUE`, `--user NAME:VALUE`, and MySQL's `-u NAME -pVALUE`.
fn in_flags(line: &str) -> Vec<&str> {
    if !line.contains('-') {
        return Vec::new();
    }
    let words = line.split(' ').map(|word| word.trim_matches([',', '[', ']', '"', '\'', '`']));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let is_user_flag = |word: &str| matches!(word, "-u" | "-U" | "--user" | "--username" | "--proxy-user");
    let has_user = words.iter().any(|word| word.starts_with("-u") || word.starts_with("--user"));
    let mut found = Vec::new();
    for (at, &word) in words.iter().enumerate() {
        let next = words.get(at + 1).copied().filter(|next| !next.starts_with('-')).unwrap_or_default();
        let login = word.strip_prefix("--user=").or(is_user_flag(word).then_some(next));
        if let Some((user, password)) = login.and_then(|login| login.split_once(':')) {
            // A container's `--user` takes a user and a group, and `-u` may take a URL.
            let is_group = user == password || password.parse::<u32>().is_ok() && user.parse::<u32>().is_ok();
            found.extend(Some(password).filter(|_| !is_group && !password.starts_with("//")));
        } else if let Some(password) = word.strip_prefix("-p").filter(|_| has_user) {
            found.extend(
                Some(password).filter(|_| !password.chars().all(|c| c.is_ascii_digit() || ":.".contains(c))),
            );
        } else if word.starts_with("--") && !word.contains('=') && word.len() <= LONGEST_NAME {
            let value = next.trim_end_matches(['.', ':', ';', ')']);
            found.extend(
                Some(value)
                    .filter(|_| ends_in_a_secret(word) && !is_word(value) && !is_key_file(word, value)),
            );
        }
    }
    found.retain(|value| may_be_secret("", value));
    found
}

/// The password in a login with no URL scheme: `user:PASSWORD@tcp(db)/app`, `user/PASSWORD@db:1521`.
fn in_logins(line: &str) -> Vec<&str> {
    let words = line.split([' ', '"', '\'']).filter(|word| word.contains('@') && !word.contains("://"));
    let passwords = words.filter_map(|word| {
        let (login, place) = word.rsplit_once('@')?;
        let login = login
            .split_once('=')
            .filter(|(name, _)| name.chars().all(is_name_char))
            .map_or(login, |(_, rest)| rest);
        let login = login.strip_prefix("jdbc:oracle:thin:").unwrap_or(login);
        let (user, password) = login.split_once([':', '/'])?;
        let after_host = place.trim_start_matches(is_name_char);
        let has_port =
            after_host.strip_prefix(':').is_some_and(|port| port.starts_with(|c: char| c.is_ascii_digit()));
        let is_database = place.starts_with('/') && !password.contains('/')
            || after_host.starts_with('(')
            || has_port && place.starts_with(char::is_alphanumeric) && !place.starts_with("sha");
        let is_user =
            !user.is_empty() && user.chars().all(is_name_char) && !matches!(user, "npm" | "jsr" | "file");
        (is_database && is_user && may_be_secret("", password)).then_some(password)
    });
    passwords.collect()
}

/// The bodies of private keys, and runs of base64 lines, which is all that shows of a key that was cut.
fn in_key_blocks(text: &str) -> Vec<&str> {
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let mut found = Vec::new();
    for block in text.split("-----BEGIN ").skip(1) {
        let Some((_, body)) = block.split_once("-----").filter(|(label, _)| label.contains("PRIVATE KEY"))
        else {
            continue;
        };
        let unended = || body.split_terminator(|c: char| !is_base64(c) && !"\\\n".contains(c)).next();
        let body = body.split_once("-----END").map(|(body, _)| body).or_else(unended);
        found.extend(body.map(str::trim).filter(|body| !body.is_empty()));
    }
    let mut follows_one = false;
    for line in text.lines().map(str::trim) {
        let is_data = !line.is_empty() && line.chars().all(is_base64);
        let is_full =
            is_data && (64..=76).contains(&line.len()) && line.contains(char::is_uppercase) && is_mixed(line);
        found.extend(Some(line).filter(|_| is_full || is_data && follows_one));
        follows_one = is_full;
    }
    found
}

/// False for what stands where a secret would: a mask, a variable or its name, a placeholder, a key's file.
fn may_be_secret(name: &str, value: &str) -> bool {
    let is_name = |text: &str| text.chars().all(|c| c.is_ascii_uppercase() || c == '_');
    let is_variable = value.starts_with("${")
        || value.starts_with("{env:")
        || is_name(value.trim_matches(['$', '%']))
            && (value.contains(['$', '%', '_']) || ends_in_a_secret(value));
    let opens_placeholder = value.strip_prefix('<').is_some_and(is_word);
    value.contains(char::is_alphanumeric)
        && !value.starts_with(MASK)
        && !value.starts_with("process.env")
        && !value.starts_with("os.")
        && !(is_variable
            || opens_placeholder
            || is_no_value(value)
            || is_placeholder(value)
            || is_key_file(name, value))
}

/// Whether `value` could be a word of a sentence or of a usage text.
fn is_word(value: &str) -> bool {
    let rest = value.strip_prefix(['(', '<']).unwrap_or(value);
    let rest = rest.get(1..).unwrap_or_default();
    let is_all = |case: fn(&char) -> bool| rest.chars().all(|c| case(&c) || "-_'".contains(c));
    rest.len() < 16 && (is_all(char::is_ascii_lowercase) || is_all(char::is_ascii_uppercase))
}

fn is_mixed(value: &str) -> bool {
    value.len() >= 8
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(char::is_alphabetic)
        && !value.contains([' ', ':'])
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.')
}
