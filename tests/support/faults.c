/* Preloaded into qmsort, this makes one system call go wrong on cue.
 *
 *     FAULT="CALL TEXT N ACTION [RANK]"
 *
 * The cue is the Nth CALL (pread, pwrite, ftruncate, fsync, close, rename or unlink) whose path,
 * or the start of whose data, has TEXT in it. Each process counts for itself. ACTION is
 * `signal=NUMBER`, which is raised before the call; `errno=NUMBER`, which the call then fails
 * with; or `pause`, which creates the file `paused` and waits until it is removed. With RANK, only
 * that rank of the launcher's own is affected.
 *
 * The cue `init MPI 1` is the end of MPI's start. SIGUSR1 has then lost its handler, as in MPICH.
 *
 *     STILLBORN=RANK
 *
 * Of the processes that are started together to replace dead ranks, this one dies at once.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static char call[16], text[64], action[16], rank[16];
static int nth;

__attribute__((constructor)) static void read_fault(void) {
    const char *fault = getenv("FAULT"), *own_rank = getenv("OMPI_COMM_WORLD_RANK");
    const char *job = getenv("PMIX_NAMESPACE"), *stillborn = getenv("STILLBORN");
    int is_respawned = job && strchr(job, '@') && strcmp(strrchr(job, '@'), "@1");
    if (!fault || strcmp(program_invocation_short_name, "qmsort")) return;
    if (is_respawned && stillborn && !strcmp(stillborn, own_rank)) raise(SIGKILL);
    sscanf(fault, "%15s %63s %d %15s %15s", call, text, &nth, action, rank);
    if (*rank && (is_respawned || !own_rank || strcmp(rank, own_rank))) *call = 0;
}

/* Acts if this call is the cue, and says whether it is to fail. */
static int fails(const char *name, const char *path, const void *data, size_t size) {
    static atomic_int seen;
    int number;
    if (strcmp(name, call)) return 0;
    if (!strstr(path, text) && !memmem(data, size < 512 ? size : 512, text, strlen(text))) return 0;
    if (++seen != nth) return 0;
    if (sscanf(action, "errno=%d", &number) == 1) return (errno = number);
    if (sscanf(action, "signal=%d", &number) == 1) return kill(getpid(), number);
    REAL(close)(creat("paused", 0600));
    while (access("paused", F_OK) == 0) usleep(1000);
    return 0;
}

static int fails_on(const char *name, int fd, const void *data, size_t size) {
    char link[32], path[4096] = "";
    if (strcmp(name, call)) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && fails(name, path, data, size);
}

ssize_t pread64(int fd, void *data, size_t size, off64_t offset) {
    return fails_on("pread", fd, "", 0) ? -1 : REAL(pread64)(fd, data, size, offset);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    return fails_on("pwrite", fd, data, size) ? -1 : REAL(pwrite64)(fd, data, size, offset);
}

int ftruncate64(int fd, off64_t size) {
    return fails_on("ftruncate", fd, "", 0) ? -1 : REAL(ftruncate64)(fd, size);
}

/* A kill loses nothing unsynced. Real syncs may be slow, and would be spaced out past the cues. */
int fdatasync(int fd) { return fails_on("fsync", fd, "", 0) ? -1 : 0; }

int close(int fd) { return fails_on("close", fd, "", 0) ? -1 : REAL(close)(fd); }

int rename(const char *from, const char *to) {
    return fails("rename", from, "", 0) ? -1 : REAL(rename)(from, to);
}

int unlink(const char *path) { return fails("unlink", path, "", 0) ? -1 : REAL(unlink)(path); }

int MPI_Init_thread(int *count, char ***arguments, int wanted, int *granted) {
    int code = REAL(MPI_Init_thread)(count, arguments, wanted, granted);
    if (!strcmp(call, "init")) signal(SIGUSR1, SIG_DFL);
    fails("init", "MPI", "", 0);
    return code;
}

/* A respawned rank would wait here alone. Open MPI lets it go nearly always, and this never. */
int MPI_Comm_disconnect(void *communicator) {
    (void)communicator;
    for (;;) pause();
}
