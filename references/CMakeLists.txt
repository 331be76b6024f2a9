quantcheck_add_library(quantcheck-references STATIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(quantcheck-references PRIVATE hwy::hwy PkgConfig::PCRE2)
# Vectors whose length is unknown when compiling cannot be kept in arrays, so Arm uses NEON.
# AVX3_DL has the integer dot products.
file(GLOB fast CONFIGURE_DEPENDS ops/fast/*.cpp)
set_property(SOURCE ${fast} APPEND PROPERTY COMPILE_DEFINITIONS
  HWY_WANT_AVX3_DL "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_executable(reference-timer EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/ci/bench.d/reference_timer.cpp)
target_link_libraries(reference-timer PRIVATE quantcheck-references)
set_target_properties(reference-timer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
