//! Keeping a mirror's packs few.
//!
//! Each fetch adds a pack, each pack holds a file open and slows lookups, and libgit2 never merges
//! them. Merging only the small ones keeps the work in proportion to what was fetched lately.

use crate::error::{Cause, Outcome, fail};
use git2::{Oid, Repository};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// One more than this, and at least half of them are merged into one.
const PACKS_MAX: usize = 24;

/// Whether `file` belongs to a pack that has both its data and its index.
pub(super) fn is_whole(file: &Path) -> bool {
    ["pack", "idx"].iter().all(|extension| file.with_extension(extension).exists())
}

/// Says whether it merged. The new pack is durable before any old one goes, so a crash leaves at
/// worst some objects stored twice, and a reader that misses an old pack finds the new one.
pub(super) fn merge_if_many(git: &Repository) -> Outcome<bool> {
    let directory = git.path().join("objects/pack");
    let mut packs = list(&directory)?;
    if packs.len() <= PACKS_MAX {
        return Ok(false);
    }
    packs.sort();
    packs.truncate(count_to_merge(packs.iter().map(|&(size, _)| size)));

    let mut merged = git.packbuilder()?;
    for (_, pack) in &packs {
        for id in objects_in(&pack.with_extension("idx"))? {
            merged.insert_object(id, None)?;
        }
    }
    merged.write(&directory, 0)?;
    let Some(name) = merged.name()? else { fail!("the merged pack has no name") };
    // Packs are named by content, so the result can be one of its own ingredients.
    let merged = directory.join(format!("pack-{name}.pack"));
    for (_, pack) in packs.iter().filter(|(_, pack)| *pack != merged) {
        for file in [&pack.with_extension("idx"), pack] {
            fs::remove_file(file).map_err(Cause::at(file))?;
        }
    }
    Ok(true)
}

fn list(directory: &Path) -> Outcome<Vec<(u64, PathBuf)>> {
    let mut packs = Vec::new();
    for file in fs::read_dir(directory).map_err(Cause::at(directory))? {
        let path = file.map_err(Cause::at(directory))?.path();
        if path.extension().is_some_and(|extension| extension == "pack") {
            packs.push((path.metadata().map_err(Cause::at(&path))?.len(), path));
        }
    }
    Ok(packs)
}

/// The smaller half, and each further pack that is no larger than those before it together. A
/// large pack is thus rewritten only when it would double.
fn count_to_merge(ascending_sizes: impl Iterator<Item = u64>) -> usize {
    let mut total = 0;
    let joins = |&(count, size): &(usize, u64)| {
        let joins = count < PACKS_MAX / 2 || size <= total;
        total += size;
        joins
    };
    ascending_sizes.enumerate().take_while(joins).count()
}

/// Reads a version 2 index: a header, 256 running counts, and then the ids.
fn objects_in(index: &Path) -> Outcome<Vec<Oid>> {
    let bytes = fs::read(index).map_err(Cause::at(index))?;
    let ids = || {
        let (count, rest) =
            bytes.strip_prefix(b"\xfftOc\0\0\0\x02")?.get(255 * 4..)?.split_first_chunk()?;
        rest.as_chunks::<20>().0.get(..u32::from_be_bytes(*count) as usize)
    };
    let Some(ids) = ids() else { fail!("{} is not a pack index", index.display()) };
    ids.iter().map(|id| Ok(Oid::from_bytes(id)?)).collect()
}
