//! What the ECS and Lambda plugins share: a deploy target's connection to AWS, errors that name
//! the target and the call, and PipeCD's tags.
//!
//! ```text
//! let account = accounts.get(target.name(), target.config()).await;
//! let lambda = aws_sdk_lambda::Client::new(account.config());
//! let found = account.call("lambda:GetFunction", lambda.get_function().send()).await?;
//! ```

mod account;
mod connection;
mod error;
pub mod tags;

pub use account::{Account, Accounts};
pub use connection::{Connection, http_client};
pub use error::Error;
