//! The shape of a team's settings. A mistake in them is never a mere warning, since a key that is passed
//! over could let the wrong people in, or leave calls unrecorded.

use super::{
    entry::is_server,
    spelling::{alternatives, nearest},
    tree::{Flaw, Node},
};
use crate::report::redact::printable;

/// The keys of the `"rollcall"` object that make it a team's.
pub const KEYS: &[&str] = &["auth", "users", "access", "audit", "tls", "store"];

/// What a value looks like. No complaint shows a value, which may be a token.
#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Texts,
    TextOrTexts,
}

/// A key of an object, its value's shape, and whether it must be there.
pub type Field = (&'static str, Shape, bool);

pub const AUTH: &[Field] = &[
    ("issuer", Shape::Text, true),
    ("audience", Shape::TextOrTexts, true),
    ("resource", Shape::Text, false),
    ("userClaim", Shape::Text, false),
    ("groupsClaim", Shape::Text, false),
    ("scopes", Shape::Texts, false),
    ("jwksUrl", Shape::Text, false),
    ("ca", Shape::Text, false),
];
pub const USER: &[Field] = &[("token", Shape::Text, true), ("groups", Shape::Texts, false)];
pub const TLS: &[Field] = &[("certificate", Shape::Text, true), ("key", Shape::Text, true)];

/// The longest name that a user may have, in bytes.
pub const LONGEST_NAME: usize = 256;

/// Checks the team's keys in the `"rollcall"` object, but for `access`, which has a reader of its own.
/// `known` are all the keys that the object may have.
pub fn check(settings: &Node, known: &[&str]) -> Result<(), Flaw> {
    let is_teams = has_team_keys(settings);
    if is_teams {
        no_repeats(settings, "rollcall")?;
    }
    for (key, value) in settings.members() {
        let path = format!("rollcall.{key}");
        match key {
            "auth" => check_object(value, &path, AUTH)?,
            "tls" => check_object(value, &path, TLS)?,
            "users" => check_users(value)?,
            "audit" | "store" => check_shape(value, &path, Shape::Text)?,
            _ if known.contains(&key) => {}
            _ if is_teams || is_meant_for_a_team(key) => {
                return Err(unknown(value, &path, key, known.iter().copied()));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Finds a team's settings where they would not be read: beside the `"rollcall"` object, or under another name.
pub fn check_place(root: &Node, settings: Option<&Node>) -> Result<(), Flaw> {
    // An entry has `auth` and `tls` too.
    let only_teams = |node: &Node| ["users", "access", "audit"].iter().any(|key| node.get(key).is_some());
    let is_teams = |node: &Node| only_teams(node) || (has_team_keys(node) && !is_server(node));
    if let Some((_, hidden)) =
        root.hidden_members().into_iter().find(|(key, node)| *key == "rollcall" && is_teams(node))
    {
        return Err(hidden.flaw("a later \"rollcall\" would replace this one; join the two"));
    }
    for (key, node) in root.members() {
        let complaint = match key {
            "rollcall" if settings.is_none() && is_teams(node) => {
                "\"rollcall\" has a \"url\" or a \"command\", which makes it a server; neither is a setting"
                    .into()
            }
            "rollcall" => continue,
            _ if nearest(key, ["rollcall"]).is_some() && is_teams(node) => {
                format!("the settings under \"{key}\" would not be read; did you mean \"rollcall\"?")
            }
            _ if KEYS.contains(&key) && !is_server(node) && settings.is_some_and(has_team_keys) => {
                format!("\"{key}\" would not be read here; move it into \"rollcall\"")
            }
            _ => continue,
        };
        return Err(node.flaw(complaint));
    }
    Ok(())
}

/// Whether `name` can stand for one user in rules, in logs and on a screen.
pub fn is_fit_name(name: &str) -> bool {
    (1..=LONGEST_NAME).contains(&name.len())
        && name.trim() == name
        && !name.contains('\n')
        && printable(name) == name
}

fn has_team_keys(settings: &Node) -> bool {
    settings.members().iter().any(|(key, _)| KEYS.contains(key))
}

fn is_meant_for_a_team(key: &str) -> bool {
    const OTHER_WORDS: &[&str] = &["authentication", "authorization", "oidc", "auditLog", "rules", "ssl"];
    nearest(key, KEYS.iter().chain(OTHER_WORDS).copied()).is_some()
}

fn check_users(users: &Node) -> Result<(), Flaw> {
    if !users.is_map() {
        return Err(users.must_be("rollcall.users", "an object with an entry for each user"));
    }
    no_repeats(users, "rollcall.users")?;
    for (name, user) in users.members() {
        if name == "owner" {
            return Err(user.flaw("\"owner\" is whoever holds ROLLCALL_TOKEN; give this user another name"));
        }
        if name == "*" || !is_fit_name(name) {
            return Err(user.flaw(format!(
                "a user's name has 1 to {LONGEST_NAME} bytes, with no space at its ends, and is not \"*\""
            )));
        }
        check_object(user, &format!("rollcall.users.{name}"), USER)?;
    }
    Ok(())
}

fn check_object(node: &Node, path: &str, fields: &[Field]) -> Result<(), Flaw> {
    if !node.is_map() {
        return Err(node.must_be(path, "an object"));
    }
    no_repeats(node, path)?;
    for (key, value) in node.members() {
        let path = format!("{path}.{key}");
        let field = fields.iter().find(|(name, ..)| *name == key);
        let (_, shape, _) = field.ok_or_else(|| unknown(value, &path, key, fields.iter().map(|it| it.0)))?;
        check_shape(value, &path, *shape)?;
    }
    match fields.iter().find(|(name, _, is_needed)| *is_needed && node.get(name).is_none()) {
        Some((name, ..)) => Err(node.flaw(format!("\"{path}\" needs \"{name}\""))),
        None => Ok(()),
    }
}

fn check_shape(node: &Node, path: &str, shape: Shape) -> Result<(), Flaw> {
    let (fits, expected) = match shape {
        Shape::Text => (node.text().is_some(), "a string"),
        Shape::Texts => (node.texts().is_some(), "a list of strings"),
        Shape::TextOrTexts => (
            node.text().is_some() || node.texts().is_some_and(|texts| !texts.is_empty()),
            "a string, or a list of one or more strings",
        ),
    };
    if fits { Ok(()) } else { Err(node.must_be(path, expected)) }
}

fn no_repeats(node: &Node, path: &str) -> Result<(), Flaw> {
    match node.hidden_members().first() {
        Some((key, value)) => Err(value.flaw(format!("\"{path}.{key}\" is given twice"))),
        None => Ok(()),
    }
}

fn unknown<'a>(node: &Node, path: &str, key: &str, known: impl Iterator<Item = &'a str> + Clone) -> Flaw {
    node.flaw(format!("\"{path}\" is no setting; {}", alternatives(key, known)))
}
