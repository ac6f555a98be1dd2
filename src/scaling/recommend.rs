//! The count that demand alone asks for, before any delay, limit or bound.

use super::{Decision, Memory, Observation, Policy, Reason, wait};

pub(super) fn recommend(depth: u64, policy: &Policy, memory: &mut Memory, seen: &Observation) -> Decision {
    if let Some(goal) = &policy.wait {
        let invisible_is_stale = memory.unseen.is_some_and(|unseen| unseen.age(seen.time) >= policy.busy_timeout);
        let setting = wait::Setting {
            goal,
            concurrency: policy.concurrency.unwrap_or(1),
            usual_spacing: memory.usual_spacing(),
            invisible_is_stale,
        };
        let sample = memory.estimator.update(&setting, depth, seen);
        if !(1..=policy.activation).contains(&depth) {
            return goal.recommend(policy, &memory.estimator, sample, seen);
        }
    }
    let waiting = seen
        .peek()
        .filter(|_| policy.visible_only)
        .map(|peek| memory.invisible.without(depth, peek.invisible, peek.full, seen.time).max(peek.visible));
    let counted = waiting.unwrap_or(depth);
    let mut decision = if counted == 0 {
        Decision::new(
            0,
            if depth == 0 { Reason::Idle } else { Reason::InvisibleOnly },
            "0 messages need 0 replicas".into(),
        )
    } else if counted <= policy.activation {
        let message = format!("a depth of {counted} is not above ACTIVATION_QUEUE_LENGTH, {}", policy.activation);
        Decision::new(0, Reason::BelowActivation, message)
    } else {
        policy.backlog.recommend(counted, seen.replicas)
    };
    if counted < depth {
        decision.message.push_str(&format!(", leaving out {} invisible", depth - counted));
    }
    decision
}
