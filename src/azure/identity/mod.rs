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
    /// Locked per slot while fetching, so that a thousand scalers make one request.
    slots: Mutex<HashMap<IdentityAndAudience, Arc<Mutex<Slot>>>>,
    holders: Mutex<HashMap<Selector, Holder>>,
    round: AtomicU64,
}

#[derive(Default)]
struct Slot {
    token: Option<Arc<Token>>,
    /// The round of the latest fetch and its failure, if any. A failure is shared for that round, not repeated.
    fetched: Option<(u64, Option<Failure>)>,
    /// The latest round in which a 401 bought a new fetch.
    renewed: Option<u64>,
}

impl Tokens {
    pub fn new(http: Http, source: Source) -> Self {
        Self {
            http,
            source,
            fallback: OnceLock::new(),
            slots: Mutex::default(),
            holders: Mutex::default(),
            round: AtomicU64::new(0),
        }
    }

    /// Lets failed fetches be tried again. Called once per tick or request.
    pub fn next_round(&self) {
        self.round.fetch_add(1, Relaxed);
    }

    pub fn round(&self) -> u64 {
        self.round.load(Relaxed)
    }

    pub fn source(&self) -> &Source {
        self.fallback.get().unwrap_or(&self.source)
    }

    /// Who `selector` turned out to be, or failing that any identity in use.
    pub async fn holder(&self, selector: &Selector) -> Option<Holder> {
        let holders = self.holders.lock().await;
        holders.get(selector).or_else(|| holders.values().min_by_key(|holder| &holder.client_id)).cloned()
    }

    pub async fn get(&self, selector: &Selector, audience: &'static str) -> Result<Arc<Token>, Failure> {
        self.get_other_than(None, selector, audience).await
    }

    /// Sends with a token, and after a 401 once more with a new one. A 401 means that nothing was applied.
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
        let slot = self.slots.lock().await.entry((selector.clone(), audience)).or_default().clone();
        let mut slot = slot.lock().await;
        let round = self.round();
        let was_refused = refused.zip(slot.token.as_ref()).is_some_and(|(refused, held)| Arc::ptr_eq(refused, held));
        let renew = was_refused && slot.renewed.replace(round) != Some(round);
        let life_left =
            |slot: &Slot| slot.token.as_ref().map_or(Duration::ZERO, |token| token.expires.since(Time::now()));
        let tried = slot.fetched.as_ref().is_some_and(|(when, _)| *when == round);

        if renew || (!tried && life_left(&slot) < REFRESH_BEFORE) {
            let outcome = self.fetch(selector, audience).await;
            slot.fetched = Some((round, outcome.as_ref().err().cloned()));
            if let Ok(token) = outcome {
                self.holders.lock().await.insert(selector.clone(), token.holder.clone());
                slot.token = Some(Arc::new(token));
            }
        }
        match (&slot.fetched, &slot.token) {
            // While the old token lives, a failed refresh costs nothing.
            (Some((_, Some(failure))), _) if life_left(&slot).is_zero() => Err(failure.clone()),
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
