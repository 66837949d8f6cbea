//! Virtual GPUs for the real ROCm runtime. This preloaded library replaces the Linux GPU driver, and runs each dispatch
//! in the emulator.
//!
//! ROCr links its driver library statically, so calls are intercepted at the C library: `interpose` emulates the
//! driver's files, `ioctl` serves its ioctls, and `queue` is the AQL packet processor.

mod allocations;
mod buffer;
mod buffer_notes;
mod checking;
mod clock;
mod code;
mod counter;
mod descriptors;
mod driver;
mod drm;
mod events;
mod faults;
mod interpose;
mod ioctl;
mod launches;
mod loaded_files;
mod managed;
mod memory;
mod model;
mod profile;
mod queue;
mod stop;
mod sysfs;
mod view;
mod waits;
