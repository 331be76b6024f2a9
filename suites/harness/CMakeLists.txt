quantcheck_add_library(quantcheck-harness STATIC check contract diagnosis report run worker)
target_link_libraries(quantcheck-harness PUBLIC quantcheck-generators)
include(report/page/Embed.cmake)

# The process that loads a C plug-in.
quantcheck_add_library(quantcheck-host OBJECT host)
target_link_libraries(quantcheck-host PUBLIC quantcheck-harness quantcheck::api ${CMAKE_DL_LIBS})
add_executable(quantcheck-worker)
target_link_libraries(quantcheck-worker PRIVATE quantcheck-host)
set_target_properties(quantcheck-worker PROPERTIES
  OUTPUT_NAME worker RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_LIB_DIR})

file(MAKE_DIRECTORY ${QUANTCHECK_SHARE_DIR})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/golden/bugs ${QUANTCHECK_SHARE_DIR}/bugs SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/docs/examples ${QUANTCHECK_SHARE_DIR}/examples SYMBOLIC)
