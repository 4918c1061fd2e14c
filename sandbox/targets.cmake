# The code that runs inside a sandbox, as libraries that cannot refer to any code that holds a key.

# Fails the build if any function of `library`, called or not, needs more than the libraries after it.
function(link_alone library)
  file(CONFIGURE OUTPUT generated/empty_main.cpp CONTENT "int main() {}")
  add_executable(${library}-alone ${made}/empty_main.cpp $<TARGET_OBJECTS:${library}>)
  target_link_libraries(${library}-alone PRIVATE ${ARGN})
  target_link_options(${library}-alone PRIVATE LINKER:--no-gc-sections)
  set_target_properties(${library}-alone PROPERTIES RUNTIME_OUTPUT_DIRECTORY generated)
  add_dependencies(keymoat ${library}-alone)
endfunction()

# Init and the back ends.
keymoat_library(sandbox-inside ${inside_sources})
target_link_libraries(sandbox-inside PUBLIC base model hardening)
link_alone(sandbox-inside base model hardening)

# The scripts that an isolate's engine runs, as a table of names and texts.
file(GLOB scripts CONFIGURE_DEPENDS sandbox/backends/isolate/scripts/*.ts
     sandbox/backends/isolate/scripts/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
foreach(file IN LISTS scripts)
  get_filename_component(name ${file} NAME)
  file(READ ${file} text)
  string(APPEND script_rows "{\"${name}\", R\"script(${text})script\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/isolate_scripts.inc CONTENT "@script_rows@" @ONLY)
target_include_directories(sandbox-inside PRIVATE ${made})

# A guest's init is a static program, so its library takes only the files that need no other library.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS sandbox/backends/*.cpp)
list(FILTER sources INCLUDE REGEX "/in_guest/")
list(FILTER sources EXCLUDE REGEX "/(main|statx)\\.cpp$")
set(shared base/blocks base/fd base/folders base/ipc/broker base/ipc/channel base/process base/text
           model/address hardening/privileges sandbox/os/users sandbox/backends/guest/mux
           sandbox/inside/catch_all sandbox/inside/command sandbox/inside/file_transfer
           sandbox/inside/folder_transfer sandbox/inside/network sandbox/inside/scan
           sandbox/os/byte_stream sandbox/os/file_entry sandbox/os/mount_calls sandbox/os/tar
           sandbox/os/tree)
list(TRANSFORM shared APPEND .cpp)
keymoat_library(sandbox-guest ${sources} ${shared})
target_link_libraries(sandbox-guest PUBLIC Boost::headers Threads::Threads)
link_alone(sandbox-guest Boost::json)
add_executable(guest-init sandbox/backends/in_guest/main.cpp)
target_link_libraries(guest-init PRIVATE sandbox-guest)
set_target_properties(guest-init PROPERTIES RUNTIME_OUTPUT_DIRECTORY generated
                      POSITION_INDEPENDENT_CODE OFF)
# Sanitizers cannot be linked statically, so in such a build it does not run.
if(NOT KEYMOAT_SANITIZE)
  target_link_options(guest-init PRIVATE -static -s)
endif()

add_library(statx-shim MODULE sandbox/backends/gvisor/in_guest/statx.cpp)
set_target_properties(statx-shim PROPERTIES PREFIX "" COMPILE_OPTIONS "-O2;-fno-stack-protector"
                      CXX_VISIBILITY_PRESET default
                      LINK_OPTIONS "-nostdlib;-s" LIBRARY_OUTPUT_DIRECTORY generated)

# keymoat carries the bytes of both.
set_source_files_properties(sandbox/inside/carried.cpp PROPERTIES
  OBJECT_DEPENDS "${made}/guest-init;${made}/statx-shim.so"
  COMPILE_DEFINITIONS "GUEST_INIT=\"${made}/guest-init\";STATX_SHIM=\"${made}/statx-shim.so\"")
add_dependencies(sandbox-inside guest-init statx-shim)
