//! What a commit holds, in memory. Every question about content is answered here, before and
//! without any checkout.

mod changes;
mod gitmodules;
mod links;
mod load;
mod snapshot;
mod submodules;
mod tree;

pub(crate) use changes::changed;
pub(crate) use load::TreeCache;
pub(crate) use snapshot::Snapshot;
pub(crate) use submodules::{Patience, Submodules, any_arrives};
pub(crate) use tree::{Entry, Kind, Tree};
