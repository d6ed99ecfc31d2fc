#pragma once

// For wrapping a function of a library that is not instrumented, to tell ThreadSanitizer the order that it keeps.

#include <cstdlib>
#include <dlfcn.h>

// What a thread did before it releases an address comes before what another does after acquiring it.
void Release(const void *address) asm("__tsan_release");
void Acquire(const void *address) asm("__tsan_acquire");

inline void *FindOriginal(const char *library, const char *symbol) {
	auto *function = dlsym(dlopen(library, RTLD_NOW), symbol);
	if (!function) {
		std::abort();
	}
	return function;
}

template <auto WRAPPER>
static decltype(WRAPPER) Original();

// Defines `Name` in the place of a symbol of `library`. `Original<Name>()` gives the library's own function.
// A member function's first parameter is its object, and a class that is passed by value arrives as a reference.
#define WRAP(library, symbol, RESULT, Name, ...)                                                                       \
	[[gnu::visibility("default")]] RESULT Name(__VA_ARGS__) asm(symbol);                                               \
	template <>                                                                                                        \
	decltype(&(Name)) Original<Name>() {                                                                               \
		static const auto function = reinterpret_cast<decltype(&(Name))>(FindOriginal(library, symbol));               \
		return function;                                                                                               \
	}                                                                                                                  \
	RESULT Name(__VA_ARGS__)
