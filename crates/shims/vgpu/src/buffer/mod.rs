//! Memory that the driver allocates. A process keeps all its buffers in one sparse file, each after a header page.

mod sharing;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::io::{Errno, Result};

pub use self::sharing::{Ticket, own_path};
use crate::clock;
use crate::memory::PAGE;
use crate::model::memory_bytes;

/// A small GPU does not limit buffers in the host's memory.
const MIN_HOST_BYTES: u64 = 16 << 30;
use crate::view::Extent;

const FILE_NAME: &str = "waveport-vgpu";
/// No offset in the file is used twice.
const FILE_BYTES: u64 = 1 << 62;
/// These offsets of the render node stand for other processes' buffers.
pub const FOREIGN_OFFSETS: Range<u64> = 1 << 60..1 << 61;

/// `KFD_IOC_ALLOC_MEM_FLAGS_VRAM`.
pub const VRAM: u32 = 1 << 0;

pub fn sparse_file() -> io::Result<File> {
    let file = File::from(memfd_create(FILE_NAME, MemfdFlags::CLOEXEC)?);
    file.set_len(FILE_BYTES)?;
    Ok(file)
}

#[derive(Clone, Copy)]
pub struct Description {
    pub size: u64,
    pub gpu: u32,
    /// The flags that it was allocated with.
    pub flags: u32,
}

pub struct Buffer {
    pub description: Description,
    /// The offset at which the runtime maps it from the render node.
    pub node_offset: u64,
    file: Arc<File>,
    offset: u64,
    /// The count of device memory that includes this buffer.
    charged_to: Option<Arc<AtomicU64>>,
}

impl Buffer {
    pub fn extent(&self, start: u64, size: u64) -> Result<Extent<'_>> {
        let fits = start.checked_add(size).is_some_and(|end| end <= self.description.size);
        let is_pages = size != 0 && (start | size).is_multiple_of(PAGE);
        (fits && is_pages).then(|| Extent { file: &self.file, offset: self.offset + start, size }).ok_or(Errno::INVAL)
    }

    pub fn whole(&self) -> Extent<'_> {
        Extent { file: &self.file, offset: self.offset, size: self.description.size }
    }

    fn header(&self) -> u64 {
        self.offset - PAGE
    }

    fn is_foreign(&self) -> bool {
        FOREIGN_OFFSETS.contains(&self.node_offset)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let size = self.description.size;
        if let Some(used) = &self.charged_to {
            used.fetch_sub(size, Relaxed);
        }
        if !self.is_foreign() {
            let release = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            let _ = fallocate(&self.file, release, self.header(), PAGE + size);
        }
    }
}

pub struct Pool {
    file: Arc<File>,
    next_offset: u64,
    next_foreign_offset: u64,
    /// Bytes of device memory, by GPU.
    used: BTreeMap<u32, Arc<AtomicU64>>,
    /// The buffers that were exported or imported, by their file's inode and their header's offset.
    shared: BTreeMap<(u64, u64), Arc<Buffer>>,
}

impl Pool {
    pub fn new(file: File) -> Self {
        Self {
            file: file.into(),
            // Each process starts elsewhere, so a stale IPC handle finds nothing in one that reuses a process id.
            next_offset: (1 + clock::now() % (1 << 40)) * PAGE,
            next_foreign_offset: FOREIGN_OFFSETS.start,
            used: BTreeMap::new(),
            shared: BTreeMap::new(),
        }
    }

    /// The bytes of device memory that are left.
    pub fn available(&mut self, gpu: u32) -> u64 {
        self.release_unused();
        memory_bytes() - self.used.get(&gpu).map_or(0, |used| used.load(Relaxed))
    }

    pub fn allocate(&mut self, description: Description) -> Result<Arc<Buffer>> {
        let Description { size, gpu, flags } = description;
        if size == 0 {
            return Err(Errno::INVAL);
        }
        let is_vram = flags & VRAM != 0;
        if size > if is_vram { self.available(gpu) } else { memory_bytes().max(MIN_HOST_BYTES) } {
            return Err(Errno::NOMEM);
        }
        let size = size.next_multiple_of(PAGE);
        let charged_to = is_vram.then(|| self.used.entry(gpu).or_default().clone());
        if let Some(used) = &charged_to {
            used.fetch_add(size, Relaxed);
        }
        let offset = self.next_offset + PAGE;
        self.next_offset = offset + size;
        let description = Description { size, ..description };
        Ok(Arc::new(Buffer { description, node_offset: offset, file: self.file.clone(), offset, charged_to }))
    }
}
