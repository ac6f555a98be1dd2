//! Against a real kube-apiserver, under the Role that we ship.

use serde_json::json;
use stand_ins::Effect;
use stand_ins::arm::Kind;
use stand_ins::identity::{AKS, SYSTEM};
use stand_ins::kubernetes::Kubernetes;
use stand_ins::tools::{or_skip, wait_for};

use crate::conformance::rig;
use crate::rig::Rig;

const DEFINITION: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: pools, kind: Pool}
  versions:
    - name: v1beta2
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
      subresources: {scale: {specReplicasPath: .spec.replicas, statusReplicasPath: .status.replicas}}";

/// Creates an empty workload and the shipped Role for it. Returns its path.
fn create(cluster: &Kubernetes, (group, version): (&str, &str), plural: &str, kind: &str) -> String {
    let labels = json!({"app": plural});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "worker", "image": "none"}]}});
    let spec = json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": pod});
    let collection = format!("/apis/{group}/{version}/namespaces/work/{plural}");
    let workload =
        json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": {"name": plural}, "spec": spec});
    cluster.admin("POST", &collection, &workload.to_string());

    let manifest = include_str!("../../infra/kubernetes-role.yaml")
        .replace("[apps]", &format!("[{group}]"))
        .replace("deployments", plural);
    let manifest =
        manifest.replace("NAMESPACE", "work").replace("NAME", plural).replace("PRINCIPAL_ID", SYSTEM.principal_id);
    for (document, kind) in manifest.split("\n---\n").zip(["roles", "rolebindings"]) {
        cluster.admin("POST", &format!("/apis/rbac.authorization.k8s.io/v1/namespaces/work/{kind}"), document);
    }
    format!("{collection}/{plural}")
}

fn survives_a_conflict(rig: &Rig, cluster: &Kubernetes, path: &str) {
    rig.depth(6);
    rig.cloud().inject("PUT", "/blob/", 1, Effect::ApplyThenWait);
    let commits = rig.cloud().count("PUT", "/blob/");
    std::thread::scope(|scope| {
        let tick = scope.spawn(|| rig.tick_after(15));
        // The commit lies between the read and the write.
        wait_for("the commit", || (rig.cloud().count("PUT", "/blob/") > commits).then_some(()));
        cluster.admin("PATCH", path, r#"{"spec": {"replicas": 2}}"#);
        rig.cloud().release();
        tick.join().unwrap().is(0, "hold", "conflict");
    });
    assert_eq!(rig.tick_after(15).is(0, "scale-out", "backlog").scaler()["current"], 2);
}

#[test]
#[ignore = "slow: needs kube-apiserver"]
fn three_kinds_of_workload_go_from_zero_and_back_and_conflicts_and_hpas_are_handled() {
    let mut rig = rig(Kind::Workload, 0, 0);
    let token = rig.cloud().identity.token(SYSTEM, AKS);
    let Some(cluster) = or_skip(Kubernetes::start(&token, SYSTEM.principal_id)) else { return };
    cluster.admin("POST", "/api/v1/namespaces", "apiVersion: v1\nkind: Namespace\nmetadata: {name: work}");
    cluster.admin("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", DEFINITION);

    let other_authority = stand_ins::tools::write_certificate(rig.folder.path());
    rig.target(|target| target.extra = json!({"server": cluster.server, "ca": other_authority}));
    rig.tick().is(1, "hold", "target-unreadable").says(&["certificate"]);
    rig.target(|target| target.extra["ca"] = cluster.certificate.as_str().into());
    rig.tick().is(1, "hold", "denied").says(&[SYSTEM.principal_id, "kubernetes-role.yaml"]);

    for (api, plural, kind, setting) in [
        (("apps", "v1"), "deployments", "Deployment", "Deployment"),
        (("apps", "v1"), "statefulsets", "StatefulSet", "sts"),
        (("example.test", "v1beta2"), "pools", "Pool", "pools.example.test"),
    ] {
        let path = create(&cluster, api, plural, kind);
        rig.set("SCALER_WORKLOAD", &format!("work/{setting}/{plural}"));
        rig.depth(0);
        wait_for("the role and discovery", || (rig.tick_after(15).code == 0).then_some(()));
        assert_eq!(
            cluster.call(&token, "PATCH", &path, r#"{"spec": {"replicas": 1}}"#).0,
            403,
            "the role allows no other write"
        );
        for (depth, action, reason) in [(4, "scale-out", "backlog"), (0, "scale-in", "idle")] {
            rig.depth(depth);
            rig.tick_after(15).is(0, action, reason);
            assert_eq!(cluster.admin("GET", &path, "")["spec"]["replicas"], depth);
        }
        survives_a_conflict(&rig, &cluster, &path);

        let aim = json!({"apiVersion": format!("{}/{}", api.0, api.1), "kind": kind, "name": plural});
        let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": format!("hpa-{plural}")}, "spec": {"maxReplicas": 9, "scaleTargetRef": aim}});
        cluster.admin("POST", "/apis/autoscaling/v2/namespaces/work/horizontalpodautoscalers", &autoscaler.to_string());
        rig.depth(20);
        rig.tick_after(15).is(1, "hold", "rival").says(&[&format!("hpa-{plural}")]);
        assert_eq!(cluster.admin("GET", &path, "")["spec"]["replicas"], 6);
    }
}
