//! Delivers to Kubernetes.
