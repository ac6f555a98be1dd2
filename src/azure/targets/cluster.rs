//! Finds an AKS cluster's API server through Resource Manager.
//!
//! The kubeconfig may hold an admin's key or a command to run. Only its server and CA are kept, and none of it is quoted.

use std::collections::HashMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use tokio::sync::Mutex;
use url::Url;
use yaml_rust2::parser::{Event, Parser};

use super::Session;
use crate::azure::api::{Call, document};
use crate::azure::http::{Route, may_carry_token};
use crate::azure::identity::Selector;
use crate::azure::{Failure, Fault};

#[derive(Clone)]
pub struct Cluster {
    pub server: Url,
    pub route: Route,
}

/// The round in which it was looked up, and what came of it.
type Lookup = Option<(u64, Result<Cluster, Failure>)>;

type ClusterAndIdentity = (String, Selector);

/// One look-up serves all of a cluster's workloads, for as long as its server answers.
#[derive(Default)]
pub struct Clusters(Mutex<HashMap<ClusterAndIdentity, Arc<Mutex<Lookup>>>>);

impl Clusters {
    async fn slot(&self, session: &Session<'_>) -> Arc<Mutex<Lookup>> {
        let key = (session.target.id.path.to_lowercase(), session.target.identity.clone());
        self.0.lock().await.entry(key).or_default().clone()
    }

    pub(super) async fn find(&self, session: &Session<'_>) -> Result<Cluster, Failure> {
        let (slot, round) = (self.slot(session).await, session.azure.tokens.round());
        let mut lookup = slot.lock().await;
        match &*lookup {
            Some((when, outcome)) if outcome.is_ok() || *when == round => outcome.clone(),
            _ => lookup.insert((round, look_up(session).await)).1.clone(),
        }
    }

    /// Its address or CA may have changed.
    pub(super) async fn forget(&self, session: &Session<'_>) {
        let round = session.azure.tokens.round();
        self.slot(session).await.lock().await.take_if(|(when, _)| *when != round);
    }
}

async fn look_up(session: &Session<'_>) -> Result<Cluster, Failure> {
    let reply = session.arm().send(Call::new(Method::POST, session.url("/listClusterUserCredential"), None)).await?;
    let encoded = document(&reply)?["kubeconfigs"][0]["value"].as_str().and_then(|value| STANDARD.decode(value).ok());
    let cluster = encoded.and_then(|yaml| parse(std::str::from_utf8(&yaml).ok()?));
    cluster.ok_or_else(|| {
        Failure::new(Fault::Rejected, "the cluster's kubeconfig names no HTTPS server with a CA certificate")
    })
}

pub fn parse(yaml: &str) -> Option<Cluster> {
    // Aliases can expand a small document without bound, and AKS writes none.
    let mut events = Parser::new_from_str(yaml);
    loop {
        match events.next_token().ok()?.0 {
            Event::Alias(_) => return None,
            Event::StreamEnd => break,
            _ => {}
        }
    }
    let documents = yaml_rust2::YamlLoader::load_from_str(yaml).ok()?;
    let cluster = &documents.first()?["clusters"][0]["cluster"];
    let server = cluster["server"].as_str()?.parse().ok().filter(may_carry_token)?;
    let authority = || STANDARD.decode(cluster["certificate-authority-data"].as_str()?).ok();
    let route = if server.scheme() == "https" { Route::Trusting(authority()?.into()) } else { Route::Direct };
    Some(Cluster { server, route })
}
