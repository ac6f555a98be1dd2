use serde_json::Value;

use super::*;

/// A ready pod of the Deployment `w` or, if its name ends in an ordinal, of the StatefulSet `w`. Its UID is its name.
fn pod(name: &str, changes: &[(&str, Value)]) -> Value {
    let owner = match name.starts_with("w-") {
        true => json!({"kind": "StatefulSet", "name": "w", "uid": "w", "controller": true}),
        false => json!({"kind": "ReplicaSet", "name": "w-v1", "uid": "set", "controller": true}),
    };
    let labels = json!({"pod-template-hash": "v1", "controller-revision-hash": "v1"});
    let pod = json!({
        "metadata": {"name": name, "uid": name, "labels": labels, "ownerReferences": [owner]},
        "spec": {"nodeName": "node"},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    changed(pod, changes)
}

fn changed(mut object: Value, changes: &[(&str, Value)]) -> Value {
    for (path, value) in changes {
        *path.split('.').fold(&mut object, |inner, key| &mut inner[key]) = value.clone();
    }
    object
}

fn ready(name: &str) -> Value {
    pod(name, &[])
}

fn unready(name: &str) -> Value {
    pod(name, &[("status.conditions", json!([{"type": "Ready", "status": "False"}]))])
}

fn pending(name: &str) -> Value {
    pod(name, &[("status", json!({"phase": "Pending"}))])
}

fn terminating(name: &str) -> Value {
    pod(name, &[("metadata.deletionTimestamp", json!("2026-01-01T00:00:00Z"))])
}

fn costing(name: &str, cost: i32) -> Value {
    pod(name, &[("metadata.annotations", json!({DELETION_COST: cost.to_string()}))])
}

/// A workload whose count and status agree with these pods, but for the changes.
fn snapshot(kind: &str, pods: &[Value], changes: &[(&str, Value)]) -> Snapshot {
    let pods: Vec<Pod> = serde_json::from_value(pods.into()).unwrap();
    let live = || pods.iter().filter(|pod| !pod.is_terminating());
    let (count, ready) = (live().count(), live().filter(|pod| pod.is_ready()).count());
    let workload = json!({
        "kind": kind, "metadata": {"name": "w", "uid": "w", "generation": 2}, "spec": {"replicas": count, "selector": {}},
        "status": {"observedGeneration": 2, "replicas": count, "updatedReplicas": count, "readyReplicas": ready, "updateRevision": "v1"},
    });
    Snapshot { workload: serde_json::from_value(changed(workload, changes)).unwrap(), pods }
}

fn set(words: &str) -> HashSet<&str> {
    words.split(',').collect()
}

fn ids(instances: &[Instance], is_wanted: impl Fn(&Instance) -> bool) -> Vec<&str> {
    instances.iter().filter(|it| is_wanted(it)).map(|it| it.id.as_str()).collect()
}

#[test]
fn a_deployment_is_lowered_only_for_doomed_pods_that_strictly_lead() {
    let unscheduled = |name| changed(pending(name), &[("spec", json!({}))]);
    for (pods, doomed, marked, expected) in [
        (vec![ready("a"), ready("b")], "a", "", None),
        (vec![ready("a"), ready("b")], "a,b", "", Some(2)),
        (vec![ready("a"), unready("b"), ready("c")], "b,c", "", Some(1)),
        (vec![unready("a"), unready("b"), ready("c")], "a", "", None),
        (vec![unready("a"), pending("b")], "a", "", None),
        (vec![unready("a"), pending("b")], "b", "", Some(1)),
        (vec![pending("a"), unscheduled("b")], "a", "", None),
        (vec![costing("a", LOWEST_COST), ready("b")], "a", "", None),
        (vec![costing("a", LOWEST_COST), costing("b", -9)], "a", "a", Some(1)),
        (vec![costing("a", LOWEST_COST), unready("b")], "a", "a", None),
        (vec![costing("a", LOWEST_COST), costing("b", LOWEST_COST)], "a", "a,b", None),
        (vec![terminating("a"), ready("b")], "a", "", None),
    ] {
        let removable = Deployment::of(&snapshot("Deployment", &pods, &[])).removable(&set(doomed), &set(marked));
        assert_eq!(removable.ok(), expected, "{doomed} of {pods:?}");
    }
}

#[test]
fn a_deployment_is_not_lowered_until_its_ready_count_agrees() {
    let behind = snapshot("Deployment", &[unready("a"), ready("b")], &[("status.readyReplicas", json!(2))]);
    assert!(Deployment::of(&behind).removable(&set("a"), &set("")).unwrap_err().contains("yet to notice"));
}

#[test]
fn replicas_that_have_no_pod_go_before_any_pod() {
    let short = snapshot("Deployment", &[unready("a"), ready("b")], &[("spec.replicas", json!(4))]);
    let (deployment, all) = (Deployment::of(&short), Deployment::of(&short).instances());
    assert_eq!(obstacle(&short, 4), None);
    assert_eq!(ids(&all, |it| it.runs_nothing), ["missing-4.w", "missing-3.w"]);
    let removable = |doomed: &[usize]| {
        deployment.removable(&doomed.iter().map(|at| all[*at].uid.as_str()).collect(), &set("")).ok()
    };
    assert_eq!([removable(&[2]), removable(&[0, 2]), removable(&[0, 1, 2])], [None, Some(1), Some(3)]);
}

#[test]
fn a_deployments_instances_are_its_own_pods_with_the_first_to_go_in_front() {
    let owner = json!([{"kind": "ReplicaSet", "name": "w-canary-v1", "controller": true}]);
    let starting = changed(pending("half"), &[("status.containerStatuses", json!([{"state": {"running": {}}}]))]);
    let foreign = pod("foreign", &[("metadata.ownerReferences", owner)]);
    let pods = [ready("a"), terminating("old"), unready("b"), pending("new"), starting, foreign];
    let all = Deployment::of(&snapshot("Deployment", &pods, &[("spec.replicas", json!(4))])).instances();
    assert_eq!(ids(&all, |_| true), ["new", "half", "b", "a", "old"]);
    assert_eq!(ids(&all, |it| it.goes_first), ["new", "half", "b"]);
    assert_eq!((ids(&all, |it| it.runs_nothing), ids(&all, |it| it.is_going)), (vec!["new"], vec!["old"]));
}

#[test]
fn a_pod_is_known_by_its_host_name_unless_another_has_it_too() {
    let long = format!("{}-tail", "a".repeat(62));
    let host = |name, host: &str| pod(name, &[("spec.hostname", json!(host))]);
    let pods = [ready(&long), host("b", "own"), host("c", "shared"), host("d", "shared")];
    let mut all = Deployment::of(&snapshot("Deployment", &pods, &[])).instances();
    pods::drop_shared_host_names(&mut all);
    let names: Vec<_> = all.iter().map(|it| it.names.join(" ")).collect();
    assert_eq!(names, [&format!("{} {long}", &long[..62]), "own b", "c", "d"]);
}

#[test]
fn a_rollout_or_a_change_that_has_not_taken_effect_is_an_obstacle_but_a_terminating_pod_is_not() {
    let pods = [ready("a"), ready("b"), terminating("c")];
    assert_eq!(obstacle(&snapshot("Deployment", &pods, &[]), 2), None);
    for (change, count, why) in [
        (("status.updatedReplicas", json!(1)), 2, "rollout"),
        (("status.observedGeneration", json!(1)), 2, "yet to act"),
        (("spec.replicas", json!(1)), 1, "yet to settle"),
        (("spec.replicas", json!(3)), 2, "just changed"),
    ] {
        assert!(obstacle(&snapshot("Deployment", &pods, &[change]), count).unwrap().contains(why), "{why}");
    }
}

#[test]
fn a_stateful_sets_old_pods_are_a_rollout_only_if_kubernetes_will_replace_them() {
    let pods = [pod("w-0", &[("metadata.labels.controller-revision-hash", json!("v0"))]), ready("w-1")];
    let under = |strategy| obstacle(&snapshot("StatefulSet", &pods, &[("spec.updateStrategy", strategy)]), 2);
    assert!(under(json!({"type": "RollingUpdate"})).unwrap().contains("rollout"));
    assert_eq!(under(json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}})), None);
    assert_eq!(under(json!({"type": "OnDelete"})), None);
}

#[test]
fn a_stateful_set_is_listed_from_its_highest_ordinal_with_its_holes() {
    let pods = [ready("w-10"), terminating("w-11"), ready("w-12"), ready("w-8"), ready("w-other-9")];
    let changes = [("spec.ordinals.start", json!(8)), ("spec.replicas", json!(4))];
    let all = StatefulSet::of(&snapshot("StatefulSet", &pods, &changes)).instances();
    assert_eq!(ids(&all, |_| true), ["w-11", "w-10", "w-9", "w-8", "w-12"]);
    assert_eq!((ids(&all, |it| it.runs_nothing), ids(&all, |it| it.is_going)), (vec!["w-9"], vec!["w-12"]));
}

#[test]
fn a_stateful_set_is_lowered_only_from_the_top_and_only_if_it_would_then_remove_the_pods() {
    for (policy, pods, doomed, expected) in [
        ("OrderedReady", vec![ready("w-0"), ready("w-1"), ready("w-2")], "w-1", None),
        ("OrderedReady", vec![ready("w-0"), ready("w-1"), ready("w-2")], "w-2,w-0", Some(1)),
        ("OrderedReady", vec![ready("w-0"), ready("w-1"), unready("w-2")], "w-2,w-1", Some(2)),
        ("OrderedReady", vec![ready("w-0"), unready("w-1"), unready("w-2")], "w-2,w-1", None),
        ("OrderedReady", vec![unready("w-0"), ready("w-1"), ready("w-2")], "w-2", None),
        ("OrderedReady", vec![unready("w-0"), ready("w-1")], "missing w-2,w-1", Some(1)),
        ("Parallel", vec![unready("w-0"), unready("w-1"), unready("w-2")], "w-2,w-1", Some(2)),
    ] {
        let changes = [("spec.podManagementPolicy", json!(policy)), ("spec.replicas", json!(3))];
        let removable = StatefulSet::of(&snapshot("StatefulSet", &pods, &changes)).removable(&set(doomed));
        assert_eq!(removable.ok(), expected, "{doomed} of {pods:?}");
    }
}
