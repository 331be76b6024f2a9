# For the preset `coverage`. Only what ci/coverage reports is instrumented, so ccache has the rest.
foreach(target quantcheck-references quantcheck-generators
        builtin-common builtin-common-hooks plugin-builtin plugin-builtin-hooks)
  target_compile_options(${target} PRIVATE --coverage -fprofile-abs-path)
  target_link_options(${target} PUBLIC --coverage)
endforeach()
