"""Real numpy saves the inputs and judges the outputs. numpy.rs runs this in an empty folder."""

import bz2
import lzma
import os
import subprocess
import unittest
from pathlib import Path

import numpy as np

PROGRAMS = Path(os.environ["QMSORT_PROGRAMS"])
RNG = np.random.default_rng(1)


def save(array, name="in.npy", version=None):
    with open(name, "wb") as file:
        np.lib.format.write_array(file, array, version)


def repeating(dtype, count=3000):
    """Values with many ties, but no NaN or -0.0, which a plain sort orders by their bits."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        pool = np.array([False, True])
    elif dtype.kind == "f":
        pool = np.append(RNG.normal(size=500) * 100, [0, np.inf, -np.inf])
    elif dtype.kind == "U":
        pool = np.array(["".join(RNG.choice(list("aZéπ∞"), n % 4)) for n in range(200)])
    else:
        pool = np.frombuffer(RNG.bytes(500 * dtype.itemsize), dtype)
    return RNG.choice(pool, count).astype(dtype)


class Case(unittest.TestCase):
    def run_program(self, program, *arguments, status=0):
        command = [PROGRAMS / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, status, f"{command}: {done.stderr}")
        return done.stderr

    def sort(self, *options, inputs=("in.npy",)):
        """The output as numpy loads it, once qmverify has passed it."""
        self.run_program("qmsort", *options, "-o", "out.npy", *inputs)
        self.run_program("qmverify", *options, "--input", *inputs, "out.npy")
        self.run_program("qmverify", *options, "out.npy")
        return np.load("out.npy")

    def assert_same(self, found, expected):
        self.assertEqual((found.dtype, found.shape), (expected.dtype, expected.shape))
        for name in expected.dtype.names or ():
            self.assert_same(found[name], expected[name])
        if not expected.dtype.names:
            self.assertTrue(found.tobytes() == expected.tobytes(), expected.dtype)


class Plain(Case):
    def test_every_dtype_in_every_mode(self):
        codes = "? i1 u1 <i2 >u2 >i4 <u4 <i8 >u8 <f2 >f2 <f4 >f8 S1 S7 S20 <U3 >U3 <M8[10s] >m8[ns]"
        for code in codes.split():
            with self.subTest(code):
                array = repeating(code)
                save(array)
                values, counts = np.unique(array, return_counts=True)
                values = values.astype(code)
                self.assert_same(self.sort(), np.sort(array))
                self.assert_same(self.sort("-r"), np.sort(array)[::-1])
                self.assert_same(
                    self.sort("--argsort"), np.argsort(array, kind="stable")
                )
                self.assert_same(self.sort("--unique"), values)
                counted = self.sort("--count")
                self.assert_same(counted["value"], values)
                self.assert_same(counted["count"], counts.astype("<u8"))

    def test_nan_and_nat_come_last(self):
        for code in ["<f2", "<f4", ">f8"]:
            ordered = np.array([-np.inf, -1, -0.0, 0.0, np.inf, np.nan, -np.nan], code)
            save(ordered[[6, 3, 5, 0, 2, 4, 1]])
            self.assert_same(self.sort(), ordered)
        times = np.array(["2020-01-01", "NaT", "1960-01-01"], "M8[D]")
        save(times)
        self.assert_same(self.sort(), np.sort(times))
        self.assert_same(self.sort("-r"), np.sort(times)[::-1])

    def test_shards_of_every_version_give_the_file_that_numpy_saves(self):
        shards = {
            f"{name}.npy": repeating("<i4", count)
            for name, count in [("a", 99), ("b", 0), ("c", 7)]
        }
        for version, (name, shard) in enumerate(shards.items(), 1):
            save(shard, name, (version, 0))
        self.sort("-t", "i32", inputs=list(shards))
        save(np.sort(np.concatenate(list(shards.values()))), "expected.npy")
        self.assertEqual(
            Path("out.npy").read_bytes(), Path("expected.npy").read_bytes()
        )

    def test_an_empty_array_stays_one(self):
        save(np.zeros(0, "<f4"))
        self.assert_same(self.sort(), np.zeros(0, "<f4"))
        self.assert_same(
            self.sort("--count"), np.zeros(0, [("value", "<f4"), ("count", "<u8")])
        )


class Structured(Case):
    def table(self, fields, align):
        """Padding and payload are random bytes."""
        dtype = np.dtype(fields, align=align)
        table = np.frombuffer(bytearray(RNG.bytes(2000 * dtype.itemsize)), dtype)
        for name in dtype.names[:3]:
            table[name] = repeating(dtype[name], len(table))
        save(table, version=(3, 0))
        return table

    def test_named_keys_carry_any_other_field(self):
        keys = [("id", "i1"), ("größe", ">f8"), ("π's", "S3")]
        others = [
            ("z", "<c16"),
            ("grid", "<i2", (2, 3)),
            ("at", [("x", "<u4"), ("t", "M8[s]")]),
        ]
        for align in [False, True]:
            table = self.table(keys + others, align)
            for name, _ in keys:
                order = np.argsort(table[name], kind="stable")
                self.assert_same(self.sort("-k", name), table[order])
                self.assert_same(self.sort("-k", name, "--argsort"), order)
            order = np.lexsort([table["at"]["x"], -table["größe"]])
            self.assert_same(self.sort("-k", "größe:desc", "-k", "at.x"), table[order])

            _, firsts, counts = np.unique(
                table["id"], return_index=True, return_counts=True
            )
            self.assert_same(self.sort("-k", "id", "-u"), table[firsts])
            counted = self.sort("-k", "id", "--count")
            self.assert_same(counted["count"], counts.astype("<u8"))
            self.assert_same(counted["z"], table["z"][firsts])

    def test_the_default_key_is_every_field_and_no_padding(self):
        table = self.table(
            [("a", "?"), ("b", "<i8"), ("c", "?"), ("d", "<i2", (2,))], align=True
        )
        order = np.lexsort([*table["d"].T[::-1], table["c"], table["b"], table["a"]])
        self.assert_same(self.sort(), table[order])


class Refusals(Case):
    def refused(self, phrase, *arguments):
        message = self.run_program("qmsort", "-o", "refused.npy", *arguments, status=1)
        self.assertIn(phrase, message)
        self.assertEqual(len(message.splitlines()), 2, message)
        self.assertEqual(list(Path().glob("refused*")), [])
        return message

    def test_arrays_that_have_no_order(self):
        for array, phrase in [
            (np.array([1, None]), "objects"),
            (np.zeros(2, "<c8"), "'<c8'"),
        ]:
            save(array)
            self.refused(phrase, "in.npy")

    def test_headers_that_disagree(self):
        save(np.arange(9, dtype="<i4"))
        save(np.arange(9, dtype=">i4"), "other.npy")
        self.refused("contradicts", "-t", "u32", "in.npy")
        self.refused("'>i4'", "in.npy", "other.npy")
        self.refused("cannot read missing.npy", "in.npy", "missing.npy")
        whole = Path("in.npy").read_bytes()
        for data, phrase in [
            (whole[:50], "cut short"),
            (whole[:-4], "cut short"),
            (whole * 2, "promises 9"),
        ]:
            Path("in.npy").write_bytes(data)
            self.refused(phrase, "in.npy")

    def test_other_formats(self):
        array = np.arange(1000)
        np.savez("in.npz", array)
        np.savetxt("in.txt", array)
        self.refused("zip", "in.npz")
        self.refused("text", "-t", "u8", "in.txt")
        for name, module in [("bzip2", bz2), ("xz", lzma)]:
            Path("packed").write_bytes(module.compress(array.tobytes()))
            self.refused(name, "-t", "u8", "packed")


class Generated(Case):
    def test_values(self):
        for name, code in [
            ("u8", "u1"),
            ("i32be", ">i4"),
            ("f16", "<f2"),
            ("f64", "<f8"),
            ("bytes5", "S5"),
        ]:
            self.run_program(
                "qmgen", "-n", "999", "-t", name, "--pattern", "sorted", "in.npy"
            )
            array = np.load("in.npy")
            self.assertEqual((array.dtype, array.shape), (np.dtype(code), (999,)))
            self.assert_same(array, np.sort(array))
            if array.dtype.kind == "f":
                np.testing.assert_allclose(array, np.linspace(-1, 1, 999), atol=0.005)

    def test_types_that_numpy_lacks(self):
        self.run_program(
            "qmgen", "-n", "999", "-t", "bf16", "--pattern", "sorted", "in.npy"
        )
        singles = (np.load("in.npy").view("<u2").astype("<u4") << 16).view("<f4")
        np.testing.assert_allclose(singles, np.linspace(-1, 1, 999), atol=0.007)
        frame = ["--header", "3", "--trailer", "5"]
        self.run_program(
            "qmgen", "-n", "999", *frame, "--pattern", "sorted", "in.i24be"
        )
        values = Path("in.i24be").read_bytes()[3:-5]
        found = [
            int.from_bytes(values[at : at + 3], "big", signed=True)
            for at in range(0, len(values), 3)
        ]
        np.testing.assert_allclose(
            np.array(found) / 2**23, np.linspace(-1, 1, 999), atol=0.005
        )

    def test_no_pattern_of_i64_is_refused(self):
        patterns = "uniform sorted reversed nearly-sorted equal few-unique zipf normal exponential staggered"
        for pattern in patterns.split():
            for seed, count in enumerate([1, 2, 3, 9, 40, 300, 5000, 300_000]):
                options = ["-n", str(count), "--seed", str(seed), "--pattern", pattern]
                self.run_program("qmgen", *options, "in.bin")
                self.run_program("qmsort", "in.bin", "out.bin")
                expected = np.sort(np.fromfile("in.bin", "<i8"))
                self.assert_same(np.fromfile("out.bin", "<i8"), expected)

    def test_records(self):
        layout = ["--record-size", "20", "-k", "9:u8", "-k", "1:f32"]
        self.run_program("qmgen", "-n", "999", *layout, "in.npy")
        table = np.load("in.npy")
        self.assert_same(
            self.sort(*layout), table[np.lexsort([table["key1"], table["key0"]])]
        )


if __name__ == "__main__":
    unittest.main()
