//! The registry belongs to the process, so each test has secrets of its own.

use base64::prelude::{BASE64_STANDARD, Engine};
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[test]
fn masks_a_secret_in_each_spelling() {
    register_secret("pä\"ss/w+rd &7");
    for echo in [
        "pä\"ss/w+rd &7",
        r#"pä\"ss/w+rd &7"#,
        r#"p\u00e4\"ss/w+rd &7"#,
        r#"pä\"ss\/w+rd &7"#,
        r#"pä\"ss/w+rd \u00267"#,
        "pä&quot;ss/w+rd &amp;7",
        "p%C3%A4%22ss%2Fw%2Brd%20%267",
        "p%c3%a4%22ss%2fw%2brd+%267",
        "pä\"ss/\x1b[1mw+rd &7",
    ] {
        assert_eq!(clean(&format!("got {echo}!")), "got ***!", "{echo}");
    }
}

#[test]
fn masks_a_password_inside_base64_whatever_the_user() {
    register_secret("correct horse");
    for user in ["a", "ab", "abc"] {
        let encoded = BASE64_STANDARD.encode(format!("{user}:correct horse"));
        let cleaned = clean(&encoded);
        assert!(cleaned.contains(MASK) && cleaned.len() < 14, "{cleaned}");
    }
}

#[test]
fn masks_the_parts_of_a_value_that_are_echoed_alone() {
    register_secret("Bearer opensesame");
    register_secret(&format!("Basic {}", BASE64_STANDARD.encode("ann:tr0ub4dor")));
    register_secret("postgres://app:s%40ltmarsh@db.internal/app");
    register_secret(r#"{"Authorization": "Bearer quillfeather", "Version": "2022"}"#);
    assert_eq!(
        clean("opensesame tr0ub4dor s@ltmarsh quillfeather db.internal 2022"),
        "*** *** *** *** db.internal 2022"
    );
}

#[test]
fn masks_a_secret_that_was_wrapped_or_cut() {
    register_secret("zqxjkvbwpfmgyhdlcrtn");
    assert_eq!(clean_lines(["key zqxjkvbwpf", "  mgyhdlcrtn refused"]), ["key ***", "*** refused"]);
    assert_eq!(clean("key zqxjkvbwpfmgyh... refused"), "key ***... refused");
    assert_eq!(excerpt("key zqxjkvbwpfmgyhdlcrtn refused", 9), "key *** r…");
}

#[test]
fn finds_a_wrapped_secret_wherever_it_stands_in_a_long_text() {
    register_secret("vexing-quartz-jackdaw");
    for words in 0..70 {
        let before = "é  ".repeat(words);
        assert_eq!(clean(&format!("{before}vexing-qua\n rtz-jackdaw!")), format!("{before}*** ***!"));
    }
}

#[test]
fn a_short_secret_is_masked_only_as_a_word() {
    register_secret("zork");
    register_secret("1");
    assert_eq!(clean("zork, zorkmid, code 1"), "***, zorkmid, code 1");
}

#[test]
fn masks_what_looks_secret_without_being_registered() {
    for (text, cleaned) in [
        ("https://u:hunter@h.test/mcp", "https://u:***@h.test/mcp"),
        ("at http://h.test/?apiKey=abc&page=2.", "at http://h.test/?apiKey=***&page=2."),
        ("https://h.test/s/a81f3c90d2e47b6a55c0e1/mcp", "https://h.test/s/***/mcp"),
        (
            "https://h.test/mcp?db=postgres://app:hunter@db/app",
            "https://h.test/mcp?db=postgres://app:***@db/app",
        ),
        ("token ghp_abcdefghijklmnopqrstuv.", "token ***."),
        ("Authorization: Bearer a81f3c90d2e47b6a55c0e1", "Authorization: Bearer ***"),
    ] {
        assert_eq!(clean(text), cleaned);
    }
}

#[test]
fn leaves_ordinary_text_alone() {
    for text in [
        r#"Bearer resource_metadata="https://h.test/.well-known/oauth-protected-resource""#,
        "Error: GITHUB_PERSONAL_ACCESS_TOKEN is required",
        "at file:///home/ann/.npm/_npx/a81f3c90d2e47b6a55c0e1/index.js:3",
        "git+ssh://git@h.test/repo and https://h.test/mcp?key=${KEY}",
    ] {
        assert_eq!(clean(text), text);
    }
}

#[test]
fn strips_what_a_terminal_would_obey() {
    assert_eq!(clean("\x1b[31mred\x1b[0m\x07 \x1b]0;title\x07a\tb\r\nc\u{202e}\u{9d}"), "red a b c");
}

#[test]
fn tells_secrets_from_settings() {
    for (name, value) in [
        ("GITHUB_TOKEN", "abcd"),
        ("PGPASSWORD", "abcd"),
        ("--api-key", "abcd"),
        ("X-Api-Key", "abcd"),
        ("clientSecret", "abcd"),
        ("", "sk-abcdefghijklmnopqrst"),
        ("X-Team", "Bearer abcdefgh"),
        ("DATABASE_URL", "postgres://app:abcd@db/app"),
        ("CONNECTION", "Server=db;Password=abcdefg"),
        ("ANYTHING", "a81f3c90d2e47b6a55c0e1"),
    ] {
        assert!(looks_secret(name, value), "{name}={value}");
    }
    for (name, value) in [
        ("PATH", "/usr/bin:/bin"),
        ("PWD", "/home/ann"),
        ("CLAUDE_CODE_SESSION_ID", "0b9f3c52-7d1e-4a68-9c20-5e8f1a7b3d46"),
        ("MAX_TOKENS", "4096"),
        ("AUTH_MODE", "oauth"),
        ("USE_AUTH", "true"),
        ("KEYBOARD", "dvorak"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/key.json"),
        ("TOKEN_URL", "https://h.test/token"),
        ("", "@modelcontextprotocol/server-filesystem"),
    ] {
        assert!(!looks_secret(name, value), "{name}={value}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_surroundings_let_a_secret_or_a_control_character_through(
        before in "(.|\n|://|@|\\?key=|\x1b){0,20}",
        after in "(.|\n|://|@|\x1b){0,20}",
    ) {
        register_secret("wvyk3-ünï-9qz");
        let cleaned = clean(&format!("{before} wvyk3-ünï-9qz{after}"));
        prop_assert!(!cleaned.contains("wvyk3-ünï-9qz") && !cleaned.contains(char::is_control));
    }
}

#[test]
fn masks_a_urls_password_that_nobody_escaped() {
    assert_eq!(clean("mysql://root:pa/ss#w0rd@db/x"), "mysql://root:***@db/x");
    assert_eq!(clean("http://host:8080/@scope/name"), "http://host:8080/@scope/name");
}

/// Ways in which programs print a secret that rollcall was never given. `@@` stands for it.
const ECHOES: &[&str] = &[
    "DB_PASSWORD=@@",
    "PGPASSWORD=./@@ psql",
    "env: SECRET_KEY_BASE=/@@",
    "host=db password=@@ dbname=app",
    "Server=db;Pwd=@@;Database=app",
    "  password: '@@',",
    r#"{"clientSecret":"@@","port":1}"#,
    r#"body "{\"api_key\": \"@@\"}""#,
    "X-Api-Key: @@",
    "dial user:@@@tcp(db:3306)/app failed",
    "DSN=scott/@@@db.test:1521/orcl",
    "mysql -u root -p@@ app",
    "curl --user bob:@@ https://h.test",
    "args: ['--access-token', '@@']",
    "POST https://hooks.chat.test/services/T0AB/B0CD/@@ failed",
    "POST https://chat.test/api/webhooks/1234567/@@",
    "-----BEGIN RSA PRIVATE KEY-----\n@@\n-----END RSA PRIVATE KEY-----",
    r"key -----BEGIN PRIVATE KEY-----\n@@\n",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 500, ..ProptestConfig::default() })]

    #[test]
    fn a_labelled_secret_is_masked_whatever_it_looks_like(secret in "[A-Za-z0-9]{16,40}") {
        for echo in ECHOES {
            let cleaned = clean_lines(echo.replace("@@", &secret).lines()).join("\n");
            prop_assert!(!cleaned.contains(&secret[4..12]), "{cleaned}");
        }
    }

    #[test]
    fn a_name_that_says_secret_always_wins(value in "(/|\\./|~/|C:\\\\)?[a-zA-Z0-9][a-zA-Z0-9./!#%+]{7,20}[a-z0-9]") {
        prop_assert!(looks_secret("DB_PASSWORD", &value));
        prop_assert_eq!(clean(&format!("DB_PASSWORD={value} next")), "DB_PASSWORD=*** next");
    }
}

#[test]
fn a_key_that_lost_its_first_line_is_masked() {
    let full = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj";
    assert_eq!(clean_lines([full, "dn/RsYEO==", "done"]), ["***", "***", "done"]);
}

#[test]
fn talk_about_secrets_is_left_alone() {
    for text in [
        "KeyError: 'NOTES_API_KEY'",
        "SyntaxError: Unexpected token: punc",
        "Invalid password: please try again",
        "Missing API token: NOTES_TOKEN",
        "NOTES_TOKEN: Required",
        "NOTES_API_KEY: not set",
        "pass --api-key=$KEY or --api-key <key>, or --token TOKEN; --password is required",
        "export NOTES_API_KEY=your-api-key-here",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/keys/app.json PWD=/home/ann",
        "sort_key=name progressToken: 12 max_tokens=4096",
        "docker run -u 1000:1000 -p8080:80 node:20@sha256:12ab npm:left-pad@1.3.0/index.js",
        "see https://docs.chat.test/messaging/webhooks/getting-started",
        "at /app/node_modules/@scope/name/index.js:3:1 git@h.test:22/repo",
        "const token = process.env.NOTES_TOKEN;",
    ] {
        assert_eq!(clean(text), text);
    }
}

#[test]
fn tells_a_placeholder_from_a_value() {
    for value in
        ["<YOUR_TOKEN>", "your-api-key", "sk-your-key", "API_KEY_HERE", "ghp_xxxxxxxx", "sk-...", "{{key}}"]
    {
        assert!(is_placeholder(value), "{value}");
    }
    for value in
        ["changeme", "yourself", "[1,2]", "[]", r#"{"a":"b"}"#, "your-4f9c2b7e", "/home/ann", "[::1]"]
    {
        assert!(!is_placeholder(value), "{value}");
    }
}
