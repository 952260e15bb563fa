//! What editing a server's entry needs of a format.

/// An entry that is edited in place, so that its comments and layout stay.
pub trait Fields {
    fn has(&self, key: &str) -> bool;
    fn text(&self, key: &str) -> Option<String>;
    /// A list's items; those that are no strings, in their own spelling.
    fn list(&self, key: &str) -> Option<Vec<String>>;
    /// An object's members, likewise.
    fn pairs(&self, key: &str) -> Vec<(String, String)>;

    fn set_text(&mut self, key: &str, text: &str);
    fn set_pairs(&mut self, key: &str, pairs: Vec<(String, String)>);
    fn remove(&mut self, key: &str);
    /// Puts `items` at the front of a list, which is created if it is absent.
    fn prepend(&mut self, key: &str, items: &[String]);
    /// Takes `count` items from the front of a list.
    fn drop_front(&mut self, key: &str, count: usize);
}

/// Called with a server's name and its entry.
pub type Visit<'a> = &'a mut dyn FnMut(&str, &mut dyn Fields);
