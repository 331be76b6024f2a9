add_library(quantcheck-references STATIC
  formats/checkpoint.cpp
  formats/dtype.cpp
  formats/files.cpp
  formats/json.cpp
  formats/json_value.cpp
  formats/layouts/compressed_tensors.cpp
  formats/layouts/decoder.cpp
  formats/minifloat.cpp
  formats/moe_layer.cpp
  formats/safetensors.cpp
  formats/tensor.cpp
  formats/weight_matrix.cpp
  ops/estimate.cpp
  ops/gemm.cpp
  ops/moe.cpp
  ops/numerics.cpp
  ops/router.cpp)
target_include_directories(quantcheck-references PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(quantcheck-references
  PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  PRIVATE Eigen3::Eigen)
