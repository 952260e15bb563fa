//! The two changes that content can need: a URI's marker, and text for a client too old to parse a block.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::{
    catalog::map_app_uri,
    wire::{Object, Revision, json, meta, text_block},
};

static URI_KEY: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"uri\""));

/// A quick look that spares most results a second scan.
pub fn may_hold_uris(result: &Object) -> bool {
    result.has(meta::META) || URI_KEY.find(result.original()).is_some()
}

/// Shows `map` each resource URI in a result, and puts in what it gives.
pub fn map_uris(result: &mut Object, mut map: impl FnMut(&str) -> Option<String>) {
    map_app_uri(result, &mut map);
    let mut replace = |holder: &mut Object| {
        if let Some(uri) = holder.str("uri").and_then(|uri| map(&uri)) {
            holder.set("uri", json::string(&uri));
        }
    };
    edit_each(result, "contents", &mut replace);
    edit_blocks(result, |block| match block.str("type").as_deref() {
        Some("resource_link") => replace(block),
        Some("resource") => edit_member(block, "resource", &mut replace),
        _ => {}
    });
}

/// Turns what a client of `revision` would refuse into text.
pub fn downgrade(result: &mut Object, revision: Revision) {
    if revision < Revision::Jun2025 {
        edit_blocks(result, |block| {
            let said = |key| block.str(key).unwrap_or_default();
            let text = match said("type").as_ref() {
                "resource_link" => {
                    format!("Resource {}: {} {}", said("name"), said("uri"), said("description"))
                }
                "audio" if revision < Revision::Mar2025 => {
                    format!("Audio ({}) that this client's protocol revision cannot carry.", said("mimeType"))
                }
                _ => return,
            };
            *block = text_block(text.trim_end());
        });
    }
    if !revision.is_stateless()
        && result.get("structuredContent").is_some_and(|value| !value.starts_with(b"{"))
        && let Some(value) = result.remove("structuredContent")
    {
        let (value, mut blocks) =
            (String::from_utf8_lossy(&value), result.array("content").unwrap_or_default());
        if !blocks.iter().any(|block| {
            Object::parse(block).is_ok_and(|block| block.str("text").is_some_and(|text| text == value))
        }) {
            blocks.push(text_block(&value).into());
            result.set("content", json::array(blocks));
        }
    }
}

/// The blocks of a tool's result, and those of a prompt's messages.
fn edit_blocks(result: &mut Object, mut edit: impl FnMut(&mut Object)) {
    edit_each(result, "content", &mut edit);
    edit_each(result, "messages", |message| edit_member(message, "content", &mut edit));
}

fn edit_member(holder: &mut Object, key: &'static str, edit: impl FnOnce(&mut Object)) {
    let Some(before) = holder.bytes(key) else { return };
    if let Some(after) = edited(&before, edit) {
        holder.set(key, after);
    }
}

pub fn edit_each(holder: &mut Object, key: &'static str, mut edit: impl FnMut(&mut Object)) {
    let (mut elements, mut changed) = (holder.array(key).unwrap_or_default(), false);
    for element in &mut elements {
        if let Some(after) = edited(element, &mut edit) {
            (*element, changed) = (after, true);
        }
    }
    if changed {
        holder.set(key, json::array(elements));
    }
}

/// The object's new text, if `edit` changed or replaced it.
fn edited(before: &bytes::Bytes, edit: impl FnOnce(&mut Object)) -> Option<bytes::Bytes> {
    let mut object = Object::parse(before).ok()?;
    edit(&mut object);
    (object.is_edited() || object.original().as_ptr() != before.as_ptr()).then(|| object.into())
}
