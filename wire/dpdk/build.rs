//! Compiles the shim, and links only the libraries that it calls. DPDK loads its drivers itself.

#[cfg(feature = "dpdk")]
fn main() {
    println!("cargo::rerun-if-changed=src/shim.c");
    let dpdk = pkg_config::Config::new().cargo_metadata(false).probe("libdpdk");
    let dpdk =
        dpdk.expect("DPDK is missing: install libdpdk-dev, or build with --no-default-features");
    let mut shim = cc::Build::new();
    shim.file("src/shim.c").includes(&dpdk.include_paths).opt_level(2);
    // DPDK's inline functions need SSE 4.2.
    shim.flag_if_supported("-march=corei7").compile("weir_shim");
    for path in &dpdk.link_paths {
        println!("cargo::rustc-link-search=native={}", path.display());
    }
    // Logging has been a library of its own since DPDK 23.11.
    let log = dpdk.libs.iter().map(String::as_str).find(|library| *library == "rte_log");
    for library in ["rte_eal", "rte_ethdev", "rte_mbuf", "rte_mempool"].into_iter().chain(log) {
        println!("cargo::rustc-link-lib={library}");
    }
}

#[cfg(not(feature = "dpdk"))]
fn main() {}
