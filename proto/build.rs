//! Generates the Rust types of the `.proto` files.

const FILES: [&str; 4] = ["cluster.proto", "hit.proto", "ledger.proto", "log.proto"];

fn main() -> std::io::Result<()> {
    FILES.iter().for_each(|file| println!("cargo::rerun-if-changed={file}"));
    // Ordered maps, so that equal messages encode alike and simulations repeat.
    prost_build::Config::new()
        .btree_map(["."])
        .bytes([".weir.v1.LogBatch.text"])
        .compile_protos(&FILES, &["."])
}
