//! An entry's `envFile`.
//!
//! Rust's dotenv crates would expand the `$` in a password, and refuse a value with a space in it.

/// The assignments in `text`, as editors read them.
pub fn assignments(text: &str) -> Vec<(String, String)> {
    let mut text = &*text.replace("\r\n", "\n").replace('\r', "\n");
    let mut found = Vec::new();
    while !text.is_empty() {
        let line = text.split_inclusive('\n').next().unwrap_or(text);
        let mut end = line.len();
        if let Some((name, value)) = line.split_once('=').filter(|_| !line.trim_start().starts_with('#')) {
            let start = line.len() - value.trim_start().len();
            let quote = value.trim_start().chars().next().filter(|first| matches!(first, '"' | '\'' | '`'));
            // A quoted value may run over several lines.
            let value = match quote.and_then(|quote| text[start + 1..].split_once(quote)) {
                Some((quoted, after)) => {
                    end = text.len() - after.split_once('\n').map_or(0, |(_, rest)| rest.len());
                    if quote == Some('"') { quoted.replace("\\n", "\n") } else { quoted.to_owned() }
                }
                None => value.split(" #").next().unwrap_or(value).trim().to_owned(),
            };
            found.push((name.trim().trim_start_matches("export ").trim().to_owned(), value));
        }
        text = &text[end..];
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_env_file_is_read_as_editors_read_it() {
        let text = "# A=no\r\nexport B = two words # note\r\nC=pa$$w#rd\nD=\"one\nE=two\\n\" # x\nstray\nF=\nG='\\n'";
        let expected =
            [("B", "two words"), ("C", "pa$$w#rd"), ("D", "one\nE=two\n"), ("F", ""), ("G", "\\n")];
        let expected = expected.map(|(name, value)| (name.to_owned(), value.to_owned()));
        for line_end in ["\n", "\r\n", "\r"] {
            assert_eq!(assignments(&text.replace("\r\n", "\n").replace('\n', line_end)), expected);
        }
    }
}
