//! Gives the library a digest of its own source, by which a comparison knows runs of another build.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    env!("CARGO_PKG_VERSION").hash(&mut hasher);
    // A published crate has no neighbours, and its version stands for them.
    let folders = ["src", "presets", "../nn/src", "../gpu/src"].map(Path::new);
    for folder in folders.into_iter().filter(|folder| folder.is_dir()) {
        println!("cargo::rerun-if-changed={}", folder.display());
        digest(folder, &mut hasher)?;
    }
    println!("cargo::rustc-env=SWIFTQ_SOURCE={:016x}", hasher.finish());
    Ok(())
}

fn digest(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
        paths.sort();
        paths.iter().try_for_each(|path| digest(path, hasher))?;
    } else if path
        .extension()
        .is_some_and(|kind| ["rs", "toml", "wgsl"].iter().any(|own| kind == *own))
    {
        fs::read(path)?.hash(hasher);
    }
    Ok(())
}
