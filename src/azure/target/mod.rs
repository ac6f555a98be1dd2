//! What can be scaled. Each kind has one file; this one lists them. A target never sees a policy.

mod id;
mod reading;
mod scale_set;
mod session;

pub use id::ResourceId;
pub use reading::{Provisioning, Reading, Refusal, Written};
pub use session::Session;

use reading::count_at;

use super::Failure;
use super::identity::Selector;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    ScaleSet,
}

impl Kind {
    pub const ALL: &[Self] = &[Self::ScaleSet];

    pub fn profile(self) -> &'static Profile {
        match self {
            Self::ScaleSet => &scale_set::PROFILE,
        }
    }

    async fn read(self, session: &Session<'_>) -> Result<Reading, Failure> {
        match self {
            Self::ScaleSet => scale_set::read(session).await,
        }
    }

    async fn write(self, session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
        match self {
            Self::ScaleSet => scale_set::write(session, reading, count).await,
        }
    }
}

/// What the tick may know about a kind, in terms that name no API.
pub struct Profile {
    pub label: &'static str,
    pub resource_type: &'static str,
    pub api_version: &'static str,
    /// What its least-privilege role allows.
    pub actions: &'static [&'static str],
    /// Resource Manager requests that one read usually takes.
    pub read_cost: u32,
    pub scales_out_while_busy: bool,
}

impl Profile {
    const USUAL: Self = Self {
        label: "",
        resource_type: "",
        api_version: "",
        actions: &[],
        read_cost: 2,
        scales_out_while_busy: false,
    };
}

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub id: ResourceId,
    pub api_version: Option<String>,
    pub identity: Selector,
}

impl Target {
    pub fn profile(&self) -> &'static Profile {
        self.id.kind.profile()
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.id.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bicep_grants_each_kind_the_role_that_errors_name() {
        let roles: serde_json::Value = serde_json::from_str(include_str!("../../../infra/roles.json")).unwrap();
        for profile in Kind::ALL.iter().map(|kind| kind.profile()) {
            let role = &roles[profile.resource_type.to_lowercase()];
            assert_eq!((&role["label"], &role["actions"]), (&profile.label.into(), &profile.actions.into()));
        }
    }
}
