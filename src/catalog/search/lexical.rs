//! BM25F over the words of each tool.

use std::{array, mem};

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
    /// Each document has a text for each field, and `weights` says how much a word counts there. A field's length
    /// is set against that of the same field elsewhere, so a long description does not weaken a match in the name.
    pub fn new<const FIELDS: usize>(documents: &[[&str; FIELDS]], weights: [f32; FIELDS]) -> Self {
        // Each word is stemmed once, and from then on is the number of its term.
        let (mut by_word, mut by_term) = (HashMap::<String, Option<usize>>::default(), HashMap::default());
        let mut terms_of = |text: &str| {
            let mut terms = Vec::new();
            words(text, |word| {
                let number = |term| {
                    let next = by_term.len();
                    *by_term.entry(term).or_insert(next)
                };
                terms.extend(*by_word.entry(word.into()).or_insert_with(|| term(word).map(number)));
            });
            terms
        };
        let documents: Vec<_> = documents.iter().map(|fields| fields.map(&mut terms_of)).collect();
        let total = documents.len() as f32;

        let averages: [f32; FIELDS] =
            array::from_fn(|field| documents.iter().map(|it| it[field].len()).sum::<usize>() as f32 / total);
        let mut postings = vec![Vec::<(u32, f32)>::new(); by_term.len()];
        for (index, fields) in (0..).zip(&documents) {
            for (field, terms) in fields.iter().enumerate() {
                let discount = 1.0 - LENGTH_DISCOUNT + LENGTH_DISCOUNT * terms.len() as f32 / averages[field];
                for &term in terms {
                    match postings[term].last_mut() {
                        Some((last, count)) if *last == index => *count += weights[field] / discount,
                        _ => postings[term].push((index, weights[field] / discount)),
                    }
                }
            }
        }
        for list in &mut postings {
            let rarity = (1.0 + (total - list.len() as f32 + 0.5) / (list.len() as f32 + 0.5)).ln();
            for (_, count) in list {
                *count = rarity * *count * (SATURATION + 1.0) / (*count + SATURATION);
            }
        }
        let postings = by_term.into_iter().map(|(term, number)| (term, mem::take(&mut postings[number])));
        Self { postings: postings.collect(), documents: documents.len() }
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
