# Settings and helpers that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# No contraction into FMA: a saved case must make the same data on every machine.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-ffp-contract=off>")

find_program(QUANTCHECK_CCACHE ccache)
if(QUANTCHECK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${QUANTCHECK_CCACHE})
endif()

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
