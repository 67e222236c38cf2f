//! Reading and writing whole files safely.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use crate::error::refuse;
use crate::{Error, Result};

/// Begins the name of a file that is still being written, or whose writer was killed.
pub(crate) const UNFINISHED: &str = ".unfinished-";

/// Opens a file and gives its length. A pipe or a device, which could block or never end, is refused.
pub(crate) fn open(path: &Path) -> Result<(File, u64)> {
    let metadata = path.metadata().map_err(Error::io("read", path))?;
    if !metadata.is_file() {
        refuse!("{} is not an ordinary file", path.display());
    }
    Ok((File::open(path).map_err(Error::io("read", path))?, metadata.len()))
}

/// Reads a file of at most `limit` bytes.
pub(crate) fn read(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let (file, length) = open(path)?;
    if length > limit {
        refuse!("{} has {length} bytes, and the limit for such a file is {limit}", path.display());
    }
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    Ok(bytes)
}

/// Replaces a file, so that a kill or a full disk at any moment leaves the old one or the new one.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let attempt = || {
        std::fs::create_dir_all(folder)?;
        let file = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .make_in(folder, |path| File::create_new(path))?;
        let mut writer = BufWriter::with_capacity(1 << 18, file.as_file());
        write(&mut writer)?;
        writer.into_inner()?.sync_all()?;
        file.persist(path)?;
        // This makes the rename survive a power cut, on systems that can open a folder.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        Ok(())
    };
    attempt().map_err(Error::io("write", path))
}

/// Refuses a file whose checksum is not `intact`, or whose format is newer than the `latest` known.
pub(crate) fn check_seal(what: &str, version: u32, latest: u32, intact: bool) -> Result<()> {
    if version > latest {
        let doubt = if intact { "" } else { ", or is damaged" };
        refuse!(
            "the {what} has format {version}, newer than the {latest} that this swiftq reads{doubt}; upgrade swiftq"
        );
    } else if !intact {
        refuse!("the {what} is damaged (its checksum does not match); use another copy");
    }
    Ok(())
}

/// Says what a file is, if it starts like a pickle or like the zip archives that hold them.
pub(crate) fn refuse_pickle(start: &[u8]) -> Result<()> {
    if matches!(start, [0x80, 2..=5, ..] | [b'P', b'K', 3, 4, ..]) {
        refuse!(
            "this is a pickle or a zip archive, as PyTorch and Stable-Baselines3 write; swiftq does not \
             open them, because they can run code"
        );
    }
    Ok(())
}

/// Stores a vector of plain numbers as its bytes, with no second copy while writing or reading.
///
/// The decoder gathers a whole byte string before it hands any of it over. So a large vector is
/// stored as a list: its length, and then its bytes in pieces.
pub(crate) mod raw {
    use std::marker::PhantomData;
    use std::ops::Deref;

    use bytemuck::Pod;
    use serde::de::{Error, SeqAccess, Visitor};
    use serde::ser::SerializeSeq;
    use serde::{Deserializer, Serializer};
    use serde_bytes::{ByteBuf, Bytes};

    const _: () = assert!(cfg!(target_endian = "little"), "swiftq's files are little-endian");
    const PIECE_BYTES: usize = 1 << 20;

    pub(crate) fn serialize<T: Pod, S: Serializer>(
        values: &[T],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        serialize_as::<T, T, S>(values, serializer)
    }

    pub(crate) fn deserialize<'de, T, V, D>(deserializer: D) -> Result<V, D::Error>
    where
        T: Pod,
        V: Deref<Target = [T]> + From<Vec<T>>,
        D: Deserializer<'de>,
    {
        deserialize_as::<T, T, V, D>(deserializer)
    }

    /// Stores each value as a `P`, converting one piece at a time.
    pub(crate) fn serialize_as<P: Pod + From<T>, T: Copy, S: Serializer>(
        values: &[T],
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        let stored = |piece: &[T]| piece.iter().copied().map(P::from).collect::<Vec<_>>();
        let pieces = values.chunks(PIECE_BYTES / size_of::<P>());
        if pieces.len() <= 1 {
            return serializer.serialize_bytes(bytemuck::cast_slice(&stored(values)));
        }
        let mut list = serializer.serialize_seq(Some(1 + pieces.len()))?;
        list.serialize_element(&values.len())?;
        for piece in pieces {
            list.serialize_element(Bytes::new(bytemuck::cast_slice(&stored(piece))))?;
        }
        list.end()
    }

    pub(crate) fn deserialize_as<'de, P, T, V, D>(deserializer: D) -> Result<V, D::Error>
    where
        P: Pod + Into<T>,
        V: Deref<Target = [T]> + From<Vec<T>>,
        D: Deserializer<'de>,
    {
        deserializer.deserialize_byte_buf(Numbers::<P, T>(PhantomData)).map(V::from)
    }

    struct Numbers<P, T>(PhantomData<(P, T)>);

    impl<'de, P: Pod + Into<T>, T> Visitor<'de> for Numbers<P, T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("an array of numbers")
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<T>, E> {
            if !bytes.len().is_multiple_of(size_of::<P>()) {
                return Err(E::custom("an array ends in the middle of a number"));
            }
            Ok(bytemuck::pod_collect_to_vec(bytes).into_iter().map(P::into).collect())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
            let (length, mut values) = (list.next_element()?.unwrap_or(0), Vec::new());
            values.try_reserve_exact(length).map_err(A::Error::custom)?;
            while let Some(piece) = list.next_element::<ByteBuf>()? {
                values.extend(Self(PhantomData).visit_bytes::<A::Error>(&piece)?);
            }
            let misfit = || A::Error::custom("an array has the wrong length");
            (values.len() == length).then_some(values).ok_or_else(misfit)
        }
    }
}
