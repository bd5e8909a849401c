//! Has the control plane start the chain that a deployment leads, as far as it would run it right.

use penstock_control_plane::api::create_deployment_chain::Matcher;
use penstock_control_plane::{Call, api};
use penstock_engine::{Application, Deployment, Span, Trigger};
use penstock_protocol::model;
use tonic::Code;

use super::calling::Caller;

pub(super) struct Chain<'a> {
    pub(super) caller: &'a Caller,
    /// The leader, as messages name it.
    pub(super) about: &'a str,
    pub(super) leader: &'a Deployment,
}

impl Chain<'_> {
    /// Says whether the control plane now has the deployment. Members deploy their heads, so a
    /// chain that it hears of after a newer change would promote that change untested.
    pub(super) async fn create(
        &self,
        first: &model::Deployment,
        owner: Option<&Application>,
    ) -> bool {
        let (caller, deployment, method) =
            (self.caller, self.leader, api::CreateDeploymentChain::METHOD);
        let matchers = self.matchers(owner).await;
        if matchers.is_empty() {
            return false;
        }
        let chain = api::CreateDeploymentChain { first_deployment: Some(first.clone()), matchers };
        let unless_too_late = || async {
            match caller.call(api::GetDeployment { id: deployment.id.to_string() }).await {
                Err(failure) if failure.is(Code::NotFound) => {}
                known => return known.map(|_| true),
            }
            let at_present = caller.services.journal.application(deployment.application);
            if at_present.is_some_and(|it| it.changes > deployment.revision.change) {
                return Ok(false);
            }
            caller.call(chain.clone()).await.map(|()| true)
        };
        let is_created = caller.persist(method, self.about, unless_too_late).await;
        if is_created == Some(false) {
            let cause = "its members would deploy a newer change, which it does not test";
            caller.give_up(method, self.about, cause).await;
        }
        is_created == Some(true)
    }

    /// The control plane matches by name and kind alone, and knows no soak. The chain stops before
    /// an entry that it would get wrong.
    async fn matchers(&self, owner: Option<&Application>) -> Vec<Matcher> {
        let leads = matches!(self.leader.trigger, Trigger::Commit | Trigger::Command { .. });
        let entries = owner.filter(|_| leads).map_or(&[][..], |it| &it.relations.chain);
        let mut matchers: Vec<Matcher> = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            let kind = entry.labels.get("kind").cloned();
            let is_by_kind = kind.is_some() && entry.labels.len() == 1;
            let (name, labels) = (entry.name.clone().unwrap_or_default(), entry.labels.clone());
            let matcher = Matcher { name, kind: kind.unwrap_or_default(), labels };
            let is_same = |earlier: &Matcher| {
                earlier.name == matcher.name
                    && (entry.name.is_some() || earlier.kind == matcher.kind)
            };
            let obstacle = if entry.soak != Span::default() || (entry.name.is_none() && !is_by_kind)
            {
                "a control plane honours neither labels nor a soak"
            } else if matchers.iter().any(is_same) {
                "to a control plane this entry is the same as an earlier one"
            } else {
                matchers.push(matcher);
                continue;
            };
            let about = format!("postSync.chain.applications[{position}] in {}", self.about);
            let cause = format!("{obstacle}, so the chain stops here");
            self.caller.give_up(api::CreateDeploymentChain::METHOD, &about, &cause).await;
            break;
        }
        matchers
    }
}
