// What the C++ peers share: checked system calls, and the line that the harness reads.
#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

constexpr size_t MIB = size_t{1} << 20;

template <class T> T must(T result, const char *what) {
    if (result < 0) {
        std::perror(what);
        std::exit(1);
    }
    return result;
}

class Stopwatch {
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

  public:
    void report() const {
        std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
        std::ifstream status("/proc/self/status");
        size_t peak_kib = 0;
        for (std::string word; status >> word;)
            if (word == "VmHWM:") status >> peak_kib;
        std::printf("\n{\"seconds\": %f, \"peak_rss_bytes\": %zu}\n", elapsed.count(), peak_kib << 10);
        std::fflush(stdout);
    }
};
