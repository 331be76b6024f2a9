# The command finds the worker and the plug-ins by fixed paths, in a build tree as in an install.

# What every machine can run, and what needs a card's or an engine's libraries.
set(QUANTCHECK_PORTABLE_TARGETS quantcheck-worker plugin-builtin plugin-builtin-hooks)
set(QUANTCHECK_OPTIONAL_TARGETS "")
foreach(name builtin-rocm builtin-rocm-hooks builtin-cuda builtin-cuda-hooks ggml)
  if(TARGET plugin-${name})
    list(APPEND QUANTCHECK_OPTIONAL_TARGETS plugin-${name})
    add_dependencies(quantcheck plugin-${name})
  endif()
endforeach()

# So no folder or suffix for each configuration, from the generator or from a parent project.
foreach(configuration IN LISTS QUANTCHECK_CONFIGURATIONS)
  set_target_properties(quantcheck PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY_${configuration} ${QUANTCHECK_BIN_DIR})
  set_target_properties(${QUANTCHECK_PORTABLE_TARGETS} ${QUANTCHECK_OPTIONAL_TARGETS} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY_${configuration} ${QUANTCHECK_LIB_DIR}
    LIBRARY_OUTPUT_DIRECTORY_${configuration} ${QUANTCHECK_LIB_DIR}
    ${configuration}_POSTFIX "")
endforeach()
