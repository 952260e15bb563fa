//! Takes `allOf`, `anyOf` and `oneOf` off the root of an input schema, where model APIs refuse them.

use std::collections::HashMap;

use bytes::Bytes;

use super::references::References;
use crate::wire::{Object, json};

pub(super) const COMBINATORS: [(&str, &str); 3] =
    [("allOf", "all"), ("anyOf", "at least one"), ("oneOf", "exactly one")];

/// The branches' properties move to the root, and the rule that binds them into its description. The result takes
/// every call that the original does, and the server still checks the rule. None if a reference leads into a branch.
pub(super) fn flatten(text: &Bytes) -> Option<Bytes> {
    let mut schema = Object::parse(text).ok()?;
    let mut references = References::new(text);
    let mut properties = Properties::default();
    properties.add(&schema, true);
    let mut required: Vec<String> = schema.read("required").unwrap_or_default();
    let mut description: Vec<_> = schema.str("description").map(String::from).into_iter().collect();
    for (keyword, how_many) in COMBINATORS {
        let Some(branches) = schema.remove(keyword) else { continue };
        if memchr::memmem::find(text, format!("#/{keyword}/").as_bytes()).is_some() {
            return None;
        }
        for branch in json::elements(&branches).ok()?.iter().filter_map(|branch| Object::parse(branch).ok()) {
            let pointer = branch.str("$ref").and_then(|it| references.pointer(&it).map(String::from));
            let target = pointer.and_then(|it| references.target(&it)).and_then(|it| Object::parse(&it).ok());
            for part in target.iter().chain([&branch]) {
                properties.add(part, false);
                required.extend(
                    part.read::<Vec<String>>("required").into_iter().flatten().filter(|_| keyword == "allOf"),
                );
            }
        }
        let branches = String::from_utf8_lossy(&branches);
        description.push(format!("The arguments must match {how_many} of these schemas: {branches}"));
    }
    required.sort();
    required.dedup();
    schema.set_or_remove("required", (!required.is_empty()).then(|| json::encode(&required)));
    schema.set("properties", properties.to_bytes());
    schema.set("description", json::string(&description.join("\n")));
    Some(schema.into())
}

/// The schemas that each property has, in the order in which the properties first stand.
#[derive(Default)]
struct Properties {
    order: Vec<String>,
    /// With whether the first is the root's own, which holds in every branch.
    schemas: HashMap<String, (bool, Vec<Bytes>)>,
}

impl Properties {
    fn add(&mut self, holder: &Object, is_root: bool) {
        for (name, schema) in holder.object("properties").unwrap_or_default().entries() {
            let (is_fixed, schemas) = self.schemas.entry(name.to_string()).or_insert((is_root, Vec::new()));
            if schemas.is_empty() {
                self.order.push(name.into());
            } else if *is_fixed || schemas.last() == Some(&schema) {
                continue;
            }
            schemas.push(schema);
        }
    }

    fn to_bytes(&self) -> Bytes {
        let member = |name: &String| {
            let schema = match &self.schemas[name].1[..] {
                [only] if only.starts_with(b"{") => only.clone(),
                several => Object::default().with("anyOf", json::array(several)).into(),
            };
            [json::string(name), schema].join(&b':')
        };
        [&b"{"[..], &self.order.iter().map(member).collect::<Vec<_>>().join(&b','), b"}"].concat().into()
    }
}
