//! Everything that decisions need, and nothing of history.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::{
    Application, ApplicationId, Commit, Declaration, Deployment, DeploymentId, Event, Location,
    Record, Seq,
};

/// The fold of the log. Cloning is free: versions share all that they have in common, so readers
/// hold one for as long as they like and never block the writer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    /// The last event applied.
    pub seq: Seq,
    pub repositories: OrdMap<String, Repository>,
    pub applications: OrdMap<ApplicationId, Arc<Application>>,
    /// Whose queue each unfinished deployment is in.
    unfinished: OrdMap<DeploymentId, ApplicationId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    /// The last commit examined.
    pub head: Commit,
    /// The applications in each file.
    pub files: OrdMap<String, Vec<ApplicationId>>,
}

impl State {
    pub fn application(&self, id: ApplicationId) -> Option<&Arc<Application>> {
        self.applications.get(&id)
    }

    /// The application with this name, unless its file is gone.
    pub fn named(&self, name: &str) -> Option<&Arc<Application>> {
        self.application(ApplicationId::from_name(name)).filter(|found| !found.is_removed())
    }

    /// A deployment that is queued or in progress, with its application.
    pub fn unfinished(&self, id: DeploymentId) -> Option<(&Application, &Deployment)> {
        let application = self.application(*self.unfinished.get(&id)?)?;
        Some((application, application.queue.iter().find(|deployment| deployment.id == id)?))
    }

    /// The applications that a file was last known to hold.
    pub fn declared_in(&self, repository: &str, path: &str) -> &[ApplicationId] {
        let files = self.repositories.get(repository).map(|known| &known.files);
        files.and_then(|files| files.get(path)).map_or(&[], Vec::as_slice)
    }

    /// The state as if this were the only application.
    pub fn only(&self, id: ApplicationId) -> Self {
        let application = self.application(id);
        let mut only = Self { seq: self.seq, ..Self::default() };
        for (name, Repository { head, .. }) in &self.repositories {
            let emptied = Repository { head: head.clone(), files: OrdMap::new() };
            only.repositories.insert(name.clone(), emptied);
        }
        if let Some(application) = application {
            only.file_away(id, Some(&application.location).filter(|_| !application.is_removed()));
            only.applications.insert(id, application.clone());
            only.unfinished.extend(application.queue.iter().map(|queued| (queued.id, id)));
        }
        only
    }

    pub fn apply(&mut self, record: &Record) {
        self.seq = record.seq;
        match record.application {
            Some(id) => self.apply_to_application(id, record),
            None => self.apply_to_repository(&record.event),
        }
    }

    fn apply_to_repository(&mut self, event: &Event) {
        match event {
            Event::RepositoryAdvanced { repository, commit } => {
                let files = self.repositories.get(repository).map(|known| known.files.clone());
                let known = Repository { head: commit.clone(), files: files.unwrap_or_default() };
                self.repositories.insert(repository.clone(), known);
            }
            Event::RepositoryForgotten { repository } => {
                self.repositories.remove(repository);
            }
            _ => {}
        }
    }

    fn apply_to_application(&mut self, id: ApplicationId, record: &Record) {
        match &record.event {
            Event::ApplicationDeclared { name, location, .. } => {
                self.file_away(id, Some(location));
                self.applications
                    .entry(id)
                    .or_insert_with(|| Arc::new(Application::new(id, name, location)));
            }
            Event::ApplicationRemoved { .. } => self.file_away(id, None),
            Event::DeploymentTriggered { deployment, .. } => {
                self.unfinished.insert(*deployment, id);
            }
            Event::DeploymentEnded { deployment, .. } => {
                self.unfinished.remove(deployment);
            }
            _ => {}
        }
        let Some(application) = self.applications.get_mut(&id).map(Arc::make_mut) else { return };
        application.apply(record);
        // One that was ever deployed is remembered, so that it picks up from there if it returns.
        let never_ran = application.last.is_none() && application.queue.is_empty();
        if application.declaration == Declaration::Removed && never_ran {
            self.applications.remove(&id);
        }
    }

    /// Moves an application's entry in its repository's list of files.
    fn file_away(&mut self, id: ApplicationId, to: Option<&Location>) {
        if let Some(from) = self.applications.get(&id).map(|known| &known.location)
            && let Some(repository) = self.repositories.get_mut(&from.repository)
            && let Some(neighbours) = repository.files.get_mut(&from.file)
        {
            neighbours.retain(|neighbour| *neighbour != id);
            if neighbours.is_empty() {
                repository.files.remove(&from.file);
            }
        }
        if let Some(to) = to
            && let Some(repository) = self.repositories.get_mut(&to.repository)
        {
            repository.files.entry(to.file.clone()).or_default().push(id);
        }
    }
}
