//! Editing JSON with its comments kept.

use std::collections::HashMap;

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp};

use super::fields::{Fields, Visit};

/// Of repeated keys the last is the one that clients read.
pub fn property(object: &CstObject, key: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|property| property.decoded_name().as_deref() == Some(key))
}

pub fn value(object: &CstObject, key: &str) -> Option<CstNode> {
    property(object, key)?.value()
}

/// The members that are objects, in order, less those that a later key repeats.
pub fn objects(parent: &CstObject) -> Vec<(String, CstObject)> {
    let members =
        parent.properties().into_iter().filter_map(|it| Some((it.decoded_name()?, it.object_value()?)));
    let last: HashMap<_, _> = members.enumerate().map(|(index, (name, it))| (name, (index, it))).collect();
    let mut members = Vec::from_iter(last);
    members.sort_by_key(|(_, (index, _))| *index);
    members.into_iter().map(|(name, (_, object))| (name, object)).collect()
}

/// Visits the entries of the table at `path`.
pub fn visit(root: &CstObject, path: &[&str], visit: Visit) {
    let table = path.iter().try_fold(root.clone(), |object, key| value(&object, key)?.as_object());
    for (name, mut entry) in table.iter().flat_map(objects) {
        visit(&name, &mut entry);
    }
}

fn string(node: &CstNode) -> Option<String> {
    node.as_string_lit()?.decoded_value().ok()
}

fn spelled(node: &CstNode) -> String {
    string(node).unwrap_or_else(|| node.to_string())
}

fn set(object: &CstObject, key: &str, value: CstInputValue) {
    if let Some(property) = property(object, key) {
        property.set_value(value);
    } else {
        object.append(key, value);
    }
}

impl Fields for CstObject {
    fn has(&self, key: &str) -> bool {
        value(self, key).is_some_and(|value| value.as_null_keyword().is_none())
    }

    fn text(&self, key: &str) -> Option<String> {
        string(&value(self, key)?)
    }

    fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(value(self, key)?.as_array()?.elements().iter().map(spelled).collect())
    }

    fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let members =
            value(self, key).and_then(|it| it.as_object()).map(|it| it.properties()).unwrap_or_default();
        members.iter().filter_map(|it| Some((it.decoded_name()?, spelled(&it.value()?)))).collect()
    }

    fn set_text(&mut self, key: &str, text: &str) {
        set(self, key, text.into());
    }

    fn set_pairs(&mut self, key: &str, pairs: Vec<(String, String)>) {
        set(
            self,
            key,
            CstInputValue::Object(pairs.into_iter().map(|(name, it)| (name, it.into())).collect()),
        );
    }

    fn remove(&mut self, key: &str) {
        if let Some(property) = property(self, key) {
            property.remove();
        }
    }

    fn prepend(&mut self, key: &str, items: &[String]) {
        let Some(list) = value(self, key).and_then(|list| list.as_array()) else {
            return set(self, key, items.to_vec().into());
        };
        for (index, item) in items.iter().enumerate() {
            list.insert(index, item.into());
        }
    }

    fn drop_front(&mut self, key: &str, count: usize) {
        let Some(list) = value(self, key).and_then(|list| list.as_array()) else { return };
        let padding = || list.child_at_index(1).and_then(|child| child.as_whitespace());
        let was_padded = padding().is_some();
        for item in list.elements().into_iter().take(count) {
            item.remove();
        }
        // The space after the last removed comma would be left behind the bracket.
        if let Some(space) = padding().filter(|_| !was_padded) {
            space.remove();
        }
    }
}
