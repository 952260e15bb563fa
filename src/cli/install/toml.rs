//! Editing TOML with its comments kept.

use toml_edit::{Array, DocumentMut, InlineTable, Item, TableLike, Value};

use super::fields::{Fields, Visit};

/// Visits the entries of the table at `path`.
pub fn visit(document: &mut DocumentMut, path: &[&str], visit: Visit) {
    let root: &mut dyn TableLike = document.as_table_mut();
    let table = path.iter().try_fold(root, |table, key| table.get_mut(key)?.as_table_like_mut());
    for (name, entry) in table.into_iter().flat_map(TableLike::iter_mut) {
        if let Some(entry) = entry.as_table_like_mut() {
            visit(name.get(), &mut Entry(entry));
        }
    }
}

struct Entry<'a>(&'a mut dyn TableLike);

fn spelled(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string().trim().to_owned(), str::to_owned)
}

/// The white space and comments before a list's first item.
fn lead(list: &Array) -> String {
    list.get(0).and_then(|first| first.decor().prefix()?.as_str()).unwrap_or_default().to_owned()
}

fn set_lead(list: &mut Array, lead: &str) {
    if let Some(first) = list.get_mut(0) {
        first.decor_mut().set_prefix(lead);
    }
}

impl Fields for Entry<'_> {
    fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn text(&self, key: &str) -> Option<String> {
        self.0.get(key)?.as_str().map(str::to_owned)
    }

    fn list(&self, key: &str) -> Option<Vec<String>> {
        Some(self.0.get(key)?.as_array()?.iter().map(spelled).collect())
    }

    fn pairs(&self, key: &str) -> Vec<(String, String)> {
        let members = self.0.get(key).and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter);
        members.filter_map(|(name, item)| Some((name.to_owned(), spelled(item.as_value()?)))).collect()
    }

    fn set_text(&mut self, key: &str, text: &str) {
        if let Some(value) = self.0.get_mut(key).and_then(Item::as_value_mut) {
            let decor = value.decor().clone();
            *value = text.into();
            *value.decor_mut() = decor;
        } else {
            self.0.insert(key, toml_edit::value(text));
        }
    }

    fn set_pairs(&mut self, key: &str, pairs: Vec<(String, String)>) {
        self.0.insert(key, toml_edit::value(InlineTable::from_iter(pairs)));
    }

    fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    fn prepend(&mut self, key: &str, items: &[String]) {
        let Some(list) = self.0.get_mut(key).and_then(Item::as_array_mut) else {
            self.0.insert(key, toml_edit::value(Array::from_iter(items)));
            return;
        };
        let lead = lead(list);
        let (first, others) = match lead.rsplit_once('\n') {
            Some((_, indent)) => (format!("\n{indent}"), format!("\n{indent}")),
            None => {
                set_lead(list, " ");
                (lead, " ".to_owned())
            }
        };
        for (index, item) in items.iter().enumerate() {
            list.insert_formatted(
                index,
                Value::from(item).decorated(if index == 0 { &first } else { &others }, ""),
            );
        }
    }

    fn drop_front(&mut self, key: &str, count: usize) {
        let Some(list) = self.0.get_mut(key).and_then(Item::as_array_mut) else { return };
        let old_lead = lead(list);
        for _ in 0..count {
            list.remove(0);
        }
        if !lead(list).contains('\n') {
            set_lead(list, &old_lead);
        }
    }
}
