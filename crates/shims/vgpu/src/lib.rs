//! Virtual GPUs under the real ROCm. It stands in for the kernel driver, and runs dispatches in the emulator.
//!
//! ROCr links its driver library statically, so the seam is the C library: `interpose` answers for the driver's
//! files, `ioctl` serves its calls, and `queue` is the packet processor.

mod allocations;
mod buffer;
mod clock;
mod code;
mod counter;
mod descriptors;
mod driver;
mod drm;
mod events;
mod interpose;
mod ioctl;
mod launches;
mod managed;
mod memory;
mod model;
mod queue;
mod stop;
mod sysfs;
mod view;
mod waits;
