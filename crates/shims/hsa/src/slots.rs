//! The byte offset of each function in ROCr's API tables. A test compares these with ROCr's headers.

/// Defines a constant for each slot, and a list of the offsets with the names of their fields.
macro_rules! slots {
    ($(#[$doc:meta])* $list:ident: $($name:ident = $offset:literal, $field:ident;)*) => {
        $(pub const $name: usize = $offset;)*
        $(#[$doc])*
        pub const $list: &[(usize, &str)] = &[$(($name, stringify!($field))),*];
    };
}

slots! {
    /// Of `CoreApiTable`.
    CORE_SLOTS:
    SHUT_DOWN = 24, hsa_shut_down_fn;
    OLD_EXTENSION_TABLE = 48, hsa_system_get_extension_table_fn;
    AGENTS = 56, hsa_iterate_agents_fn;
    AGENT_INFO = 64, hsa_agent_get_info_fn;
    QUEUE_CREATE = 72, hsa_queue_create_fn;
    QUEUE_DESTROY = 88, hsa_queue_destroy_fn;
    QUEUE_READ_INDEX = 104, hsa_queue_load_read_index_scacquire_fn;
    QUEUE_RESERVE = 184, hsa_queue_add_write_index_scacq_screl_fn;
    QUEUE_RESERVE_ACQUIRE = 192, hsa_queue_add_write_index_scacquire_fn;
    QUEUE_RESERVE_RELAXED = 200, hsa_queue_add_write_index_relaxed_fn;
    QUEUE_RESERVE_RELEASE = 208, hsa_queue_add_write_index_screlease_fn;
    AGENT_REGIONS = 232, hsa_agent_iterate_regions_fn;
    REGION_INFO = 240, hsa_region_get_info_fn;
    MEMORY_ALLOCATE = 280, hsa_memory_allocate_fn;
    MEMORY_COPY = 296, hsa_memory_copy_fn;
    SIGNAL_STORE = 352, hsa_signal_store_screlease_fn;
    ISA_FROM_NAME = 600, hsa_isa_from_name_fn;
    OLD_ISA_INFO = 608, hsa_isa_get_info_fn;
    EXECUTABLE_DESTROY = 688, hsa_executable_destroy_fn;
    OLD_EXECUTABLE_LOAD = 696, hsa_executable_load_code_object_fn;
    EXECUTABLE_FREEZE = 704, hsa_executable_freeze_fn;
    DEFINE_VARIABLE = 728, hsa_executable_agent_global_variable_define_fn;
    EXTENSION_TABLE = 800, hsa_system_get_major_extension_table_fn;
    AGENT_ISAS = 880, hsa_agent_iterate_isas_fn;
    ISA_INFO = 888, hsa_isa_get_info_alt_fn;
    WAVEFRONT_INFO = 912, hsa_wavefront_get_info_fn;
    READER_FROM_FILE = 936, hsa_code_object_reader_create_from_file_fn;
    READER_FROM_MEMORY = 944, hsa_code_object_reader_create_from_memory_fn;
    READER_DESTROY = 952, hsa_code_object_reader_destroy_fn;
    EXECUTABLE_CREATE = 960, hsa_executable_create_alt_fn;
    PROGRAM_LOAD = 968, hsa_executable_load_program_code_object_fn;
    EXECUTABLE_LOAD = 976, hsa_executable_load_agent_code_object_fn;
}

slots! {
    /// Of `AmdExtTable`.
    EXTENSION_SLOTS:
    QUEUE_SET_PROFILING = 32, hsa_amd_profiling_set_profiler_enabled_fn;
    QUEUE_SET_UNIT_MASK = 96, hsa_amd_queue_cu_set_mask_fn;
    INTERCEPT_CREATE = 312, hsa_amd_queue_intercept_create_fn;
    INTERCEPT_REGISTER = 320, hsa_amd_queue_intercept_register_fn;
    QUEUE_SET_PRIORITY = 328, hsa_amd_queue_set_priority_fn;
    QUEUE_INFO = 560, hsa_amd_queue_get_info_fn;
}

slots! {
    /// Those that `AmdExtTable` has gained since ROCm 7.2, as they lie in ROCr's source.
    NEWER_EXTENSION_SLOTS:
    COUNTED_QUEUE_ACQUIRE = 624, hsa_amd_counted_queue_acquire_fn;
    COUNTED_QUEUE_RELEASE = 632, hsa_amd_counted_queue_release_fn;
    QUEUES_CREATE = 704, hsa_amd_queue_create_fn;
}

slots! {
    /// Of the loader extension's table.
    LOADER_SLOTS:
    LOADED_INFO = 32, hsa_ven_amd_loader_loaded_code_object_get_info;
    READER_FROM_PART_OF_FILE = 40, hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size;
}
