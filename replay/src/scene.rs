//! All that the log knows of one attempt of a stage: what it takes to run it again.

use std::collections::BTreeMap;

use penstock_engine::{
    Attempt, Deployment, DeploymentId, Event, Interruption, Outcome, Record, Span, StageId, State,
    Stop,
};
use penstock_store::export::{Item, Selection};
use penstock_store::{PluginVersion, Scope, ScopedEntries};

use crate::describe::count;
use crate::{Error, Recording};

pub struct Scene {
    pub attempt: Attempt,
    /// Just before the attempt began.
    pub before: State,
    /// Its start, and then what people said to it while it ran.
    pub during: Vec<Record>,
    /// How long it had, in all.
    pub time_limit: Span,
    /// How far into it the engine asked it to stop, and why.
    pub stop: Option<(Span, Stop)>,
    /// `None` if it had not ended.
    pub ending: Option<Result<Outcome, Interruption>>,
    /// What its plugin could read back as it began.
    pub plugin_data: Vec<ScopedEntries>,
    /// What the recording does not have, so that the stage must do without.
    pub lacks: Vec<String>,
}

impl Recording {
    /// `stage` is an id, or a name that only one has. Left out, it is the first that went wrong, or
    /// else the last to run; and `number` is its last attempt.
    pub fn scene(
        &self,
        id: DeploymentId,
        stage: Option<&str>,
        number: Option<u32>,
    ) -> Result<Scene, Error> {
        let (events, deployment) = self.deployment(id)?;
        let stage = choose(&deployment, stage)?;
        let attempts = deployment.stages[stage.0].attempt;
        let attempt = Attempt { deployment: id, stage, number: number.unwrap_or(attempts) };
        let found = events.iter().enumerate().find_map(|(at, record)| match record.event {
            Event::StageStarted { stage: its, attempt: number, deadline, .. } => {
                (its == stage && number == attempt.number).then_some((at, deadline))
            }
            _ => None,
        });
        let (position, deadline) = found.ok_or_else(|| {
            let (asked, had) = (attempt.number, count(attempts as usize, "attempt"));
            Error::NotFound(format!("there is no attempt {asked} of {stage}: it had {had}"))
        })?;
        let start = &events[position];
        let mut scene = Scene {
            attempt,
            before: self.moment(start.seq - 1)?.state,
            during: vec![start.clone()],
            time_limit: deadline.since(start.time),
            stop: None,
            ending: None,
            plugin_data: Vec::new(),
            lacks: Vec::new(),
        };
        for record in &events[position + 1..] {
            match &record.event {
                _ if scene.ending.is_some() => break,
                Event::StageSignalled { .. }
                | Event::ApprovalAsked { .. }
                | Event::ApprovalGiven { .. } => scene.during.push(record.clone()),
                Event::StopRequested { stop, .. } => {
                    scene.stop = Some((record.time.since(start.time), stop.clone()));
                }
                Event::StageInterrupted { interruption, .. } => {
                    scene.ending = Some(Err(*interruption));
                }
                Event::StageFinished { outcome, .. } => scene.ending = Some(Ok(outcome.clone())),
                _ => {}
            }
        }
        self.recall(&mut scene, &deployment)?;
        Ok(scene)
    }

    /// Finds the plugin's data as it was when the attempt began.
    fn recall(&self, scene: &mut Scene, deployment: &Deployment) -> Result<(), Error> {
        let Attempt { deployment: id, stage, .. } = scene.attempt;
        let other = self.only().and_then(|only| only.deployment).is_some_and(|held| held != id);
        if other || self.header.as_ref().is_some_and(|header| !header.plugin_data) {
            let lack = "its plugin data, which this export was made without: the stage finds no \
                        metadata or shared objects (export it again with --plugin-data)";
            scene.lacks.push(lack.to_owned());
            return Ok(());
        }
        let wanted = Selection {
            first_seq: scene.before.seq + 1,
            last_seq: if deployment.status().is_final() {
                deployment.last_event
            } else {
                self.last_seq()
            },
            application: Some(deployment.application),
            deployment: Some(id),
            plugin_data: true,
        };
        let plugin =
            deployment.stage(stage).map(|(plan, _)| plan.plugin.clone()).unwrap_or_default();
        let scopes = [
            ("the stage's metadata", Scope::Stage(id, stage)),
            ("the plugin's metadata", Scope::Plugin(id, plugin.clone())),
            (
                "the application's shared objects",
                Scope::Application(deployment.application, plugin),
            ),
        ];
        // By scope: the last version from before the attempt, and the number of the first since.
        let mut found = BTreeMap::<_, (Option<PluginVersion>, Option<u64>)>::new();
        for item in self.items(wanted) {
            let Item::PluginData(version) = item? else { continue };
            let (before, next) = found.entry(version.scope.clone()).or_default();
            if version.seq <= scene.before.seq {
                *before = Some(version);
            } else {
                next.get_or_insert(version.number);
            }
        }
        if !found.keys().any(|scope| scope.starts_with("deployments/")) {
            let lack = "any metadata of this deployment: none was stored, or it has been deleted";
            scene.lacks.push(lack.to_owned());
        }
        for (what, scope) in scopes {
            let (before, next) = found.remove(&scope.path()).unwrap_or_default();
            let had = before.as_ref().map_or(0, |version| version.number);
            if let Some(next) = next.filter(|next| *next > had + 1) {
                let (first, last) = (had + 1, next - 1);
                let lost = match first == last {
                    true => format!("version {first} of {what}, which was"),
                    false => format!("versions {first} to {last} of {what}, which were"),
                };
                scene.lacks.push(format!("{lost} deleted: the stage may have seen newer values"));
            }
            let entries = before.map(|version| version.entries.into_iter().collect());
            scene.plugin_data.extend(entries.map(|entries| (scope, entries)));
        }
        Ok(())
    }
}

fn choose(deployment: &Deployment, wanted: Option<&str>) -> Result<StageId, Error> {
    let all = deployment.forward().chain(deployment.backward());
    let ran: Vec<_> = all.filter(|(.., run)| run.attempt > 0).collect();
    let Some((last, ..)) = ran.last() else {
        let (id, reason) = (deployment.id, deployment.reason());
        return Err(Error::NotFound(format!("deployment {id} ran no stage: {reason}")));
    };
    let Some(wanted) = wanted else {
        let wrong = ran.iter().find(|(.., run)| {
            matches!(
                run.outcome(),
                Some(Outcome::Failed(_) | Outcome::TimedOut | Outcome::Cancelled)
            )
        });
        return Ok(wrong.map_or(*last, |(id, ..)| *id));
    };
    let mut named =
        ran.iter().filter(|(id, plan, _)| id.to_string() == wanted || plan.name == wanted);
    let problem = match (named.next(), named.next()) {
        (Some((id, ..)), None) => return Ok(*id),
        (Some(_), Some(_)) => format!("several stages are named {wanted}, so give an id"),
        (None, _) => format!("no stage {wanted} ran"),
    };
    let list: Vec<_> = ran.iter().map(|(id, plan, _)| format!("{id} ({})", plan.name)).collect();
    Err(Error::Invalid(format!("{problem}; these ran: {}", list.join(", "))))
}
