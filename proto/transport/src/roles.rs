//! What the holder of a key may do.

use std::fmt;
use std::str::FromStr;

use weir_proto::{ToController, request, to_controller};

/// Each role has the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Reads the status and the history of the rules.
    Viewer,
    /// Runs a sensor, a balancer or a controller, and so reads the rules.
    Node,
    /// Changes the rules and the policy, and drains sensors.
    Admin,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is no role; use viewer, node or admin")]
pub struct UnknownRole(String);

impl Role {
    /// The error is for the sender.
    pub fn permits(self, message: &ToController) -> Result<(), String> {
        use request::Body::*;
        let (least, action) = match &message.body {
            Some(to_controller::Body::Request(request)) => match request.body {
                None | Some(Status(_) | RuleHistory(_)) => return Ok(()),
                Some(FetchRules(_)) => (Self::Node, "read the rules"),
                Some(PushRules(_) | Push(_)) => (Self::Admin, "push rules"),
                Some(Rollback(_)) => (Self::Admin, "roll the rules back"),
                Some(Policy(_)) => (Self::Admin, "change the policy"),
                Some(Drain(_)) => (Self::Admin, "drain a sensor"),
                Some(Hold(_)) => (Self::Admin, "hold the balancers"),
            },
            _ => (Self::Node, "run a node"),
        };
        if self >= least {
            return Ok(());
        }
        Err(format!(
            "a key with the role {self} may not {action}; set cluster.key to one with the role {least}"
        ))
    }
}

impl FromStr for Role {
    type Err = UnknownRole;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_named = |role: &Self| role.to_string().eq_ignore_ascii_case(text);
        let mut roles = [Self::Viewer, Self::Node, Self::Admin].into_iter();
        roles.find(is_named).ok_or_else(|| UnknownRole(text.into()))
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Viewer => "viewer",
            Self::Node => "node",
            Self::Admin => "admin",
        })
    }
}

#[cfg(test)]
mod tests {
    use weir_proto::{Empty, Request};

    use super::*;

    #[test]
    fn each_message_needs_its_role_and_no_more() {
        use request::Body::*;
        use to_controller::Body;
        let ask = |body| Body::Request(Request { body: Some(body), limit: 0 });
        let rows = [
            (ask(Status(Empty {})), Role::Viewer),
            (ask(RuleHistory(Empty {})), Role::Viewer),
            (ask(FetchRules(1)), Role::Node),
            (Body::Hits(Default::default()), Role::Node),
            (Body::Sensor(Default::default()), Role::Node),
            (Body::Balancer(Default::default()), Role::Node),
            (ask(PushRules(Vec::new())), Role::Admin),
            (ask(Push(Default::default())), Role::Admin),
            (ask(Rollback(Default::default())), Role::Admin),
            (ask(Policy("auto".into())), Role::Admin),
            (ask(Drain("north".into())), Role::Admin),
            (ask(Hold(Default::default())), Role::Admin),
        ];
        for (body, least) in rows {
            let message = ToController { body: Some(body), raised: 0 };
            for role in [Role::Viewer, Role::Node, Role::Admin] {
                assert_eq!(role.permits(&message).is_ok(), role >= least, "{role}: {message:?}");
            }
        }
    }
}
