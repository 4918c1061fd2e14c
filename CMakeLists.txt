cmake_minimum_required(VERSION 3.22)
project(keymoat VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(KEYMOAT_SANITIZE OFF CACHE STRING "ON for ASan and UBSan, or thread for TSan")
option(KEYMOAT_STATIC_CXX "Link the C++ libraries statically, which shortens each start" ON)
option(KEYMOAT_WERROR "Treat warnings as errors" OFF)
option(KEYMOAT_TESTS "Build the unit tests" OFF)
option(KEYMOAT_FUZZ "Build the fuzzer, which needs clang" OFF)

# Most of the time to compile a file goes to the libraries' headers.
option(CMAKE_UNITY_BUILD "Compile each top-level folder as one unit" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json)
find_package(OpenSSL 3.0 REQUIRED)
find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)
find_package(CLI11 REQUIRED)
find_path(toml_headers toml++/toml.h REQUIRED)  # used as a header-only library
find_package(PkgConfig REQUIRED)
pkg_check_modules(cares REQUIRED IMPORTED_TARGET libcares)
pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET zlib libbrotlidec libzstd)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(psl REQUIRED libpsl)
pkg_check_modules(ssh REQUIRED libssh>=0.10)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
find_library(pg_query_library libpg_query.so REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-cpp)

# A program with the property STATIC_CXX takes the archives of the C++ libraries and hiredis.
# OpenSSL and the other C libraries are always shared, to get the system's fixes.
set(json_library Boost::json)
if(KEYMOAT_STATIC_CXX AND NOT KEYMOAT_SANITIZE AND NOT KEYMOAT_FUZZ)
  get_target_property(json_file Boost::json LOCATION)
  string(REGEX REPLACE "\\.so[.0-9]*$" ".a" json_archive ${json_file})
  set(yaml_archive ${yaml_LIBDIR}/libyaml-cpp.a)
  find_library(hiredis_archive libhiredis.a)  # its pkg-config file may name the wrong folder
  foreach(archive ${json_archive} ${yaml_archive} ${hiredis_archive})
    if(NOT EXISTS ${archive})
      message(FATAL_ERROR "${archive} is missing; install it, or pass -DKEYMOAT_STATIC_CXX=OFF")
    endif()
  endforeach()
  set(is_static $<BOOL:$<TARGET_PROPERTY:STATIC_CXX>>)
  set(json_library $<IF:${is_static},${json_archive},Boost::json>)
  foreach(name yaml hiredis)
    set_property(TARGET PkgConfig::${name} PROPERTY INTERFACE_LINK_LIBRARIES
                 "$<IF:${is_static},${${name}_archive},${${name}_LINK_LIBRARIES}>")
  endforeach()
  add_link_options("$<${is_static}:-static-libstdc++;-static-libgcc>")
endif()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffunction-sections
                    -fstack-protector-strong -fstack-clash-protection -Wformat-security)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-fcf-protection)
endif()
include(CheckPIESupported)
check_pie_supported(LANGUAGES CXX)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections)
# These shorten each start, and each call of a library or use of a thread's own data.
include(CheckCXXSourceRuns)
set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:-z,pack-relative-relocs,--fatal-warnings)
if(NOT CMAKE_CROSSCOMPILING)
  # A linker may know the flag although the loader, before glibc 2.36, refuses its output.
  check_cxx_source_runs("#include <cstdio>\nint main() { return std::fflush(stdout); }" can_run_packed)
endif()
unset(CMAKE_REQUIRED_LINK_OPTIONS)
add_link_options($<$<BOOL:${can_run_packed}>:LINKER:-z,pack-relative-relocs>)
add_compile_options(-fno-plt -ftls-model=initial-exec)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # g++ 12 reports these inside std::string and std::optional for correct code.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
  if(CMAKE_UNITY_BUILD)
    add_compile_options(-Wno-subobject-linkage)  # it takes an included source file for a header
  endif()
endif()
if(KEYMOAT_SANITIZE)
  set(sanitizers address,undefined)
  if(KEYMOAT_SANITIZE STREQUAL thread)
    set(sanitizers thread)
  endif()
  add_compile_options(-O0 -g1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS KEYMOAT_SANITIZED)
  add_link_options(-fsanitize=${sanitizers})
elseif(KEYMOAT_FUZZ)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_compile_options(-fno-sanitize=function)  # clang 14 cannot compile coroutines with it
  add_compile_definitions(_GLIBCXX_ASSERTIONS KEYMOAT_SANITIZED)
  add_link_options(-fsanitize=address,undefined)
else()
  add_compile_definitions($<$<NOT:$<CONFIG:Debug>>:_FORTIFY_SOURCE=2>)
  # In a coroutine's loop, g++ 12 can pack two registers into a vector before it has loaded them,
  # and so copy a shared_ptr from whatever they held.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fno-tree-slp-vectorize>)
endif()

function(keymoat_library name)
  add_library(${name} STATIC ${ARGN})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE $<$<BOOL:${KEYMOAT_WERROR}>:-Werror>)
endfunction()

# These have a library of their own; see sandbox/targets.cmake.
file(GLOB_RECURSE inside_sources CONFIGURE_DEPENDS
     sandbox/inside/*.cpp sandbox/backends/*.cpp sandbox/os/*.cpp sandbox/git/*.cpp)
list(FILTER inside_sources EXCLUDE REGEX "/in_guest/")

# One library per folder. USES is the whole list of folders that it may include;
# scripts/check-layers reads these lines and holds the sources to them.
function(keymoat_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$|/in_guest/")
  list(REMOVE_ITEM sources ${inside_sources})
  keymoat_library(${name} ${sources})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE ${arg_LINKS})
endfunction()

keymoat_folder(base LINKS spdlog::spdlog_header_only)
keymoat_folder(model USES base)
keymoat_folder(policy USES base model LINKS PkgConfig::yaml)
keymoat_folder(ca USES base model)
keymoat_folder(audit USES base model)
keymoat_folder(net USES base model LINKS OpenSSL::SSL PkgConfig::cares PkgConfig::nghttp2 PkgConfig::hiredis)
keymoat_folder(vault-adapters USES base model net)
keymoat_folder(proxy USES base model policy ca audit net vault-adapters LINKS PkgConfig::cares PkgConfig::codecs)
keymoat_folder(hardening USES base LINKS PkgConfig::seccomp)
keymoat_folder(sandbox USES base model policy audit hardening LINKS sandbox-inside PkgConfig::codecs)
keymoat_folder(engine USES base model policy ca audit net vault-adapters proxy hardening sandbox)
keymoat_folder(api USES base model policy audit net proxy sandbox engine)
keymoat_folder(cli USES base model policy ca audit net vault-adapters proxy sandbox engine api LINKS CLI11::CLI11)
target_link_libraries(base PUBLIC OpenSSL::Crypto Boost::headers Threads::Threads
                      INTERFACE $<LINK_ONLY:${json_library}>)
target_compile_definitions(base PRIVATE FMT_HEADER_ONLY)
if(KEYMOAT_SANITIZE STREQUAL thread)
  target_compile_definitions(net PRIVATE BOOST_ASIO_DISABLE_FENCED_BLOCK)  # TSan knows no fences
endif()

# Builds the YAML files of a folder into the program, as a table of names and texts.
function(embed_yaml_files folder table)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.yaml)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    file(READ ${file} text)
    string(APPEND rows "{\"${name}\", R\"yaml(${text})yaml\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT generated/${table} CONTENT "@rows@" @ONLY)
endfunction()
embed_yaml_files(policy/presets preset_table.inc)
embed_yaml_files(policy/agents agent_table.inc)
embed_yaml_files(policy/forges forge_table.inc)
embed_yaml_files(policy/models model_table.inc)
target_include_directories(policy PRIVATE ${PROJECT_BINARY_DIR}/generated)

# The audit report's page is built into the program.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS audit/read/report.html)
file(READ audit/read/report.html page)
file(CONFIGURE OUTPUT generated/report_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
target_include_directories(audit PRIVATE ${PROJECT_BINARY_DIR}/generated)

# So are the scripts that a grant's clients load, and those that a sandbox has for git.
foreach(file serve/scripts/node-proxy.cjs serve/scripts/sitecustomize.py
             plan/scripts/git-wrapper.sh plan/scripts/git-filter.sh)
  get_filename_component(name ${file} NAME)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS engine/${file})
  file(READ engine/${file} script)
  file(CONFIGURE OUTPUT generated/${name}.inc CONTENT "R\"script(@script@)script\"" @ONLY)
endforeach()
target_include_directories(engine PRIVATE ${PROJECT_BINARY_DIR}/generated)

# libpsl is loaded when needed, since it and its Unicode tables would slow every start. So is
# libssh; see base/libssh.h.
target_link_libraries(model PRIVATE ${CMAKE_DL_LIBS})
# So is libpg_query, by the name of the version whose header it is built with.
file(REAL_PATH ${pg_query_library} pg_query_file)
string(REGEX MATCH "libpg_query\\.so(\\.[0-9]+(\\.[0-9]+)?)?" pg_query_name ${pg_query_file})
target_compile_definitions(proxy PRIVATE PG_QUERY_LIBRARY="${pg_query_name}")

add_executable(keymoat cli/main.cpp)
target_link_libraries(keymoat PRIVATE cli)
# The loader tries the libraries in this order for each symbol, and most are these two's.
if(NOT KEYMOAT_SANITIZE AND NOT KEYMOAT_FUZZ)
  target_link_options(keymoat PRIVATE
                      "SHELL:-Wl,--push-state,--no-as-needed ${OPENSSL_CRYPTO_LIBRARY} -l:libc.so.6 -Wl,--pop-state")
endif()
set_target_properties(keymoat PROPERTIES STATIC_CXX ON)
target_compile_definitions(cli PRIVATE KEYMOAT_VERSION="${PROJECT_VERSION}")
target_compile_options(keymoat PRIVATE $<$<BOOL:${KEYMOAT_WERROR}>:-Werror>)

set(made ${PROJECT_BINARY_DIR}/generated)
include(sandbox/targets.cmake)

if(NOT KEYMOAT_SANITIZE)
  include(packaging/install.cmake)
endif()

# For bench/run, which builds it by name.
add_executable(floor EXCLUDE_FROM_ALL bench/floor.cpp)
target_link_libraries(floor PRIVATE audit OpenSSL::SSL)

if(KEYMOAT_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(KEYMOAT_TESTS OR KEYMOAT_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
