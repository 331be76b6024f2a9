add_subdirectory(harness)

# An object library, because a suite registers itself and nothing else refers to it.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt harness selftest tools)
quantcheck_add_library(quantcheck-suites OBJECT ${folders})
target_link_libraries(quantcheck-suites PUBLIC quantcheck-harness)

add_subdirectory(tools)
if(QUANTCHECK_SELFTEST)
  add_subdirectory(selftest)
endif()
