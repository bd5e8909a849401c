//! The Kubernetes plugin, through the daemon and against a real API server. Start from [`rig::Kube`].

mod rig;

mod adoption;
mod crashes;
mod pipelines;
mod prune;
mod sync;
mod targets;
