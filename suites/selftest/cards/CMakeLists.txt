# What the tests of the `rocm` and `cuda` back ends need, beyond the built-in plug-ins.

set(directory ${PROJECT_BINARY_DIR}/test-plugins)
foreach(backend IN LISTS QUANTCHECK_CARD_BACKENDS)
  quantcheck_add_card_plugin(device_probes-${backend} ${backend} ${directory} ../plugins/device_probes.hip)
endforeach()

if(QUANTCHECK_ROCM)
  quantcheck_add_card_plugin(stopped_kernels rocm ${directory} stopped_kernels.hip)
  quantcheck_add_plugin(mock_hip ${directory} mock_hip.cpp)
  target_link_libraries(plugin-mock_hip PRIVATE quantcheck-rocm-library)
  set_target_properties(plugin-mock_hip PROPERTIES CXX_VISIBILITY_PRESET default)
endif()

# ci/card shows with this that compute-sanitizer can fail.
if(QUANTCHECK_CUDA)
  quantcheck_add_card_plugin(concurrency_flaws-cuda cuda ${directory} ../plugins/concurrency_flaws.hip)
endif()
