//! Reads Piped and Application files, and masks the secrets that they hold.
//!
//! Bytes become a tree that remembers its lines (`yaml`), the tree is read field by field
//! (`field`), and out comes a checked value or a [`Problem`] that says where to look.
//!
//! ```
//! use penstock_config::parse_applications;
//!
//! let file = "
//! apiVersion: pipecd.dev/v1beta1
//! kind: Application
//! spec:
//!   name: hello
//!   labels: {version: 1.10}
//!   timout: 5m
//! ";
//! let app = parse_applications("hello/app.pipecd.yaml", file.as_bytes()).remove(0).unwrap();
//!
//! assert_eq!(app.labels["version"], "1.10");
//! assert_eq!(
//!     app.warnings[0].to_string(),
//!     "hello/app.pipecd.yaml:7: spec.timout is unknown and ignored; did you mean `timeout`?"
//! );
//! ```

mod application;
mod duration;
mod envelope;
mod field;
mod mask;
mod patterns;
mod piped;
mod problem;
mod section;
mod yaml;

pub use application::{
    Application, CommitMatcher, InvalidApplication, OnCommit, OnInterrupt, SkipOn, Stage,
    is_application_file, parse_applications,
};
pub use duration::parse as parse_duration;
pub use mask::{MaskedStream, Masker};
pub use patterns::Patterns;
pub use piped::{DeployTarget, Git, Keep, Piped, Plugin, PluginLocation, Repository, Retention};
pub use problem::Problem;
