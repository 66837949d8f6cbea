//! Translates kernels from published libraries, runs them in the emulator, and checks them against the host's results.

mod batch_pointers;
mod builds;
mod cholesky;
mod elements;
mod householder;
mod pivots;
mod plugin;
mod radix_sort;
mod rocprim;
mod scan;
mod special_functions;
mod threefry;
mod tridiagonal;
