// Sorts a file with STXXL in 256 MiB, with its own run formation or with runs sorted by vqsort.
//
//     stxxl_sort own|vqsort u32|u64|kv16|r100 sort|count|argsort INPUT OUTPUT SCRATCH

#include <fcntl.h>
#include <omp.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <memory>
#include <vector>

#include <hwy/contrib/sort/vqsort.h>
#include <stxxl/stream>

#include "peer.hpp"

constexpr size_t MEMORY_BYTES = 256 * MIB;
constexpr unsigned BLOCK_BYTES = MIB;
// What vqsort's chunks leave to STXXL, for writing the runs.
constexpr size_t WRITER_BYTES = 16 * MIB;

using Pair = hwy::K64V64;

struct Row {
    unsigned char key[10], value[90];
};

struct Record {
    uint64_t key, value;
};

template <class T> struct Order {
    bool operator()(const T &a, const T &b) const {
        if constexpr (std::is_same_v<T, Row>) return std::memcmp(a.key, b.key, sizeof a.key) < 0;
        else if constexpr (std::is_same_v<T, Pair>) return a.key < b.key;
        else return a < b;
    }
    static T filled(int byte) {
        T value;
        std::memset(&value, byte, sizeof value);
        return value;
    }
    T min_value() const { return filled(0); }
    T max_value() const { return filled(0xff); }
};

// A file of `Stored`, as a stream of what `convert(record, position)` makes of them.
template <class Stored, class Convert> class Reader {
    int file;
    Convert convert;
    std::vector<Stored> buffer = std::vector<Stored>(MIB / sizeof(Stored));
    size_t next = 0, count = 0, first = 0;

    void refill() {
        first += count;
        next = 0;
        count = must(read(file, buffer.data(), buffer.size() * sizeof(Stored)), "read") / sizeof(Stored);
    }

  public:
    using value_type = std::invoke_result_t<Convert, Stored, size_t>;

    Reader(const char *path, Convert convert) : file(must(open(path, O_RDONLY), path)), convert(convert) {
        posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
        refill();
    }
    bool empty() const { return count == 0; }
    value_type operator*() const { return convert(buffer[next], first + next); }
    Reader &operator++() {
        if (++next == count) refill();
        return *this;
    }
};

// Starts the write-back of each MiB at once, which leaves the last fsync little to do.
template <class T> class Writer {
    int file;
    std::vector<T> buffer = std::vector<T>(MIB / sizeof(T));
    size_t count = 0, offset = 0;

    void flush() {
        size_t size_bytes = must(write(file, buffer.data(), count * sizeof(T)), "write");
        sync_file_range(file, offset, size_bytes, SYNC_FILE_RANGE_WRITE);
        offset += size_bytes;
        count = 0;
    }

  public:
    explicit Writer(const char *path) : file(must(creat(path, 0644), path)) {}
    void push(const T &value) {
        buffer[count] = value;
        if (++count == buffer.size()) flush();
    }
    ~Writer() {
        flush();
        must(fsync(file), "fsync");
    }
};

// Each thread reads a chunk, sorts it and writes it, while the others are at another of those steps.
template <class Input> auto vqsort_runs(Input &input) {
    using T = typename Input::value_type;
    using Sequences = stxxl::stream::from_sorted_sequences<T>;
    stxxl::stream::runs_creator<Sequences, Order<T>, BLOCK_BYTES> runs({}, WRITER_BYTES);
#pragma omp parallel
    {
        size_t capacity = (MEMORY_BYTES - WRITER_BYTES) / omp_get_num_threads() / sizeof(T);
        std::unique_ptr<T[]> chunk(new T[capacity]);
        hwy::Sorter sorter;
        for (;;) {
            size_t count = 0;
#pragma omp critical(reading)
            for (; count < capacity && !input.empty(); ++input) chunk[count++] = *input;
            if (count == 0) break;
            sorter(chunk.get(), count, hwy::SortAscending());
#pragma omp critical(writing)
            {
                for (size_t i = 0; i < count; ++i) runs.push(chunk[i]);
                runs.finish();
            }
        }
    }
    return runs.result();
}

struct Job {
    bool vqsort;
    const char *input, *output;

    // Sorts the converted records, and has `drain(stream, writer)` turn them into `Written`.
    template <class Stored, class Written, class Convert, class Drain> void run(Convert convert, Drain drain) const {
        using Input = Reader<Stored, Convert>;
        using T = typename Input::value_type;
        Input records(input, convert);
        Writer<Written> writer(output);
        if constexpr (!std::is_same_v<T, Row>) {
            if (vqsort) {
                auto runs = vqsort_runs(records);
                stxxl::stream::runs_merger<decltype(runs), Order<T>> merged(runs, {}, MEMORY_BYTES);
                return drain(merged, writer);
            }
        }
        stxxl::stream::sort<Input, Order<T>, BLOCK_BYTES> sorted(records, {}, MEMORY_BYTES);
        drain(sorted, writer);
    }
};

template <class Convert> auto each(Convert convert) {
    return [=](auto &sorted, auto &writer) {
        for (; !sorted.empty(); ++sorted) writer.push(convert(*sorted));
    };
}

static Pair pair(uint64_t key, uint64_t value) {
    Pair pair;
    pair.key = key;
    pair.value = value;
    return pair;
}

static bool run(const Job &job, const std::string &work) {
    auto same = [](auto value, auto...) { return value; };
    auto count = [](auto &sorted, auto &writer) {
        while (!sorted.empty()) {
            Record counted{*sorted, 0};
            for (; !sorted.empty() && *sorted == counted.key; ++sorted) ++counted.value;
            writer.push(counted);
        }
    };
    if (work == "u32 sort") job.run<uint32_t, uint32_t>(same, each(same));
    else if (work == "u64 sort") job.run<uint64_t, uint64_t>(same, each(same));
    else if (work == "r100 sort") job.run<Row, Row>(same, each(same));
    else if (work == "u64 count") job.run<uint64_t, Record>(same, count);
    else if (work == "u64 argsort")
        job.run<uint64_t, uint64_t>([](uint64_t key, size_t position) { return pair(key, position); },
                                    each([](Pair pair) { return pair.value; }));
    else if (work == "kv16 sort")
        job.run<Record, Record>([](Record record, size_t) { return pair(record.key, record.value); },
                                each([](Pair pair) { return Record{pair.key, pair.value}; }));
    else return false;
    return true;
}

int main(int count, char **arguments) {
    if (count != 7) return std::fputs("usage: stxxl_sort RUNS LAYOUT MODE INPUT OUTPUT SCRATCH\n", stderr), 2;
    Job job{arguments[1] == std::string("vqsort"), arguments[4], arguments[5]};
    setenv("STXXLLOGFILE", "/dev/null", 1);
    setenv("STXXLERRLOGFILE", "/dev/null", 1);
    size_t scratch_bytes = 2 * std::filesystem::file_size(job.input) + MEMORY_BYTES;
    stxxl::config::get_instance()->add_disk({arguments[6], scratch_bytes, "syscall direct=on unlink"});
    stxxl::SETTINGS::native_merge = false;
    Stopwatch stopwatch;
    if (!run(job, arguments[2] + std::string(" ") + arguments[3])) return std::fputs("unknown work\n", stderr), 2;
    stopwatch.report();
}
