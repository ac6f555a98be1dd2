//! The lowest and highest count allowed at this moment.

use super::{Decision, Observation, Policy, Reason};

/// Applies the lower bounds and then the upper ones, so that the maximum wins.
pub(super) fn apply(decision: &mut Decision, policy: &Policy, seen: &Observation) {
    if decision.desired < policy.min {
        decision.overrule(policy.min, Reason::AtMinimum, &format!("MIN_REPLICAS is {}", policy.min));
    }
    if decision.desired > policy.max {
        decision.overrule(policy.max, Reason::AtMaximum, &format!("MAX_REPLICAS is {}", policy.max));
    }
    fit_target(decision, seen);
}

/// What the target itself accepts outranks any setting: a write outside it would only be refused.
fn fit_target(decision: &mut Decision, seen: &Observation) {
    if decision.desired < seen.lowest {
        decision.overrule(seen.lowest, Reason::TargetLimit, &format!("the target goes no lower than {}", seen.lowest));
    }
    if let Some(highest) = seen.highest.filter(|highest| decision.desired > *highest) {
        decision.overrule(highest, Reason::TargetLimit, &format!("the target goes no higher than {highest}"));
    }
}
