//! Puts the heap on transparent huge pages: flows and rules lie all over it, and miss the TLB.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::{env, fs};

const TUNABLES: &str = "GLIBC_TUNABLES";
/// glibc may drop the tunables, as for a binary with capabilities, so they cannot tell.
const RESTARTED: &str = "WEIR_RESTARTED";
/// Captures of this size take some seconds to scan.
const REPAYING_INPUT: u64 = 4 << 30;
/// Linux hands free blocks of two to this power of pages back to its host. It is out of range if no host takes any.
const RETURNED_ORDER: &str = "/sys/module/page_reporting/parameters/page_reporting_order";
const HUGE_PAGE_ORDER: u32 = 9;

/// glibc takes that wish only from the environment with which a process starts. So this replaces the
/// process by a copy of itself, and returns in the copy. Call it before any input is read.
pub fn restart_on_huge_pages() {
    // What is preloaded may be another allocator, or a profiler that would lose the process.
    if [RESTARTED, "LD_PRELOAD"].iter().any(|name| env::var_os(name).is_some()) {
        return;
    }
    let (Some(name), Ok(program)) = (env::args_os().next(), env::current_exe()) else { return };
    // Otherwise the program may be a loader that was told to run weir.
    if program.file_name() != Path::new(&name).file_name() {
        return;
    }
    // The user's own come last, and so prevail.
    let mut tunables = OsString::from("glibc.malloc.hugetlb=1");
    tunables.extend(env::var_os(TUNABLES).into_iter().flat_map(|own| [":".into(), own]));
    let added = [(TUNABLES.into(), tunables), (RESTARTED.into(), "1".into())];
    let variables = env::vars_os().filter(|(name, _)| name != TUNABLES).chain(added);
    let variables = variables.map(|(name, value)| OsString::from_iter([name, "=".into(), value]));
    let arguments: Vec<_> = env::args_os().map(for_c).collect();
    let variables: Vec<_> = variables.map(for_c).collect();
    // `Command::exec` would hand a program that the kernel cannot run, as under an emulator, to the shell.
    let Err(error) = nix::unistd::execve(&for_c(program.into()), &arguments, &variables);
    tracing::debug!("the heap stays on small pages: {error}");
}

/// Call it once the rules are loaded, which stay where they are. A fresh huge page takes milliseconds
/// in a virtual machine whose host takes free memory back, and a short scan may end before that is repaid.
pub fn suit_captures_of(bytes: u64) {
    if bytes < REPAYING_INPUT
        && host_takes_huge_pages_back()
        && let Err(error) = nix::sys::prctl::set_thp_disable(true)
    {
        tracing::debug!("the heap goes on growing by huge pages: {error}");
    }
}

fn host_takes_huge_pages_back() -> bool {
    fs::read_to_string(RETURNED_ORDER)
        .is_ok_and(|order| order.trim().parse().is_ok_and(|order: u32| order <= HUGE_PAGE_ORDER))
}

fn for_c(text: OsString) -> CString {
    CString::new(text.into_vec()).expect("it came from C")
}
