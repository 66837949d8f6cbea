//! Generates the sysfs files of the Linux driver module and of each GPU's card, which `rocminfo` and `rocm_smi` read. A
//! virtual card has no sensors.

use super::Tree;
use crate::model::{self, PCI_VENDOR, memory_bytes};

pub const DEVICES: &str = "/sys/devices/virtual/waveport";

pub fn describe(tree: &mut Tree) {
    tree.file("/sys/module/amdgpu/initstate", "live");
    tree.folder("/sys/module/amdgpu/drivers/pci:amdgpu");
    for model in model::all() {
        let slot = format!("0000:{:02x}:00.0", model.node());
        let device = format!("{DEVICES}/{slot}");
        let pci_device = model.pci_device();
        let files = [
            ("vendor", format!("{PCI_VENDOR:#06x}")),
            ("device", format!("{pci_device:#06x}")),
            ("subsystem_vendor", format!("{PCI_VENDOR:#06x}")),
            ("subsystem_device", format!("{pci_device:#06x}")),
            ("revision", "0x00".into()),
            ("numa_node", "0".into()),
            ("product_name", model::NAME.to_string_lossy().into()),
            ("mem_info_vram_total", memory_bytes().to_string()),
            ("mem_info_vis_vram_total", memory_bytes().to_string()),
            ("mem_info_gtt_total", memory_bytes().to_string()),
            ("uevent", format!("DRIVER=amdgpu\nPCI_ID={PCI_VENDOR:04X}:{pci_device:04X}\nPCI_SLOT_NAME={slot}")),
        ];
        for (name, contents) in files {
            tree.file(format!("{device}/{name}"), contents);
        }
        let render_node = format!("renderD{}", model.render_minor());
        tree.link(format!("/dev/dri/{render_node}"), "/dev/null");
        for node in [format!("card{}", model.index), render_node] {
            tree.link(format!("{device}/drm/{node}/device"), format!("../../../{slot}"));
            tree.link(format!("/sys/class/drm/{node}"), format!("{}/drm/{node}", device.replacen("/sys", "../..", 1)));
        }
    }
}
