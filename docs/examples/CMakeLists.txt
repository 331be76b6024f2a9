cmake_minimum_required(VERSION 3.25)
project(my_kernels LANGUAGES C)
enable_testing()

find_package(quantcheck 0.1 REQUIRED)

add_library(my_moe MODULE w4a16_moe.c)
target_link_libraries(my_moe PRIVATE quantcheck::api m)
quantcheck_add_tests(my_moe SUITES moe TIERS quick standard)
