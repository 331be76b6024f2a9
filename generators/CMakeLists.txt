quantcheck_sources(sources ${CMAKE_CURRENT_SOURCE_DIR})
add_library(quantcheck-generators STATIC ${sources})
target_link_libraries(quantcheck-generators PUBLIC quantcheck-references PRIVATE rapidcheck)
quantcheck_precompile(quantcheck-generators generators/case_space.hpp)
