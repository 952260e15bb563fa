//! Finds the flaws in a tool's whole schemas, and mends those that a client refuses.
//!
//! One walk does both: it notes each flaw, and writes the equivalent spelling of those that it is told to mend.

mod flatten;
mod keywords;
mod pattern;
mod references;

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;

use self::{
    flatten::{COMBINATORS, flatten},
    keywords::{Kind, is_annotation},
    references::References,
};
use crate::{
    agents::tool_rules::Flaw,
    report::redact::excerpt,
    wire::{Object, json},
};

/// A validator compiles each reference within the one before, and overflows its stack some way past this.
const MAX_OUTPUT_TARGETS: usize = 200;

/// A flaw, and the first place where it stands.
#[derive(Clone, Debug)]
pub struct Found {
    pub flaw: Flaw,
    /// The place and what is wrong there, with secrets masked.
    pub problem: String,
    pub is_mendable: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Input,
    Output,
}

impl Side {
    pub fn key(self) -> &'static str {
        if self == Self::Input { "inputSchema" } else { "outputSchema" }
    }

    pub fn of(flaw: Flaw) -> Self {
        if matches!(flaw, Flaw::InvalidOutput | Flaw::OutputDialect) { Self::Output } else { Self::Input }
    }
}

/// The flaws of `schema`.
pub(super) fn flaws(schema: &Bytes, side: Side) -> Vec<Found> {
    let (mut found, _) = walk(schema, side, &[]);
    // One repair can bring out another flaw, and any flaw that is left in an output schema can cost the whole list.
    if found.iter().any(|it| it.flaw == Flaw::InvalidOutput) && found.iter().all(|it| it.is_mendable) {
        let (left, _) = walk(&mend(schema, side, &[Flaw::InvalidOutput]), side, &[]);
        let left = left.into_iter().find(|it| it.flaw == Flaw::InvalidOutput);
        found.extend(left.map(|it| Found { is_mendable: false, ..it }));
    }
    found
}

/// `schema` with these flaws respelled.
pub(super) fn mend(schema: &Bytes, side: Side, flaws: &[Flaw]) -> Bytes {
    walk(schema, side, flaws).1
}

fn walk(schema: &Bytes, side: Side, mended: &[Flaw]) -> (Vec<Found>, Bytes) {
    let mut walk = Walk {
        side,
        mended,
        root: schema,
        path: Vec::new(),
        found: Vec::new(),
        references: References::new(schema),
        visited: HashSet::new(),
        targets: HashMap::new(),
        unvisited: Vec::new(),
        names: HashSet::new(),
        named: Vec::new(),
        has_tuple: false,
        has_references: contains(schema, "\"$ref\""),
        refers_to_items: contains(schema, "/items/"),
        is_editable: true,
    };
    let text = walk.root();
    (walk.found, text)
}

struct Walk<'a> {
    side: Side,
    mended: &'a [Flaw],
    root: &'a Bytes,
    /// From the root to the schema at hand.
    path: Vec<String>,
    found: Vec<Found>,
    references: References,
    /// The addresses of the schemas seen.
    visited: HashSet<usize>,
    /// What each pointer seen leads to.
    targets: HashMap<String, Bytes>,
    /// Pointers whose targets may stand under a keyword that the walk does not know.
    unvisited: Vec<String>,
    /// The ids and anchors seen, and the references that want one.
    names: HashSet<String>,
    named: Vec<String>,
    has_tuple: bool,
    has_references: bool,
    /// Whether a reference may lead into a tuple, which then cannot be moved.
    refers_to_items: bool,
    /// False under unknown keywords, which the walk does not write back.
    is_editable: bool,
}

impl Walk<'_> {
    fn root(&mut self) -> Bytes {
        let mut text = self.schema(self.root, false).unwrap_or_else(|| self.root.clone());
        self.is_editable = false;
        while let Some(pointer) = self.unvisited.pop() {
            let target = self.targets[&pointer].clone();
            if !self.visited.contains(&target.as_ptr().addr()) {
                self.path = vec![pointer.trim_start_matches('/').into()];
                self.schema(&target, false);
            }
        }
        (self.is_editable, self.path) = (true, Vec::new());
        if let Some(name) = self.named.iter().find(|name| !self.names.contains(*name)).cloned() {
            self.note(
                Flaw::DanglingReference,
                "",
                || format!("refers to {name}, which it does not hold"),
                false,
            );
        }
        let mut root = Object::parse(&text).unwrap_or_default();
        match self.side {
            Side::Input => {
                if let Some((keyword, _)) = COMBINATORS.iter().find(|(keyword, _)| root.has(keyword)) {
                    let flat = flatten(&text);
                    let problem = || format!("has {keyword} at its root");
                    text = self.mend(Flaw::RootCombinator, "", problem, flat).unwrap_or(text);
                }
                self.parameter_names(&Object::parse(&text).unwrap_or_default());
                text
            }
            Side::Output => {
                self.dialect(&mut root);
                if self.targets.len() > MAX_OUTPUT_TARGETS {
                    self.invalid("", || format!("refers to more than {MAX_OUTPUT_TARGETS} schemas"), false);
                }
                root.into()
            }
        }
    }

    fn parameter_names(&mut self, root: &Object) {
        let is_plain = |name: &str| {
            (1..=64).contains(&name.len())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
        };
        let properties = root.object("properties").unwrap_or_default();
        if let Some((name, _)) = properties.entries().find(|(name, _)| !is_plain(name)) {
            self.note(Flaw::ParameterName, "", || format!("has a parameter named \"{name}\""), false);
        }
    }

    /// Validators differ on what `items` means beside `prefixItems`, so a tuple has no spelling that all read alike.
    fn dialect(&mut self, root: &mut Object) {
        let dialect = root.str("$schema").map(String::from);
        let is = |name: &str| {
            let url = dialect.as_deref().and_then(|url| url.split_once("://json-schema.org/"));
            url.is_some_and(|(_, path)| path.trim_end_matches('#').strip_suffix("/schema") == Some(name))
        };
        let flaw = match &dialect {
            _ if ["draft-06", "draft-07", "draft/2019-09"].into_iter().any(is) => Flaw::OutputDialect,
            Some(_) if !is("draft/2020-12") => Flaw::InvalidOutput,
            _ if self.has_tuple => {
                self.invalid("", || "has an array as its items".into(), false);
                return;
            }
            _ => return,
        };
        if self.note(flaw, "", || format!("declares {}", dialect.unwrap_or_default()), !self.has_tuple) {
            root.remove("$schema");
        }
    }

    /// The schema's new text, if it has one.
    fn schema(&mut self, text: &Bytes, is_property: bool) -> Option<Bytes> {
        self.visited.insert(text.as_ptr().addr());
        if !Kind::Schema.takes(text) {
            let respelled = Kind::Schema.respell(text);
            return self.mend(Flaw::InvalidKeyword, "", || "is not a schema".into(), respelled);
        }
        let original = Object::parse(text).ok()?;
        let mut schema = original.clone();
        self.old_spellings(&mut schema, is_property);
        // Of a keyword that stands twice, clients read the last.
        let members: BTreeMap<_, _> =
            schema.entries().map(|(key, value)| (key.into_owned(), value)).collect();
        for (keyword, value) in members {
            match Kind::of(&keyword) {
                Some((keyword, kind)) => self.keyword(&mut schema, keyword, value, kind),
                None if self.side == Side::Output => self.extension(&mut schema, &keyword, &value),
                None => {}
            }
        }
        self.required_flags(&original, &mut schema);
        self.identifiers(&mut schema);
        self.reference(&mut schema);
        self.patterns(&mut schema);
        self.items(&mut schema);
        schema.is_edited().then(|| schema.into())
    }

    /// Checks the keyword's value, and the schemas within it.
    fn keyword(&mut self, schema: &mut Object, keyword: &'static str, value: Bytes, kind: Kind) {
        let is_tuple = keyword == "items" && Kind::Schemas.takes(&value);
        let kind = if is_tuple { Kind::Schemas } else { kind };
        let had_a_flag = matches!(keyword, "required" | "exclusiveMinimum" | "exclusiveMaximum");
        if had_a_flag && Kind::Flag.takes(&value) {
            return;
        }
        if !kind.takes(&value) {
            let respelled = kind.respell(&value);
            let says_nothing = &value[..] == b"null" || is_annotation(keyword);
            if self.invalid(keyword, || format!("is not {kind}"), respelled.is_some() || says_nothing) {
                schema.set_or_remove(keyword, respelled);
            }
            return;
        }
        let children: Vec<(Option<String>, Bytes)> = match kind {
            Kind::Schema => vec![(None, value.clone())],
            Kind::Schemas => (0..)
                .map(|at: usize| Some(at.to_string()))
                .zip(json::elements(&value).unwrap_or_default())
                .collect(),
            Kind::SchemasByName => (Object::parse(&value).unwrap_or_default().entries())
                .filter(|(_, child)| keyword != "dependencies" || !Kind::Names.takes(child))
                .map(|(name, child)| (Some(name.into()), child))
                .collect(),
            _ => return,
        };
        let (depth, mut changes) = (self.path.len(), Vec::new());
        for (name, child) in children {
            self.path.extend([keyword.into()].into_iter().chain(name));
            changes.extend(self.schema(&child, keyword == "properties").map(|new| (child, new)));
            self.path.truncate(depth);
        }
        if !changes.is_empty() {
            schema.set(keyword, splice(&value, &changes));
        }
    }

    /// Drafts 3 and 4 had flags where later ones have a list and a number.
    fn old_spellings(&mut self, schema: &mut Object, is_property: bool) {
        if let Some(flag) = schema.read::<bool>("required")
            && self.note(Flaw::RequiredFlag, "required", || format!("is {flag}"), is_property || !flag)
        {
            schema.remove("required");
        }
        for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
            if let Some(flag) = schema.read::<bool>(exclusive)
                && self.invalid(exclusive, || format!("is {flag}"), true)
            {
                let bound = schema.bytes(bound).filter(|it| flag && Kind::Number.takes(it));
                schema.set_or_remove(exclusive, bound);
            }
        }
    }

    /// Lists in `required` the properties whose own flag was taken away.
    fn required_flags(&mut self, original: &Object, schema: &mut Object) {
        if !schema.is_edited() || !self.mended.contains(&self.on_this_side(Flaw::RequiredFlag)) {
            return;
        }
        let properties = original.object("properties").unwrap_or_default();
        let is_flagged = |text: &Bytes| Object::parse(text).is_ok_and(|it| it.read("required") == Some(true));
        let flagged = properties.entries().filter(|(_, text)| is_flagged(text)).map(|(name, _)| name.into());
        let mut required: Vec<String> = schema.read("required").unwrap_or_default();
        let mut listed: HashSet<_> = required.iter().cloned().collect();
        let before = required.len();
        required.extend(flagged.filter(|name: &String| listed.insert(name.clone())));
        if required.len() > before {
            schema.set("required", json::encode(&required));
        }
    }

    /// Keywords outside JSON Schema that make Ajv, the TypeScript SDK's validator, throw.
    fn extension(&mut self, schema: &mut Object, keyword: &str, value: &Bytes) {
        let has = |name: &str| contains(value, name);
        let is_refused = match keyword {
            "id" | "$async" => true,
            "nullable" => {
                let allows_null = schema.get("type").map(|types| contains(types, "null"));
                !Kind::Flag.takes(value) || allows_null.is_none_or(|allows| allows && &value[..] == b"false")
            }
            "const" | "default" => false,
            _ => keyword.starts_with("format") || has("$id\"") || has("$anchor\"") || has("$dynamicAnchor\""),
        };
        if is_refused && self.invalid(keyword, || "cannot be compiled".into(), keyword == "id") {
            schema.remove("id");
        }
    }

    /// Ajv keeps the ids of all tools' schemas in one table, where an id within one can clash with another's root.
    fn identifiers(&mut self, schema: &mut Object) {
        for keyword in ["$id", "$anchor", "$dynamicAnchor"] {
            let Some(name) = schema.str(keyword).map(String::from) else { continue };
            let is_id = keyword == "$id";
            let is_valid = if is_id { !name.trim_end_matches('#').contains('#') } else { is_anchor(&name) };
            if !is_valid && self.side == Side::Input && self.invalid(keyword, || "is malformed".into(), true)
            {
                schema.remove(keyword);
            }
            let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
                && !name.starts_with("urn:")
                && name
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it) || is_id && ":/".contains(it));
            let is_new =
                !schema.has("$ref") && self.names.insert(if is_id { name } else { format!("#{name}") });
            let is_safe = is_plain && is_new && is_id == self.path.is_empty();
            if self.side == Side::Output && !is_safe {
                if self.invalid(
                    keyword,
                    || "can clash with that of another schema".into(),
                    !self.has_references,
                ) {
                    schema.remove(keyword);
                }
            }
        }
    }

    fn reference(&mut self, schema: &mut Object) {
        let Some(reference) = schema.str("$ref").map(String::from) else { return };
        let Some(pointer) = self.references.pointer(&reference) else { return self.named.push(reference) };
        match self.references.target(pointer) {
            Some(target) => {
                if self.targets.insert(pointer.into(), target).is_none() {
                    self.unvisited.push(pointer.into());
                }
            }
            None => {
                let meant = self.references.meant_by(pointer, &self.path).map(|meant| json::string(&meant));
                let problem = || "leads to no schema".into();
                if let Some(meant) = self.mend(Flaw::DanglingReference, "$ref", problem, meant) {
                    schema.set("$ref", meant);
                }
            }
        }
    }

    fn patterns(&mut self, schema: &mut Object) {
        let problem = || "is not a JavaScript regular expression".into();
        if let Some(invalid) = schema.str("pattern").filter(|it| !pattern::is_valid(it)) {
            let respelled = pattern::respell(&invalid).map(|it| json::string(&it));
            if let Some(respelled) = self.mend(Flaw::InvalidPattern, "pattern", problem, respelled) {
                schema.set("pattern", respelled);
            }
        }
        if schema
            .object("patternProperties")
            .is_some_and(|it| it.entries().any(|(key, _)| !pattern::is_valid(&key)))
        {
            self.note(Flaw::InvalidPattern, "patternProperties", problem, false);
        }
    }

    fn items(&mut self, schema: &mut Object) {
        let is_tuple = schema.bytes("items").is_some_and(|items| Kind::Schemas.takes(&items));
        self.has_tuple |= is_tuple;
        if self.side == Side::Output {
            return;
        }
        if is_tuple && self.note(Flaw::TupleItems, "items", || "is an array".into(), !self.refers_to_items) {
            let (first, rest) = (schema.bytes("items"), schema.remove("additionalItems"));
            schema.set_or_remove("prefixItems", first);
            schema.set("items", rest.unwrap_or("{}".into()));
        }
        let is_array = schema.get("type").is_some_and(|types| contains(types, "\"array\""));
        let any = match schema.get("items") {
            None => "{}",
            Some(b"false") => r#"{"not":{}}"#,
            Some(_) => return,
        };
        if is_array && self.note(Flaw::ArrayWithoutItems, "", || "is an array with no items".into(), true) {
            schema.set("items", any);
        }
    }

    /// Notes a flaw at `keyword` of the schema at hand, and says whether to mend it.
    fn note(
        &mut self,
        flaw: Flaw,
        keyword: &str,
        problem: impl FnOnce() -> String,
        is_mendable: bool,
    ) -> bool {
        let (flaw, is_mendable) = (self.on_this_side(flaw), is_mendable && self.is_editable);
        if !self.found.iter().any(|found| (found.flaw, found.is_mendable) == (flaw, is_mendable)) {
            let steps = [self.side.key()].into_iter().chain(self.path.iter().map(String::as_str));
            let place = steps.chain([keyword]).collect::<Vec<_>>().join(".");
            let problem =
                format!("{} {}", excerpt(place.trim_end_matches('.'), 100), excerpt(&problem(), 100));
            self.found.push(Found { flaw, problem, is_mendable });
        }
        is_mendable && self.mended.contains(&flaw)
    }

    fn invalid(&mut self, keyword: &str, problem: impl FnOnce() -> String, is_mendable: bool) -> bool {
        self.note(Flaw::InvalidKeyword, keyword, problem, is_mendable)
    }

    /// Notes a flaw, and gives back its other spelling if that is to be used.
    fn mend(
        &mut self,
        flaw: Flaw,
        keyword: &str,
        problem: impl FnOnce() -> String,
        other: Option<Bytes>,
    ) -> Option<Bytes> {
        self.note(flaw, keyword, problem, other.is_some()).then_some(other)?
    }

    /// Clients compile an output schema, so all its flaws come to the same.
    fn on_this_side(&self, flaw: Flaw) -> Flaw {
        if self.side == Side::of(flaw) { flaw } else { Flaw::InvalidOutput }
    }
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
}

fn contains(text: &[u8], part: &str) -> bool {
    memchr::memmem::find(text, part.as_bytes()).is_some()
}

/// `whole` with some of its slices, which are in order, replaced.
fn splice(whole: &Bytes, changes: &[(Bytes, Bytes)]) -> Bytes {
    let (mut text, mut done) = (Vec::new(), 0);
    for (old, new) in changes {
        let start = old.as_ptr().addr() - whole.as_ptr().addr();
        text.extend_from_slice(&whole[done..start]);
        text.extend_from_slice(new);
        done = start + old.len();
    }
    text.extend_from_slice(&whole[done..]);
    text.into()
}
