//! The buckets that Compute and AKS keep on top of Resource Manager's.

use std::collections::HashMap;

use super::{Bucket, error};
use crate::{Request, Response};

/// By the kind of call, and the resource if it has a bucket of its own.
#[derive(Default)]
pub struct Providers(HashMap<(&'static str, String), Bucket>);

impl Providers {
    /// `path` is in lower case.
    pub fn admit(&mut self, request: &Request, path: &str, now: i64) -> Result<(), Response> {
        let set =
            path.split_once("/virtualmachinescalesets/").map(|(_, rest)| rest.split_once('/').unwrap_or((rest, "")));
        let pool = path.split_once("/agentpools/").map(|(_, pool)| pool);
        // Each is a burst and a refill a minute: first for the resource, and then for the subscription.
        let (call, resource, own, shared) = match (request.method.as_str(), set, pool) {
            ("GET", Some((name, "")), _) => ("get a set", name, Some((36, 12)), Some((2400, 800))),
            ("GET", Some((name, "instanceview")), _) => ("view a set", name, Some((30, 10)), Some((1080, 360))),
            ("PATCH", Some((name, "")), _) => ("update a set", name, Some((12, 4)), Some((1500, 500))),
            ("POST", Some((name, "delete")), _) => ("delete VMs", name, Some((12, 4)), Some((525, 175))),
            ("GET", ..) if path.ends_with("/microsoft.compute/virtualmachines") => ("list", "", None, Some((900, 300))),
            ("PUT", _, Some(name)) => ("put a pool", name, Some((20, 1)), None),
            _ if path.contains("/microsoft.containerservice/") => ("any other", "", None, Some((60, 60))),
            _ => return Ok(()),
        };
        for (scope, limit) in [(resource, own), ("/", shared)] {
            let Some((burst, per_minute)) = limit else { continue };
            let (size, per_second) = (f64::from(burst), f64::from(per_minute) / 60.0);
            let bucket = self.0.entry((call, scope.into())).or_insert(Bucket { size, per_second, left: size, at: now });
            if !bucket.take(now) {
                let code = if path.contains("/microsoft.compute/") { "OperationNotAllowed" } else { "Throttled" };
                let wait = (60 + per_minute - 1) / per_minute;
                return Err(error(429, code, "The server rejected the request: too many.").with("retry-after", wait));
            }
        }
        Ok(())
    }
}
