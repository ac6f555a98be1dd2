//! The scaler's own tokens: fetched when a call needs one, once per identity and audience.

mod sdk;
mod source;
pub mod token;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Mutex;

pub use source::{Entra, Legacy, Proof, Selector, Source};
pub use token::{Holder, Token};

use super::Failure;
use super::http::{Http, Reply};
use crate::time::Time;

const REFRESH_BEFORE: Duration = Duration::from_secs(300);

type IdentityAndAudience = (Selector, &'static str);

pub struct Tokens {
    http: Http,
    source: Source,
    /// Set once the endpoint has refused the current protocol and accepted the older one.
    fallback: OnceLock<Source>,
    /// Each entry is locked while its token is fetched, so that a thousand scalers make one request between them.
    cache: Mutex<HashMap<IdentityAndAudience, Arc<Mutex<CachedToken>>>>,
    holders: Mutex<HashMap<Selector, Holder>>,
    round: AtomicU64,
}

#[derive(Default)]
struct CachedToken {
    token: Option<Arc<Token>>,
    /// The round of the latest fetch, and its failure if it failed. Later callers in that round get the same failure,
    /// and do not ask the endpoint again.
    fetched: Option<(u64, Option<Failure>)>,
    /// The latest round in which a 401 caused a new fetch. Only one such fetch is made in a round.
    renewed: Option<u64>,
}

impl Tokens {
    pub fn new(http: Http, source: Source) -> Self {
        Self {
            http,
            source,
            fallback: OnceLock::new(),
            cache: Mutex::default(),
            holders: Mutex::default(),
            round: AtomicU64::new(0),
        }
    }

    /// Starts a new round, in which failed fetches may be tried again. Each tick and each HTTP request is one round.
    pub fn next_round(&self) {
        self.round.fetch_add(1, Relaxed);
    }

    pub fn round(&self) -> u64 {
        self.round.load(Relaxed)
    }

    pub fn source(&self) -> &Source {
        self.fallback.get().unwrap_or(&self.source)
    }

    /// The IDs in the token that was fetched for `selector`. If none was fetched, those of another identity in use.
    pub async fn holder(&self, selector: &Selector) -> Option<Holder> {
        let holders = self.holders.lock().await;
        holders.get(selector).or_else(|| holders.values().min_by_key(|holder| &holder.client_id)).cloned()
    }

    pub async fn get(&self, selector: &Selector, audience: &'static str) -> Result<Arc<Token>, Failure> {
        self.get_other_than(None, selector, audience).await
    }

    /// Sends with a token, and after a 401 once more with a new one. Repeating a write is safe, because a request that
    /// got a 401 was not applied.
    pub async fn authorized<F: Future<Output = Result<Reply, Failure>>>(
        &self,
        selector: &Selector,
        audience: &'static str,
        send: impl Fn(Arc<Token>) -> F,
    ) -> Result<(Reply, Arc<Token>), Failure> {
        let token = self.get(selector, audience).await?;
        let reply = send(token.clone()).await?;
        if reply.status == 401
            && let Ok(newer) = self.get_other_than(Some(&token), selector, audience).await
            && !Arc::ptr_eq(&newer, &token)
        {
            return Ok((send(newer.clone()).await?, newer));
        }
        Ok((reply, token))
    }

    async fn get_other_than(
        &self,
        refused: Option<&Arc<Token>>,
        selector: &Selector,
        audience: &'static str,
    ) -> Result<Arc<Token>, Failure> {
        let cached = self.cache.lock().await.entry((selector.clone(), audience)).or_default().clone();
        let mut cached = cached.lock().await;
        let round = self.round();
        let was_refused =
            refused.zip(cached.token.as_ref()).is_some_and(|(refused, current)| Arc::ptr_eq(refused, current));
        let renew = was_refused && cached.renewed.replace(round) != Some(round);
        let life_left = |cached: &CachedToken| {
            cached.token.as_ref().map_or(Duration::ZERO, |token| token.expires.since(Time::now()))
        };
        let tried = cached.fetched.as_ref().is_some_and(|(when, _)| *when == round);

        if renew || (!tried && life_left(&cached) < REFRESH_BEFORE) {
            // A fetch is rare and its future is large, so boxing it keeps every other call small.
            let outcome = Box::pin(self.fetch(selector, audience)).await;
            cached.fetched = Some((round, outcome.as_ref().err().cloned()));
            if let Ok(token) = outcome {
                self.holders.lock().await.insert(selector.clone(), token.holder.clone());
                cached.token = Some(Arc::new(token));
            }
        }
        match (&cached.fetched, &cached.token) {
            // A failed refresh is an error only once the old token has expired.
            (Some((_, Some(failure))), _) if life_left(&cached).is_zero() => Err(failure.clone()),
            (_, Some(token)) => Ok(token.clone()),
            (_, None) => Err(Failure::new(super::Fault::Token, "no token was fetched")),
        }
    }

    async fn fetch(&self, selector: &Selector, audience: &str) -> Result<Token, Failure> {
        match (self.source().fetch(&self.http, selector, audience).await, self.source()) {
            (Err(failure), Source::AppService { legacy: Some(legacy), .. })
                if failure.code == "UnsupportedApiVersion" =>
            {
                let older = Source::Legacy(legacy.clone());
                let fetched = older.fetch(&self.http, selector, audience).await;
                let token = fetched.map_err(|second| failure.advise(&format!("Then {second}")))?;
                self.fallback.get_or_init(|| older);
                Ok(token)
            }
            (outcome, _) => outcome,
        }
    }
}
