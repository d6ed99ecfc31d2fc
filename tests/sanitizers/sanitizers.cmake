# Instruments every target for SANITIZER, which is address or thread, and adds a Python to load the extension into.

# Instrumented code draws false warnings, and the release build checks the same sources.
set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG -fno-omit-frame-pointer -w -fsanitize=${SANITIZER}")
set(HOOKS ${CMAKE_CURRENT_LIST_DIR}/duckdb_allocator.cpp)
if(SANITIZER STREQUAL address)
	# libstdc++'s assertions catch an index that is past a container's size but within its memory.
	string(APPEND CMAKE_CXX_FLAGS_RELEASE " -fsanitize=undefined,float-cast-overflow -D_GLIBCXX_ASSERTIONS")
else()
	list(APPEND HOOKS ${CMAKE_CURRENT_LIST_DIR}/duckdb_scheduler.cpp ${CMAKE_CURRENT_LIST_DIR}/c11_threads.cpp
		${CMAKE_CURRENT_LIST_DIR}/abseil_mutex.cpp)
endif()

foreach(options sanitizer_options python_sanitizer_options)
	add_library(${options} OBJECT ${CMAKE_CURRENT_LIST_DIR}/options.cpp)
	target_compile_definitions(${options} PRIVATE REPORTS="${CMAKE_BINARY_DIR}/reports")
	# Beside AddressSanitizer, GCC's shared libubsan ignores log_path. A private copy obeys it.
	target_link_options(${options} INTERFACE -static-libubsan LINKER:--exclude-libs,libubsan.a)
endforeach()
target_compile_definitions(python_sanitizer_options PRIVATE IN_PYTHON)

# A program's exported functions take the place of those in the libraries that it loads.
add_library(library_hooks OBJECT ${HOOKS})
target_compile_options(library_hooks PRIVATE -fno-sanitize=all)
target_link_libraries(library_hooks PUBLIC dl)
target_link_options(library_hooks INTERFACE -rdynamic)

add_executable(python ${CMAKE_CURRENT_LIST_DIR}/python.cpp)
file(GLOB PYTHON_LIBRARY ${PREFIX}/lib/libpython3.*.so.1.0)
target_link_libraries(python PRIVATE ${PYTHON_LIBRARY} python_sanitizer_options library_hooks)

foreach(program keyjoin keyjoin_tests)
	target_link_libraries(${program} PRIVATE sanitizer_options library_hooks)
endforeach()
target_link_libraries(keyjoin_shared PRIVATE sanitizer_options)

add_custom_target(sanitized)
add_dependencies(sanitized keyjoin keyjoin_loadable keyjoin_tests python disk_faults)
