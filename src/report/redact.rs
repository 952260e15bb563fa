//! The one place where secrets and control characters leave text.

use parking_lot::RwLock;

static SECRETS: RwLock<Vec<String>> = RwLock::new(Vec::new());

/// Masks `value` in all text cleaned from now on.
pub fn register_secret(value: &str) {
    SECRETS.write().push(value.to_owned());
}

/// `text` with every known secret as `***` and no control characters.
pub fn clean(text: &str) -> String {
    let masked = SECRETS.read().iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
    masked.replace(char::is_control, " ")
}
