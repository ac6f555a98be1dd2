//! Lets the targets that need the same answer in one tick share one request for it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use tokio::sync::Mutex;

use crate::azure::Failure;

/// An answer, with the round in which it was fetched. Each tick begins a new round.
type Answer<T> = Option<(u64, Result<T, Failure>)>;

pub(super) struct SharedAnswers<K, T>(Mutex<HashMap<K, Arc<Mutex<Answer<T>>>>>);

impl<K, T> Default for SharedAnswers<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

/// For how long a successful answer is used. A failure is always shared for its round only.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    ForTheRound,
    UntilForgotten,
}

impl<K: Eq + Hash, T: Clone> SharedAnswers<K, T> {
    async fn slot(&self, key: K) -> Arc<Mutex<Answer<T>>> {
        self.0.lock().await.entry(key).or_default().clone()
    }

    /// The first caller runs `fetch`, and the others wait for its answer.
    pub async fn get<F: Future<Output = Result<T, Failure>>>(
        &self,
        key: K,
        round: u64,
        keep: Keep,
        fetch: impl FnOnce() -> F,
    ) -> Result<T, Failure> {
        let slot = self.slot(key).await;
        let mut answer = slot.lock().await;
        match &*answer {
            Some((when, outcome)) if *when == round || (keep == Keep::UntilForgotten && outcome.is_ok()) => {
                outcome.clone()
            }
            // It is boxed so that the many callers who only wait do not each reserve memory for it.
            _ => answer.insert((round, Box::pin(fetch()).await)).1.clone(),
        }
    }

    /// An answer from this round stays, so that a crowd of failing targets causes only one new request.
    pub async fn forget(&self, key: K, round: u64) {
        self.slot(key).await.lock().await.take_if(|(when, _)| *when != round);
    }
}
