//! Finding the references to variables in a string.

use crate::agents::Form;

/// The forms that are rarely anything but a variable, whichever client's file they are in.
pub const UNMISTAKABLE: &[Form] = &[Form::Braced, Form::Scheme, Form::CurlyEnv, Form::Secrets];

/// A variable in a string.
pub struct Reference<'a> {
    pub form: Form,
    /// As written, delimiters included.
    pub spelling: &'a str,
    pub name: &'a str,
    pub default: Option<&'a str>,
}

/// Bounds the search for a closing brace, which keeps a string of `${${${…` linear.
const MAX_REFERENCE_BYTES: usize = 4096;

impl Form {
    /// The reference that `text` starts with.
    fn at_start(self, text: &str) -> Option<Reference<'_>> {
        let (open, close) = match self {
            Self::Braced | Self::BracedKeepingEmpty | Self::Editor | Self::PluginRoot | Self::Scheme => {
                ("${", "}")
            }
            Self::Command => ("${command:", "}"),
            Self::Bare => ("$", ""),
            Self::Env => ("${env:", "}"),
            Self::File => ("${file:", "}"),
            Self::Input => ("${input:", "}"),
            Self::CurlyEnv => ("{env:", "}"),
            Self::CurlyFile => ("{file:", "}"),
            Self::Secrets => ("${{", "}}"),
        };
        let rest = text[..text.floor_char_boundary(MAX_REFERENCE_BYTES)].strip_prefix(open)?;
        let body = match self {
            Self::Bare => rest.split(|it| !is_word(it)).next()?,
            _ => &rest[..memchr::memchr(b'}', rest.as_bytes())?],
        };
        let spelling = text.get(..open.len() + body.len() + close.len()).filter(|it| it.ends_with(close))?;
        let (name, default) = match self {
            Self::Braced | Self::BracedKeepingEmpty | Self::Env => {
                body.split_once(":-").map_or((body, None), |(name, default)| (name, Some(default)))
            }
            Self::Secrets => (body.trim().strip_prefix("secrets.")?, None),
            _ => (body, None),
        };
        let fits = match self {
            Self::Braced | Self::BracedKeepingEmpty | Self::Bare => {
                name.starts_with(|it: char| is_word(it) && !it.is_ascii_digit())
                    && name.chars().all(|it| is_word(it) || it == '.')
            }
            Self::Editor => matches!(
                name,
                "workspaceFolder"
                    | "workspaceRoot"
                    | "workspaceFolderBasename"
                    | "userHome"
                    | "pathSeparator"
                    | "/"
            ),
            Self::PluginRoot => matches!(name, "CLAUDE_PLUGIN_ROOT" | "extensionPath"),
            Self::Scheme => name.split_once(':').is_some_and(|(scheme, rest)| {
                !scheme.is_empty() && scheme.chars().all(is_word) && !is_shell_operator(rest)
            }),
            Self::File | Self::Command => !is_shell_operator(name),
            _ => !name.is_empty(),
        };
        fits.then_some(Reference { form: self, spelling, name, default })
    }
}

/// Whether a shell would read `${X:rest}` as a default, a check or a substring of its own variable.
fn is_shell_operator(rest: &str) -> bool {
    rest.starts_with(['-', '=', '?', '+']) || rest.chars().all(|it| it.is_ascii_digit() || " :-".contains(it))
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The first reference of one of `forms` in `text`, with the text before and after it.
pub fn split<'a>(text: &'a str, forms: &[Form]) -> Option<(&'a str, Reference<'a>, &'a str)> {
    text.match_indices(['$', '{']).find_map(|(at, _)| {
        let reference = forms.iter().find_map(|form| form.at_start(&text[at..]))?;
        let end = at + reference.spelling.len();
        Some((&text[..at], reference, &text[end..]))
    })
}

/// Every reference of one of `forms` in `text`.
pub fn all<'a>(mut text: &'a str, forms: &'a [Form]) -> impl Iterator<Item = Reference<'a>> {
    std::iter::from_fn(move || {
        let (_, reference, after) = split(text, forms)?;
        text = after;
        Some(reference)
    })
}

impl Reference<'_> {
    /// The environment variable that gives this its value.
    pub fn variable(&self) -> String {
        match self.form {
            // The editor keeps the user's answer in its own secret store.
            Form::Input => {
                format!("ROLLCALL_INPUT_{}", self.name.to_uppercase().replace(|it| !is_word(it), "_"))
            }
            _ => self.name.to_owned(),
        }
    }

    /// Says that this has no value.
    pub fn describe_unset(&self) -> String {
        match self.form {
            Form::Input => {
                format!("only the editor knows {}, and {} is not set", self.spelling, self.variable())
            }
            _ => format!("the variable {} is not set", self.name),
        }
    }
}
