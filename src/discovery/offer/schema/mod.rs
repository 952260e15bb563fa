//! Finds the flaws in a tool's whole schemas, and mends those that a client refuses.
//!
//! One walk does both: it notes each flaw, and writes the equivalent spelling of those that it is told to mend.

mod checks;
mod findings;
mod flatten;
mod keywords;
mod pattern;
mod references;

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;

pub use self::findings::{Found, Side};
use self::{
    checks::contains,
    findings::Findings,
    flatten::{COMBINATORS, flatten},
    keywords::{Kind, is_annotation},
    references::References,
};
use crate::{
    agents::tool_rules::Flaw,
    wire::{Object, json},
};

/// A validator compiles each reference within the one before, and overflows its stack some way past this.
const MAX_OUTPUT_TARGETS: usize = 200;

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
        findings: Findings { side, mended, path: Vec::new(), is_editable: true, found: Vec::new() },
        root: schema,
        references: References::new(schema),
        visited: HashSet::new(),
        targets: HashMap::new(),
        unvisited: Vec::new(),
        names: HashSet::new(),
        named: Vec::new(),
        has_tuple: false,
        has_references: contains(schema, "\"$ref\""),
        refers_to_items: contains(schema, "/items/"),
    };
    let text = walk.root();
    (walk.findings.found, text)
}

struct Walk<'a> {
    findings: Findings<'a>,
    root: &'a Bytes,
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
}

impl Walk<'_> {
    fn root(&mut self) -> Bytes {
        let mut text = self.schema(self.root, false).unwrap_or_else(|| self.root.clone());
        self.findings.is_editable = false;
        while let Some(pointer) = self.unvisited.pop() {
            let target = self.targets[&pointer].clone();
            if !self.visited.contains(&target.as_ptr().addr()) {
                self.findings.path = vec![pointer.trim_start_matches('/').into()];
                self.schema(&target, false);
            }
        }
        (self.findings.is_editable, self.findings.path) = (true, Vec::new());
        if let Some(name) = self.named.iter().find(|name| !self.names.contains(*name)).cloned() {
            self.findings.note(
                Flaw::DanglingReference,
                "",
                || format!("refers to {name}, which it does not hold"),
                false,
            );
        }
        let mut root = Object::parse(&text).unwrap_or_default();
        match self.findings.side {
            Side::Input => {
                if let Some((keyword, _)) = COMBINATORS.iter().find(|(keyword, _)| root.has(keyword)) {
                    let flat = flatten(&text);
                    let problem = || format!("has {keyword} at its root");
                    text = self.findings.mend(Flaw::RootCombinator, "", problem, flat).unwrap_or(text);
                }
                checks::parameter_names(&mut self.findings, &Object::parse(&text).unwrap_or_default());
                text
            }
            Side::Output => {
                self.dialect(&mut root);
                if self.targets.len() > MAX_OUTPUT_TARGETS {
                    self.findings.invalid(
                        "",
                        || format!("refers to more than {MAX_OUTPUT_TARGETS} schemas"),
                        false,
                    );
                }
                root.into()
            }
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
                self.findings.invalid("", || "has an array as its items".into(), false);
                return;
            }
            _ => return,
        };
        if self.findings.note(
            flaw,
            "",
            || format!("declares {}", dialect.unwrap_or_default()),
            !self.has_tuple,
        ) {
            root.remove("$schema");
        }
    }

    /// The schema's new text, if it has one.
    fn schema(&mut self, text: &Bytes, is_property: bool) -> Option<Bytes> {
        self.visited.insert(text.as_ptr().addr());
        if !Kind::Schema.takes(text) {
            let respelled = Kind::Schema.respell(text);
            return self.findings.mend(Flaw::InvalidKeyword, "", || "is not a schema".into(), respelled);
        }
        let original = Object::parse(text).ok()?;
        let mut schema = original.clone();
        checks::old_spellings(&mut self.findings, &mut schema, is_property);
        // Of a keyword that stands twice, clients read the last.
        let members: BTreeMap<_, _> =
            schema.entries().map(|(key, value)| (key.into_owned(), value)).collect();
        for (keyword, value) in members {
            match Kind::of(&keyword) {
                Some((keyword, kind)) => self.keyword(&mut schema, keyword, value, kind),
                None if self.findings.side == Side::Output => {
                    checks::extension(&mut self.findings, &mut schema, &keyword, &value)
                }
                None => {}
            }
        }
        checks::required_flags(&mut self.findings, &original, &mut schema);
        self.identifiers(&mut schema);
        self.reference(&mut schema);
        checks::patterns(&mut self.findings, &mut schema);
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
            if self.findings.invalid(
                keyword,
                || format!("is not {kind}"),
                respelled.is_some() || says_nothing,
            ) {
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
        let (depth, mut changes) = (self.findings.path.len(), Vec::new());
        for (name, child) in children {
            self.findings.path.extend([keyword.into()].into_iter().chain(name));
            changes.extend(self.schema(&child, keyword == "properties").map(|new| (child, new)));
            self.findings.path.truncate(depth);
        }
        if !changes.is_empty() {
            schema.set(keyword, splice(&value, &changes));
        }
    }

    /// Ajv keeps the ids of all tools' schemas in one table, where an id within one can clash with another's root.
    fn identifiers(&mut self, schema: &mut Object) {
        for keyword in ["$id", "$anchor", "$dynamicAnchor"] {
            let Some(name) = schema.str(keyword).map(String::from) else { continue };
            let is_id = keyword == "$id";
            let is_valid = if is_id { !name.trim_end_matches('#').contains('#') } else { is_anchor(&name) };
            if !is_valid
                && self.findings.side == Side::Input
                && self.findings.invalid(keyword, || "is malformed".into(), true)
            {
                schema.remove(keyword);
            }
            let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
                && !name.starts_with("urn:")
                && name
                    .chars()
                    .all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it) || is_id && ":/".contains(it));
            let is_root = self.findings.path.is_empty();
            // A named reference to a reference is not followed, so it could be a loop.
            let can_be_named = is_root && is_id || !schema.has("$ref");
            let is_new = can_be_named && self.names.insert(if is_id { name } else { format!("#{name}") });
            let may_clash = self.findings.side == Side::Output && !(is_plain && is_new && is_id == is_root);
            let problem = || "can clash with that of another schema".into();
            if may_clash && self.findings.invalid(keyword, problem, !self.has_references) {
                schema.remove(keyword);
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
                let meant =
                    self.references.meant_by(pointer, &self.findings.path).map(|meant| json::string(&meant));
                let problem = || "leads to no schema".into();
                if let Some(meant) = self.findings.mend(Flaw::DanglingReference, "$ref", problem, meant) {
                    schema.set("$ref", meant);
                }
            }
        }
    }

    fn items(&mut self, schema: &mut Object) {
        let is_tuple = schema.bytes("items").is_some_and(|items| Kind::Schemas.takes(&items));
        self.has_tuple |= is_tuple;
        if self.findings.side == Side::Output {
            return;
        }
        if is_tuple
            && self.findings.note(Flaw::TupleItems, "items", || "is an array".into(), !self.refers_to_items)
        {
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
        if is_array
            && self.findings.note(Flaw::ArrayWithoutItems, "", || "is an array with no items".into(), true)
        {
            schema.set("items", any);
        }
    }
}

fn is_anchor(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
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
