//! The Kubernetes plugin, through the daemon and against a real API server. Start from [`rig::Kube`].

mod access;
mod rig;

mod adoption;
mod crashes;
mod drift;
mod live;
mod observe;
mod pipelines;
mod preview;
mod prune;
mod sync;
mod targets;
