quantcheck_sources(sources formats ops)
add_library(quantcheck-references STATIC ${sources})
target_include_directories(quantcheck-references PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(quantcheck-references
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Eigen3::Eigen PkgConfig::PCRE2)
