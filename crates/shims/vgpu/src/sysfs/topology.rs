//! Generates KFD's topology files, in which node 0 is the host and the other nodes are the GPUs.

use super::Tree;
use crate::model::{self, Model, PCI_VENDOR, memory_bytes};

const ROOT: &str = "/sys/devices/virtual/kfd/kfd/topology";

/// The bits of a node's `capability`. These doorbells take a packet's 64-bit index.
const DOORBELLS: u32 = 2 << 12;
const SRAM_ECC: u32 = 1 << 26;
const SVM: u32 = 1 << 27;

pub fn describe(tree: &mut Tree) {
    tree.link("/sys/class/kfd/kfd", "../../devices/virtual/kfd/kfd");
    tree.folder("/sys/devices/virtual/kfd/kfd/proc");
    tree.file(format!("{ROOT}/generation_id"), 1);
    tree.file(format!("{ROOT}/system_properties"), "platform_oem 0\nplatform_id 0\nplatform_rev 0");

    let mut add = |node: u32, name: &str, contents: String| tree.file(format!("{ROOT}/nodes/{node}/{name}"), contents);
    add(0, "gpu_id", "0".into());
    add(0, "name", String::new());
    add(0, "properties", host());
    add(0, "mem_banks/0/properties", bank(0));
    for model in model::all() {
        let node = model.node();
        let first_simd = 4096 * node;
        add(0, &format!("io_links/{}/properties", model.index), link(0, node));
        add(node, "gpu_id", model.id.to_string());
        add(node, "name", model.processor.name().into());
        add(node, "properties", gpu(model, first_simd));
        add(node, "mem_banks/0/properties", bank(1));
        add(node, "io_links/0/properties", link(node, 0));
        add(node, "caches/0/properties", cache(first_simd, 1, 32));
        add(node, "caches/1/properties", cache(first_simd, 2, 4096));
    }
}

fn link(from: u32, to: u32) -> String {
    format!("type 2\nnode_from {from}\nnode_to {to}\nweight 20\nmin_bandwidth 0\nmax_bandwidth 0\nflags 1")
}

fn bank(kind: u32) -> String {
    format!("heap_type {kind}\nsize_in_bytes {}\nwidth 64\nmem_clk_max 1000", memory_bytes())
}

fn cache(first_simd: u32, level: u32, kib: u32) -> String {
    format!("processor_id_low {first_simd}\nlevel {level}\nsize {kib}\ncache_line_size 128\ntype 9")
}

/// Tools tell the host from a GPU by the zeros.
fn host() -> String {
    let zeros =
        ["simd_count", "gfx_target_version", "vendor_id", "device_id", "location_id", "domain", "drm_render_minor"];
    let zeros = zeros.map(|name| format!("\n{name} 0")).concat();
    format!("cpu_cores_count 1\nmem_banks_count 1\nio_links_count {}{zeros}", model::all().len())
}

fn gpu(model: &Model, first_simd: u32) -> String {
    let simds_per_unit = model::simds_per_unit(model.processor);
    let waves_per_simd = if model.processor.has_workgroup_processors() { 16 } else { 8 };
    let properties = [
        ("cpu_cores_count", 0),
        ("simd_count", model.compute_units * simds_per_unit),
        ("simd_id_base", first_simd),
        ("simd_per_cu", simds_per_unit),
        ("cu_per_simd_array", model.compute_units),
        ("array_count", 1),
        ("simd_arrays_per_engine", 1),
        ("num_xcc", 1),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", 1),
        ("gfx_target_version", model.version()),
        ("wave_front_size", model.processor.default_wave_size().lanes()),
        ("max_waves_per_simd", waves_per_simd),
        ("lds_size_in_kb", model.processor.max_lds_bytes() / 1024),
        ("max_slots_scratch_cu", 32),
        ("max_engine_clk_fcompute", 1000),
        ("vendor_id", PCI_VENDOR),
        ("device_id", model.pci_device()),
        ("location_id", model.node() << 8),
        ("domain", 0),
        ("hive_id", 0),
        ("drm_render_minor", model.render_minor()),
        // HIP divides by this number, even when it is told to use none of them.
        ("num_sdma_engines", 2),
        ("num_cp_queues", 24),
        // ROCr has cooperative queues only with these barriers, although newer processors never use one.
        ("num_gws", 64),
        ("capability", DOORBELLS | SVM | if model.has_sram_ecc { SRAM_ECC } else { 0 }),
    ];
    properties.map(|(name, value)| format!("{name} {value}")).join("\n")
}
