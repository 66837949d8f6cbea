# Gives waveport::aot_static, waveport::aot_shared, waveport::aot as one of the two, and waveport_add_kernels().

include("${CMAKE_CURRENT_LIST_DIR}/system-libraries.cmake")
get_filename_component(_waveport_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
find_program(WAVEPORT_EXECUTABLE waveport HINTS "${CMAKE_CURRENT_LIST_DIR}")
# The source that links packs in is C, also in a C++ project.
enable_language(C)

option(WAVEPORT_AOT_SHARED "Link the shared runtime, not the static one" OFF)
option(WAVEPORT_AOT_COMPRESS "Compress each image with zstd" ON)
option(WAVEPORT_AOT_ASAN "Build the runtime's callers with AddressSanitizer" OFF)
set(WAVEPORT_AOT_TARGETS "" CACHE STRING "The GPUs to build for, in place of the manifest's or MI200;MI300X")
set(WAVEPORT_AOT_VENV "" CACHE PATH "Where to install Triton if python3 has none")

function(_waveport_import target kind file)
  if(EXISTS "${_waveport_prefix}/lib/${file}" AND NOT TARGET ${target})
    add_library(${target} ${kind} IMPORTED)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${_waveport_prefix}/lib/${file}"
      INTERFACE_INCLUDE_DIRECTORIES "${_waveport_prefix}/include"
      INTERFACE_LINK_LIBRARIES "${ARGN}")
    if(WAVEPORT_AOT_ASAN)
      target_compile_options(${target} INTERFACE -fsanitize=address -fno-omit-frame-pointer)
      target_link_options(${target} INTERFACE -fsanitize=address)
    endif()
  endif()
endfunction()

_waveport_import(waveport::aot_static STATIC libwaveport_aot.a ${WAVEPORT_AOT_SYSTEM_LIBRARIES})
_waveport_import(waveport::aot_shared SHARED libwaveport_aot.so)
if(NOT TARGET waveport::aot)
  add_library(waveport::aot INTERFACE IMPORTED)
  if(WAVEPORT_AOT_SHARED OR NOT TARGET waveport::aot_static)
    target_link_libraries(waveport::aot INTERFACE waveport::aot_shared)
  else()
    target_link_libraries(waveport::aot INTERFACE waveport::aot_static)
  endif()
endif()

# waveport_add_kernels(NAME <MANIFEST file | FLASH> [FILES] [TARGETS gfx...] [OPTIONS flag...])
#
# NAME becomes a target that gives its users NAME.h, the runtime and the packs. With FILES the packs are not linked in,
# and stay in the folder that the target's property WAVEPORT_PACKS names.
function(waveport_add_kernels name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FLASH;FILES" "MANIFEST" "TARGETS;OPTIONS")
  if(arg_UNPARSED_ARGUMENTS OR (arg_FLASH AND arg_MANIFEST) OR NOT (arg_FLASH OR arg_MANIFEST))
    message(FATAL_ERROR "usage: waveport_add_kernels(NAME <MANIFEST file | FLASH> [FILES] [TARGETS ...] [OPTIONS ...])")
  endif()
  if(NOT WAVEPORT_EXECUTABLE)
    message(FATAL_ERROR "waveport is not on PATH; set WAVEPORT_EXECUTABLE")
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${name}-packs")
  set(flags ${arg_OPTIONS} ${arg_MANIFEST})
  if(arg_FLASH)
    list(APPEND flags --flash)
  endif()
  if(NOT arg_TARGETS)
    set(arg_TARGETS ${WAVEPORT_AOT_TARGETS})
  endif()
  foreach(target IN LISTS arg_TARGETS)
    list(APPEND flags --targets "${target}")
  endforeach()
  if(NOT WAVEPORT_AOT_COMPRESS)
    list(APPEND flags --compression none)
  endif()
  if(WAVEPORT_AOT_VENV)
    list(APPEND flags --venv "${WAVEPORT_AOT_VENV}")
  endif()

  # It always runs, since only waveport knows what the kernels import. Unchanged files keep their dates.
  add_custom_target(${name}-build ALL
    COMMAND "${WAVEPORT_EXECUTABLE}" aot build ${flags} --name ${name} -o "${folder}"
    BYPRODUCTS "${folder}/${name}.h" "${folder}/${name}.c"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)
  if(arg_FILES)
    add_library(${name} INTERFACE)
    set(scope INTERFACE)
  else()
    add_library(${name} STATIC "${folder}/${name}.c")
    # The assembler finds the packs on the include path, which a link-time compile does not have.
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON INTERPROCEDURAL_OPTIMIZATION OFF)
    set(scope PUBLIC)
  endif()
  add_dependencies(${name} ${name}-build)
  set_target_properties(${name} PROPERTIES WAVEPORT_PACKS "${folder}")
  target_include_directories(${name} ${scope} "${folder}")
  target_link_libraries(${name} ${scope} waveport::aot)
endfunction()
