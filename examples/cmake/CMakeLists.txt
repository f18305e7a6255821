# An ordinary CUDA project. To build and test it with no GPU:
#
#     cmake -B build -DCMAKE_CUDA_COMPILER=cuferry-nvcc
#     cmake --build build
#     CUFERRY_CHECK=strict ctest --test-dir build
cmake_minimum_required(VERSION 3.24)
project(statistics LANGUAGES CXX CUDA)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)

add_library(statistics statistics.cu)
set_target_properties(statistics PROPERTIES CUDA_ARCHITECTURES native)

add_executable(test_statistics test_statistics.cpp)
target_link_libraries(test_statistics PRIVATE statistics)

enable_testing()
add_test(NAME tally COMMAND test_statistics tally)
add_test(NAME running_totals COMMAND test_statistics running_totals)
