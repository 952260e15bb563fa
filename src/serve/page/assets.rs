//! The page's files, which are part of the binary.

use crate::control::reply::{Reply, whole};

macro_rules! embedded {
    ($($content_type:literal: $($name:literal)+;)+) => {
        [$($(($name, $content_type, include_str!(concat!("assets/", $name))),)+)+]
    };
}

pub fn index() -> Reply {
    whole("text/html; charset=utf-8", include_str!("assets/index.html"))
}

pub fn find(name: &str) -> Option<Reply> {
    let assets = embedded! {
        "text/javascript; charset=utf-8":
            "api.js" "app.js" "controls.js" "dom.js" "history.js" "lists.js" "servers.js" "sessions.js" "waterfall.js" "words.js";
        "text/css; charset=utf-8": "aside.css" "base.css" "servers.css" "waterfall.css";
        "image/svg+xml": "mark.svg";
    };
    assets.into_iter().find(|asset| asset.0 == name).map(|(_, content_type, text)| whole(content_type, text))
}
