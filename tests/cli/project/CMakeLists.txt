cmake_minimum_required(VERSION 3.24)
project(scaling LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)

add_library(kernels SHARED scale.cu apply.cc)
set_source_files_properties(apply.cc PROPERTIES LANGUAGE CUDA)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES all)

add_executable(program main.cpp)
target_link_libraries(program kernels CUDA::cudart CUDA::cublas CUDA::cuda_driver)

enable_testing()
add_test(NAME correct COMMAND program)
add_test(NAME overrun COMMAND program too-many)
