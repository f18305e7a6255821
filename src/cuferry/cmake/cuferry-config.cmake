# find_package(cuferry) gives the target cuferry::cuferry and the function cuferry_generate.
# `cuferry info --cmake-dir` prints this folder.
cmake_policy(VERSION 3.20...3.31)

if(NOT TARGET cuferry::cuferry)
  get_filename_component(_cuferry_headers "${CMAKE_CURRENT_LIST_DIR}/../include" ABSOLUTE)
  add_library(cuferry::cuferry INTERFACE IMPORTED GLOBAL)
  set_target_properties(cuferry::cuferry PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_cuferry_headers}"
    INTERFACE_LINK_LIBRARIES pthread)
  if(CMAKE_CXX_COMPILER_LOADED)
    target_compile_features(cuferry::cuferry INTERFACE cxx_std_17)
  endif()
  if(CMAKE_CUDA_COMPILER_LOADED)
    target_compile_features(cuferry::cuferry INTERFACE cuda_std_17)
  endif()
  unset(_cuferry_headers)
endif()

# cuferry_generate(<target> HEADER <file>... TYPES <type>... [LENGTHS <S.p=EXPR>...]
#                  [SHALLOW <S.p>...] [OUTPUT <name>])
#
# Writes <first header's stem>.ferry.h where the target can include it, and again whenever a header
# changes. The headers are read with the target's include directories, definitions and standard.
function(cuferry_generate target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "OUTPUT" "HEADER;TYPES;LENGTHS;SHALLOW")
  if(given_UNPARSED_ARGUMENTS OR NOT DEFINED given_HEADER OR NOT DEFINED given_TYPES)
    message(FATAL_ERROR "Call cuferry_generate(<target> HEADER <file>... TYPES <type>... "
                        "[LENGTHS <S.p=EXPR>...] [SHALLOW <S.p>...] [OUTPUT <name>]).")
  endif()

  # The environment's own command comes first: this file is in lib/python3.N/site-packages/cuferry.
  find_program(CUFERRY_COMMAND cuferry HINTS "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../../../bin"
               DOC "The cuferry command")
  if(NOT CUFERRY_COMMAND)
    message(FATAL_ERROR "cuferry_generate needs the `cuferry` command. Install the Python package, "
                        "or set CUFERRY_COMMAND, or keep a generated header with your sources.")
  endif()

  set(headers "")
  foreach(header IN LISTS given_HEADER)
    get_filename_component(header "${header}" ABSOLUTE)
    list(APPEND headers "${header}")
  endforeach()
  if(NOT DEFINED given_OUTPUT)
    list(GET headers 0 first)
    get_filename_component(stem "${first}" NAME_WLE)
    set(given_OUTPUT "${stem}.ferry.h")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/cuferry_generated/${target}")
  set(output "${folder}/${given_OUTPUT}")
  get_filename_component(parent "${output}" DIRECTORY)

  list(TRANSFORM given_TYPES PREPEND "--type=")
  list(TRANSFORM given_LENGTHS PREPEND "--length=")
  list(TRANSFORM given_SHALLOW PREPEND "--shallow=")
  set(folders "$<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>")
  set(macros "$<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>")
  # Those in the flags too, such as a release's NDEBUG, since they may change a struct.
  string(TOUPPER "${CMAKE_BUILD_TYPE}" build)
  separate_arguments(defined UNIX_COMMAND "${CMAKE_CUDA_FLAGS} ${CMAKE_CUDA_FLAGS_${build}}")
  list(FILTER defined INCLUDE REGEX "^-D.")
  set(standard "$<TARGET_PROPERTY:${target},CUDA_STANDARD>")
  set(features "$<TARGET_PROPERTY:${target},COMPILE_FEATURES>")
  set(is_20 "$<OR:$<STREQUAL:${standard},20>,$<IN_LIST:cuda_std_20,${features}>,$<IN_LIST:cxx_std_20,${features}>>")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${parent}"
    COMMAND "${CUFERRY_COMMAND}" generate ${headers} ${given_TYPES} ${given_LENGTHS} ${given_SHALLOW}
            -o "${output}" --depfile "${output}.d" "--std=c++$<IF:${is_20},20,17>"
            "$<$<BOOL:${folders}>:-I$<JOIN:${folders},;-I>>"
            "$<$<BOOL:${macros}>:-D$<JOIN:${macros},;-D>>" ${defined}
    DEPENDS ${headers}
    DEPFILE "${output}.d"
    COMMENT "Generating ${given_OUTPUT}"
    COMMAND_EXPAND_LISTS VERBATIM)

  # A target of its own, since `target` may be defined in another folder.
  string(MAKE_C_IDENTIFIER "${target}_${given_OUTPUT}" step)
  add_custom_target(${step} DEPENDS "${output}")
  add_dependencies(${target} ${step})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES cuferry::cuferry)
endfunction()
