//! The store on real sled and real files, with records that the engine decided.

mod beside;
mod crashes;
mod damage;
mod export;
mod index;
mod log;
mod opening;
mod support;
