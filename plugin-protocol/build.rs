//! Compiles the .proto files with protox, so that building needs no `protoc`.

const FILES: [&str; 5] = [
    "pipecd/deployment.proto",
    "pipecd/livestate.proto",
    "pipecd/planpreview.proto",
    "pipecd/service.proto",
    "penstock/plugin/v1/extensions.proto",
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(FILES, ["proto"])?;
    // Ordered maps make equal messages encode to equal bytes.
    tonic_prost_build::configure()
        .btree_map(".")
        .include_file("all.rs")
        .compile_fds(descriptors)?;
    Ok(())
}
