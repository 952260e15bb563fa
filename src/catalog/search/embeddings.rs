//! Vectors for texts, from an endpoint that speaks OpenAI's `/v1/embeddings`. Those of tools are kept on disk.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    config::Embeddings, discovery::Context, report::redact::excerpt, state::VersionedFile, tasks::blocking,
    upstream::dial::Endpoint, wire::json,
};

/// Texts in one request. Hugging Face's server takes no more by default.
const BATCH: usize = 32;
const BATCH_TIMEOUT: Duration = Duration::from_secs(60);
const QUERY_TIMEOUT: Duration = Duration::from_secs(10);
/// An endpoint that has let a query time out is not asked for this long, so that searches stay quick.
const REST: Duration = Duration::from_secs(30);
const MAX_ANSWER: usize = 16 << 20;
/// How many vectors are kept beside those in use. Other gateways share the file, and may need them.
const MAX_SPARE: usize = 4096;

/// A vector of length 1.
pub(super) type Vector = Arc<[f32]>;

/// One model at one endpoint.
pub(super) struct Embedder {
    pub settings: Embeddings,
    endpoint: Result<Arc<Endpoint>, String>,
    file: Option<VersionedFile<Stored>>,
    /// By the hash of their text. None until the file has been read.
    known: tokio::sync::Mutex<Option<HashMap<String, Vector>>>,
    timed_out_at: Mutex<Option<Instant>>,
}

/// Vectors by the hash of their text, as little-endian floats in base64.
#[derive(Serialize, Deserialize)]
struct Stored {
    vectors: BTreeMap<String, String>,
}

impl Embedder {
    pub fn new(settings: &Embeddings, context: &Context) -> Self {
        let name = hash(&format!("{} {}", settings.url, settings.model)) + ".json";
        Self {
            settings: settings.clone(),
            endpoint: Endpoint::new(&context.dialer, settings.url.clone()).map_err(|error| error.to_string()),
            file: context.state.as_ref().map(|state| VersionedFile::at(state.join("vectors").join(name))),
            known: Default::default(),
            timed_out_at: Mutex::default(),
        }
    }

    pub async fn query(&self, query: &str) -> Result<Vector, String> {
        if self.timed_out_at.lock().is_none_or(|at| at.elapsed() > REST) {
            match timeout(QUERY_TIMEOUT, self.request(&[query])).await {
                Ok(vectors) => return Ok(vectors?.remove(0)),
                Err(_) => *self.timed_out_at.lock() = Some(Instant::now()),
            }
        }
        Err(format!("it did not answer within {QUERY_TIMEOUT:?}"))
    }

    /// A vector of `dimensions` for each text. Only those that are not known are asked for.
    pub async fn documents(&self, texts: &[String], dimensions: usize) -> Result<Vec<Vector>, String> {
        let mut known = self.known.lock().await;
        let known = match &mut *known {
            Some(known) => known,
            unread => unread.insert(self.load().await),
        };
        // The endpoint may have put another model behind the same name.
        known.retain(|_, vector| vector.len() == dimensions);
        let keys: Vec<_> = texts.iter().map(|text| hash(text)).collect();
        let wanted: BTreeMap<_, _> =
            keys.iter().zip(texts).filter(|(key, _)| !known.contains_key(*key)).collect();
        let (before, mut outcome) = (known.len(), Ok(()));
        for batch in Vec::from_iter(wanted).chunks(BATCH) {
            let texts: Vec<_> = batch.iter().map(|(_, text)| text.as_str()).collect();
            let late = |_| Err(format!("it did not answer within {BATCH_TIMEOUT:?}"));
            match timeout(BATCH_TIMEOUT, self.request(&texts)).await.unwrap_or_else(late) {
                Ok(vectors) => known.extend(batch.iter().map(|(key, _)| String::clone(key)).zip(vectors)),
                Err(reason) => {
                    outcome = Err(reason);
                    break;
                }
            }
        }
        if known.len() > before {
            let mut kept: HashMap<_, _> = keys.iter().filter_map(|key| known.remove_entry(key)).collect();
            kept.extend(known.drain().take(MAX_SPARE));
            *known = kept;
            self.save(known.clone()).await;
        }
        outcome.map(|()| keys.iter().map(|key| known[key].clone()).collect())
    }

    async fn request(&self, texts: &[&str]) -> Result<Vec<Vector>, String> {
        #[derive(Deserialize)]
        struct Answer {
            data: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            #[serde(default)]
            index: usize,
            embedding: Vec<f32>,
        }
        let body = json::encode(&serde_json::json!({"model": self.settings.model, "input": texts}));
        let answer = self.endpoint.as_ref()?.post_json(&self.settings.headers, body, MAX_ANSWER).await;
        let answer = answer.map_err(|error| excerpt(&error.to_string(), 300))?;
        let Answer { mut data } = serde_json::from_slice(&answer)
            .map_err(|error| excerpt(&format!("its answer holds no embeddings: {error}"), 300))?;
        if data.len() != texts.len() {
            return Err(format!("it gave {} vectors for {} texts", data.len(), texts.len()));
        }
        data.sort_by_key(|item| item.index);
        let normalised = |Item { embedding, .. }| match dot(&embedding, &embedding).sqrt() {
            length if length.is_normal() => Ok(embedding.iter().map(|part| part / length).collect()),
            0.0 if !embedding.is_empty() => Ok(embedding.into()),
            _ => Err("it gave a vector that is empty or infinite".to_owned()),
        };
        data.into_iter().map(normalised).collect()
    }

    /// A file that cannot be read only costs time.
    async fn load(&self) -> HashMap<String, Vector> {
        let Some(file) = self.file.clone() else { return HashMap::new() };
        let decode = |(key, text): (String, String)| {
            let bytes = BASE64_STANDARD.decode(text).ok()?;
            Some((key, bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()))
        };
        let read =
            move || Ok(file.load()?.into_iter().flat_map(|it| it.vectors).filter_map(decode).collect());
        blocking(read).await.flatten().unwrap_or_else(|error| {
            tracing::warn!("the tools' vectors are made anew: {error}");
            HashMap::new()
        })
    }

    async fn save(&self, vectors: HashMap<String, Vector>) {
        let Some(file) = self.file.clone() else { return };
        let encode = |(key, vector): (String, Vector)| {
            (
                key,
                BASE64_STANDARD.encode(vector.iter().flat_map(|part| part.to_le_bytes()).collect::<Vec<_>>()),
            )
        };
        let write =
            move || file.save_unsynced(&Stored { vectors: vectors.into_iter().map(encode).collect() });
        if let Err(error) = blocking(write).await.flatten() {
            tracing::warn!("the tools' vectors cannot be kept: {error}");
        }
    }
}

pub(super) fn dot(one: &[f32], other: &[f32]) -> f32 {
    one.iter().zip(other).map(|(a, b)| a * b).sum()
}

fn hash(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}
