//! Scores tools against a query: by their words, and with an embedding model by their meaning too.

mod corpus;
mod embeddings;
mod lexical;
pub(crate) mod words;

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub(super) use self::corpus::Document;
use self::{corpus::Corpus, embeddings::Embedder};
use crate::{discovery::Context, tasks::blocking};

/// The search among one set of tools. What it needs is made at its first use, off the serving thread.
#[derive(Default)]
pub(super) struct Searcher {
    corpus: OnceCell<Corpus>,
    embedder: Arc<Mutex<Option<Arc<Embedder>>>>,
}

/// How well each document answers a query.
pub(super) struct Scores {
    pub scores: Vec<f32>,
    /// Why the embeddings that were asked for took no part.
    pub fallback: Option<String>,
}

impl Searcher {
    /// A searcher for other tools, which keeps this one's vectors.
    pub fn successor(&self) -> Self {
        Self { corpus: OnceCell::new(), embedder: self.embedder.clone() }
    }

    /// `documents` must give the same each time. With no `context`, only words count.
    pub async fn score(
        &self,
        documents: impl FnOnce() -> Vec<Document>,
        query: &str,
        context: Option<&Context>,
    ) -> io::Result<Scores> {
        let make = async || {
            let documents = documents();
            blocking(|| Corpus::new(documents)).await
        };
        let corpus = self.corpus.get_or_try_init(make).await?;
        let Some((embedder, context)) = context.and_then(|context| Some((self.embedder(context)?, context)))
        else {
            return Ok(Scores { scores: corpus.scores(query), fallback: None });
        };
        Ok(match corpus.mixed_scores(query, &embedder, &context.tasks).await {
            Ok(scores) => Scores { scores, fallback: None },
            Err(reason) => {
                let reason =
                    format!("the search is lexical alone, since the embeddings endpoint failed: {reason}");
                tracing::warn!("{reason}");
                Scores { scores: corpus.scores(query), fallback: Some(reason) }
            }
        })
    }

    fn embedder(&self, context: &Context) -> Option<Arc<Embedder>> {
        let settings = context.settings();
        let wanted = settings.search.as_ref()?.embeddings.as_ref()?;
        let mut embedder = self.embedder.lock();
        embedder.take_if(|embedder| embedder.settings != *wanted);
        Some(embedder.get_or_insert_with(|| Arc::new(Embedder::new(wanted, context))).clone())
    }
}

impl Scores {
    /// The `most` best documents that score above `floor` and that `is_wanted`, the best first.
    pub fn best(&self, most: usize, mut floor: f32, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut best = Vec::<usize>::new();
        for (document, &score) in self.scores.iter().enumerate() {
            if score > floor && is_wanted(document) {
                best.insert(best.partition_point(|&better| self.scores[better] >= score), document);
                best.truncate(most);
                floor = best.last().filter(|_| best.len() == most).map_or(floor, |&last| self.scores[last]);
            }
        }
        best
    }
}
