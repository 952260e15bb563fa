//! `x-mcp-header`: tool arguments that a stateless HTTP request repeats in headers.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderName, HeaderValue};

use super::{Object, header, json};

const KEYWORD: &str = "x-mcp-header";
const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;
/// Schemas are searched level by level, so the depth bounds the work.
const MAX_DEPTH: usize = 64;
/// Far more headers than any server accepts in a request, and far fewer than a header map can hold.
const MAX_MIRRORS: usize = 1000;

/// An argument, and the header that repeats it.
#[derive(Clone, Debug, PartialEq)]
pub struct Mirror {
    /// `Mcp-Param-` and the name that the schema gives.
    pub header: HeaderName,
    path: Vec<String>,
}

impl Mirror {
    /// Those that an `inputSchema` declares, or the rule that it breaks.
    pub fn declared_in(schema: &Bytes) -> Result<Vec<Self>, String> {
        let mut mirrors = Vec::new();
        search(schema, Some(&[]), 0, &mut mirrors).map(|()| mirrors)
    }

    /// The header's value for `arguments`. None if the argument is absent or null.
    pub fn value(&self, arguments: &Object) -> Option<HeaderValue> {
        self.argument(arguments).as_deref().and_then(spell).map(|text| header::encode(&text))
    }

    /// Whether a request's header says what its `arguments` say.
    pub fn agrees(&self, arguments: &Object, sent: Option<&HeaderValue>) -> bool {
        let raw = self.argument(arguments);
        match (raw.as_deref().and_then(spell), sent.map(header::decode)) {
            (None, None) => true,
            (Some(expected), Some(Some(sent))) => {
                let is_text = raw.as_ref().is_some_and(|raw| raw.starts_with(b"\""));
                expected == sent
                    || (!is_text && expected.parse::<f64>().is_ok_and(|number| sent.parse() == Ok(number)))
            }
            _ => false,
        }
    }

    fn argument(&self, arguments: &Object) -> Option<Bytes> {
        let (last, parents) = self.path.split_last()?;
        parents
            .iter()
            .try_fold(Cow::Borrowed(arguments), |object, key| object.object(key).map(Cow::Owned))?
            .bytes(last)
    }
}

fn spell(raw: &[u8]) -> Option<Cow<'_, str>> {
    match raw.first()? {
        b'"' => json::text(raw),
        b't' | b'f' => str::from_utf8(raw).ok().map(Cow::Borrowed),
        _ => {
            let number: f64 = serde_json::from_slice(raw).ok()?;
            (number.abs() <= MAX_SAFE_INTEGER).then(|| number.to_string().into())
        }
    }
}

/// `path` is none below anything but `properties`, where no argument can be mirrored.
fn search(
    schema: &Bytes,
    path: Option<&[String]>,
    depth: usize,
    found: &mut Vec<Mirror>,
) -> Result<(), String> {
    if memchr::memmem::find(schema, KEYWORD.as_bytes()).is_none() {
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err(format!("{KEYWORD} stands more than {MAX_DEPTH} levels deep"));
    }
    if let Ok(schemas) = json::elements(schema) {
        return schemas.iter().try_for_each(|schema| search(schema, None, depth + 1, found));
    }
    let Ok(schema) = Object::parse(schema) else { return Ok(()) };
    for (key, value) in schema.entries() {
        match key.as_ref() {
            KEYWORD => found.push(declare(&schema, path, found)?),
            "properties" => {
                for (name, property) in Object::parse(&value).unwrap_or_default().entries() {
                    let path = path.map(|path| [path, &[name.into_owned()]].concat());
                    search(&property, path.as_deref(), depth + 1, found)?;
                }
            }
            "default" | "const" | "enum" | "examples" => {}
            _ => search(&value, None, depth + 1, found)?,
        }
    }
    Ok(())
}

fn declare(property: &Object, path: Option<&[String]>, earlier: &[Mirror]) -> Result<Mirror, String> {
    if earlier.len() == MAX_MIRRORS {
        return Err(format!("more than {MAX_MIRRORS} arguments have {KEYWORD}"));
    }
    let path = path
        .filter(|path| !path.is_empty())
        .ok_or(format!("{KEYWORD} is not reached through properties alone"))?;
    let fault = |what: &str| format!("the {KEYWORD} of {} {what}", path.join("."));
    let name = property.str(KEYWORD).filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("{}{name}", header::PARAM_PREFIX)).ok());
    let header = header.ok_or_else(|| fault("is not a header name"))?;
    let types = property
        .read::<Vec<String>>("type")
        .or_else(|| Some(vec![property.read("type")?]))
        .unwrap_or_default();
    if types.is_empty()
        || !types.iter().all(|kind| matches!(kind.as_str(), "string" | "boolean" | "integer" | "null"))
        || types == ["null"]
    {
        return Err(fault("is not on a string, boolean or integer"));
    }
    if earlier.iter().any(|mirror| mirror.header == header) {
        return Err(fault("is used twice"));
    }
    Ok(Mirror { header, path: path.to_vec() })
}
