//! A scale set's VMs. They follow its capacity, their IDs are reused, and some can be deleted by name.

use serde_json::{Value, json};

use super::{Resource, Visit, error, page};
use crate::Response;

#[derive(Clone, Debug, PartialEq)]
pub struct Machine {
    pub number: u32,
    /// No other VM of the set has ever had it.
    pub serial: u64,
    /// In lower case. Azure reports it with capitals.
    pub host_name: String,
    pub is_protected: bool,
    /// When its deletion ends. Until then it runs.
    gone_at: Option<i64>,
}

impl Machine {
    pub fn is_going(&self) -> bool {
        self.gone_at.is_some()
    }
}

#[derive(Default)]
pub struct Machines {
    all: Vec<Machine>,
    made: u64,
}

impl Resource {
    /// The VMs that run now. A capacity below their number takes the highest, whatever they are doing.
    pub fn machines(&mut self, now: i64) -> &mut [Machine] {
        let (prefix, Machines { all, made }) = (self.id.rsplit('/').next().expect("a name"), &mut self.machines);
        all.retain(|machine| machine.gone_at.is_none_or(|gone_at| now < gone_at));
        let staying = all.iter().filter(|machine| machine.gone_at.is_none()).count() as u32;
        for _ in self.count..staying {
            all.remove(all.iter().rposition(|machine| machine.gone_at.is_none()).expect("one that stays"));
        }
        for _ in staying..self.count {
            let number = (0..).zip(&*all).find(|(number, machine)| *number != machine.number);
            let number = number.map_or(all.len() as u32, |(number, _)| number);
            let digits =
                (0..6).rev().map(|place| char::from_digit(number / 36u32.pow(place) % 36, 36).expect("a digit"));
            let host_name = format!("{prefix}{}", digits.collect::<String>());
            *made += 1;
            all.insert(
                number as usize,
                Machine { number, serial: *made, host_name, is_protected: false, gone_at: None },
            );
        }
        all
    }

    /// As a Spot eviction with the policy Delete does.
    pub fn evict(&mut self, number: u32, now: i64) {
        if let Some(machine) =
            self.machines(now).iter_mut().find(|machine| machine.number == number && machine.gone_at.is_none())
        {
            machine.gone_at = Some(now);
            self.set_count(self.count - 1);
        }
    }
}

/// A write of the capacity ends a deletion, and the VMs that it had not finished with then count again.
pub(super) fn preempt_deletions(set: &mut Resource, now: i64) {
    set.machines(now).iter_mut().for_each(|machine| machine.gone_at = None);
}

fn id_of(set: &Resource, machine: &Machine, is_flexible: bool) -> String {
    let name = set.id.rsplit('/').next().expect("a name");
    if is_flexible { format!("{name}_{:08x}", machine.serial) } else { machine.number.to_string() }
}

/// A deallocated VM still shows that its last operation succeeded. Statuses come only when they are asked for.
pub(super) fn list(set: &mut Resource, visit: &Visit, is_flexible: bool) -> Response {
    let machines = set.machines(visit.now).to_vec();
    let document = |(place, machine): (u32, &Machine)| {
        let power = match place {
            _ if place < set.dead => "PowerState/deallocated",
            _ if place < set.ready(visit.now) => "PowerState/running",
            _ => "PowerState/starting",
        };
        let view = json!({"statuses": [{"code": "ProvisioningState/succeeded"}, {"code": power}]});
        let expanded = visit.request.query("$expand").as_deref() == Some("instanceView");
        let id = id_of(set, machine, is_flexible);
        let name =
            if is_flexible { id.clone() } else { format!("{}_{id}", set.id.rsplit('/').next().expect("a name")) };
        json!({"name": name, "instanceId": (!is_flexible).then_some(id), "properties": {
            "vmId": format!("vm-{}", machine.serial), "instanceView": expanded.then_some(view),
            "osProfile": {"computerName": machine.host_name.to_uppercase()},
            "provisioningState": if machine.gone_at.is_some() { "Deleting" } else { "Succeeded" },
            "protectionPolicy": machine.is_protected.then(|| json!({"protectFromScaleIn": true})),
        }})
    };
    page(&(0..).zip(&machines).map(document).collect::<Vec<_>>(), visit.request)
}

/// Protection does not stop a deletion by name, and one unknown ID fails the whole call.
pub(super) fn delete(set: &mut Resource, visit: &Visit, is_flexible: bool) -> Result<Response, Response> {
    visit.need("Microsoft.Compute/virtualMachineScaleSets/delete/action", &set.id)?;
    let (machines, body) = (set.machines(visit.now).to_vec(), visit.request.json());
    if machines.iter().any(|machine| machine.gone_at.is_some()) {
        return Err(error(409, "OperationNotAllowed", "Another deletion is in progress."));
    }
    let invalid = || error(400, "InvalidParameter", "The provided instanceIds are not valid.");
    let ids: &Vec<Value> = body["instanceIds"].as_array().filter(|ids| !ids.is_empty()).ok_or_else(invalid)?;
    let is_named = |machine: &Machine| ids.iter().any(|id| id == "*" || *id == id_of(set, machine, is_flexible));
    let named: Vec<bool> = machines.iter().map(is_named).collect();
    let count = named.iter().filter(|named| **named).count();
    if count != ids.len() && ids[0] != "*" {
        return Err(invalid());
    }
    let gone_at = Some(visit.now + set.operation_seconds * 1000);
    set.machines(visit.now)
        .iter_mut()
        .zip(named)
        .filter(|(_, named)| *named)
        .for_each(|(machine, _)| machine.gone_at = gone_at);
    let poll = set.begin(set.count - count as u32, visit);
    Ok(Response::new(202, "").with("azure-asyncoperation", poll))
}
