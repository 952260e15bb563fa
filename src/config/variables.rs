//! Finding the variables in a string, and looking up what they stand for.

use std::path::{MAIN_SEPARATOR_STR, Path};

use super::{Host, file::read_text, secrets, tree::Node};
use crate::agents::Form;

/// The forms that are rarely anything but a variable, whichever client's file they are in.
pub const UNMISTAKABLE: &[Form] = &[Form::Braced, Form::Env, Form::Input, Form::CurlyEnv, Form::Secrets];

/// A variable in a string.
pub struct Reference<'a> {
    form: Form,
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
            Self::Braced | Self::BracedKeepingEmpty | Self::Editor | Self::PluginRoot => ("${", "}"),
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
            _ => !name.is_empty(),
        };
        fits.then_some(Reference { form: self, spelling, name, default })
    }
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

/// What the variables of one file stand for.
pub struct Scope<'a> {
    pub host: &'a Host,
    /// The file's own folder.
    pub folder: &'a Path,
    pub workspace: &'a Path,
    /// VS Code's `inputs`.
    pub inputs: &'a [Node],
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

    /// The value, none if it is unset, or why the file that holds it cannot be read.
    pub fn value(&self, scope: &Scope) -> Result<Option<String>, String> {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let value = match (self.form, self.name) {
            (Form::Editor, "userHome") => return Ok(scope.host.home.as_deref().map(text)),
            (Form::Editor, "pathSeparator" | "/") => return Ok(Some(MAIN_SEPARATOR_STR.to_owned())),
            (Form::Editor, "workspaceFolderBasename") => {
                return Ok(scope.workspace.file_name().map(|name| text(name.as_ref())));
            }
            (Form::Editor, _) => return Ok(Some(text(scope.workspace))),
            (Form::PluginRoot, name) => {
                let manifest_parent =
                    scope.folder.parent().filter(|_| scope.folder.ends_with(".claude-plugin"));
                let root = manifest_parent.unwrap_or(scope.folder);
                return Ok(Some(scope.host.var(name).unwrap_or_else(|| text(root))));
            }
            (Form::File | Form::CurlyFile, name) => {
                let path = scope.folder.join(scope.host.expand_tilde(name));
                let contents =
                    read_text(&path).map_err(|error| format!("cannot read {}: {error}", text(&path)))?;
                Some(contents.trim().to_owned())
            }
            (Form::Input, id) => scope.host.var(&self.variable()).or_else(|| {
                let input =
                    scope.inputs.iter().find(|input| input.get("id").and_then(Node::text) == Some(id))?;
                Some(input.get("default")?.scalar()?.to_owned())
            }),
            (form, name) => {
                let keeps_empty = self.default.is_none() || form == Form::BracedKeepingEmpty;
                let set = scope.host.var(name).filter(|value| keeps_empty || !value.is_empty());
                set.or_else(|| self.default.map(str::to_owned))
            }
        };
        if let Some(value) = &value {
            secrets::note_own(self.name, value);
        }
        Ok(value)
    }
}
