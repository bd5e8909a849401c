//! Fetching submodules in the background, so that each caller chooses how long to wait for one.

use super::{Tree, load};
use crate::{
    error::{Cause, Outcome, fail},
    mirror::Mirror,
    remote::{Address, Origin},
    sharing::lock,
};
use git2::{ObjectType, Oid};
use std::{
    collections::HashMap,
    panic::{self, AssertUnwindSafe},
    path::PathBuf,
    sync::{Arc, Condvar, Mutex, OnceLock, PoisonError},
    thread,
    time::{Duration, Instant},
};

/// A server that was silent for this long before a fetch failed is taken to be hanging.
const HANG: Duration = Duration::from_millis(500);

/// How a caller waits for a submodule. When it gives up, the fetch carries on without it.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// How long the server may be silent.
    silence: Duration,
    /// The same, for a server that hung last time.
    silence_after_hang: Duration,
    /// How long a fetch that is making progress may take.
    total: Duration,
    /// For how long a failure is the answer, before the server is asked again.
    retry_after: Duration,
}

impl Patience {
    /// For an application that does not contain the submodule, but might reach it through `../`.
    const BYSTANDER: Self = Self::seconds(3, 0, 30, 30);
    /// For reading one file in it, which other applications' files may be queued behind.
    pub(crate) const READER: Self = Self::seconds(3, 1, 30, 1);
    /// For an application that cannot be deployed without it.
    pub(crate) const DEPENDANT: Self = Self::seconds(10, 3, 600, 1);

    const fn seconds(silence: u64, silence_after_hang: u64, total: u64, retry_after: u64) -> Self {
        Self {
            silence: Duration::from_secs(silence),
            silence_after_hang: Duration::from_secs(silence_after_hang),
            total: Duration::from_secs(total),
            retry_after: Duration::from_secs(retry_after),
        }
    }
}

/// The submodules of one repository, at any depth. Each address has a mirror of its own.
pub(crate) struct Submodules {
    directory: PathBuf,
    known: Mutex<HashMap<Address, Arc<Submodule>>>,
}

/// One commit of one submodule.
#[derive(Clone)]
pub(crate) struct Pin {
    submodule: Arc<Submodule>,
    commit: Oid,
}

struct Submodule {
    origin: Origin,
    path: PathBuf,
    mirror: OnceLock<Arc<Mirror>>,
    fetches: Mutex<Fetches>,
    fetch_ended: Condvar,
}

#[derive(Default)]
struct Fetches {
    running: Option<Running>,
    failures: HashMap<Oid, (Instant, Cause)>,
    last_one_hung: bool,
}

#[derive(Clone, Copy)]
struct Running {
    started: Instant,
    heard: Instant,
}

impl Submodules {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory, known: Mutex::default() }
    }

    pub(super) fn pin(&self, origin: &Origin, commit: Oid) -> Outcome<Pin> {
        let name = Oid::hash_object(ObjectType::Blob, origin.to_string().as_bytes())?;
        let mut known = lock(&self.known);
        let submodule = known.entry(origin.address().clone()).or_insert_with(|| {
            Arc::new(Submodule {
                origin: origin.clone(),
                path: self.directory.join(format!("{name}.git")),
                mirror: OnceLock::new(),
                fetches: Mutex::default(),
                fetch_ended: Condvar::new(),
            })
        });
        Ok(Pin { submodule: submodule.clone(), commit })
    }
}

/// Fetches all of `pins` at once, waits as a bystander, and says whether any is now here.
pub(crate) fn any_arrives(pins: &[Pin]) -> bool {
    for pin in pins {
        // Waiting, below, meets the same failure.
        let _ = pin.ensure_running(&mut lock(&pin.submodule.fetches), Patience::BYSTANDER);
    }
    pins.iter().filter(|pin| pin.wait(Patience::BYSTANDER).is_ok()).count() > 0
}

impl Pin {
    /// Its root directory, if that is here. Why it is not comes out when it is waited for.
    pub(super) fn tree(&self) -> Option<Arc<Tree>> {
        load::root(self.submodule.mirror().ok()?, self.commit).ok()
    }

    /// Succeeds once [`tree`](Self::tree) does.
    pub(crate) fn wait(&self, patience: Patience) -> Outcome {
        self.wait_for_fetch(patience).map_err(|cause| {
            Cause::new(format_args!("cannot fetch submodule {}: {cause}", self.submodule.origin))
        })
    }

    fn wait_for_fetch(&self, patience: Patience) -> Outcome {
        let mut fetches = lock(&self.submodule.fetches);
        while self.tree().is_none() {
            let Running { started, heard } = self.ensure_running(&mut fetches, patience)?;
            let silence =
                if fetches.last_one_hung { patience.silence_after_hang } else { patience.silence };
            let deadline = (heard + silence).min(started + patience.total);
            let Some(left) = deadline.checked_duration_since(Instant::now()) else {
                fail!("it is slow to answer; the fetch carries on, so check the server and retry")
            };
            let woken = self.submodule.fetch_ended.wait_timeout(fetches, left);
            (fetches, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
        Ok(())
    }

    /// The fetch under way, or a new one, or the recent failure that makes a new one pointless.
    fn ensure_running(&self, fetches: &mut Fetches, patience: Patience) -> Outcome<Running> {
        if let Some(running) = fetches.running {
            return Ok(running);
        }
        if let Some((failed, cause)) = fetches.failures.get(&self.commit)
            && failed.elapsed() < patience.retry_after
        {
            return Err(cause.clone());
        }
        let pin = self.clone();
        let thread = thread::Builder::new().name("git-submodule".into());
        thread.spawn(move || pin.fetch_and_report()).map_err(Cause::new)?;
        let now = Instant::now();
        Ok(*fetches.running.insert(Running { started: now, heard: now }))
    }

    fn fetch_and_report(&self) {
        let fetched = panic::catch_unwind(AssertUnwindSafe(|| self.fetch()))
            .unwrap_or_else(|_| Err(Cause::new("the fetch panicked; please report this")));
        let mut fetches = lock(&self.submodule.fetches);
        let was_silent = fetches.running.take().is_some_and(|it| it.heard.elapsed() > HANG);
        fetches.last_one_hung = was_silent && fetched.is_err();
        fetches.failures.retain(|_, (at, _)| at.elapsed() < Patience::BYSTANDER.retry_after);
        if let Err(cause) = fetched {
            tracing::warn!(submodule = %self.submodule.origin, %cause, "cannot fetch a submodule");
            fetches.failures.insert(self.commit, (Instant::now(), cause));
        }
        self.submodule.fetch_ended.notify_all();
    }

    fn fetch(&self) -> Outcome {
        let Submodule { origin, fetches, .. } = &*self.submodule;
        let heard = || {
            if let Some(running) = &mut lock(fetches).running {
                running.heard = Instant::now();
            }
        };
        let mirror = self.submodule.mirror()?;
        if !mirror.contains(self.commit) {
            mirror.fetch_commit(origin, self.commit, &heard)?;
        }
        load::root(mirror, self.commit).map(drop)
    }
}

impl Submodule {
    /// Opened on first use, so that trouble with it fails only those who need it.
    fn mirror(&self) -> Outcome<&Arc<Mirror>> {
        match self.mirror.get() {
            Some(mirror) => Ok(mirror),
            None => Mirror::open(&self.path).map(|mirror| self.mirror.get_or_init(|| mirror)),
        }
    }
}
