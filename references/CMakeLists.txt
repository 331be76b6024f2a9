quantcheck_sources(sources formats ops)
add_library(quantcheck-references STATIC ${sources})
target_include_directories(quantcheck-references PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(quantcheck-references
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Eigen3::Eigen PkgConfig::PCRE2)

# These let `#pragma omp simd` vectorize loops with a square root or a choice.
set_source_files_properties(ops/estimate.cpp ops/error_product.cpp ops/error_terms.cpp PROPERTIES
  COMPILE_OPTIONS "-fopenmp-simd;-fno-math-errno;-fno-trapping-math")
quantcheck_precompile(quantcheck-references references/formats/tensor.hpp)

add_executable(reference-timer EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/ci/bench.d/reference_timer.cpp)
target_link_libraries(reference-timer PRIVATE quantcheck-references)
set_target_properties(reference-timer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
