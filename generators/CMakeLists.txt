quantcheck_add_library(quantcheck-generators STATIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(quantcheck-generators PUBLIC quantcheck-references rapidcheck)
