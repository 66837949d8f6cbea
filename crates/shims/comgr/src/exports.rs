//! Exports every symbol with its version. Functions that waveport does not implement are forwarded to the real COMGR.

use waveport_forward::{Real, export, forward};

use crate::boundary::Status;
use crate::{boundary, data, rewrite, transpile};

pub static COMGR: Real = Real::new("libamd_comgr.so", &["libamd_comgr.so.3", "libamd_comgr.so.2"], fail);

extern "C" fn fail() -> u32 {
    Status::ERROR.0
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = load_hidden_library;

/// HIP links COMGR, and later opens it by its soname. In a wheel, only the library that is loaded has that name.
extern "C" fn load_hidden_library() {
    COMGR.load_if_hidden();
}

export! {
    "amd_comgr_1.8" {
        amd_comgr_create_data => data::create,
        amd_comgr_get_data => data::get_bytes,
        amd_comgr_get_data_kind => data::get_kind,
        amd_comgr_get_data_name => data::get_name,
        amd_comgr_get_version => boundary::get_version,
        amd_comgr_release_data => data::release,
        amd_comgr_set_data => data::set_bytes,
        amd_comgr_set_data_name => data::set_name,
        amd_comgr_status_string => boundary::status_string,
    }
    "amd_comgr_2.0" {
        amd_comgr_get_data_isa_name => data::get_isa_name,
    }
    "amd_comgr_3.2" {
        amd_comgr_destroy_hotswap_transpile_result => transpile::result::destroy,
        amd_comgr_hotswap_rewrite => rewrite::plain,
        amd_comgr_hotswap_transpile => transpile::plain,
        amd_comgr_hotswap_transpile_result_get_info => transpile::result::get_info,
        amd_comgr_hotswap_transpile_result_get_string => transpile::result::get_string,
        amd_comgr_hotswap_transpile_with_options => transpile::with_options,
        amd_comgr_hotswap_transpile_with_options_v2 => transpile::with_options_v2,
    }
    "amd_comgr_3.4" {
        amd_comgr_hotswap_rewrite_with_options => rewrite::with_options,
    }
}

forward! {
    COMGR:
    "amd_comgr_1.8" {
        amd_comgr_action_data_count amd_comgr_action_data_get_data amd_comgr_action_info_get_language
        amd_comgr_action_info_get_logging amd_comgr_action_info_get_option_list_count
        amd_comgr_action_info_get_option_list_item amd_comgr_action_info_get_options
        amd_comgr_action_info_get_working_directory_path amd_comgr_action_info_set_language
        amd_comgr_action_info_set_logging amd_comgr_action_info_set_option_list amd_comgr_action_info_set_options
        amd_comgr_action_info_set_working_directory_path amd_comgr_create_action_info amd_comgr_create_data_set
        amd_comgr_data_set_add amd_comgr_data_set_remove amd_comgr_destroy_action_info amd_comgr_destroy_data_set
        amd_comgr_destroy_disassembly_info amd_comgr_destroy_metadata amd_comgr_disassemble_instruction
        amd_comgr_do_action amd_comgr_get_data_metadata amd_comgr_get_metadata_kind amd_comgr_get_metadata_list_size
        amd_comgr_get_metadata_map_size amd_comgr_get_metadata_string amd_comgr_index_list_metadata
        amd_comgr_iterate_map_metadata amd_comgr_iterate_symbols amd_comgr_metadata_lookup amd_comgr_symbol_get_info
        amd_comgr_symbol_lookup
    }
    "amd_comgr_2.0" {
        amd_comgr_action_info_get_isa_name amd_comgr_action_info_set_isa_name amd_comgr_create_disassembly_info
        amd_comgr_get_isa_count amd_comgr_get_isa_metadata amd_comgr_get_isa_name
    }
    "amd_comgr_2.2" { amd_comgr_demangle_symbol_name }
    "amd_comgr_2.3" { amd_comgr_lookup_code_object amd_comgr_set_data_from_file_slice }
    "amd_comgr_2.4" { amd_comgr_create_symbolizer_info amd_comgr_destroy_symbolizer_info amd_comgr_symbolize }
    "amd_comgr_2.5" { amd_comgr_get_mangled_name amd_comgr_populate_mangled_names }
    "amd_comgr_2.6" { amd_comgr_map_name_expression_to_symbol_name amd_comgr_populate_name_expression_map }
    "amd_comgr_2.7" { amd_comgr_map_elf_virtual_address_to_code_object_offset }
    "amd_comgr_2.8" {
        amd_comgr_action_info_get_bundle_entry_id amd_comgr_action_info_get_bundle_entry_id_count
        amd_comgr_action_info_set_bundle_entry_ids
    }
    "amd_comgr_2.9" { amd_comgr_action_info_set_device_lib_linking }
    "amd_comgr3.1" { amd_comgr_action_info_set_vfs }
    "amd_comgr_3.3" {
        amd_comgr_action_info_get_block_sizes amd_comgr_action_info_get_block_sizes_count
        amd_comgr_action_info_set_block_sizes
    }
    "amd_comgr_3.5" {
        amd_comgr_action_info_get_package_entry_id amd_comgr_action_info_get_package_entry_id_count
        amd_comgr_action_info_set_package_entry_ids
    }
    "amd_comgr_3.6" { amd_comgr_get_cache_identifier }
}

// ROCm's builds spell this version without the underscore, and some of its sources with it.
std::arch::global_asm!(
    ".pushsection .text",
    ".globl set_vfs_respelled",
    ".type set_vfs_respelled, @function",
    ".symver set_vfs_respelled, amd_comgr_action_info_set_vfs@amd_comgr_3.1, remove",
    "set_vfs_respelled: jmp amd_comgr_action_info_set_vfs@PLT",
    ".popsection",
);
