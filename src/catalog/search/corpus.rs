//! The tools of one index, made ready to be scored against a query.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

use super::{
    embeddings::{Embedder, Vector, dot},
    lexical::Lexicon,
};
use crate::{
    report::redact::excerpt,
    tasks::{Tasks, blocking},
    wire::Object,
};

/// How much a word counts in a tool's name and in its parameters, beside one in its server's name or description.
const NAME_WEIGHT: f32 = 2.0;
const PARAMETER_WEIGHT: f32 = 0.3;
/// The embeddings' share of a mixed score.
const MEANING_SHARE: f32 = 0.7;
/// Small models read no further.
const EMBEDDED_CHARS: usize = 1000;
/// How long a search waits for the tools' vectors. They go on being made.
const VECTORS_WAIT: Duration = Duration::from_secs(30);

/// What is known of one tool.
pub struct Document {
    pub server: String,
    pub name: String,
    pub definition: Bytes,
}

/// The vectors of all documents or the reason that there are none, once that is known.
type Making = watch::Receiver<Option<Result<Arc<[Vector]>, String>>>;

pub(super) struct Corpus {
    lexicon: Lexicon,
    /// The server's name, the tool's name and its description, for each document.
    texts: Arc<[[String; 3]]>,
    /// With the embedder and the number of dimensions that they are made for.
    vectors: Mutex<Option<(Arc<Embedder>, usize, Making)>>,
}

impl Corpus {
    pub fn new(documents: Vec<Document>) -> Self {
        let read = |Document { server, name, definition }| {
            let tool = Object::parse(&definition).unwrap_or_default();
            let prose =
                |it: &Object| ["title", "description"].map(|key| it.str(key).unwrap_or_default()).join(" ");
            let properties =
                tool.object("inputSchema").and_then(|it| it.object("properties")).unwrap_or_default();
            let parameter = |(name, schema)| {
                format!(
                    "{name} {} ",
                    Object::parse(&schema).unwrap_or_default().str("description").unwrap_or_default()
                )
            };
            ([server, name, prose(&tool)], properties.entries().map(parameter).collect::<String>())
        };
        let (texts, parameters): (Vec<_>, Vec<_>) = documents.into_iter().map(read).unzip();
        let fields = texts.iter().zip(&parameters);
        let fields: Vec<_> =
            fields.map(|([server, name, about], rest)| [&**server, name, about, rest]).collect();
        let lexicon = Lexicon::new(&fields, [1.0, NAME_WEIGHT, 1.0, PARAMETER_WEIGHT]);
        Self { lexicon, texts: texts.into(), vectors: Mutex::default() }
    }

    /// Each document's score by its words. One that has no word of the query scores 0.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        self.lexicon.scores(query)
    }

    /// Each document's score by its words and its meaning, or why the endpoint is of no use.
    pub async fn mixed_scores(
        &self,
        query: &str,
        embedder: &Arc<Embedder>,
        tasks: &Tasks,
    ) -> Result<Vec<f32>, String> {
        let wanted = embedder.query(&excerpt(query, EMBEDDED_CHARS)).await?;
        let mut making = self.make_vectors(embedder, wanted.len(), tasks);
        let vectors = match timeout(VECTORS_WAIT, making.wait_for(Option::is_some)).await {
            Ok(Ok(made)) => made.clone(),
            _ => None,
        };
        let vectors = vectors.ok_or("it is still making the tools' vectors")??;
        let by_words = self.scores(query);
        let mix = move || {
            let by_meaning = normalised(vectors.iter().map(|vector| dot(vector, &wanted)).collect());
            let pairs = normalised(by_words).zip(by_meaning);
            pairs.map(|(words, meaning)| (1.0 - MEANING_SHARE) * words + MEANING_SHARE * meaning).collect()
        };
        blocking(mix).await.map_err(|error| error.to_string())
    }

    /// Starts making the vectors, unless that is under way or has succeeded.
    fn make_vectors(&self, embedder: &Arc<Embedder>, dimensions: usize, tasks: &Tasks) -> Making {
        let mut vectors = self.vectors.lock();
        if let Some((by, made_with, making)) = &*vectors
            && Arc::ptr_eq(by, embedder)
            && *made_with == dimensions
            && !matches!(*making.borrow(), Some(Err(_)))
        {
            return making.clone();
        }
        let ((made, making), texts, embedder) = (watch::channel(None), self.texts.clone(), embedder.clone());
        *vectors = Some((embedder.clone(), dimensions, making.clone()));
        tasks.spawn(async move {
            let sentence = |[server, name, description]: &[String; 3]| {
                excerpt(&format!("{server} {}: {description}", name.replace(['_', '-'], " ")), EMBEDDED_CHARS)
            };
            made.send_replace(Some(
                match blocking(move || texts.iter().map(sentence).collect::<Vec<_>>()).await {
                    Ok(sentences) => embedder.documents(&sentences, dimensions).await.map(Arc::from),
                    Err(error) => Err(error.to_string()),
                },
            ));
        });
        making
    }
}

/// The scores on a scale from 0 to 1. If all are alike, those above 0 become 1.
fn normalised(scores: Vec<f32>) -> impl Iterator<Item = f32> {
    let (least, most) =
        scores.iter().fold((f32::MAX, f32::MIN), |(least, most), &it| (least.min(it), most.max(it)));
    scores.into_iter().map(move |score| {
        if most > least { (score - least) / (most - least) } else { f32::from(score > 0.0) }
    })
}
