//! BM25 over the words of each tool.

use foldhash::HashMap;

use super::words::{term, words};

/// BM25's usual constants: how soon repeats of a term stop counting, and how much a long text is discounted.
const SATURATION: f32 = 1.2;
const LENGTH_DISCOUNT: f32 = 0.75;

/// For each term, the documents that have it and what it adds to their scores.
pub(super) struct Lexicon {
    postings: HashMap<String, Vec<(u32, f32)>>,
    documents: usize,
}

impl Lexicon {
    /// Each document is some texts, with how much a word counts in each.
    pub fn new<'a, D: IntoIterator<Item = (&'a str, f32)>>(documents: impl Iterator<Item = D>) -> Self {
        let mut terms = HashMap::<String, Option<String>>::default();
        let (mut postings, mut lengths) = (HashMap::<String, Vec<(u32, f32)>>::default(), Vec::new());
        for (index, document) in (0..).zip(documents) {
            let mut length = 0.0;
            for (text, weight) in document {
                words(text, |word| {
                    let Some(term) = terms.entry(word.into()).or_insert_with(|| term(word)) else { return };
                    length += weight;
                    match postings.get_mut(term).and_then(|list| list.last_mut()) {
                        Some((last, count)) if *last == index => *count += weight,
                        _ => postings.entry(term.clone()).or_default().push((index, weight)),
                    }
                });
            }
            lengths.push(length);
        }
        let documents = lengths.len() as f32;
        let average = lengths.iter().sum::<f32>() / documents;
        for list in postings.values_mut() {
            let rarity = (1.0 + (documents - list.len() as f32 + 0.5) / (list.len() as f32 + 0.5)).ln();
            for (document, count) in list {
                let discount =
                    1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * lengths[*document as usize] / average;
                *count = rarity * *count * (SATURATION + 1.0) / (*count + SATURATION * discount);
            }
        }
        Self { postings, documents: lengths.len() }
    }

    /// Each document's score, which is 0 if it has no term of the query.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let mut terms = Vec::new();
        words(query, |word| terms.extend(term(word)));
        terms.sort_unstable();
        terms.dedup();
        let mut scores = vec![0.0; self.documents];
        for (document, score) in terms.iter().filter_map(|term| self.postings.get(term)).flatten() {
            scores[*document as usize] += score;
        }
        scores
    }
}
