//! Keeps two hosts from writing one folder. Neither the locks on folders nor the memory that
//! SQLite's write-ahead log shares reach from one kernel to another.

use std::path::Path;
use std::{fs, io};

use crate::Error;

/// File systems that several hosts can mount at once, by their numbers in statfs(2).
const SHARED: [(u32, &str); 12] = [
    (0x6969, "NFS"),
    (0x517b, "SMB"),
    (0xff53_4d42, "SMB"),
    (0xfe53_4d42, "SMB"),
    (0x00c3_6400, "CephFS"),
    (0x6573_5546, "FUSE"),
    (0x0102_1997, "9P"),
    (0x0116_1970, "GFS2"),
    (0x7461_636f, "OCFS2"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x5346_414f, "AFS"),
];

/// The running kernel, which a host's containers share, and then the host's name.
pub fn describe() -> io::Result<String> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    Ok(format!("{}\n{}\n", boot.trim(), rustix::system::uname().nodename().to_string_lossy()))
}

/// Fails if `holder`, from `describe`, may be running where its locks cannot be seen.
pub fn check(holder: &str, dir: &Path, claim: &Path) -> Result<(), Error> {
    let kind = rustix::fs::statfs(dir).map_err(|error| Error::file(dir)(error.into()))?.f_type;
    judge(holder, &describe().map_err(Error::file(dir))?, kind as u32, claim)
}

fn judge(holder: &str, own: &str, kind: u32, claim: &Path) -> Result<(), Error> {
    let shared = SHARED.iter().find(|(number, _)| *number == kind);
    match (shared, holder.split_once('\n')) {
        (Some((_, file_system)), Some((boot, name))) if own.lines().next() != Some(boot) => {
            let host = name.trim().escape_debug().to_string();
            Err(Error::OtherHost { claim: claim.to_owned(), host, file_system })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_another_kernel_on_a_shared_file_system_is_refused() {
        let (nfs, ext4, claim) = (0x6969, 0xef53, Path::new("logs/.writer-1-1"));
        assert!(judge("1\ncontainer\n", "1\nhost\n", nfs, claim).is_ok());
        assert!(judge("2\nother\n", "1\nhost\n", ext4, claim).is_ok());
        let error = judge("2\nother\n", "1\nhost\n", nfs, claim).unwrap_err().to_string();
        assert!(["NFS", "other", "logs/.writer-1-1"].iter().all(|part| error.contains(part)));
    }
}
