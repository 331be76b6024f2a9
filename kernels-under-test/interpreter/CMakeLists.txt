# The interpreter of AMD code objects, and the stand-in for the HIP runtime. See docs/interpreter.md.

# The reader is a library of its own for its fuzzer.
quantcheck_sources(sources object)
add_library(quantcheck-code-objects STATIC ${sources})
target_include_directories(quantcheck-code-objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
target_link_libraries(quantcheck-code-objects PUBLIC ${CMAKE_DL_LIBS} PRIVATE nlohmann_json::nlohmann_json)

quantcheck_sources(sources instructions machine llvm)
add_library(quantcheck-interpreter STATIC ${sources})
target_link_libraries(quantcheck-interpreter PUBLIC quantcheck-code-objects)
target_precompile_headers(quantcheck-interpreter PRIVATE
  <algorithm> <charconv> <cmath> <functional> <map> <optional> <stdexcept> <string> <vector>)
# These let loops over lanes become SIMD. The stand-in checks the processor before it runs any.
target_compile_options(quantcheck-interpreter
  PUBLIC -fopenmp-simd $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>
  PRIVATE -fno-math-errno -fno-trapping-math -funroll-loops)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(quantcheck-interpreter PRIVATE -mavx2 -mfma -mf16c -mbmi -mbmi2)
endif()

quantcheck_sources(sources hip)
add_library(quantcheck-hip SHARED ${sources})
target_link_libraries(quantcheck-hip PRIVATE quantcheck-interpreter)
target_link_options(quantcheck-hip PRIVATE LINKER:-Bsymbolic LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
include(hip/OtherCalls.cmake)

# A library for each of HIP's sonames. It has no code: it defines the symbol versions that programs
# ask for, and depends on the stand-in, whose symbols have no version and so match every one.
set(versions "")
foreach(major RANGE 4 7)
  foreach(minor RANGE 0 15)
    string(APPEND versions "hip_${major}.${minor} {};\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
set(libraries quantcheck-hip)
foreach(suffix .so .so.5 .so.6 .so.7)
  add_library(amdhip64${suffix} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  set_target_properties(amdhip64${suffix} PROPERTIES
    OUTPUT_NAME amdhip64 SUFFIX ${suffix} INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  target_link_options(amdhip64${suffix} PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map LINKER:--no-as-needed)
  target_link_libraries(amdhip64${suffix} PRIVATE quantcheck-hip)
  list(APPEND libraries amdhip64${suffix})
endforeach()

set_target_properties(${libraries} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${QUANTCHECK_LIB_DIR}/hip)
foreach(configuration IN LISTS QUANTCHECK_CONFIGURATIONS)
  set_target_properties(${libraries} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY_${configuration} ${QUANTCHECK_LIB_DIR}/hip ${configuration}_POSTFIX "")
endforeach()
add_custom_target(quantcheck-stand-in)
add_dependencies(quantcheck-stand-in ${libraries})
if(QUANTCHECK_INSTALL)
  install(TARGETS ${libraries} DESTINATION lib/quantcheck/hip COMPONENT runtime)
endif()
