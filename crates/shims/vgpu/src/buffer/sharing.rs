//! Shares buffers between processes, as DMA-BUF file descriptors and as IPC handles (`Ticket`).
//!
//! Both identify the owning process's file and a buffer's header in it. Every other process that uses the buffer claims
//! it by locking one byte of that header, and the owner keeps a buffer while it is claimed. Linux drops the lock when
//! the last file descriptor is closed.

use std::ffi::c_int;
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process;
use std::sync::Arc;

use rustix::io::Errno;

use super::{Buffer, Description, FILE_NAME, Pool};
use crate::memory::PAGE;
use crate::model::memory_bytes;

/// A header starts with these words: its own offset, inverted, and then the buffer's description.
type Header = [[u8; 8]; 4];
/// The offsets in a header of what the runtime attaches to a buffer.
const IPC_FLAGS: u64 = 64;
const METADATA: u64 = 128;

/// The driver's 16 bytes of an IPC handle.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ticket {
    process: u32,
    file: c_int,
    header: u64,
}

impl Buffer {
    pub fn metadata(&self, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(bytes, self.header() + METADATA)
    }

    pub fn set_metadata(&self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.header() + METADATA)
    }
}

impl Pool {
    /// The descriptor's position is the header. It is write-only, so that mapping it fails and shows no other buffer.
    pub fn export(&mut self, buffer: &Arc<Buffer>) -> io::Result<OwnedFd> {
        self.publish(buffer)?;
        let mut file = File::options().write(true).open(own_path(&*buffer.file))?;
        claim(&file, buffer.header())?;
        file.seek(SeekFrom::Start(buffer.header()))?;
        Ok(file.into())
    }

    pub fn import(&mut self, exported: BorrowedFd<'_>) -> io::Result<Arc<Buffer>> {
        self.open(&own_path(&exported), rustix::fs::tell(exported)?)
    }

    /// The runtime's `flags` are stored in the buffer's header, for the process that opens the IPC handle.
    pub fn issue_ticket(&mut self, buffer: &Arc<Buffer>, flags: u32) -> io::Result<Ticket> {
        self.publish(buffer)?;
        buffer.file.write_all_at(&flags.to_ne_bytes(), buffer.header() + IPC_FLAGS)?;
        Ok(Ticket { process: process::id(), file: buffer.file.as_raw_fd(), header: buffer.header() })
    }

    pub fn redeem_ticket(&mut self, Ticket { process, file, header }: Ticket) -> io::Result<(Arc<Buffer>, u32)> {
        let buffer = self.open(&format!("/proc/{process}/fd/{file}"), header)?;
        let mut flags = [0; 4];
        buffer.file.read_exact_at(&mut flags, header + IPC_FLAGS)?;
        Ok((buffer, u32::from_ne_bytes(flags)))
    }

    /// The other process's buffer for which this offset of the render node stands.
    pub fn foreign(&self, node_offset: u64) -> Option<Arc<Buffer>> {
        let holds = |buffer: &&Arc<Buffer>| node_offset.wrapping_sub(buffer.node_offset) < buffer.description.size;
        self.shared.values().find(holds).cloned()
    }

    /// Drops the shared buffers that this process no longer uses, except those of its own that are claimed.
    pub fn release_unused(&mut self) {
        let file = &self.file;
        // While the whole header is locked, nobody can claim a buffer that is about to go.
        let is_unused = |&(_, header): &(u64, u64), buffer: &mut Arc<Buffer>| {
            Arc::strong_count(buffer) == 1 && (buffer.is_foreign() || set_lock(file, libc::F_WRLCK, header, PAGE))
        };
        for ((_, header), buffer) in self.shared.extract_if(.., is_unused) {
            let is_ours = !buffer.is_foreign();
            drop(buffer);
            if is_ours {
                set_lock(file, libc::F_UNLCK, header, PAGE);
            }
        }
    }

    fn publish(&mut self, buffer: &Arc<Buffer>) -> io::Result<()> {
        let Description { size, gpu, flags } = buffer.description;
        let header: Header = [!buffer.header(), size, gpu.into(), flags.into()].map(u64::to_ne_bytes);
        buffer.file.write_all_at(header.as_flattened(), buffer.header())?;
        self.shared.insert((buffer.file.metadata()?.ino(), buffer.header()), buffer.clone());
        Ok(())
    }

    fn open(&mut self, path: &str, header: u64) -> io::Result<Arc<Buffer>> {
        if fs::read_link(path)?.as_os_str() != &*format!("/memfd:{FILE_NAME} (deleted)") {
            return Err(Errno::INVAL.into());
        }
        let file = File::options().read(true).write(true).open(path)?;
        let key = (file.metadata()?.ino(), header);
        if let Some(known) = self.shared.get(&key) {
            return Ok(known.clone());
        }
        claim(&file, header)?;
        let mut words = Header::default();
        file.read_exact_at(words.as_flattened_mut(), header)?;
        let [check, size, gpu, flags] = words.map(u64::from_ne_bytes);
        if check != !header || size > memory_bytes().max(super::MIN_HOST_BYTES) {
            return Err(Errno::INVAL.into());
        }
        let buffer = Arc::new(Buffer {
            description: Description { size, gpu: gpu as u32, flags: flags as u32 },
            node_offset: self.next_foreign_offset,
            file: file.into(),
            offset: header + PAGE,
            charged_to: None,
        });
        self.next_foreign_offset += size;
        self.shared.insert(key, buffer.clone());
        Ok(buffer)
    }
}

/// Opening this path gives a descriptor with a position and locks of its own.
pub fn own_path(file: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn claim(file: &File, header: u64) -> io::Result<()> {
    let is_claimed = (header..header.saturating_add(PAGE)).any(|byte| set_lock(file, libc::F_WRLCK, byte, 1));
    if is_claimed { Ok(()) } else { Err(Errno::INVAL.into()) }
}

/// Tells whether it succeeded. The lock belongs to the open file, not to the process.
#[expect(unsafe_code, reason = "calls the C library")]
fn set_lock(file: &File, kind: c_int, start: u64, size: u64) -> bool {
    let lock = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: start as _,
        l_len: size as _,
        l_pid: 0,
    };
    // SAFETY: the call only reads the structure.
    unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) == 0 }
}
