//! What the Lambda and Cloud Run plugins share. Each makes a version, moves a share of the traffic
//! to it, and rolls back to what it found.

mod percent;
pub mod record;
mod wait;

pub use percent::Percent;
pub use wait::Wait;
