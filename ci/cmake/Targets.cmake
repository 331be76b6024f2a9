# Settings and helpers that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# No contraction into FMA: a saved case must make the same data on every machine.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-ffp-contract=off>")

# The command finds these beside itself (suites/harness/installation.cpp).
set(QUANTCHECK_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(QUANTCHECK_LIB_DIR ${PROJECT_BINARY_DIR}/lib/quantcheck)
set(QUANTCHECK_SHARE_DIR ${PROJECT_BINARY_DIR}/share/quantcheck)

# quantcheck_add_plugin(NAME DIRECTORY SOURCE...) builds DIRECTORY/NAME.so as target plugin-NAME.
function(quantcheck_add_plugin name directory)
  add_library(plugin-${name} MODULE ${ARGN})
  set_target_properties(plugin-${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${directory})
  target_link_libraries(plugin-${name} PRIVATE quantcheck::api)
  target_link_options(plugin-${name} PRIVATE LINKER:--no-undefined)
endfunction()

# Parsing and printing code gains nothing from optimization, and takes twice as long to build.
function(quantcheck_build_quickly)
  set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS -O0)
endfunction()

# quantcheck_build_quickly_but(TARGET [SOURCE]...) does so for all of a target but those sources.
function(quantcheck_build_quickly_but target)
  target_compile_options(${target} PRIVATE -O0)
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  string(REGEX MATCHALL "-O[0-9a-z]*" levels "${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  list(POP_BACK levels level)
  if(CMAKE_CONFIGURATION_TYPES)
    set(level $<$<NOT:$<CONFIG:Debug>>:-O2>)
  endif()
  if(ARGN AND level)
    set_source_files_properties(${ARGN} PROPERTIES COMPILE_OPTIONS ${level})
  endif()
endfunction()

# Of the copies of an inline function, the linker keeps the first. If that is from a file built
# quickly, optimized code calls it too, and reads JSON at half the speed.
function(quantcheck_link_optimized_code_first target)
  target_link_options(${target} PRIVATE
    "LINKER:--whole-archive,$<TARGET_FILE:quantcheck-references>,--no-whole-archive")
endfunction()

# quantcheck_sources(VARIABLE FOLDER...) lists every source under the folders, so that a new layout,
# kernel, suite or test is a new file and nothing more.
function(quantcheck_sources variable)
  set(patterns "")
  foreach(folder IN LISTS ARGN)
    list(APPEND patterns ${folder}/*.cpp ${folder}/*.hip)
  endforeach()
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# quantcheck_sources_of(VARIABLE TARGET) lists the target's sources by their full paths.
function(quantcheck_sources_of variable target)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/ REGEX "^[^/]")
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# quantcheck_precompile(TARGET [HEADER]...) precompiles the usual headers, and those given. They
# take a third of the time to compile a file. Call it after giving files options of their own:
# those cannot use it.
function(quantcheck_precompile target)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/ci/cmake/usual_headers.hpp ${ARGN})
  quantcheck_sources_of(sources ${target})
  foreach(source IN LISTS sources)
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(options)
      set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
    endif()
  endforeach()
endfunction()

# For a preset in which the files' own options do not differ from the target's, or do not matter.
function(quantcheck_precompile_for_every_file target)
  quantcheck_sources_of(sources ${target})
  # Unset, since CMake skips the header for any value, even OFF.
  set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} PROPERTY SKIP_PRECOMPILE_HEADERS)
endfunction()
