# For the preset `mutants`. Each of hundreds of source mutants recompiles a file of the built-in
# plug-in, and most of that time goes to headers and to optimizing host code.
foreach(target builtin-common plugin-builtin)
  target_precompile_headers(${target} PRIVATE <fmt/format.h>)
endforeach()
target_precompile_headers(builtin-common PRIVATE <nlohmann/json.hpp>)
target_compile_options(builtin-common PRIVATE -O0)
target_link_options(plugin-builtin PRIVATE -fuse-ld=gold -s)
