// ThreadSanitizer does not know C11's threads, and crashes on one. The librdkafka in Python's Kafka client uses them,
// so these pass its calls to pthreads, whose objects are the same in glibc.

#include <cerrno>
#include <cstdint>
#include <pthread.h>
#include <threads.h>

static int Status(int error) {
	return error == 0 ? thrd_success : error == ETIMEDOUT ? thrd_timedout : thrd_error;
}

static pthread_mutex_t *Posix(mtx_t *mutex) {
	return reinterpret_cast<pthread_mutex_t *>(mutex);
}

static pthread_cond_t *Posix(cnd_t *condition) {
	return reinterpret_cast<pthread_cond_t *>(condition);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones
#pragma GCC visibility push(default)
extern "C" {

int thrd_create(thrd_t *thread, thrd_start_t function, void *argument) {
	return Status(pthread_create(thread, nullptr, reinterpret_cast<void *(*)(void *)>(function), argument));
}

int thrd_join(thrd_t thread, int *result) {
	void *returned = nullptr;
	const auto error = pthread_join(thread, &returned);
	if (result) {
		*result = static_cast<int>(reinterpret_cast<intptr_t>(returned));
	}
	return Status(error);
}

int mtx_lock(mtx_t *mutex) {
	return Status(pthread_mutex_lock(Posix(mutex)));
}

int mtx_unlock(mtx_t *mutex) {
	return Status(pthread_mutex_unlock(Posix(mutex)));
}

int cnd_wait(cnd_t *condition, mtx_t *mutex) {
	return Status(pthread_cond_wait(Posix(condition), Posix(mutex)));
}

int cnd_timedwait(cnd_t *condition, mtx_t *mutex, const timespec *deadline) {
	return Status(pthread_cond_timedwait(Posix(condition), Posix(mutex), deadline));
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
