# With cuferry installed by pip:
#
#     cmake -B build -Dcuferry_DIR="$(cuferry info --cmake-dir)"
#     cmake --build build
#     ctest --test-dir build
#
# With no GPU, add -DCMAKE_CUDA_COMPILER=cuferry-nvcc to the first.
cmake_minimum_required(VERSION 3.24)
project(mesh LANGUAGES CXX CUDA)

find_package(cuferry REQUIRED)

add_executable(mesh main.cu)
set_target_properties(mesh PROPERTIES CUDA_ARCHITECTURES native)
target_link_libraries(mesh PRIVATE cuferry::cuferry)
cuferry_generate(mesh HEADER mesh.h TYPES Mesh LENGTHS Cell.neighbours=count)

enable_testing()
add_test(NAME mesh COMMAND mesh)
