//! The Kubernetes plugin, through the daemon and against a real API server. Start from [`rig::Kube`].

mod rig;

mod sync;
