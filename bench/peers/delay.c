// A library for LD_PRELOAD that gives one folder the latency of a distant filesystem.
//
// Each read, write, sync and stat of a file under $DELAY_FOLDER first sleeps $DELAY_MICROSECONDS,
// and adds a line to $DELAY_LOG: the process's id and the call's name. Threads sleep side by side,
// as requests to a server would wait.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

// Null while the constructors of earlier libraries run.
static const char *folder;
static struct timespec latency;
static int log_fd;

static const char *variable(const char *name) {
    const char *value = getenv(name);
    if (!value) {
        fprintf(stderr, "delay.so: %s is not set\n", name);
        exit(1);
    }
    return value;
}

__attribute__((constructor)) static void set_up(void) {
    long microseconds = atol(variable("DELAY_MICROSECONDS"));
    latency = (struct timespec){microseconds / 1000000, microseconds % 1000000 * 1000};
    log_fd = open(variable("DELAY_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (log_fd < 0) {
        perror("delay.so: DELAY_LOG");
        exit(1);
    }
    folder = variable("DELAY_FOLDER");
}

static bool is_slow_path(const char *path) {
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || path[length] == '\0');
}

// Asking the kernel each time costs microseconds, and saves following every open, dup and close.
static bool is_slow_fd(int fd) {
    char link[32] = "/proc/self/cwd", path[PATH_MAX];
    if (fd != AT_FDCWD) snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, sizeof path - 1);
    if (length < 0) return false;
    path[length] = '\0';
    return is_slow_path(path);
}

// Rust's standard library probes statx with a null path.
static bool is_slow_at(int fd, const char *path) {
    return path && path[0] == '/' ? is_slow_path(path) : is_slow_fd(fd);
}

static bool is_cached(char *start, size_t bytes) {
    unsigned char pages[4096];
    size_t page_bytes = getpagesize(), step_bytes = sizeof pages * page_bytes;
    for (size_t done = 0; done < bytes; done += step_bytes) {
        size_t part = bytes - done < step_bytes ? bytes - done : step_bytes;
        if (mincore(start + done, part, pages) < 0) return false;
        for (size_t page = 0; page * page_bytes < part; page++)
            if (!(pages[page] & 1)) return false;
    }
    return true;
}

static void delay(const char *call) {
    // The C library's own writes do not come back here.
    dprintf(log_fd, "%d %s\n", getpid(), call);
    // Even a sleep of no time would cost the timer's slack.
    for (struct timespec left = latency; left.tv_sec || left.tv_nsec;)
        if (nanosleep(&left, &left) == 0) break;
}

#define WRAP(type, name, parameters, arguments, is_slow)                                           \
    type name parameters {                                                                         \
        static __typeof__(name) *_Atomic real;                                                     \
        int saved = errno;                                                                         \
        if (!real) real = dlsym(RTLD_NEXT, #name);                                                 \
        if (folder && (is_slow)) delay(#name);                                                     \
        errno = saved;                                                                             \
        return real arguments;                                                                     \
    }

#define WRAP_TRANSFERS(verb, buffer_type)                                                          \
    WRAP(ssize_t, verb, (int fd, buffer_type b, size_t n), (fd, b, n), is_slow_fd(fd))             \
    WRAP(ssize_t, verb##v, (int fd, const struct iovec *v, int n), (fd, v, n), is_slow_fd(fd))

#define WRAP_POSITIONED(verb, buffer_type, bits)                                                   \
    WRAP(ssize_t, verb##bits, (int fd, buffer_type b, size_t n, off##bits##_t at),                 \
         (fd, b, n, at), is_slow_fd(fd))                                                           \
    WRAP(ssize_t, verb##v##bits, (int fd, const struct iovec *v, int n, off##bits##_t at),         \
         (fd, v, n, at), is_slow_fd(fd))

#define WRAP_STATS(bits)                                                                           \
    WRAP(int, stat##bits, (const char *p, struct stat##bits *s), (p, s), is_slow_at(AT_FDCWD, p))  \
    WRAP(int, lstat##bits, (const char *p, struct stat##bits *s), (p, s), is_slow_at(AT_FDCWD, p)) \
    WRAP(int, fstat##bits, (int fd, struct stat##bits *s), (fd, s), is_slow_fd(fd))                \
    WRAP(int, fstatat##bits, (int fd, const char *p, struct stat##bits *s, int flags),             \
         (fd, p, s, flags), is_slow_at(fd, p))

WRAP_TRANSFERS(read, void *)
WRAP_TRANSFERS(write, const void *)
WRAP_POSITIONED(pread, void *, )
WRAP_POSITIONED(pread, void *, 64)
WRAP_POSITIONED(pwrite, const void *, )
WRAP_POSITIONED(pwrite, const void *, 64)
WRAP(int, fsync, (int fd), (fd), is_slow_fd(fd))
WRAP(int, fdatasync, (int fd), (fd), is_slow_fd(fd))
WRAP_STATS()
WRAP_STATS(64)
WRAP(int, statx, (int fd, const char *p, int flags, unsigned mask, struct statx *s),
     (fd, p, flags, mask, s), is_slow_at(fd, p))
// This is how a mapped file is read. The folder's files are taken to be the only ones read so.
WRAP(int, madvise, (void *start, size_t bytes, int advice), (start, bytes, advice),
     advice == MADV_POPULATE_READ && !is_cached(start, bytes))
