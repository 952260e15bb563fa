//! Reading an entry's fields under any of their names, and noting those of the wrong type.

use super::tree::{Flaw, Node, Value};

/// Objects in which some clients nest an entry's keys.
const LAYERS: &[&str] = &["command", "transport", "requestOptions"];

/// What reading an entry turned up. Reading goes on past a fault, so that the rest can still be shown.
#[derive(Default)]
pub struct Remarks {
    pub fault: Option<Flaw>,
    pub warnings: Vec<String>,
}

impl Remarks {
    /// The value, or none with the fault noted.
    pub fn check<T>(&mut self, result: Result<T, Flaw>) -> Option<T> {
        result.map_err(|flaw| self.fail(flaw)).ok()
    }

    /// Keeps the first fault.
    pub fn fail(&mut self, flaw: Flaw) {
        self.fault.get_or_insert(flaw);
    }
}

/// Each of `keys` that the entry has, with its value.
pub fn fields<'a>(entry: &'a Node, keys: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a Node)> {
    let layers = std::iter::once(entry).chain(LAYERS.iter().filter_map(|layer| entry.get(layer)));
    let found =
        layers.flat_map(move |layer| keys.iter().filter_map(move |&key| Some((key, layer.get(key)?))));
    found.filter(|(key, value)| !(LAYERS.contains(key) && value.is_map()))
}

/// Reads the fields of `node`.
pub struct FieldReader<'a> {
    pub node: &'a Node,
    pub remarks: &'a mut Remarks,
}

impl FieldReader<'_> {
    pub fn first<T>(
        &mut self,
        keys: &[&str],
        expected: &str,
        read: impl Fn(&Node) -> Option<T>,
    ) -> Option<T> {
        let (key, value) = fields(self.node, keys).next()?;
        self.remarks.check(read(value).ok_or_else(|| value.flaw(format!("\"{key}\" must be {expected}"))))
    }

    /// A blank string counts as none: forms save the fields that were left empty.
    pub fn text(&mut self, keys: &[&str]) -> Option<String> {
        self.first(keys, "a string", |value| value.text().map(str::to_owned))
            .filter(|it| !it.trim().is_empty())
    }

    pub fn list(&mut self, keys: &[&str], read: impl Fn(&Node) -> Option<&str>) -> Vec<String> {
        let Some((key, value)) = fields(self.node, keys).next() else { return Vec::new() };
        let items = self.remarks.check(value.list().ok_or_else(|| value.must_be(key, "a list of strings")));
        let text = |item: &Node| {
            let flaw = || item.flaw(format!("\"{key}\" must hold strings, not {}", item.kind()));
            self.remarks.check(read(item).map(str::to_owned).ok_or_else(flaw))
        };
        items.unwrap_or_default().iter().filter_map(text).collect()
    }

    pub fn map(&mut self, keys: &[&str]) -> Vec<(String, Option<String>)> {
        let mut pairs = Vec::new();
        for (key, map) in fields(self.node, keys) {
            // `"environment": "production"` is a remark, and PHP writes an empty object as `[]`.
            let is_harmless = key == "environment" || map.list().is_some_and(<[Node]>::is_empty);
            if !map.is_map() && !is_harmless {
                self.remarks.fail(map.must_be(key, "an object of names and strings"));
            }
            for (name, value) in map.members() {
                if matches!(value.value, Value::List(_) | Value::Map(_)) {
                    self.remarks.fail(value.must_be(&format!("{key}.{name}"), "a string"));
                }
                pairs.push((name.to_owned(), value.scalar().map(str::to_owned)));
            }
        }
        pairs
    }

    pub fn filled_map(&mut self, keys: &[&str]) -> Vec<(String, String)> {
        self.map(keys).into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}
