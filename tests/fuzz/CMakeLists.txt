# One program for all targets: libFuzzer's with KEYMOAT_FUZZ, else one that replays the seeds.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
if(KEYMOAT_FUZZ)
  # The parsers are all that is needed of sandbox/.
  set(parsers backends/guest/mux git/config_file git/ignore_pattern git/index_file git/settings
              os/byte_stream os/file_entry os/host_files os/mount_calls os/tar os/tree os/users
              snapshots/layer_store terminal/escape_filter workspace/env_file workspace/key_replacer
              workspace/reftable)
  list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/sandbox/\\0.cpp")
  set(others api/call api/connection api/terms engine/agent/redaction engine/serve/identity_token
             engine/serve/revocations engine/serve/stored_tally engine/serve/token)
  list(TRANSFORM others REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cpp")
  add_executable(fuzzer ${sources} ${parsers} ${others})
  target_link_libraries(fuzzer PRIVATE proxy)
  target_compile_definitions(fuzzer PRIVATE KEYMOAT_LIBFUZZER)
  # Only the product's branches steer the search.
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  add_executable(replay-seeds ${sources})
  target_link_libraries(replay-seeds PRIVATE api)
  target_compile_options(replay-seeds PRIVATE -O0 -U_FORTIFY_SOURCE)
  add_test(NAME fuzz-seeds COMMAND replay-seeds ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
  set_tests_properties(fuzz-seeds PROPERTIES TIMEOUT 120)
endif()
