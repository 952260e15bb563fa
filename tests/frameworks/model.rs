//! An endpoint for OpenAI's Chat Completions and Responses APIs, whose every answer the test gives.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use crate::support::{Feed, Value, json};

pub struct Model {
    pub url: String,
    pub turns: Feed<Turn>,
}

/// A request that an agent waits on.
#[derive(Clone, Debug)]
pub struct Turn {
    /// All that the model would read.
    pub request: Value,
    stream: Arc<TcpStream>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), turns: Feed::default() };
        let turns = model.turns.clone();
        thread::spawn(move || {
            listener.incoming().flatten().filter_map(read).for_each(|turn| turns.push(turn))
        });
        model
    }
}

/// Anything but a request to the model is dropped. The agents have this as their proxy too, so they reach nothing else.
fn read(stream: TcpStream) -> Option<Turn> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    head.first()?.strip_prefix("POST /v1/")?;
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let request = serde_json::from_reader(reader.take(head.iter().find_map(length)?)).ok()?;
    Some(Turn { request, stream: Arc::new(stream) })
}

impl Turn {
    /// Calls `tool` with no arguments, or ends the run if there is none.
    pub fn answer(&self, tool: Option<&str>) {
        let id = format!("call_{}", rand::random::<u32>());
        let (kind, body) = if self.request.get("input").is_some() {
            ("application/json", response(&id, tool).to_string())
        } else if self.request["stream"] == true {
            ("text/event-stream", format!("data: {}\n\ndata: [DONE]\n\n", completion(&id, tool, "delta")))
        } else {
            ("application/json", completion(&id, tool, "message").to_string())
        };
        let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: {kind}");
        write!(&*self.stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    /// What the model is given of the latest call's result.
    pub fn last_result(&self) -> String {
        let items = self.request.get("input").unwrap_or(&self.request["messages"]);
        items.as_array().and_then(|items| items.last()).map(Value::to_string).unwrap_or_default()
    }
}

fn completion(id: &str, tool: Option<&str>, member: &str) -> Value {
    let (message, reason) = match tool {
        Some(name) => {
            let function = json!({"name": name, "arguments": "{}"});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
        None => (json!({"role": "assistant", "content": "Done."}), "stop"),
    };
    let choice = json!({"index": 0, member: message, "finish_reason": reason});
    json!({"id": id, "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]})
}

fn response(id: &str, tool: Option<&str>) -> Value {
    let item = match tool {
        Some(name) => {
            json!({"type": "function_call", "id": id, "call_id": id, "name": name, "arguments": "{}"})
        }
        None => {
            let text = json!({"type": "output_text", "text": "Done.", "annotations": []});
            json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [text]})
        }
    };
    json!({"id": id, "object": "response", "created_at": 1, "model": "scripted", "status": "completed", "output": [item]})
}
