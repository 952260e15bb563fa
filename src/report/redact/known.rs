//! The secrets that this process has been given, in every spelling that a server may echo.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, VecDeque},
    ops::Range,
    sync::Arc,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD, Engine};
use foldhash::HashSet;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{labelled, printable, shape};

/// Masking anything shorter would garble ordinary text.
const SHORTEST: usize = 4;
/// A shorter secret is masked only where it stands as a word.
const DISTINCTIVE: usize = 8;
/// This much of a token is masked wherever it appears, as servers cut and wrap what they echo.
const FRAGMENT: usize = 12;
/// How many of the latest OAuth tokens stay masked.
const TOKENS: usize = 256;

static KNOWN: Mutex<Known> =
    Mutex::new(Known { secrets: BTreeSet::new(), tokens: VecDeque::new(), index: None });

struct Known {
    secrets: BTreeSet<String>,
    tokens: VecDeque<String>,
    /// Built by the first search after a change.
    index: Option<Arc<Index>>,
}

/// Masks `value` in all text cleaned from now on.
///
/// Of `Bearer TOKEN` the token is the secret; of a URL, its password and its secret-looking parts.
pub fn register_secret(value: &str) {
    let mut known = KNOWN.lock();
    for secret in secrets_in(value.trim()) {
        if secret.len() >= SHORTEST && known.secrets.insert(secret) {
            known.index = None;
        }
    }
}

/// Registers what a command line labels as secret across its words, as `-u root -pVALUE` does.
pub fn register_labelled(words: &[String]) {
    labelled::find(&words.join(" ")).into_iter().for_each(register_secret);
}

/// [`register_secret`] for a token that will be replaced: only the latest are remembered.
pub fn register_token(token: &str) {
    let mut known = KNOWN.lock();
    if token.len() < SHORTEST || known.tokens.iter().any(|known| known == token) {
        return;
    }
    if known.tokens.len() == TOKENS {
        known.tokens.pop_front();
    }
    known.tokens.push_back(token.to_owned());
    known.index = None;
}

/// Where registered secrets stand in `text`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let index = {
        let Known { secrets, tokens, index } = &mut *KNOWN.lock();
        if secrets.is_empty() && tokens.is_empty() {
            return Vec::new();
        }
        index.get_or_insert_with(|| Arc::new(Index::of(secrets.iter().chain(&*tokens)))).clone()
    };
    index.find(text)
}

/// The parts of a configured value that a server may echo on their own.
fn secrets_in(value: &str) -> Vec<String> {
    if let Some(credentials) = shape::after_scheme(value) {
        let pair = BASE64_STANDARD.decode(credentials).ok().and_then(|pair| String::from_utf8(pair).ok());
        let password = pair.as_deref().and_then(|pair| pair.split_once(':')).map(|(user, password)| {
            // Some APIs take the key as the user name.
            if password.is_empty() { user } else { password }
        });
        return [credentials].into_iter().chain(password).map(str::to_owned).collect();
    }
    let mut parts: Vec<&str> = shape::in_urls(value).into_iter().map(|part| &value[part]).collect();
    if parts.is_empty() || value.contains(char::is_whitespace) {
        parts.push(value);
    }
    parts.extend(shape::in_pairs(value).chain(labelled::find(value)));
    parts
        .iter()
        .flat_map(|&part| [part.into(), percent_decode_str(part).decode_utf8_lossy().into()])
        .collect()
}

/// Finds secrets in text from which white space has been taken, so that wrapping hides nothing.
struct Index {
    spellings: AhoCorasick,
    fragments: HashSet<[u8; FRAGMENT]>,
}

impl Index {
    fn of<'a>(secrets: impl Iterator<Item = &'a String>) -> Self {
        let mut patterns = BTreeSet::new();
        let mut fragments = HashSet::default();
        for secret in secrets {
            let is_one_token = secret.chars().all(shape::is_token_char);
            let tokens = secret.split(|c| !shape::is_token_char(c));
            for token in tokens.filter(|token| is_one_token || shape::looks_random(token)) {
                fragments.extend(token.as_bytes().array_windows::<FRAGMENT>());
            }
            patterns.extend(spellings(secret).iter().map(|spelling| squeeze(&printable(spelling))));
        }
        let spellings = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .ascii_case_insensitive(true)
            .build(patterns.iter().filter(|pattern| pattern.len() >= SHORTEST))
            .expect("secrets are far smaller than the automaton's limit of 2 GiB");
        Self { spellings, fragments }
    }

    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let (squeezed, origins) = (squeeze(text), LazyCell::new(|| Origins::of(text)));
        let in_text = |found: Range<usize>| origins.of_byte(found.start)..origins.of_byte(found.end - 1) + 1;
        let stands_alone = |found: &Range<usize>| {
            !text[..found.start].ends_with(char::is_alphanumeric)
                && !text[found.end..].starts_with(char::is_alphanumeric)
        };
        let whole = self.spellings.find_overlapping_iter(&squeezed).filter_map(|found| {
            let place = in_text(found.range());
            (found.len() >= DISTINCTIVE || stands_alone(&place)).then_some(place)
        });
        let windows = squeezed.array_windows::<FRAGMENT>().enumerate();
        let fragments = windows
            .filter(|(_, window)| self.fragments.contains(*window))
            .map(|(start, _)| in_text(start..start + FRAGMENT))
            // Words that a space parts are no fragment, whatever they spell together.
            .filter(|place| place.len() == FRAGMENT || text[place.clone()].contains('\n'));
        whole.chain(fragments).collect()
    }
}

/// The bytes of `text` that are not white space.
fn squeeze(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    bytes
}

/// Where the bytes of a squeezed text stood. To hold every offset would take eight times the text's memory.
struct Origins<'a> {
    text: &'a str,
    /// The offset of every [`STRIDE`](Self::STRIDE)th byte.
    marks: Vec<usize>,
}

impl<'a> Origins<'a> {
    const STRIDE: usize = 32;

    fn of(text: &'a str) -> Self {
        Self { text, marks: Self::offsets(text, 0).step_by(Self::STRIDE).collect() }
    }

    fn of_byte(&self, at: usize) -> usize {
        let mut offsets = Self::offsets(self.text, self.marks[at / Self::STRIDE]);
        offsets.nth(at % Self::STRIDE).expect("the byte came from this text")
    }

    fn offsets(text: &str, from: usize) -> impl Iterator<Item = usize> {
        (from..text.len()).filter(|at| !text.as_bytes()[*at].is_ascii_whitespace())
    }
}

/// `secret` as it is, and as JSON, HTML, URLs and Basic authentication spell it.
fn spellings(secret: &str) -> Vec<String> {
    const COMPONENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    const PATH: &AsciiSet = &COMPONENT.remove(b'/');
    const JAVASCRIPT: &AsciiSet =
        &COMPONENT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');

    let json = json_escaped(secret);
    let mut spellings = vec![
        secret.to_owned(),
        json.replace('/', "\\/"),
        unicode_escaped(&json, |c| !c.is_ascii()),
        unicode_escaped(&json, |c| matches!(c, '<' | '>' | '&')),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
        json_escaped(&json),
        json,
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ];
    spellings.extend([COMPONENT, PATH, JAVASCRIPT].map(|set| utf8_percent_encode(secret, set).to_string()));
    // Inside a longer base64 text the secret begins at one of three offsets; its first and last
    // characters there depend on its neighbours.
    for offset in 0..3_usize {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let own = (offset * 8).div_ceil(6)..shifted.len() * 8 / 6;
        for alphabet in [BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD] {
            spellings.push(alphabet.encode(&shifted)[own.clone()].to_owned());
        }
    }
    spellings
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn unicode_escaped(text: &str, escapes: fn(char) -> bool) -> String {
    let escaped = |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect();
    text.chars().map(|c| if escapes(c) { escaped(c) } else { c.to_string() }).collect()
}
