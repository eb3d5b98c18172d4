// The least that the disk must do for an external sort: two passes, with no work on the data.
//
//     disk_passes INPUT RUNS RUN_BYTES [OUTPUT OUTPUT_BYTES]
//
// Each pass reads one file while it writes the next, by direct I/O, and ends with an fsync. Without
// an OUTPUT there is only the first, which is the least for a copy.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <random>
#include <thread>
#include <vector>

#include "peer.hpp"

constexpr size_t STEP_BYTES = 4 * MIB;
// Two requests each way, so that the disk never waits for the next one.
constexpr size_t DEPTH = 2;

// On huge pages, which a direct request pins fastest.
static char *new_buffer() {
    auto *buffer = static_cast<char *>(std::aligned_alloc(2 * MIB, STEP_BYTES));
    madvise(buffer, STEP_BYTES, MADV_HUGEPAGE);
    return buffer;
}

static void pass(const char *from, const char *to, size_t size_bytes, const char *content) {
    int source = must(open(from, O_RDONLY | O_DIRECT), from);
    int target = must(open(to, O_WRONLY | O_CREAT | O_DIRECT, 0644), to);
    size_bytes = (size_bytes + 4095) / 4096 * 4096;
    // Where it works, it lets writes proceed side by side.
    (void)fallocate(target, 0, 0, size_bytes);
    std::vector<std::thread> threads;
    for (size_t lane = 0; lane < DEPTH; ++lane) {
        threads.emplace_back([=] {
            char *buffer = new_buffer();
            for (size_t at = lane * STEP_BYTES; must(pread(source, buffer, STEP_BYTES, at), from) > 0;)
                at += DEPTH * STEP_BYTES;
            std::free(buffer);
        });
        threads.emplace_back([=] {
            for (size_t at = lane * STEP_BYTES; at < size_bytes; at += DEPTH * STEP_BYTES)
                must(pwrite(target, content, std::min(STEP_BYTES, size_bytes - at), at), to);
        });
    }
    for (auto &thread : threads) thread.join();
    must(fsync(target), to);
    close(source);
    close(target);
}

int main(int count, char **arguments) {
    if (count != 4 && count != 6)
        return std::fputs("usage: disk_passes INPUT RUNS RUN_BYTES [OUTPUT OUTPUT_BYTES]\n", stderr), 2;
    // Random, since a virtual disk may skip zeros.
    char *content = new_buffer();
    std::generate_n(content, STEP_BYTES, std::mt19937{});
    Stopwatch stopwatch;
    pass(arguments[1], arguments[2], std::stoull(arguments[3]), content);
    if (count == 6) pass(arguments[2], arguments[4], std::stoull(arguments[5]), content);
    stopwatch.report();
}
