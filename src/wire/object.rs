//! A JSON object that is read and edited in the text that it arrived as.

use std::{
    borrow::Cow,
    fmt,
    ops::Range,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::{
    Arguments, Rope,
    json::{self, JsonError, Scanner},
};

/// The most members that are indexed. Each costs 20 bytes, however short its text is.
const MAX_MEMBERS: usize = 1 << 18;

/// A checked JSON object. Writing it copies every byte that was not edited, white space included.
#[derive(Clone)]
pub struct Object {
    /// Behind a pointer, since a call moves and clones its objects many times.
    scanned: Arc<Scanned>,
    /// A value of none removes the member.
    edits: Vec<(Cow<'static, str>, Option<Bytes>)>,
}

/// An object as it arrived.
struct Scanned {
    text: Bytes,
    members: SmallVec<[MemberSpan; 4]>,
    /// A bit for each key's length, by which most keys that are absent are known at once.
    lengths: u64,
    /// The member `arguments`.
    arguments: Option<Box<Arguments>>,
}

/// Offsets into the object's text, which the scanner holds to 4 GiB.
#[derive(Clone, Copy)]
struct MemberSpan {
    key: (u32, u32),
    value: (u32, u32),
    key_is_escaped: bool,
}

impl Default for Object {
    fn default() -> Self {
        static EMPTY: LazyLock<Object> =
            LazyLock::new(|| Object::parse(&Bytes::from_static(b"{}")).expect("it is an object"));
        EMPTY.clone()
    }
}

impl Object {
    /// Checks that `text` is one JSON object.
    pub fn parse(text: &Bytes) -> Result<Self, JsonError> {
        let mut scanner = Scanner::new(text)?;
        let object = Self::scan(&mut scanner, text)?;
        scanner.finish().map(|()| object)
    }

    /// One of rollcall's own values, which must serialize as an object.
    pub fn of(value: &impl serde::Serialize) -> Self {
        Self::parse(&json::encode(value)).expect("the value is an object")
    }

    /// Consumes the object at which `scanner`, a scanner over `whole`, stands.
    pub(super) fn scan(scanner: &mut Scanner<'_>, whole: &Bytes) -> Result<Self, JsonError> {
        scanner.peek();
        let start = scanner.position();
        let relative = |span: Range<usize>| ((span.start - start) as u32, (span.end - start) as u32);
        let (mut members, mut lengths, mut arguments) = (SmallVec::new(), 0, None);
        scanner.object(|scanner, key| {
            if members.len() == MAX_MEMBERS {
                return Err(scanner.error("more than 262144 members in an object"));
            }
            let key_is_escaped = scanner.key_is_escaped();
            lengths |= if key_is_escaped { u64::MAX } else { length_bit(key.len() - 2) };
            let value = if &whole[key.clone()] == br#""arguments""# {
                let length = arguments.insert(Box::new(Arguments::scan(scanner, whole)?)).text().len();
                scanner.position() - length..scanner.position()
            } else {
                scanner.value()?
            };
            members.push(MemberSpan { key: relative(key), value: relative(value), key_is_escaped });
            Ok(())
        })?;
        let text = whole.slice(start..scanner.position());
        Ok(Self { scanned: Arc::new(Scanned { text, members, lengths, arguments }), edits: Vec::new() })
    }

    /// The text as it arrived, without edits.
    pub fn original(&self) -> &Bytes {
        &self.scanned.text
    }

    /// Whether the object has no members.
    pub fn is_empty(&self) -> bool {
        self.entries().next().is_none()
    }

    /// Whether the member is present and not null.
    #[inline]
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value != b"null")
    }

    /// A member's raw value.
    #[inline]
    pub fn get(&self, key: &str) -> Option<&[u8]> {
        match self.edit_of(key) {
            Some(edit) => edit.as_deref(),
            None => self.scanned.member(key).map(|member| &self.scanned.text[span(member.value)]),
        }
    }

    /// A member's raw value, shared with the object.
    #[inline]
    pub fn bytes(&self, key: &str) -> Option<Bytes> {
        match self.edit_of(key) {
            Some(edit) => edit.clone(),
            None => self.scanned.member(key).map(|member| self.scanned.text.slice(span(member.value))),
        }
    }

    /// A member that is a string.
    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        json::text(self.get(key)?)
    }

    /// A member that is an object. None also if it has too many members to index.
    pub fn object(&self, key: &str) -> Option<Self> {
        let text = self.bytes(key).filter(|text| text.starts_with(b"{"))?;
        Self::scan(&mut Scanner::of_checked(&text), &text).ok()
    }

    /// The member `arguments`. Unless it was edited, this takes no pass over it.
    pub fn arguments(&self) -> Option<Cow<'_, Arguments>> {
        let text = self.get("arguments")?;
        let noted = self.scanned.arguments.as_deref().filter(|noted| std::ptr::eq(noted.text(), text));
        noted.map(Cow::Borrowed).or_else(|| Arguments::parse(self.bytes("arguments")?).ok().map(Cow::Owned))
    }

    /// The elements of a member that is an array.
    pub fn array(&self, key: &str) -> Option<Vec<Bytes>> {
        json::elements(&self.bytes(key)?).ok()
    }

    /// A member that reads as a `T`.
    pub fn read<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_slice(self.get(key)?).ok()
    }

    /// Every member's key and raw value, in order.
    pub fn entries(&self) -> impl Iterator<Item = (Cow<'_, str>, Bytes)> {
        let kept = self.scanned.members.iter().filter_map(|member| {
            let raw_key = &self.scanned.text[span(member.key)];
            let key = json::text(raw_key).unwrap_or_else(|| String::from_utf8_lossy(raw_key));
            let value = self
                .edit_of(&key)
                .cloned()
                .unwrap_or_else(|| Some(self.scanned.text.slice(span(member.value))));
            Some((key, value?))
        });
        kept.chain(self.additions().map(|(key, value)| (Cow::Borrowed(key), value.clone())))
    }

    /// The first of `keys` that stands twice, so that two parsers could read different values.
    pub fn duplicate<'k>(&self, keys: &[&'k str]) -> Option<&'k str> {
        keys.iter().copied().find(|key| self.scanned.named(key).nth(1).is_some())
    }

    /// Replaces a member where it stands, or adds it at the end. `value` must be JSON.
    pub fn set(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Bytes>) {
        self.edit(key.into(), Some(value.into()));
    }

    /// [`set`](Self::set), for building an object.
    pub fn with(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Bytes>) -> Self {
        self.set(key, value);
        self
    }

    /// Sets a member that is missing or null.
    pub fn set_default(&mut self, key: &'static str, value: impl Into<Bytes>) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Takes a member out.
    pub fn remove(&mut self, key: &'static str) -> Option<Bytes> {
        let value = self.bytes(key)?;
        self.edit(key.into(), None);
        Some(value)
    }

    /// Takes out those of `keys` that are there.
    pub fn remove_all(&mut self, keys: &[&'static str]) {
        for key in keys {
            self.remove(key);
        }
    }

    /// Sets a member, or takes it out if there is no value.
    pub fn set_or_remove(&mut self, key: &'static str, value: Option<Bytes>) {
        match value {
            Some(value) => self.set(key, value),
            None => self.remove_all(&[key]),
        }
    }

    /// Edits a member that is an object, adding it if it is missing. One too large to index stays as it is.
    pub fn update(&mut self, key: &'static str, change: impl FnOnce(&mut Self)) {
        let mut inner = match self.object(key) {
            Some(inner) => inner,
            None if self.get(key).is_some_and(|value| value.starts_with(b"{")) => return,
            None => Self::default(),
        };
        change(&mut inner);
        self.set(key, inner);
    }

    /// Whether anything was set or removed.
    pub fn is_edited(&self) -> bool {
        !self.edits.is_empty()
    }

    /// Writes the object with its edits.
    pub fn write(&self, out: &mut Rope) {
        let text = self.original();
        if !self.is_edited() {
            return out.share(text, 0..text.len());
        }
        out.push(b"{");
        let (mut read, mut written) = (1, false);
        for member in &self.scanned.members {
            let (key, value) = (span(member.key), span(member.value));
            // The text before a key holds the comma, which only a member after a written one needs.
            let from = if written || read == 1 { read } else { key.start };
            read = value.end;
            match self.edits.iter().find(|(name, _)| self.scanned.is_named(member, name)) {
                None => out.share(text, from..value.end),
                Some((_, None)) => continue,
                Some((_, Some(replacement))) => {
                    out.share(text, from..value.start);
                    out.share(replacement, 0..replacement.len());
                }
            }
            written = true;
        }
        for (key, value) in self.additions() {
            if std::mem::replace(&mut written, true) {
                out.push(b",");
            }
            out.push_string(key);
            out.push(b":");
            out.share(value, 0..value.len());
        }
        out.push(&text[read..]);
    }

    /// The object with its edits, in one piece.
    pub fn to_bytes(&self) -> Bytes {
        if !self.is_edited() {
            return self.scanned.text.clone();
        }
        let mut out = Rope::default();
        self.write(&mut out);
        out.into_bytes()
    }

    fn edit(&mut self, key: Cow<'static, str>, value: Option<Bytes>) {
        match self.edits.iter_mut().find(|(name, _)| *name == key) {
            Some((_, slot)) => *slot = value,
            None => self.edits.push((key, value)),
        }
    }

    #[inline]
    fn edit_of(&self, key: &str) -> Option<&Option<Bytes>> {
        self.edits.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn additions(&self) -> impl Iterator<Item = (&str, &Bytes)> {
        let added = self.edits.iter().filter(|(key, _)| self.scanned.member(key).is_none());
        added.filter_map(|(key, value)| Some((key.as_ref(), value.as_ref()?)))
    }
}

impl Scanned {
    #[inline]
    fn named(&self, key: &str) -> impl DoubleEndedIterator<Item = &MemberSpan> {
        let candidates = if self.lengths & length_bit(key.len()) == 0 { &[] } else { &self.members[..] };
        candidates.iter().filter(move |member| self.is_named(member, key))
    }

    /// The last of that name, which is the one that JavaScript and Python read.
    #[inline]
    fn member(&self, key: &str) -> Option<&MemberSpan> {
        self.named(key).next_back()
    }

    #[inline]
    fn is_named(&self, member: &MemberSpan, name: &str) -> bool {
        let key = span(member.key);
        if member.key_is_escaped {
            return json::text(&self.text[key]).is_some_and(|key| key == name);
        }
        key.len() == name.len() + 2 && &self.text[key.start + 1..key.end - 1] == name.as_bytes()
    }
}

fn length_bit(length: usize) -> u64 {
    1 << (length % 64)
}

fn span((start, end): (u32, u32)) -> Range<usize> {
    start as usize..end as usize
}

impl From<Object> for Bytes {
    fn from(object: Object) -> Self {
        object.to_bytes()
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.to_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &'static str, edit: impl FnOnce(&mut Object)) -> String {
        let mut object = Object::parse(&text.into()).unwrap();
        edit(&mut object);
        format!("{object:?}")
    }

    #[test]
    fn edits_leave_every_other_byte_alone() {
        let text = r#"{ "a" : 1.10 , "b":2,  "c":[ ] }"#;
        assert_eq!(edited(text, |o| o.set("b", "null")), r#"{ "a" : 1.10 , "b":null,  "c":[ ] }"#);
        assert_eq!(edited(text, |o| o.set("d", "4")), r#"{ "a" : 1.10 , "b":2,  "c":[ ],"d":4 }"#);
        assert_eq!(edited(text, |o| drop(o.remove("a"))), r#"{"b":2,  "c":[ ] }"#);
        assert_eq!(edited(text, |o| drop(o.remove("c"))), r#"{ "a" : 1.10 , "b":2 }"#);
        let replace = |o: &mut Object| {
            o.remove("a");
            o.set("b", "2");
        };
        assert_eq!(edited(r#"{"a":1}"#, replace), r#"{"b":2}"#);
    }

    #[test]
    fn an_object_too_large_to_index_passes_whole() {
        let text = Bytes::from(format!(r#"{{"a":{{{}"k":1}}}}"#, r#""k":1,"#.repeat(MAX_MEMBERS)));
        let mut object = Object::parse(&text).unwrap();
        assert!(object.object("a").is_none());
        object.update("a", |inner| inner.set("b", "2"));
        assert!(object.to_bytes() == text);
    }

    #[test]
    fn keys_are_compared_after_unescaping() {
        let object = Object::parse(&r#"{"name":"a","n\u0061me":"b"}"#.into()).unwrap();
        assert_eq!(object.duplicate(&["uri", "name"]), Some("name"));
        assert_eq!(object.str("name").as_deref(), Some("b"));
    }
}
