//! What is wrong with the gateway itself, as opposed to one of its servers.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::report::redact::clean;

/// The present trouble of each part that has one. `rollcall status` shows them.
#[derive(Default)]
pub struct Troubles(Mutex<BTreeMap<&'static str, String>>);

impl Troubles {
    /// Says what is wrong with `part`, such as "the issuer", or that nothing is. Each change is logged.
    pub fn set(&self, part: &'static str, trouble: Option<String>) {
        let mut troubles = self.0.lock();
        match trouble.as_deref().map(clean) {
            Some(trouble) if troubles.get(part) == Some(&trouble) => {}
            Some(trouble) => {
                tracing::warn!("{trouble}");
                troubles.insert(part, trouble);
            }
            None if troubles.remove(part).is_some() => tracing::info!("the trouble with {part} is over"),
            None => {}
        }
    }

    pub fn all(&self) -> Vec<String> {
        self.0.lock().values().cloned().collect()
    }
}
