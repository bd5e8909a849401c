//! `cargo +nightly fuzz run inputs`. The seeded tests of `penstock-config` run the same body.

#![no_main]

mod body;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| body::exercise(bytes));
