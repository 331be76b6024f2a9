# It also calls suites/catalogue.cpp, so a program links it with quantcheck-suites.
quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(quantcheck-mutation STATIC ${sources})
target_link_libraries(quantcheck-mutation PUBLIC quantcheck-harness)
quantcheck_build_quickly_but(quantcheck-mutation)
target_precompile_headers(quantcheck-mutation REUSE_FROM quantcheck-harness)
