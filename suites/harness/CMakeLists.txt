file(GLOB sources CONFIGURE_DEPENDS *.cpp diagnosis/*.cpp jobs/*.cpp reports/*.cpp)
add_library(quantcheck-harness STATIC ${sources})
target_link_libraries(quantcheck-harness PUBLIC quantcheck-generators)
list(FILTER sources INCLUDE REGEX "/(diagnosis/.*|guarded_buffer|judge|stride.*|trial)\\.cpp$")
quantcheck_build_quickly_but(quantcheck-harness ${sources})
quantcheck_precompile(quantcheck-harness suites/harness/property.hpp)
include(reports/page/Embed.cmake)

quantcheck_sources(sources worker)
add_executable(quantcheck-worker ${sources})
target_link_libraries(quantcheck-worker PRIVATE quantcheck-harness quantcheck::api ${CMAKE_DL_LIBS})
quantcheck_link_optimized_code_first(quantcheck-worker)
set_target_properties(quantcheck-worker PROPERTIES
  OUTPUT_NAME worker RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_LIB_DIR})

file(MAKE_DIRECTORY ${QUANTCHECK_SHARE_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/golden/bugs ${QUANTCHECK_SHARE_DIR}/bugs SYMBOLIC)
