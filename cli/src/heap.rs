//! Puts the heap on transparent huge pages: flows and rules lie all over it, and miss the TLB.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

const TUNABLES: &str = "GLIBC_TUNABLES";
/// glibc may drop the tunables, as for a binary with capabilities, so they cannot tell.
const RESTARTED: &str = "WEIR_RESTARTED";

/// glibc takes that wish only from the environment with which a process starts. So this replaces the
/// process by a copy of itself, and returns in the copy. Call it before any input is read.
pub fn restart_on_huge_pages() {
    // What is preloaded may be another allocator, or a profiler that would lose the process.
    if [RESTARTED, "LD_PRELOAD"].iter().any(|name| env::var_os(name).is_some()) {
        return;
    }
    let mut arguments = env::args_os();
    let (Some(name), Ok(program)) = (arguments.next(), env::current_exe()) else { return };
    // Otherwise the program may be a loader that was told to run weir.
    if program.file_name() != Path::new(&name).file_name() {
        return;
    }
    // The user's own come last, and so prevail.
    let mut tunables = OsString::from("glibc.malloc.hugetlb=1");
    tunables.extend(env::var_os(TUNABLES).into_iter().flat_map(|own| [":".into(), own]));
    let mut copy = Command::new(program);
    let error = copy.arg0(name).args(arguments).env(TUNABLES, tunables).env(RESTARTED, "1").exec();
    tracing::debug!("the heap stays on small pages: {error}");
    // The attempt has given SIGPIPE its default action back.
    crate::signals::outlive_the_pipe();
}
