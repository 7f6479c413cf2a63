# For FetchContent (SOURCE_SUBDIR tools/cmake) and add_subdirectory. The Makefile does the building,
# so that sources and flags are listed once.
cmake_minimum_required(VERSION 3.18...3.25)
project(hkcache LANGUAGES C)

set(HKCACHE_MAKE_OPTIONS "" CACHE STRING "A list of variables for hkcache's make, such as CUDA=0;URCU=calls")
find_program(HKCACHE_MAKE NAMES gmake make REQUIRED DOC "GNU make")
get_filename_component(root "${CMAKE_CURRENT_SOURCE_DIR}/../.." ABSOLUTE)

# make cannot name files whose paths hold spaces. Among these links it needs only relative ones.
set(tree "${CMAKE_CURRENT_BINARY_DIR}/tree")
file(MAKE_DIRECTORY "${tree}")
foreach(name Makefile bench include src tools)
  file(CREATE_LINK "${root}/${name}" "${tree}/${name}" SYMBOLIC)
endforeach()

# Without a build type the flags would be empty, and the hit path several times slower.
string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
if(type)
  set(flags "${CMAKE_C_FLAGS} ${CMAKE_C_FLAGS_${type}}")
else()
  set(flags "-O2 -g ${CMAKE_C_FLAGS}")
endif()
set(compiler "${CMAKE_C_COMPILER_LAUNCHER};${CMAKE_C_COMPILER};${CMAKE_C_COMPILER_ARG1}")
if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
  list(APPEND compiler "${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
endif()
if(CMAKE_SYSROOT)
  list(APPEND compiler "--sysroot='${CMAKE_SYSROOT}'")
endif()
list(JOIN compiler " " compiler)
set(options BUILD=build "CC=${compiler}" "AR=${CMAKE_AR}" "CFLAGS=${flags}"
  "LDFLAGS=${CMAKE_SHARED_LINKER_FLAGS}" ${HKCACHE_MAKE_OPTIONS})

foreach(name VERSION STATIC_LIBS BENCH_LIBS)
  execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${HKCACHE_MAKE}" -s ${options} show-${name}
    WORKING_DIRECTORY "${tree}" RESULT_VARIABLE failed OUTPUT_VARIABLE ${name}
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    message(FATAL_ERROR "hkcache: ${HKCACHE_MAKE} cannot read ${root}/Makefile; it needs GNU make")
  endif()
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  "${root}/Makefile" "${root}/include/hkcache/version.h")

include(hkcacheImport.cmake)
_hkcache_import("${tree}/build/lib" "${root}/include" "${VERSION}" "${STATIC_LIBS}" "${BENCH_LIBS}" GLOBAL)

if(CMAKE_GENERATOR STREQUAL "Unix Makefiles")
  set(make "$(MAKE)") # shares the outer make's jobs
else()
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  set(make "${HKCACHE_MAKE}" -j${cores})
endif()

# One library after the other, since both makes write build/flags. The second one needs jansson, so
# it is built only for those who link it.
foreach(name hkcache hkcache-bench)
  set(library "build/lib/lib${name}")
  add_custom_target(${name}-make
    COMMAND ${make} -s ${options} ${library}.so ${library}.a
    BYPRODUCTS "${tree}/${library}.so.${VERSION}" "${tree}/${library}.a"
    WORKING_DIRECTORY "${tree}" COMMENT "Building lib${name}" VERBATIM)
  add_dependencies(hkcache::${name} ${name}-make)
  add_dependencies(hkcache::${name}-static ${name}-make)
endforeach()
add_dependencies(hkcache-bench-make hkcache-make)
