# Defines rocm::rocm_kpack. The library is in the prefix's lib/, or in the prefix itself, where Cargo puts it.
get_filename_component(_rocm_kpack_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(_rocm_kpack_library "${_rocm_kpack_prefix}/lib/librocm_kpack.so.0")
if(NOT EXISTS "${_rocm_kpack_library}")
  set(_rocm_kpack_library "${_rocm_kpack_prefix}/librocm_kpack.so.0")
endif()

if(NOT EXISTS "${_rocm_kpack_library}")
  set(rocm-kpack_FOUND FALSE)
  set(rocm-kpack_NOT_FOUND_MESSAGE "${_rocm_kpack_library} is missing")
elseif(NOT TARGET rocm::rocm_kpack)
  add_library(rocm::rocm_kpack SHARED IMPORTED)
  set_target_properties(rocm::rocm_kpack PROPERTIES
    IMPORTED_LOCATION "${_rocm_kpack_library}"
    IMPORTED_SONAME librocm_kpack.so.0
    INTERFACE_INCLUDE_DIRECTORIES "${_rocm_kpack_prefix}/include")
endif()

unset(_rocm_kpack_library)
unset(_rocm_kpack_prefix)
