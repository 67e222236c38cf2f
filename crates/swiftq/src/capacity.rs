//! How much memory this process can still have, so that a job too large is refused and not killed.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::{Error, Result};

/// Jobs smaller than this are not worth asking the system about.
const SURELY_FITS: f64 = 8e6;
/// The share of a machine or a cgroup that is left to the kernel and to cached files.
const SYSTEM_SHARE: f64 = 0.05;
/// The most that this comes to in a cgroup, whose other processes are counted.
const MOST_FOR_SYSTEM: f64 = 256e6;

/// The cores that this process may use.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A limit on memory, in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct MemoryLimit {
    /// What can still be had under it.
    pub(crate) free: f64,
    pub(crate) limit: f64,
    name: &'static str,
}

impl MemoryLimit {
    /// The limit that leaves least: the machine's, a cgroup's, or one that `ulimit` set. Only Linux
    /// says what is in use. Elsewhere that is taken to be the bytes that the caller knows are `held`.
    pub(crate) fn now(held: f64) -> Self {
        static MACHINE: LazyLock<f64> = LazyLock::new(|| {
            let total = sysinfo::System::new().map_or(0, |mut system| {
                system.refresh_memory();
                system.total_memory()
            });
            if total > 0 { total as f64 } else { f64::MAX }
        });
        static CGROUPS: LazyLock<Vec<PathBuf>> =
            LazyLock::new(|| cgroups(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo")));
        static STRICT: LazyLock<bool> =
            LazyLock::new(|| read("/proc/sys/vm/overcommit_memory").trim() == "2");
        let (status, limits) = (read("/proc/self/status"), read("/proc/self/limits"));
        let used = |key| field(&status, key).map(|kilobytes| 1024.0 * kilobytes);
        let resident = used("RssAnon:").unwrap_or(held);
        let ulimit = |limit, key, name| {
            let limit = field(&limits, limit)?;
            Some(Self { free: limit - used(key)?, limit, name })
        };
        // A kernel that is set never to promise more than it has refuses an allocation past that.
        let promised = STRICT.then(|| read("/proc/meminfo")).and_then(|info| {
            let limit = 1024.0 * field(&info, "CommitLimit:")?;
            let free = limit - 1024.0 * field(&info, "Committed_AS:")?;
            Some(Self { free, limit, name: "that the system can promise" })
        });
        let others = [
            promised,
            ulimit("Max address space", "VmSize:", "that `ulimit -v` allows"),
            ulimit("Max data size", "VmData:", "that `ulimit -d` allows"),
        ];
        let free = (1.0 - SYSTEM_SHARE) * *MACHINE - resident;
        let machine = Self { free, limit: *MACHINE, name: "that the machine has" };
        (CGROUPS.iter().map(|folder| Self::of_cgroup(folder, resident)).chain(others).flatten())
            .fold(machine, |least, room| if room.free < least.free { room } else { least })
    }

    /// The limit in a cgroup's `folder`, if it has one. Cached files do not count as used, because
    /// the kernel drops them first.
    fn of_cgroup(folder: &Path, resident: f64) -> Option<Self> {
        let limits = ["memory.max", "memory.high", "memory.limit_in_bytes"]
            .map(|file| field(&read(folder.join(file)), ""));
        let own = limits.into_iter().flatten().reduce(f64::min)?;
        let stat = read(folder.join("memory.stat"));
        // Version 1 also reports the limits of parents that a container hides.
        let limit = field(&stat, "hierarchical_memory_limit ").map_or(own, |all| all.min(own));
        let keys = ["anon ", "shmem ", "total_rss ", "total_shmem "];
        let keys = if stat.contains("total_rss ") { &keys[2..] } else { &keys[..2] };
        let used = keys.iter().filter_map(|key| field(&stat, key)).sum::<f64>().max(resident);
        let free = limit - (SYSTEM_SHARE * limit).min(MOST_FOR_SYSTEM) - used;
        Some(Self { free, limit, name: "that its job or container (cgroup) allows" })
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (free, limit) = (size(self.free.max(0.0)), size(self.limit));
        write!(f, "this process has {free} left of the {limit} {}", self.name)
    }
}

/// The folders of this process's memory cgroup and of its parents, any of which may set a limit.
/// The arguments are the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn cgroups(memberships: &str, mounts: &str) -> Vec<PathBuf> {
    let has_memory = |list: &str| list.split(',').any(|word| word == "memory");
    let folders = |mount: &str| {
        let (place, system) = mount.split_once(" - ")?;
        let mut place = place.split(' ').skip(3).map(|path| path.replace("\\040", " "));
        let (root, point) = (place.next()?, PathBuf::from(place.next()?));
        let (kind, flags) = (system.split(' ').next()?, system.rsplit(' ').next()?);
        let own = memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            let version_1 = kind == "cgroup" && has_memory(flags) && has_memory(controllers);
            (version_1 || (kind == "cgroup2" && controllers.is_empty())).then_some(path)
        })?;
        // A container may mount only its own part of the tree.
        let inside = Path::new(own).strip_prefix(root).unwrap_or(Path::new(""));
        Some(inside.ancestors().map(|path| point.join(path)).collect::<Vec<_>>())
    };
    mounts.lines().filter_map(folders).flatten().collect()
}

fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// The number after `key` at the start of a line. A word such as `max` or `unlimited` gives `None`.
fn field(text: &str, key: &str) -> Option<f64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// Bytes, in the unit that suits them.
pub(crate) fn size(bytes: f64) -> String {
    if bytes < 1e9 { format!("{:.0} MB", bytes / 1e6) } else { format!("{:.1} GB", bytes / 1e9) }
}

/// Refuses `what` if it needs more bytes than can be had.
pub(crate) fn require(bytes: f64, what: &str, cure: &str) -> Result<()> {
    match (bytes > SURELY_FITS).then(|| MemoryLimit::now(0.0)) {
        Some(room) if bytes > room.free => {
            Err(Error::Input(format!("{what} needs {}, but {room}; {cure}", size(bytes))))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `(limit, free)` megabytes of each limit found among `files`. `DIR` stands for their folder.
    fn found(memberships: &str, mounts: &str, files: &[(&str, &str)]) -> Vec<(f64, f64)> {
        let dir = tempfile::Builder::new().prefix("a space").tempdir().unwrap();
        for (name, text) in files {
            let path = dir.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let mounts = mounts.replace("DIR", &dir.path().to_string_lossy().replace(' ', "\\040"));
        let folders = cgroups(memberships, &mounts);
        let rooms = folders.iter().filter_map(|folder| MemoryLimit::of_cgroup(folder, 10e6));
        rooms.map(|room| (room.limit / 1e6, room.free / 1e6)).collect()
    }

    #[test]
    fn a_slurm_job_s_limit_is_found_above_its_task_in_version_2() {
        let files = [
            ("slurm/job_7/step_0/task_0/memory.max", "max\n"),
            ("slurm/job_7/step_0/memory.max", "max\n"),
            ("slurm/job_7/step_0/memory.high", "2000000000\n"),
            ("slurm/job_7/memory.max", "1000000000\n"),
            (
                "slurm/job_7/memory.stat",
                "anon_thp 5\nanon 300000000\nfile 600000000\nshmem 50000000\n",
            ),
            ("slurm/job_8/memory.max", "1000\n"),
        ];
        let mounts =
            "22 1 8:1 / / rw - ext4 /dev/sda rw\n35 24 0:30 / DIR rw shared:9 - cgroup2 cgroup2 rw";
        assert_eq!(
            found("0::/slurm/job_7/step_0/task_0\n", mounts, &files),
            [(2000.0, 1890.0), (1000.0, 600.0)]
        );
    }

    #[test]
    fn a_container_s_part_of_the_tree_is_followed_in_version_1() {
        let stat = "rss 1\nshmem 20000000\nhierarchical_memory_limit 800000000\ntotal_cache 400000000\n\
                    total_rss 100000000\ntotal_shmem 20000000\n";
        let files = [
            ("memory/job/memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory/job/memory.stat", stat),
            ("memory/memory.limit_in_bytes", "8000000000\n"),
            ("cpu/memory.limit_in_bytes", "1000\n"),
        ];
        let mounts = "37 36 0:33 /docker/x DIR/cpu rw - cgroup cgroup rw,cpu\n\
                      40 36 0:36 /docker/x DIR/memory rw - cgroup cgroup rw,blkio,memory\n\
                      46 36 0:42 / DIR/unified rw - cgroup2 cgroup2 rw";
        let memberships = "5:cpu:/docker/x\n4:blkio,memory:/docker/x/job\n0::/\n";
        assert_eq!(found(memberships, mounts, &files), [(800.0, 640.0), (8000.0, 7734.0)]);
        assert_eq!(found("", "", &files), []);
    }
}
