//! What a name, or a stand-in for a value, says about whether there is a secret.

/// Words that mark a name as a secret's.
const SECRET_WORDS: &[&str] = &[
    "auth",
    "authorization",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "creds",
    "jwt",
    "key",
    "keys",
    "pass",
    "pat",
    "pin",
    "pw",
    "secrets",
    "session",
    "sig",
    "signature",
    "webhook",
];
/// Words that mean nothing but a secret, also at the end of a longer word, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] = &[
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "passcode",
    "pwd",
    "apikey",
    "accesskey",
    "secretkey",
    "privatekey",
    "authkey",
    "dbpass",
];
/// The words that make a `key`, `token` or `pass` in running text a secret and not a map's or a parser's.
const QUALIFIERS: &[&str] = &[
    "access",
    "account",
    "admin",
    "api",
    "app",
    "auth",
    "bearer",
    "bot",
    "db",
    "encryption",
    "id",
    "license",
    "master",
    "oauth",
    "personal",
    "private",
    "refresh",
    "secret",
    "service",
    "session",
    "signing",
    "subscription",
];
/// A name that ends in one of these says something about a secret, and holds none.
const ABOUT_A_SECRET: &[&str] = &[
    "dir", "enabled", "endpoint", "env", "file", "host", "limit", "method", "mode", "name", "path", "port",
    "provider", "scheme", "scope", "scopes", "sock", "timeout", "ttl", "type", "uri", "url", "user",
    "username", "var",
];
const KEY_FILES: &[&str] = &[
    ".json", ".pem", ".key", ".p12", ".p8", ".pfx", ".crt", ".pub", ".yaml", ".yml", ".toml", ".txt", ".env",
];

/// The words of a name in any style, in lowercase.
pub fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lowercase = false;
    for c in name.chars() {
        if after_lowercase && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        after_lowercase = c.is_ascii_lowercase();
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether a variable, header, flag or parameter of this name holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let words = words_of(name);
    !is_public(name)
        && words.iter().any(|word| is_secret_word(word))
        && words.last().is_some_and(|last| !ABOUT_A_SECRET.contains(&last.as_str()))
}

/// The shell's working directories and the ids of agents' conversations, which only look like secrets.
pub(super) fn is_public(name: &str) -> bool {
    matches!(
        name,
        "PWD"
            | "OLDPWD"
            | "CLAUDE_CODE_SESSION_ID"
            | "CODEX_SESSION_ID"
            | "CODEX_THREAD_ID"
            | "GEMINI_SESSION_ID"
    )
}

/// Whether `name` would be a secret's even in running text, where `key` and `token` have other meanings.
pub(super) fn leaves_no_doubt(name: &str) -> bool {
    let words = words_of(name);
    let is_variable = words.len() > 1 && !name.contains(char::is_lowercase);
    let ends_in_one = match &words[..] {
        [.., before, last] if matches!(last.as_str(), "key" | "token" | "pass") => {
            QUALIFIERS.contains(&before.as_str())
        }
        [.., last] => last != "token" && SECRET_ENDINGS.iter().any(|end| last.ends_with(end)),
        [] => false,
    };
    names_a_secret(name) && (is_variable || ends_in_one)
}

/// Whether the last word of `name` is one for a secret, as that of `KeyError` is not.
pub(super) fn ends_in_a_secret(name: &str) -> bool {
    names_a_secret(name) && words_of(name).last().is_some_and(|last| is_secret_word(last))
}

fn is_secret_word(word: &str) -> bool {
    SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|end| word.ends_with(end))
}

/// Whether `value` is the path of the file that holds the key `name`. A password or token never is,
/// however like a path it looks.
pub(super) fn is_key_file(name: &str, value: &str) -> bool {
    let is_rooted =
        ["/", "~/", "./", "../"].iter().any(|root| value.starts_with(root)) || value.get(1..3) == Some(":\\");
    is_rooted
        && (KEY_FILES.iter().any(|end| value.ends_with(end)) || value.contains("/.ssh/"))
        && !words_of(name).iter().any(|word| SECRET_ENDINGS.iter().any(|end| word.ends_with(end)))
}

/// Whether `value` is what documentation writes where the reader's own value belongs.
pub fn is_placeholder(value: &str) -> bool {
    let value = value.trim();
    let value = value.strip_prefix("Bearer ").unwrap_or(value);
    let is_prose = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic() || "_-. /:'".contains(c));
    let bracketed = [("<", ">"), ("{{", "}}"), ("[", "]"), ("{", "}")]
        .iter()
        .find_map(|(open, close)| value.strip_prefix(open)?.strip_suffix(close));
    if let Some(inside) = bracketed {
        return inside.len() > 2
            && is_prose(inside)
            && (value.starts_with('<') || !inside.contains([':', '\'']));
    }
    let lowercase = value.to_ascii_lowercase();
    let is_blanked = lowercase.trim_end_matches(['x', '.', '-', '*']).len() <= 12
        && (["xxxx", "...", "****"].iter().any(|blank| lowercase.ends_with(blank)) || lowercase == "xxx");
    let words: Vec<&str> = lowercase.split(['_', '-', ' ', '.']).collect();
    let asks = matches!(
        words[..],
        ["placeholder" | "replaceme"]
            | ["replace", "me" | "with" | "this", ..]
            | ["your" | "insert" | "paste" | "enter", _, ..]
            | [_, "your", _, ..]
            | [_, .., "here"]
    );
    is_blanked || asks && is_prose(value)
}
