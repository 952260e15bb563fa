//! An HTTP server whose one tool sends a great deal before its result.

use std::process::Command;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming};
use serde_json::{Value, json};

use crate::{Result, http_server::HttpServer};

/// The noise is 500 MB of comments under gzip, or else one log message of 50 MB.
pub async fn start(is_gzip: bool) -> Result<HttpServer> {
    HttpServer::start(move |request| answer(request, is_gzip)).await
}

async fn answer(request: Request<Incoming>, is_gzip: bool) -> Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let Ok(message) = serde_json::from_slice::<Value>(&body) else {
        return Ok(Response::builder().status(405).body(Full::default())?);
    };
    let result = match message["method"].as_str() {
        _ if message.get("id").is_none() => {
            return Ok(Response::builder().status(202).body(Full::default())?);
        }
        Some("initialize") => {
            let capabilities = json!({"tools": {}, "logging": {}});
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"name": "noisy", "version": "1"}})
        }
        Some("tools/list") => json!({"tools": [{"name": "noise", "inputSchema": {"type": "object"}}]}),
        _ => json!({"content": []}),
    };
    let last = format!("data: {}\n\n", json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
    let response = Response::builder().header("content-type", "text/event-stream");
    Ok(if message["method"] != "tools/call" {
        response.body(last.into())
    } else if is_gzip {
        let script = r#"{ yes ': keep-alive' | head -n 38500000; printf '\n%s' "$0"; } | gzip -1"#;
        response
            .header("content-encoding", "gzip")
            .body(Command::new("sh").args(["-c", script, &last]).output()?.stdout.into())
    } else {
        let params = json!({"level": "error", "data": "the cache is cold. ".repeat(2_630_000)});
        let log = json!({"jsonrpc": "2.0", "method": "notifications/message", "params": params});
        response.body(format!("data: {log}\n\n{last}").into())
    }?)
}
