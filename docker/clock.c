// Preloaded into an app's servers, to move their time of day for a proof's `clock` step.
// The file that HUTCH_CLOCK names holds the offset in milliseconds. Timers and monotonic clocks are left alone.
// Told to do that, Debian's libfaketime 0.9.10 makes Python's time.sleep() fail.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define BILLION 1000000000L
#define NEXT(name) ({ static __typeof__(&name) next; next ? next : (next = dlsym(RTLD_NEXT, #name)); })

static const int64_t none;
static const volatile int64_t *offset = &none;

__attribute__((constructor)) static void map_offset(void) {
    const char *path = getenv("HUTCH_CLOCK");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return;
    void *mapped = mmap(NULL, sizeof *offset, PROT_READ, MAP_SHARED, file, 0);
    if (mapped != MAP_FAILED) offset = mapped;
    close(file);
}

static struct timespec moved(struct timespec time, int64_t ms) {
    int64_t nanoseconds = time.tv_nsec + ms % 1000 * 1000000 + BILLION;
    return (struct timespec){time.tv_sec + ms / 1000 + nanoseconds / BILLION - 1, nanoseconds % BILLION};
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = NEXT(clock_gettime)(clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) *now = moved(*now, *offset);
    return failed;
}

int gettimeofday(struct timeval *restrict now, void *restrict zone) {
    struct timespec exact;
    int failed = NEXT(gettimeofday)(now, zone) || clock_gettime(CLOCK_REALTIME, &exact);
    if (!failed && now) TIMESPEC_TO_TIMEVAL(now, &exact);
    return -failed;
}

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (copy) *copy = now.tv_sec;
    return now.tv_sec;
}

// A deadline goes to the kernel, which keeps the true time. One of the monotonic clock counts from the boot, so is small.
static struct timespec for_kernel(const struct timespec *deadline) {
    return deadline->tv_sec > BILLION / 2 ? moved(*deadline, -*offset) : *deadline;
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *lock, const struct timespec *deadline) {
    struct timespec end = for_kernel(deadline);
    return NEXT(pthread_cond_timedwait)(condition, lock, &end);
}

int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    struct timespec end = for_kernel(deadline);
    return NEXT(sem_timedwait)(semaphore, &end);
}
