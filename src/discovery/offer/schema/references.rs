//! Where the `$ref`s of one schema lead.

use std::collections::HashMap;

use bytes::Bytes;
use percent_encoding::percent_decode_str;

use crate::wire::{Object, json};

/// A longer chain of references to references is taken for a loop.
const MAX_HOPS: usize = 32;

pub(super) struct References {
    root: Bytes,
    /// The members or elements of each value that a pointer has passed, by that value's address.
    children: HashMap<usize, HashMap<String, Bytes>>,
}

impl References {
    pub fn new(root: &Bytes) -> Self {
        Self { root: root.clone(), children: HashMap::new() }
    }

    /// The JSON pointer in `reference`, unless it names an anchor or another document.
    pub fn pointer<'a>(&mut self, reference: &'a str) -> Option<&'a str> {
        let (document, pointer) = reference.split_once('#').unwrap_or((reference, ""));
        let id = self.child(&self.root.clone(), "$id");
        let is_here = document.is_empty()
            || id.as_deref().and_then(json::text).is_some_and(|id| id.trim_end_matches('#') == document);
        (is_here && (pointer.is_empty() || pointer.starts_with('/'))).then_some(pointer)
    }

    /// What `pointer` leads to, unless that is nothing or a loop of references.
    pub fn target(&mut self, pointer: &str) -> Option<Bytes> {
        let target = self.at(pointer)?;
        let mut last = target.clone();
        for _ in 0..MAX_HOPS {
            let next = self.child(&last, "$ref");
            let next = next.as_deref().and_then(json::text);
            match next.as_deref().and_then(|next| self.pointer(next)).and_then(|next| self.at(next)) {
                Some(next) => last = next,
                None => return Some(target),
            }
        }
        None
    }

    /// The reference that was meant by one to a definition that is not at the root. Generators embed a whole
    /// schema with its `$defs` in another, and mix up `$defs` and `definitions`. `path` leads to the reference.
    pub fn meant_by(&mut self, pointer: &str, path: &[String]) -> Option<String> {
        let name = pointer.strip_prefix("/$defs/").or_else(|| pointer.strip_prefix("/definitions/"))?;
        let is_plain =
            |step: &String| step.chars().all(|it| it.is_ascii_alphanumeric() || "$_-.".contains(it));
        let depth = path.iter().take_while(|step| is_plain(step)).count();
        let holders =
            (0..=depth).rev().map(|depth| path[..depth].iter().map(|step| format!("/{step}")).collect());
        holders
            .flat_map(|holder: String| {
                ["$defs", "definitions"].map(|table| format!("{holder}/{table}/{name}"))
            })
            .find(|pointer| self.target(pointer).is_some())
            .map(|pointer| format!("#{pointer}"))
    }

    fn at(&mut self, pointer: &str) -> Option<Bytes> {
        pointer.split('/').skip(1).try_fold(self.root.clone(), |value, step| {
            let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
            let step = step.split('%').skip(1).all(is_escape).then(|| percent_decode_str(step))?;
            self.child(&value, &step.decode_utf8().ok()?.replace("~1", "/").replace("~0", "~"))
        })
    }

    fn child(&mut self, parent: &Bytes, key: &str) -> Option<Bytes> {
        let read = || match Object::parse(parent) {
            Ok(object) => object.entries().map(|(key, value)| (key.into_owned(), value)).collect(),
            Err(_) => (0..)
                .map(|at: usize| at.to_string())
                .zip(json::elements(parent).unwrap_or_default())
                .collect(),
        };
        self.children.entry(parent.as_ptr().addr()).or_insert_with(read).get(key).cloned()
    }
}
