// Protobuf guards its built-in types with Abseil's mutex, which is made of atomics that ThreadSanitizer cannot see.

#include "wrap.hpp"

#include <absl/base/options.h>

static constexpr const char *ABSEIL = "libabsl_synchronization.so";

#define QUOTE(text) #text
#define METHOD_IN(release, name) "_ZN4absl12" QUOTE(release) "5Mutex" name "Ev"
#define METHOD(name) METHOD_IN(ABSL_OPTION_INLINE_NAMESPACE_NAME, name)

// NOLINTBEGIN(misc-use-internal-linkage): the dynamic linker calls these, by their labels

WRAP(ABSEIL, METHOD("4lock"), void, Lock, void *mutex) {
	Original<Lock>()(mutex);
	Acquire(mutex);
}

WRAP(ABSEIL, METHOD("6unlock"), void, Unlock, void *mutex) {
	Release(mutex);
	Original<Unlock>()(mutex);
}

WRAP(ABSEIL, METHOD("11lock_shared"), void, LockShared, void *mutex) {
	Original<LockShared>()(mutex);
	Acquire(mutex);
}

WRAP(ABSEIL, METHOD("13unlock_shared"), void, UnlockShared, void *mutex) {
	Release(mutex);
	Original<UnlockShared>()(mutex);
}

// NOLINTEND(misc-use-internal-linkage)
