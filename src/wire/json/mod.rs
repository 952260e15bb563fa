//! Checks JSON and finds where its values stand, without building any of them.
//!
//! Numbers are checked for form alone and escapes are not decoded, so `1e400` and lone surrogates
//! pass as they came.

mod string;

use std::{borrow::Cow, hint::cold_path, ops::Range};

use bytes::Bytes;
use smallvec::SmallVec;

/// The deepest nesting that is accepted.
pub const MAX_DEPTH: usize = 1000;
/// The most elements that are taken out of one array. Each costs 32 bytes, however short its text is.
const MAX_ELEMENTS: usize = 1 << 20;
/// The step from the path of one element of an array to that of the next. Any large odd number would do.
const NEXT_ELEMENT: u64 = 0x9e37_79b9_7f4a_7c15;

/// Where and how a text stops being JSON.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{problem} at byte {at}")]
pub struct JsonError {
    problem: &'static str,
    at: usize,
}

/// `text` as a JSON string.
pub fn string(text: &str) -> Bytes {
    encode(text)
}

/// One of rollcall's own values as JSON.
pub fn encode<T: serde::Serialize + ?Sized>(value: &T) -> Bytes {
    serde_json::to_vec(value).expect("our types have string keys only").into()
}

/// The text of a raw JSON string. None for any other value, or if it holds a lone surrogate.
pub fn text(raw: &[u8]) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if inner.contains(&b'\\') {
        serde_json::from_slice::<String>(raw).ok().map(Cow::Owned)
    } else {
        str::from_utf8(inner).ok().map(Cow::Borrowed)
    }
}

/// The elements of a raw JSON array, of which there may be about a million.
pub fn elements(raw: &Bytes) -> Result<Vec<Bytes>, JsonError> {
    elements_up_to(raw, MAX_ELEMENTS)
}

/// The elements of a raw JSON array, or an error as soon as there are more than `most`.
pub fn elements_up_to(raw: &Bytes, most: usize) -> Result<Vec<Bytes>, JsonError> {
    let mut scanner = Scanner::new(raw)?;
    let mut elements = Vec::new();
    scanner.array(|scanner| match elements.len() < most {
        true => scanner.value().map(|span| elements.push(raw.slice(span))),
        false => Err(scanner.error("too many elements in an array")),
    })?;
    scanner.finish().map(|()| elements)
}

/// A JSON array of raw values.
pub fn array(elements: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Bytes {
    let mut text = vec![b'['];
    for element in elements {
        if text.len() > 1 {
            text.push(b',');
        }
        text.extend_from_slice(element.as_ref());
    }
    text.push(b']');
    text.into()
}

/// A cursor over JSON text. Each method consumes one value and checks all of it.
#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a [u8],
    at: usize,
    /// Whether the last key or string had an escape in it.
    escaped: bool,
}

/// An open object or array.
#[derive(Clone, Copy, Default)]
struct Container {
    /// Its closing bracket, or 0 outside all containers.
    closer: u8,
    /// An object's own path, or that of an array's latest element.
    path: u64,
}

impl<'a> Scanner<'a> {
    /// A scanner at the start of `text`, which must be UTF-8.
    pub fn new(text: &'a [u8]) -> Result<Self, JsonError> {
        if u32::try_from(text.len()).is_err() {
            return Err(JsonError { problem: "more than 4 GiB of text", at: u32::MAX as usize });
        }
        // Only the slower check can say where the fault is.
        match simdutf8::basic::from_utf8(text).or_else(|_| str::from_utf8(text)) {
            Ok(_) => Ok(Self::of_checked(text)),
            Err(error) => Err(JsonError { problem: "invalid UTF-8", at: error.valid_up_to() }),
        }
    }

    /// A scanner at the start of `text`, which is known to be UTF-8.
    pub(super) fn of_checked(text: &'a [u8]) -> Self {
        Self { text, at: 0, escaped: false }
    }

    /// Whether the key that was just consumed has an escape in it.
    pub(super) fn key_is_escaped(&self) -> bool {
        self.escaped
    }

    /// The offset of the next byte.
    pub fn position(&self) -> usize {
        self.at
    }

    /// Skips white space and shows the byte after it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        let mut byte = *self.text.get(self.at)?;
        if byte <= b' ' {
            cold_path();
            while matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                self.at += 1;
                byte = *self.text.get(self.at)?;
            }
        }
        Some(byte)
    }

    /// Checks that only white space is left.
    pub fn finish(&mut self) -> Result<(), JsonError> {
        self.peek().map_or(Ok(()), |_| Err(self.error("text after the value")))
    }

    /// Consumes an object. `member` gets each key, quotes included, and must consume its value.
    #[inline]
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, Range<usize>) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        self.expect(b'{', "expected an object")?;
        let mut more = !self.eat(b'}');
        while more {
            let key = self.key()?;
            member(self, key)?;
            more = self.separator(b'}')?;
        }
        Ok(())
    }

    /// Consumes an array. `element` must consume each value.
    pub fn array(
        &mut self,
        mut element: impl FnMut(&mut Self) -> Result<(), JsonError>,
    ) -> Result<(), JsonError> {
        self.expect(b'[', "expected an array")?;
        let mut more = !self.eat(b']');
        while more {
            element(self)?;
            more = self.separator(b']')?;
        }
        Ok(())
    }

    /// Consumes any value, and says where it stood.
    #[inline]
    pub fn value(&mut self) -> Result<Range<usize>, JsonError> {
        match self.peek() {
            Some(b'{' | b'[') => self.walk(0, |_, _, _| 0).map(|(span, _)| span),
            first => self.scalar(first),
        }
    }

    /// Consumes any value, without recursion. Says where it stood, and sums the hashes of its leaves.
    ///
    /// A leaf is a scalar, or the opening bracket of something empty. `hash` gets the path to a leaf, its text and
    /// whether that has an escape. A path is a hash too: that of `path` and of each key or index on the way.
    #[inline(never)]
    pub(super) fn walk(
        &mut self,
        mut path: u64,
        hash: impl Fn(u64, &[u8], bool) -> u64,
    ) -> Result<(Range<usize>, u64), JsonError> {
        // A copy stays in registers.
        let mut scanner = self.clone();
        scanner.peek();
        let (start, mut sum) = (scanner.at, 0u64);
        let (mut inner, mut outer) = (Container::default(), SmallVec::<[Container; 16]>::new());
        loop {
            scanner.escaped = false;
            let leaf = match scanner.peek() {
                Some(opener @ (b'{' | b'[')) => {
                    if outer.len() == MAX_DEPTH {
                        return Err(scanner.error("more than 1000 levels of nesting"));
                    }
                    let leaf = scanner.at..scanner.at + 1;
                    let closer = if opener == b'{' { b'}' } else { b']' };
                    scanner.at += 1;
                    if !scanner.eat(closer) {
                        outer.push(inner);
                        inner = Container { closer, path: hash(path, &[opener], false) };
                        path = scanner.enter_child(&mut inner, &hash)?;
                        continue;
                    }
                    leaf
                }
                first => scanner.scalar(first)?,
            };
            sum = sum.wrapping_add(hash(path, &self.text[leaf], scanner.escaped));
            loop {
                if inner.closer == 0 {
                    self.at = scanner.at;
                    return Ok((start..self.at, sum));
                }
                if scanner.separator(inner.closer)? {
                    break;
                }
                inner = outer.pop().unwrap_or_default();
            }
            path = scanner.enter_child(&mut inner, &hash)?;
        }
    }

    /// Goes to the container's next value, past its key if it has one, and gives that value's path.
    #[inline(always)]
    fn enter_child(
        &mut self,
        container: &mut Container,
        hash: &impl Fn(u64, &[u8], bool) -> u64,
    ) -> Result<u64, JsonError> {
        if container.closer == b'}' {
            let key = self.key()?;
            return Ok(hash(container.path, &self.text[key], self.escaped));
        }
        container.path = container.path.wrapping_add(NEXT_ELEMENT);
        Ok(container.path)
    }

    #[inline(always)]
    fn scalar(&mut self, first: Option<u8>) -> Result<Range<usize>, JsonError> {
        let start = self.at;
        match first {
            Some(b'"') => self.string(string::plain_run(&self.text[start + 1..])),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b't') => self.literal(b"true"),
            Some(b'f') => self.literal(b"false"),
            _ => self.literal(b"null"),
        }?;
        Ok(start..self.at)
    }

    #[inline(always)]
    fn key(&mut self) -> Result<Range<usize>, JsonError> {
        if self.peek() != Some(b'"') {
            return Err(self.error("expected a key"));
        }
        let start = self.at;
        self.escaped = false;
        self.string(string::plain_run_of_key(&self.text[start + 1..]))?;
        let key = start..self.at;
        self.expect(b':', "expected a colon").map(|()| key)
    }

    /// True after a comma, false after `closer`.
    #[inline(always)]
    fn separator(&mut self, closer: u8) -> Result<bool, JsonError> {
        if self.eat(b',') {
            Ok(true)
        } else {
            self.expect(closer, "expected a comma or a closing bracket").map(|()| false)
        }
    }

    /// Consumes a string that is known to begin with `plain` bytes that need no check.
    #[inline(always)]
    fn string(&mut self, plain: usize) -> Result<(), JsonError> {
        let mut end = self.at + 1 + plain;
        if self.text.get(end) != Some(&b'"') {
            cold_path();
            self.escaped = true;
            end = string::closing_quote(self.text, end)?;
        }
        self.at = end + 1;
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), JsonError> {
        self.skip_one_of(b"-");
        if !self.skip_one_of(b"0") {
            self.digits()?;
        }
        if self.skip_one_of(b".") {
            self.digits()?;
        }
        if self.skip_one_of(b"eE") {
            self.skip_one_of(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), JsonError> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.error("expected a digit")) } else { Ok(()) }
    }

    #[inline(always)]
    fn literal<const N: usize>(&mut self, word: &[u8; N]) -> Result<(), JsonError> {
        if self.text[self.at..].first_chunk() != Some(word) {
            return Err(self.error("expected a value"));
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    fn skip_one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.text.get(self.at).is_some_and(|next| bytes.iter().any(|byte| byte == next));
        self.advance_if(found)
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.text.get(self.at) == Some(&byte) || self.peek() == Some(byte);
        self.advance_if(found)
    }

    /// A branch lets the processor run ahead. Adding `found` to the position would make it wait for the byte.
    #[inline(always)]
    fn advance_if(&mut self, found: bool) -> bool {
        if found {
            self.at += 1;
        }
        found
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8, problem: &'static str) -> Result<(), JsonError> {
        if self.eat(byte) { Ok(()) } else { Err(self.error(problem)) }
    }

    #[inline(always)]
    pub(super) fn error(&self, problem: &'static str) -> JsonError {
        cold_path();
        JsonError { problem, at: self.at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<(), JsonError> {
        let mut scanner = Scanner::new(text.as_bytes())?;
        scanner.value()?;
        scanner.finish()
    }

    #[test]
    fn accepts_what_a_typed_parser_would_change_or_refuse() {
        for text in
            ["1.10", "-0", "1e400", "123456789012345678901234567890", r#""\ud800""#, r#" [ {}, {"a":[]} ] "#]
        {
            assert_eq!(check(text), Ok(()), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_not_json() {
        let long_with_tab = format!("\"{}\t{0}\"", "x".repeat(40));
        for text in [
            "",
            "01",
            "1.",
            "NaN",
            "[1,]",
            r#"{"a":1,}"#,
            r#"{"a" 1}"#,
            "[}",
            r#""\x""#,
            "\"a",
            &long_with_tab,
        ] {
            assert!(check(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_array_is_not_taken_apart_past_a_limit() {
        let ones = |count| array(std::iter::repeat_n("1", count));
        assert_eq!(elements_up_to(&ones(3), 3).unwrap().len(), 3);
        assert!(elements_up_to(&ones(4), 3).is_err() && elements(&ones(MAX_ELEMENTS + 1)).is_err());
    }

    #[test]
    fn nesting_is_limited() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(check(&nested(MAX_DEPTH)), Ok(()));
        assert_eq!(
            check(&nested(MAX_DEPTH + 1)).unwrap_err().to_string(),
            "more than 1000 levels of nesting at byte 1000"
        );
    }
}
