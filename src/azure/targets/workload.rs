//! Kubernetes workloads on AKS, through their `/scale` subresource.

use http::Method;
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{Profile, Reading, Refusal, Session, Written, count_at, is_name};
use crate::azure::api::{Api, Call};
use crate::azure::{Failure, Fault};
use crate::display::format::one_line;

pub const PROFILE: Profile = Profile {
    label: "AKS workload",
    resource_type: "Microsoft.ContainerService/managedClusters",
    api_version: "2024-09-01",
    actions: &["Microsoft.ContainerService/managedClusters/listClusterUserCredential/action"],
    read_cost: 3,
    holds_workloads: true,
    ..Profile::USUAL
};

/// The AKS server application, the same in every cloud.
const AUDIENCE: &str = "6dae42f8-4368-4678-94ff-3960e28e3630";

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    namespace: String,
    plural: String,
    group: String,
    name: String,
}

impl Workload {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_lowercase();
        let parts: Vec<&str> = text.split('/').map(str::trim).collect();
        let (&[namespace, kind, name], true) =
            (parts.as_slice(), parts.iter().all(|part| part.is_ascii() && is_name(part)))
        else {
            return Err("is not namespace/kind/name, such as default/deployment/worker".into());
        };
        let (plural, group) = match kind.strip_suffix(".apps").unwrap_or(kind) {
            "deployment" | "deployments" | "deploy" => ("deployments", "apps"),
            "statefulset" | "statefulsets" | "sts" => ("statefulsets", "apps"),
            _ => kind
                .split_once('.')
                .ok_or("has a kind that is not deployment, statefulset, or a custom resource's plural.group")?,
        };
        Ok(Self { namespace: namespace.into(), plural: plural.into(), group: group.into(), name: name.into() })
    }

    fn built_in_kind(&self) -> Option<&'static str> {
        let kinds = [("deployments", "Deployment"), ("statefulsets", "StatefulSet")];
        kinds.iter().find(|(plural, _)| self.group == "apps" && self.plural == *plural).map(|(_, kind)| *kind)
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}.{}/{}", self.namespace, self.plural, self.group, self.name)
    }
}

/// Runs calls against the cluster's API server, with an Entra token.
async fn on_cluster<T>(
    session: &Session<'_>,
    api: Api<'_>,
    work: impl AsyncFnOnce(&Api, &Workload) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let workload =
        session.target.workload.as_ref().ok_or_else(|| Failure::new(Fault::Rejected, "WORKLOAD is not set"))?;
    let Cluster { server, route } = session.azure.clusters.find(session).await?;
    let needs = || {
        format!(
            "get and patch on {workload}/scale: apply infra/kubernetes-role.yaml, or with Azure RBAC assign the role \
             \"queue-scaler AKS {}\" on the namespace. The cluster must use Entra ID",
            workload.plural
        )
    };
    match work(&Api { base: &server, audience: AUDIENCE, route, needs: &needs, ..api }, workload).await {
        Err(failure) if failure.status.is_none() && failure.may_have_landed() => {
            session.azure.clusters.forget(session).await;
            Err(failure.advise("A private cluster, or one with authorized IP ranges, must let this app in."))
        }
        Err(failure) if failure.status == Some(409) => Err(Failure { fault: Fault::Conflict, ..failure }),
        outcome => outcome,
    }
}

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    on_cluster(session, session.arm(), async |api, workload| {
        let Workload { namespace, plural, group, name } = workload;
        let (version, kind) = match workload.built_in_kind() {
            Some(kind) => ("v1".into(), kind.into()),
            None => discover(api, workload).await?,
        };
        let path = format!("/apis/{group}/{version}/namespaces/{namespace}/{plural}/{name}");
        let autoscalers = format!("/apis/autoscaling/v2/namespaces/{namespace}/horizontalpodautoscalers");
        let get = |path: &str| api.get(api.url(path, &[]));
        let (scale, parent, autoscalers) = futures::join!(get(&format!("{path}/scale")), get(&path), get(&autoscalers));

        let scale = scale?;
        if scale["kind"] != "Scale" || !scale["metadata"]["resourceVersion"].is_string() {
            return Err(Failure::new(Fault::Unknown, "the reply is not a Scale"));
        }
        // Kubernetes leaves out a count of zero.
        let mut reading = Reading::of_count(if scale["spec"]["replicas"].is_null() {
            0
        } else {
            count_at(&scale, "/spec/replicas")?
        });
        let none_ready = workload.built_in_kind().map(|_| 0);
        reading.ready = parent.ok().and_then(|parent| count_at(&parent, "/status/readyReplicas").ok().or(none_ready));
        match autoscalers {
            Ok(list) => reading.refusal = rival(&list, workload, &kind).map(Refusal::Rival),
            Err(_) => reading
                .warnings
                .push("whether an HPA also scales this workload is unknown: they could not be listed".into()),
        }
        reading.basis = json!({"path": format!("{path}/scale"), "version": scale["metadata"]["resourceVersion"]});
        Ok(reading)
    })
    .await
}

/// A custom resource's version and kind. A group lists its preferred version first, which may not serve this resource.
async fn discover(api: &Api<'_>, Workload { group, plural, .. }: &Workload) -> Result<(String, String), Failure> {
    let served = api.get(api.url(&format!("/apis/{group}"), &[])).await?;
    let versions =
        served["versions"].as_array().into_iter().flatten().filter_map(|version| version["version"].as_str());
    for version in versions.filter(|version| is_name(version)).take(10) {
        let listed = api.get(api.url(&format!("/apis/{group}/{version}"), &[])).await?;
        let named = |name: &str| listed["resources"].as_array()?.iter().find(|resource| resource["name"] == name);
        if let Some(kind) =
            named(&format!("{plural}/scale")).and(named(plural)).and_then(|resource| resource["kind"].as_str())
        {
            return Ok((version.into(), kind.into()));
        }
    }
    Err(Failure::new(Fault::Missing, format!("the cluster has no {plural}.{group} with a scale subresource")))
}

fn rival(autoscalers: &Value, workload: &Workload, kind: &str) -> Option<String> {
    let aims_here = |autoscaler: &&Value| {
        let target = &autoscaler["spec"]["scaleTargetRef"];
        let group = target["apiVersion"].as_str().and_then(|version| version.split_once('/')).map(|(group, _)| group);
        target["name"] == workload.name.as_str()
            && target["kind"] == kind
            && group.is_none_or(|group| group == workload.group)
    };
    let name = one_line(autoscalers["items"].as_array()?.iter().find(aims_here)?["metadata"]["name"].as_str()?, 253);
    Some(format!(
        "the HorizontalPodAutoscaler {name} also scales this workload; delete that HPA, or the KEDA ScaledObject that made it"
    ))
}

pub async fn write(session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
    let body = json!({"metadata": {"resourceVersion": reading.basis["version"]}, "spec": {"replicas": count}});
    on_cluster(session, session.arm_for_writes(), async |api, _| {
        let mut call =
            Call::new(Method::PATCH, api.url(reading.basis["path"].as_str().unwrap_or_default(), &[]), Some(&body));
        call.headers.push(("content-type", "application/merge-patch+json"));
        Ok(Written::of(&api.send(call).await?, count))
    })
    .await
}
