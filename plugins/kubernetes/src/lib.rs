//! Delivers to Kubernetes.

mod health;
