//! Search with an embedding model.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::oneshot};

use crate::{
    searching::{search, servers},
    *,
};

/// A model that knows one thing: that storms and umbrellas belong together.
#[derive(Clone, Default)]
struct Model {
    texts: Feed<String>,
    is_down: Arc<AtomicBool>,
}

impl Model {
    /// Its URL, and what keeps it running.
    fn serve(&self) -> (String, oneshot::Sender<()>) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}/v1/embeddings", listener.local_addr().unwrap());
        let (model, (stop, stopped)) = (self.clone(), oneshot::channel());
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let model = model.clone();
                let service = service_fn(move |request| model.clone().answer(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        std::thread::spawn(move || runtime.block_on(stopped).ok());
        (url, stop)
    }

    async fn answer(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let is_known = request.headers().get("authorization").is_some_and(|key| key == "Bearer model-key");
        let body: Value = serde_json::from_slice(&request.collect().await.unwrap().to_bytes()).unwrap();
        if self.is_down.load(Ordering::Relaxed) || !is_known || body["model"] != "tiny" {
            return Ok(Response::builder().status(503).body("loading".into()).unwrap());
        }
        let embed = |(index, text): (usize, &Value)| {
            let text = text.as_str().unwrap();
            self.texts.push(text.into());
            let is_wet = text.contains("storm") || text.contains("umbrella");
            json!({"index": index, "embedding": if is_wet { [3.0, 0.0] } else { [0.0, 2.0] }})
        };
        let data: Vec<_> = body["input"].as_array().unwrap().iter().enumerate().rev().map(embed).collect();
        Ok(Response::new(json!({"data": data}).to_string().into()))
    }
}

#[test]
fn scores_are_mixed_vectors_are_kept_and_an_outage_has_its_reason() {
    let (world, model) = (World::new(), Model::default());
    let (url, _running) = model.serve();
    let embeddings = json!({"url": url, "model": "tiny", "headers": {"Authorization": "Bearer model-key"}});
    configure(&world, servers(&world), json!({"search": {"embeddings": embeddings}}));
    let (gateway, client) = world.serve_stdio(Era::Old);

    model.is_down.store(true, Ordering::Relaxed);
    let (names, found) = search(&client, "close");
    assert_eq!(names, ["tracker__close_issue"]);
    assert_mentions(found["note"].as_str().unwrap(), &["lexical", "503"]);

    model.is_down.store(false, Ordering::Relaxed);
    assert_eq!(search(&client, "umbrella").0, ["weather__alerts"]);
    assert_eq!(search(&client, "close").0[0], "tracker__close_issue");
    assert!(!model.texts.text().contains("purge"));

    gateway.finish();
    let asked = model.texts.all().len();
    let (_gateway, client) = world.serve_stdio(Era::Old);
    assert_eq!(search(&client, "umbrella").0, ["weather__alerts"]);
    assert_eq!(model.texts.all()[asked..], ["umbrella"]);
}
