//! AKS node pools.

use serde_json::{Value, json};

use super::resource::count_in;
use super::{Resource, Visit, error, no_such_call};
use crate::Response;

const READ_ONLY: [&str; 5] = ["nodeImageVersion", "provisioningState", "currentOrchestratorVersion", "eTag", "status"];

fn document(pool: &Resource, now: i64) -> Value {
    pool.document(json!({"properties": {
        "count": pool.count, "mode": "User", "type": "VirtualMachineScaleSets", "vmSize": "Standard_D2s_v5", "enableAutoScaling": false,
        "orchestratorVersion": "1.34", "currentOrchestratorVersion": "1.34.1", "nodeImageVersion": "AKSUbuntu-202612.01.0",
        "powerState": {"code": "Running"}, "fieldFromTheFuture": {"keep": [1, null]}, 
        "status": pool.last_error(now).map_or(json!({}), |code| json!({"provisioningError": {"code": code}})),
        "eTag": pool.etag(), "provisioningState": pool.provisioning_state(now, "Scaling"),
    }}))
}

pub(super) fn handle(pool: &mut Resource, visit: &Visit) -> Result<Response, Response> {
    let need =
        |action| visit.need(&format!("Microsoft.ContainerService/managedClusters/agentPools/{action}"), &pool.id);
    let current = document(pool, visit.now);
    match visit.route() {
        ("GET", "") => need("read").map(|()| Response::json(200, &current)),
        ("PUT", "") => {
            need("write")?;
            pool.check_etag(visit)?;
            for subnet in
                ["vnetSubnetID", "podSubnetID"].iter().filter_map(|field| current["properties"][field].as_str())
            {
                let message = format!("The client may write the pool, but may not join the linked scope '{subnet}'.");
                let joined = visit.need("Microsoft.Network/virtualNetworks/subnets/join/action", subnet);
                joined.map_err(|_| error(403, "LinkedAuthorizationFailed", &message))?;
            }
            let (body, mut expected) = (visit.request.json(), current["properties"].clone());
            expected.as_object_mut().expect("an object").retain(|name, _| !READ_ONLY.contains(&name.as_str()));
            expected["count"] = body["properties"]["count"].clone();
            // Azure would take a dropped or added field as a change to it, which is worse than a refusal.
            if body["properties"] != expected || expected["enableAutoScaling"] == true {
                return Err(error(400, "PropertyChangeNotAllowed", "The body changes more than the count."));
            }
            let count = count_in(&expected["count"], (expected["mode"] == "System").into()..=1000);
            let count = count.ok_or_else(|| error(400, "InvalidParameter", "The count is out of range."))?;
            if pool.is_busy(visit.now) {
                return Err(error(409, "OperationNotAllowed", "There is an operation in progress on the pool."));
            }
            if pool.over_quota(count) {
                return Err(error(400, "ErrCode_InsufficientVCPUQuota", "Insufficient regional vcpu left."));
            }
            let poll = pool.begin(count, visit);
            Ok(Response::json(200, &document(pool, visit.now)).with("azure-asyncoperation", poll))
        }
        _ => Err(no_such_call()),
    }
}
