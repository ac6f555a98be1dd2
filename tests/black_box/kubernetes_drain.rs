//! Draining against the real kube-apiserver and kube-controller-manager, under the Roles that we ship. The test plays
//! the kubelet, and the workers' side of the blobs.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stand_ins::arm::Kind;
use stand_ins::identity::{AKS, SYSTEM};
use stand_ins::kubernetes::Kubernetes;
use stand_ins::storage::DELETE_BLOBS;
use stand_ins::tools::{or_skip, wait_for};

use crate::conformance::rig;
use crate::rig::{Rig, says};

const ROUNDS: usize = 50;
const FULL: usize = 4;

/// Each is named `w`, and has a namespace and a scaler of this name.
#[derive(Clone, Copy, PartialEq)]
enum Workload {
    /// A Deployment whose parked pods fail their readiness probe. The scaler may not patch them.
    Probed,
    /// A Deployment with no probe, whose pods the scaler may patch.
    Marked,
    Stateful,
}

impl Workload {
    const ALL: [Self; 3] = [Self::Probed, Self::Marked, Self::Stateful];

    fn name(self) -> &'static str {
        ["probed", "marked", "stateful"][self as usize]
    }

    fn plural(self) -> &'static str {
        if self == Self::Stateful { "statefulsets" } else { "deployments" }
    }

    fn collection(self) -> String {
        format!("/apis/apps/v1/namespaces/{}/{}", self.name(), self.plural())
    }

    fn pods(self) -> String {
        format!("/api/v1/namespaces/{}/pods", self.name())
    }

    fn blob(self, pod: &str) -> String {
        format!("scaler-app/{}/{pod}", self.name())
    }

    fn create(self, cluster: &Kubernetes) {
        let namespace = self.name();
        cluster.admin("POST", "/api/v1/namespaces", &json!({"metadata": {"name": namespace}}).to_string());
        cluster.admin("GET", &format!("/api/v1/namespaces/{namespace}/serviceaccounts/default"), "");
        let verbs = if self == Self::Marked { "[list, patch]" } else { "[list]" };
        let manifests = [
            include_str!("../../infra/kubernetes-role.yaml").replace("deployments", self.plural()),
            include_str!("../../infra/kubernetes-drain-role.yaml").replace("[list]", verbs),
        ];
        for manifest in manifests {
            let manifest = manifest.replace("NAMESPACE", namespace).replace("NAME", "w");
            let manifest = manifest.replace("PRINCIPAL_ID", SYSTEM.principal_id);
            for (document, kind) in manifest.split("\n---\n").zip(["roles", "rolebindings"]) {
                cluster.admin(
                    "POST",
                    &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/{kind}"),
                    document,
                );
            }
        }
        let probe = (self == Self::Probed).then(|| json!({"httpGet": {"port": 8080}}));
        let container = json!({"name": "worker", "image": "none", "readinessProbe": probe});
        let labels = json!({"app": "w", "tier": "jobs"});
        let expressions = json!([
            {"key": "tier", "operator": "In", "values": ["jobs", "batch"]}, {"key": "app", "operator": "Exists"},
            {"key": "track", "operator": "NotIn", "values": ["canary"]}, {"key": "debug", "operator": "DoesNotExist"},
        ]);
        let mut spec = json!({
            "replicas": 0, "selector": {"matchLabels": {"app": "w"}, "matchExpressions": expressions},
            "template": {"metadata": {"labels": labels}, "spec": {"nodeName": "node", "containers": [container]}},
        });
        if self == Self::Stateful {
            // The ordinals then run from 8 to 11, which sort differently as text.
            spec["ordinals"] = json!({"start": 8});
        }
        cluster.admin("POST", &self.collection(), &json!({"metadata": {"name": "w"}, "spec": spec}).to_string());
    }
}

struct World {
    rig: Rig,
    cluster: Kubernetes,
    /// The blobs of the workers that hold a job, and so do not park.
    busy: BTreeSet<String>,
    /// The blob of each pod that Kubernetes has removed, with its state at the time.
    removed: Vec<(String, String)>,
}

impl World {
    fn start() -> Option<Self> {
        let mut rig = rig(Kind::Workload, 0, 0).without(&["SCALER_WORKLOAD"]).with("SCALER_DRAIN", "true");
        rig.cloud().grant(SYSTEM.principal_id, "", &[DELETE_BLOBS]);
        let token = rig.cloud().identity.token(SYSTEM, AKS);
        let mut cluster = or_skip(Kubernetes::start(&token, SYSTEM.principal_id))?;
        cluster.start_controllers().unwrap();
        rig.target(|target| target.extra = json!({"server": cluster.server, "ca": cluster.certificate}));
        let (queue, target) = (rig.env.remove("SCALER_QUEUE").unwrap(), rig.env.remove("SCALER_TARGET").unwrap());
        for workload in Workload::ALL {
            workload.create(&cluster);
            let path = format!("{}/{}/w", workload.name(), workload.plural());
            for (key, value) in [("QUEUE", &queue), ("TARGET", &target), ("WORKLOAD", &path)] {
                rig.set(&format!("SCALER__{}__{key}", workload.name().to_uppercase()), value);
            }
        }
        wait_for("the roles", || (rig.run(&["doctor"]).code == 0).then_some(()));
        Some(Self { rig, cluster, busy: BTreeSet::new(), removed: Vec::new() })
    }

    fn pods(&self, workload: Workload) -> Vec<Value> {
        self.cluster.admin("GET", &workload.pods(), "")["items"].as_array().unwrap().clone()
    }

    fn names(&self, workload: Workload) -> Vec<String> {
        self.pods(workload).iter().map(|pod| pod["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    fn get(&self, workload: Workload) -> Value {
        self.cluster.admin("GET", &format!("{}/w", workload.collection()), "")
    }

    fn counts(&self) -> [Value; 3] {
        Workload::ALL.map(|workload| self.get(workload)["spec"]["replicas"].clone())
    }

    fn set_ready(&self, workload: Workload, pod: &str, is_ready: bool) {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let status = json!({"status": {"phase": "Running", "conditions": [ready]}});
        self.cluster.try_admin("PATCH", &format!("{}/{pod}/status", workload.pods()), &status);
    }

    /// Plays one pod's worker, and returns the state of its blob.
    fn work(&self, blob: &str) -> String {
        let mut cloud = self.rig.cloud();
        let (now, is_busy) = (cloud.now(), self.busy.contains(blob));
        let state = match cloud.storage.workers.blobs.get(blob).map_or("idle", |blob| &blob.state) {
            "idle" | "busy" if is_busy => "busy",
            "idle" | "busy" => "idle",
            "drain" if !is_busy => "parked",
            other => other,
        };
        let state = state.to_owned();
        cloud.storage.workers.set(blob, &state, now);
        state
    }

    /// Plays the kubelet and the workers once. Returns whether there was nothing to do, and the controller agrees.
    fn play(&mut self, workload: Workload) -> bool {
        let (pods, mut ready, mut is_quiet) = (self.pods(workload), 0, true);
        for pod in &pods {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let state = self.work(&workload.blob(name));
            if pod["metadata"]["deletionTimestamp"].is_string() {
                self.removed.push((workload.blob(name), state));
                self.cluster.try_admin(
                    "DELETE",
                    &format!("{}/{name}", workload.pods()),
                    &json!({"gracePeriodSeconds": 0}),
                );
                is_quiet = false;
                continue;
            }
            let is_ready = workload != Workload::Probed || !matches!(state.as_str(), "parked" | "doomed");
            ready += u64::from(is_ready);
            if pod["status"]["conditions"][0]["status"] != if is_ready { "True" } else { "False" } {
                self.set_ready(workload, name, is_ready);
                is_quiet = false;
            }
        }
        let object = self.get(workload);
        let count = |field: &str| object["status"][field].as_u64().unwrap_or(0);
        is_quiet
            && object["metadata"]["generation"] == count("observedGeneration")
            && object["spec"]["replicas"] == pods.len()
            && [count("replicas"), count("updatedReplicas"), count("readyReplicas")]
                == [pods.len() as u64, pods.len() as u64, ready]
    }

    fn settle(&mut self) {
        for workload in Workload::ALL {
            wait_for("the controllers", || self.play(workload).then_some(()));
        }
    }

    /// Stands for the 15 s between two ticks. The controller sees changes in order, so once it has counted a later
    /// one, it has seen the deletion costs too.
    fn let_the_costs_be_seen(&mut self) {
        let (workload, pods) = (Workload::Marked, self.pods(Workload::Marked));
        if let Some(pod) = pods.iter().find(|pod| pod["metadata"]["annotations"].is_object()) {
            self.set_ready(workload, pod["metadata"]["name"].as_str().unwrap(), false);
            wait_for("the ready count", || (self.get(workload)["status"]["readyReplicas"] != pods.len()).then_some(()));
            self.settle();
        }
    }

    /// Ticks until every workload has this count, and returns how many ticks that took.
    fn go_to(&mut self, count: usize) -> usize {
        self.rig.depth(count as u64);
        let mut reports = String::new();
        for ticks in 1..=8 {
            let run = self.rig.tick_after(15);
            assert_eq!(run.code, 0, "{}", run.stdout);
            reports += &run.stdout;
            self.settle();
            self.let_the_costs_be_seen();
            if self.counts() == [count; 3] {
                return ticks;
            }
        }
        panic!("the counts are {:?}, and not {count}: {reports}", self.counts());
    }

    /// Makes all the workers busy but this many, and returns the blobs of those. They differ with the round.
    fn leave_idle(&mut self, idle: usize, round: usize) -> BTreeSet<String> {
        let mut chosen = BTreeSet::new();
        self.busy.clear();
        for workload in Workload::ALL {
            let mut names = self.names(workload);
            match workload {
                Workload::Stateful => names = (8..8 + FULL).rev().map(|ordinal| format!("w-{ordinal}")).collect(),
                _ => names.rotate_left(round % FULL),
            }
            chosen.extend(names[..idle].iter().map(|name| workload.blob(name)));
            self.busy.extend(names[idle..].iter().map(|name| workload.blob(name)));
        }
        self.settle();
        chosen
    }

    fn a_rollout_holds_the_scale_in(&mut self) {
        self.busy.clear();
        self.go_to(FULL);
        self.rig.tick_after(15);
        for workload in Workload::ALL {
            let change = json!({"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}});
            let changed = self.cluster.admin("PATCH", &format!("{}/w", workload.collection()), &change.to_string());
            let is_seen = |object: Value| object["status"]["observedGeneration"] == changed["metadata"]["generation"];
            wait_for("the rollout", || is_seen(self.get(workload)).then_some(()));
        }
        // With no kubelet at work, no new pod gets ready, so the rollouts cannot end.
        self.rig.depth(1);
        let held = self.rig.tick_for(120).json();
        for scaler in (0..3).map(|index| &held["scalers"][index]) {
            says(scaler["message"].as_str().unwrap(), &["rollout"]);
        }
        assert_eq!(self.counts(), [FULL; 3]);
        assert!(!self.rig.cloud().storage.workers.blobs.values().any(|blob| blob.state == "drain"));

        self.settle();
        self.removed.clear();
        self.go_to(1);
        assert_eq!(self.removed.iter().map(|(_, state)| state).collect::<Vec<_>>(), ["doomed"; 3 * (FULL - 1)]);
    }
}

#[test]
#[ignore = "slow: needs kube-apiserver and kube-controller-manager"]
fn the_pods_that_go_are_the_doomed_ones_in_every_round_and_a_rollout_holds_the_scale_in() {
    let Some(mut world) = World::start() else { return };
    for round in 0..ROUNDS {
        world.go_to(FULL);
        let leaving = 1 + round % 3;
        let idle = world.leave_idle(leaving, round);
        assert!(world.go_to(FULL - leaving) <= 3, "idle workers are gone within three ticks");
        let mut removed = std::mem::take(&mut world.removed);
        removed.sort();
        let expected: Vec<_> = idle.into_iter().map(|blob| (blob, "doomed".to_owned())).collect();
        assert_eq!(removed, expected, "round {round}");
    }
    world.a_rollout_holds_the_scale_in();
}
