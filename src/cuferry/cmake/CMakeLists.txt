# For a copy of this folder and ../include, with no Python: add_subdirectory it, or install it with
#
#     cmake -S . -B build && cmake --install build --prefix PREFIX
cmake_minimum_required(VERSION 3.20)
project(cuferry LANGUAGES NONE)

include(cuferry-config.cmake)

if(CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  install(DIRECTORY ../include DESTINATION share/cuferry)
  install(FILES cuferry-config.cmake DESTINATION share/cuferry/cmake)
endif()
