# Defines the target amd_comgr, as ROCm's package does.
get_filename_component(AMD_COMGR_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
if(NOT TARGET amd_comgr)
  add_library(amd_comgr SHARED IMPORTED)
  set_target_properties(amd_comgr PROPERTIES
    IMPORTED_LOCATION "${AMD_COMGR_PREFIX}/lib/libamd_comgr.so"
    IMPORTED_SONAME libamd_comgr.so
    INTERFACE_INCLUDE_DIRECTORIES "${AMD_COMGR_PREFIX}/include")
endif()
