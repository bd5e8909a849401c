//! The files of one commit at one site: making them, checking them and mending them.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use penstock_sdk::{Cancellation, Result, Source};

use crate::HostPlugin;
use crate::config::Input;
use crate::record::Record;
use crate::site::{self, Site, cannot};
use crate::tree::{self, Difference, Node};

#[derive(Clone)]
pub(crate) struct Release {
    pub(crate) site: Site,
    pub(crate) commit: String,
    /// The settings of this commit, which need not be those of the one being deployed.
    pub(crate) input: Arc<Input>,
    pub(crate) source: PathBuf,
    pub(crate) application_file: String,
}

/// What staging had to do.
pub(crate) enum Staged {
    Copied { files: usize },
    Repaired { paths: usize },
    Intact,
}

impl Release {
    pub(crate) fn new(site: &Site, source: &Source<HostPlugin>) -> Result<Self> {
        site::check_name("commit", source.commit())?;
        Ok(Self {
            site: site.clone(),
            commit: source.commit().to_owned(),
            input: Arc::new(source.config()?.input),
            source: source.directory().to_owned(),
            application_file: source.config_filename().to_owned(),
        })
    }

    pub(crate) fn on_each(sites: &[Site], source: &Source<HostPlugin>) -> Result<Vec<Self>> {
        sites.iter().map(|site| Self::new(site, source)).collect()
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.site.release(&self.commit)
    }

    /// A link in its place does not count, or a repair would write wherever that leads.
    pub(crate) fn exists(&self) -> Result<bool> {
        match self.directory().symlink_metadata() {
            Ok(metadata) => Ok(metadata.is_dir()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error).with_context(|| cannot("read", &self.directory())),
        }
    }

    /// Makes the release match its source, durably.
    pub(crate) fn stage(&self, cancellation: &Cancellation) -> Result<Staged> {
        self.site.prepare()?;
        if !self.exists()? {
            return self.create(cancellation).map(|files| Staged::Copied { files });
        }
        let paths = self.drift()?.len();
        if paths == 0 {
            return Ok(Staged::Intact);
        }
        self.repair(cancellation).map(|()| Staged::Repaired { paths })
    }

    /// The differences from the source that nothing accounts for. As in Git, an extra directory is
    /// not one by itself.
    pub(crate) fn drift(&self) -> Result<Vec<Difference>> {
        let (record, directory) = (Record::load(&self.site, &self.commit)?, self.directory());
        let mut drift = Vec::new();
        for difference in self.differences(&record)? {
            if !is_extra_directory(&difference) && !record.explains(&directory, &difference)? {
                drift.push(difference);
            }
        }
        Ok(drift)
    }

    /// How a release that does not exist differs from its source.
    pub(crate) fn everything(&self) -> Result<Vec<Difference>> {
        let wanted = tree::wanted(&self.source, &self.application_file)?;
        tree::compare((&self.source, wanted), (&self.directory(), Default::default()))
    }

    /// Notes that the release was just activated, and what its commands did to its files.
    pub(crate) fn record_activation(&self) -> Result<()> {
        let mut record = Record::load(&self.site, &self.commit)?;
        if self.input.activate.is_some() || self.input.health_check.is_some() {
            record.accept(&self.directory(), &self.differences(&record)?)?;
        }
        record.save(&self.site, &self.commit)
    }

    fn differences(&self, record: &Record) -> Result<Vec<Difference>> {
        let skipped = |path: &Path| self.input.ignores(path) || record.created(path);
        let mut wanted = tree::wanted(&self.source, &self.application_file)?;
        wanted.retain(|path, _| !path.ancestors().any(skipped));
        let directory = self.directory();
        tree::compare((&self.source, wanted), (&directory, tree::found(&directory, skipped)?))
    }

    /// Builds it aside and renames it into place, so a crash leaves all of it or none.
    fn create(&self, cancellation: &Cancellation) -> Result<usize> {
        let wanted = tree::wanted(&self.source, &self.application_file)?;
        let scratch = self.site.scratch()?;
        let draft = scratch.path().join("release");
        fs::create_dir(&draft).with_context(|| cannot("create", &draft))?;
        let mut directories = vec![draft.clone()];
        for (path, node) in &wanted {
            cancellation.check()?;
            let made = self.make(path, node, &draft.join(path));
            made.with_context(|| cannot("create", &self.directory().join(path)))?;
            directories.extend((*node == Node::Directory).then(|| draft.join(path)));
        }
        let publish = || {
            directories.iter().try_for_each(|directory| site::sync(directory))?;
            site::remove(&self.site.record(&self.commit))?;
            site::remove(&self.directory())?;
            site::rename_durably(&draft, &self.directory())
        };
        publish().with_context(|| cannot("create", &self.directory()))?;
        Ok(wanted.values().filter(|node| **node != Node::Directory).count())
    }

    /// Mends it in place, a file at a time and each by a rename. It may be live, so the directory
    /// must stay for processes that run in it, and so must the files that they have made.
    ///
    /// What activation altered is put back as well, for the next activation to alter afresh.
    fn repair(&self, cancellation: &Cancellation) -> Result<()> {
        let (directory, scratch) = (self.directory(), self.site.scratch()?);
        let differences = self.differences(&Record::load(&self.site, &self.commit)?)?;
        let (wrong, extra): (Vec<_>, Vec<_>) = differences.iter().partition(|d| d.wanted.is_some());

        for difference in extra.into_iter().rev() {
            let path = directory.join(&difference.path);
            remove_extra(&path, difference).with_context(|| cannot("remove", &path))?;
        }
        // Parents come first, so a link that took a directory's place is gone before any file
        // could be written through it.
        let draft = scratch.path().join("draft");
        for Difference { path, wanted, found } in wrong {
            cancellation.check()?;
            let (Some(wanted), live) = (wanted, directory.join(path)) else { continue };
            let replace = || {
                self.make(path, wanted, &draft)?;
                if *wanted == Node::Directory || *found == Some(Node::Directory) {
                    site::remove(&live)?;
                }
                site::rename_durably(&draft, &live)
            };
            replace().with_context(|| cannot("repair", &live))?;
        }
        Ok(())
    }

    /// Makes at `to` the source's file at `path`, or an empty directory.
    fn make(&self, path: &Path, node: &Node, to: &Path) -> io::Result<()> {
        let Node::File { mode, .. } = node else { return fs::create_dir(to) };
        let mut file = File::create_new(to)?;
        io::copy(&mut File::open(self.source.join(path))?, &mut file)?;
        file.set_permissions(Permissions::from_mode(*mode))?;
        file.sync_all()
    }
}

fn is_extra_directory(difference: &Difference) -> bool {
    difference.wanted.is_none() && difference.found == Some(Node::Directory)
}

fn remove_extra(path: &Path, difference: &Difference) -> io::Result<()> {
    let removed =
        if is_extra_directory(difference) { fs::remove_dir(path) } else { site::remove(path) };
    match removed {
        // What is left in it is ignored, and so has to stay.
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
        removed => removed.and_then(|()| path.parent().map_or(Ok(()), site::sync)),
    }
}
