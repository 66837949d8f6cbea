//! Tests `waveport run` and the C libraries, with real HIP programs on the real ROCm runtime and a virtual GPU.

mod adapters;
mod aot;
mod cache;
mod check;
mod comgr;
mod devices;
mod docs;
mod doctor;
mod engines;
mod environment;
mod host_calls;
mod hsa_tables;
mod install;
mod intercept;
mod large_lds;
mod mirage;
mod python;
mod queues;
mod ray;
mod resources;
mod sources;
mod split;
mod staged;
mod stepping;
mod support;
mod virtual_gpu;
