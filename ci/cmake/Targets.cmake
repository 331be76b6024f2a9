# Settings and helpers that every target shares.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# No contraction into FMA: a saved case must make the same data on every machine.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers;-ffp-contract=off>")

# GCC would collect its garbage as soon as it has read the precompiled header, for a fifth of its time.
add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>")

# A build that has ccache uses it. These settings let it cache files with a precompiled header, and
# spare it a run of the preprocessor for each file that it has not seen.
find_program(QUANTCHECK_CCACHE ccache)
if(QUANTCHECK_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env
    CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1 ${QUANTCHECK_CCACHE})
  add_compile_options(
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-fpch-preprocess>"
    "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# The command finds these beside itself (suites/harness/worker/installation.hpp).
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

# quantcheck_sources(VARIABLE FOLDER...) lists every source under the folders, so that a new
# file needs no edit to the build.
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

# What all of the product but the kernels is compiled with, and its one precompiled header. The three
# options let `#pragma omp simd` vectorize loops with a square root or a choice.
add_library(quantcheck-base OBJECT ${PROJECT_BINARY_DIR}/precompile.cpp)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/precompile.cpp CONTENT "")
target_include_directories(quantcheck-base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(quantcheck-base PUBLIC Eigen3::Eigen fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(quantcheck-base PUBLIC -fopenmp-simd -fno-math-errno -fno-trapping-math)
target_compile_definitions(quantcheck-base PUBLIC QUANTCHECK_VERSION="${PROJECT_VERSION}")
target_precompile_headers(quantcheck-base PRIVATE ${PROJECT_SOURCE_DIR}/ci/cmake/usual_headers.hpp)

# quantcheck_add_library(NAME TYPE FOLDER...) builds the sources under the folders with those.
function(quantcheck_add_library name type)
  quantcheck_sources(sources ${ARGN})
  add_library(${name} ${type} ${sources})
  target_link_libraries(${name} PUBLIC quantcheck-base)
  target_precompile_headers(${name} REUSE_FROM quantcheck-base)
endfunction()
