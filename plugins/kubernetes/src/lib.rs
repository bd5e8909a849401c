//! Delivers to Kubernetes.

mod config;
mod health;
mod marks;
mod object;
mod pods;
mod render;
mod routing;
mod strategy;
mod variants;
mod versions;
