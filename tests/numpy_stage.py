"""Streams, merges, sums, parts and shuffles against numpy. numpy.rs runs this in an empty folder."""

import gzip
import io
import itertools
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

import numpy as np
from against_numpy import PROGRAMS, Case

TABLE = np.dtype([("a", "<i2"), ("n", "<i4"), ("b", "<u8"), ("m", ">u8")])

# Each job takes one choice from each of these, and every two choices meet in some job.
AXES = {
    "source": ["files", "zstd", "gzip", "stdin", "fifo", "mixed"],
    "mode": [
        "sort",
        "unique",
        "count",
        "least count",
        "sum",
        "least sum",
        "argsort",
        "shuffle",
    ],
    "merge": [False, True],
    "sink": ["file", "parts", "stdout"],
    "npy": [False, True],
    "ranks": [0, 2, 3],
}

ENVIRONMENT = os.environ | {
    "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def is_possible(job):
    return not (job["mode"] == "shuffle" and job["merge"])


def covering_jobs(rng):
    jobs = [dict(zip(AXES, values)) for values in itertools.product(*AXES.values())]
    jobs = [jobs[at] for at in rng.permutation(len(jobs)) if is_possible(jobs[at])]
    pairs = [set(itertools.combinations(job.items(), 2)) for job in jobs]
    unmet = set().union(*pairs)
    while unmet:
        best = max(range(len(jobs)), key=lambda at: len(pairs[at] & unmet))
        unmet -= pairs[best]
        yield jobs[best]


def lots(seed, count):
    """The order that docs/pipelines.md defines."""
    step = np.uint64(0x9E3779B97F4A7C15)

    def mix(bits):
        bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
        return bits ^ bits >> 31

    first, second = mix(np.array([1, 2], "u8") * step + np.uint64(seed))
    return mix(mix(np.arange(count, dtype="u8") * step + first) ^ second)


def zstd(data):
    return subprocess.run(
        ["zstd", "-1"], input=data, capture_output=True, check=True
    ).stdout


def stored(array, is_npy):
    if not is_npy:
        return array.tobytes()
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


class Shell(Case):
    def shell(self, line, status=0):
        command = ["bash", "-o", "pipefail", "-c", line]
        done = subprocess.run(
            command, env=ENVIRONMENT, capture_output=True, check=False
        )
        self.assertEqual(done.returncode, status, f"{line}: {done.stderr.decode()}")
        return done


class Pairs(Shell):
    def test_every_pair_of_options(self):
        for seed, job in enumerate(covering_jobs(np.random.default_rng(1))):
            with self.subTest(seed=seed, **job):
                self.check(np.random.default_rng(seed), **job)

    def check(self, rng, source, mode, merge, sink, npy, ranks):
        table = np.zeros(rng.choice([3, 900, 40_000, 150_000]), TABLE)
        table["a"] = rng.integers(-20, rng.choice([-19, 20, 3000]), len(table))
        table["b"] = rng.integers(0, rng.choice([2, 40]), len(table))
        table["n"] = rng.integers(-4, 9, len(table))
        table["m"] = rng.integers(0, 2**40, len(table))
        shards = np.split(table, np.sort(rng.integers(0, len(table), 3)))
        shards = [table] if source in ["stdin", "fifo"] else shards
        for shard in shards if merge else []:
            shard[:] = shard[np.lexsort([shard["b"], shard["a"]])]

        options, expected, first_keys = self.ask(table, mode, npy)
        options += " --merge" * merge + " --parts 5" * (sink == "parts")
        feed, inputs = self.store(shards, source, npy)
        launcher = f"mpirun --oversubscribe -n {ranks}" if ranks else ""
        output = "- > out" if sink == "stdout" else "out"
        self.shell(f"{feed} {launcher} qmsort {options} -S 4M {inputs} -o {output}")

        files = sorted(Path("out").glob("part-*")) if sink == "parts" else [Path("out")]
        found = [
            np.load(it) if npy else np.fromfile(it, expected.dtype) for it in files
        ]
        self.assertTrue(b"".join(it.tobytes() for it in found) == expected.tobytes())
        if sink == "parts":
            self.check_parts(files, found, first_keys)
        self.shell(f"{feed} qmverify {options} --input {inputs} out")
        shutil.rmtree("out") if sink == "parts" else os.remove("out")
        self.assertEqual([it for it in os.listdir() if not it.startswith("in")], [])

    def ask(self, table, mode, is_npy):
        """The options, the right records, and the first key of each."""
        keys = "-k a -k b" if is_npy else "--record-size 22 -k 0:i16 -k 6:u64"
        sums = "--sum n --sum m" if is_npy else "--sum 2:i32 --sum 14:u64be"
        if mode == "shuffle":
            size = "" if is_npy else "--record-size 22"
            return (
                f"{size} --shuffle --seed 7",
                table[np.argsort(lots(7, len(table)))],
                None,
            )
        order = np.lexsort([table["b"], table["a"]])
        table = table[order]
        if mode in ["sort", "argsort"]:
            return (
                (keys, table, table["a"])
                if mode == "sort"
                else (f"{keys} --argsort", order, table["a"])
            )
        _, starts, counts = np.unique(
            table[["a", "b"]], return_index=True, return_counts=True
        )
        reduced, totals, option = table[starts], counts, "--unique"
        if mode.endswith("sum"):
            for name in "nm":
                reduced[name] = np.add.reduceat(table[name], starts)
            totals, option = reduced["n"], sums
        elif mode.endswith("count"):
            reduced, option = (
                np.zeros(len(starts), [*TABLE.descr, ("count", "<u8")]),
                "--count",
            )
            reduced[list(TABLE.names)], reduced["count"] = table[starts], counts
        if mode.startswith("least"):
            reduced, option = reduced[totals >= 3], f"{option} --min-count 3"
        return f"{keys} {option}", reduced, reduced["a"]

    def store(self, shards, source, is_npy):
        """What goes before the command, and its inputs."""
        packings = {
            "zstd": [zstd],
            "gzip": [gzip.compress],
            "mixed": [bytes, zstd, gzip.compress],
        }
        packings = itertools.cycle(packings.get(source, [bytes]))
        names = [f"in{number}" for number in range(len(shards))]
        for name, shard, pack in zip(names, shards, packings):
            data = stored(shard, is_npy)
            Path(name).write_bytes(pack(data[:1001]) + pack(data[1001:]))
        if source == "fifo":
            return "rm -f in.fifo; mkfifo in.fifo; cat in0 > in.fifo &", "in.fifo"
        return ("cat in0 |", "-") if source == "stdin" else ("", " ".join(names))

    def check_parts(self, files, parts, keys):
        total = sum(map(len, parts))
        places = np.arange(total + 1)
        if keys is not None:
            places = np.append(np.unique(keys, return_index=True)[1], total)
        ends = [places[np.argmin(abs(places - total * n // 5))] for n in range(6)]

        def key(place, is_there):
            return int(keys[place]) if is_there and keys is not None else None

        listing = [
            {
                "file": file.name,
                "records": end - start,
                "bytes": file.stat().st_size,
                "first": key(start, start < end),
                "last": key(end - 1, start < end),
            }
            for file, start, end in zip(files, ends[:-1], ends[1:], strict=True)
        ]
        self.assertEqual(json.loads(Path("out/parts.json").read_text()), listing)
        self.assertEqual(list(map(len, parts)), np.diff(ends).tolist())


class Shuffle(Shell):
    def test_it_is_the_same_on_any_ranks_and_budget(self):
        np.arange(1_000_000, dtype="<u4").tofile("in.u32")
        expected = np.argsort(lots(0, 1_000_000)).astype("<u4")
        for launcher, memory in [
            ("", "4M"),
            ("", "1G"),
            ("mpirun --oversubscribe -n 3", "5M"),
        ]:
            self.shell(f"{launcher} qmsort --shuffle -S {memory} in.u32 out")
            self.assert_same(np.fromfile("out", "<u4"), expected)

    def test_all_orders_of_four_records_are_equally_likely(self):
        Path("in").write_bytes(bytes(range(4)))
        line = "for seed in $(seq 0 1199); do qmsort -q -t u8 --skip 0 --shuffle --seed $seed in -; done"
        orders = np.frombuffer(self.shell(line).stdout, "u1").reshape(1200, 4)
        drawn = np.array([np.argsort(lots(seed, 4)) for seed in range(48_000)], "u1")
        self.assert_same(orders, drawn[:1200])
        for sample in [orders, drawn]:
            _, counts = np.unique(sample, axis=0, return_counts=True)
            self.assertEqual(len(counts), 24)
            # Chi-squared with 23 degrees of freedom passes this once in a thousand.
            self.assertLess(((counts - counts.mean()) ** 2).sum() / counts.mean(), 49.7)

    def test_an_old_position_says_nothing_of_the_new_or_of_a_neighbour(self):
        count = 1 << 22
        np.arange(count, dtype="<u4").tofile("in.u32")
        self.shell("qmsort --shuffle --seed 1 -S 8M in.u32 out")
        old, new = np.fromfile("out", "<u4"), np.arange(count)
        for a, b in [(old, new), (old, np.roll(old, 1))]:
            for cells in [(a >> 16) * 64 + (b >> 16), a % 64 * 64 + b % 64]:
                counts = np.bincount(cells, minlength=4096)
                chi_squared = ((counts - counts.mean()) ** 2).sum() / counts.mean()
                # Within four deviations of its 63 * 63 degrees of freedom.
                self.assertLess(abs(chi_squared - 3969), 4 * (2 * 3969) ** 0.5)


if __name__ == "__main__":
    unittest.main()
