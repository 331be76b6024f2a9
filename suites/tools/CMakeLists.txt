quantcheck_add_library(quantcheck-tools STATIC audit mutation)
target_link_libraries(quantcheck-tools PUBLIC quantcheck-harness)

# An object library, because a command registers itself and nothing else refers to it.
quantcheck_add_library(quantcheck-commands OBJECT cli)
target_link_libraries(quantcheck-commands PUBLIC quantcheck-tools CLI11::CLI11)

add_executable(quantcheck)
target_link_libraries(quantcheck PRIVATE quantcheck-commands quantcheck-suites)
set_target_properties(quantcheck PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${QUANTCHECK_BIN_DIR})
add_dependencies(quantcheck quantcheck-worker plugin-builtin plugin-builtin-hooks)
