"""Does what each refusal advises, and has numpy judge the result. numpy.rs runs this."""

import re
import subprocess
import unittest
from pathlib import Path

import numpy as np
from against_numpy import PROGRAMS, Case, save

RNG = np.random.default_rng(1)

# Options that say the same thing: advice for one replaces what was given for any.
RIVALS = [{"--type", "--record-size", "--key"}, {"--header", "--skip"}]


def sequential(*records, marker="<i4"):
    """The bytes of a Fortran file."""
    marks = [np.array(record.nbytes, marker).tobytes() for record in records]
    return b"".join(
        mark + record.tobytes() + mark
        for mark, record in zip(marks, records, strict=True)
    )


class Advice(Case):
    def advice(self, options, files):
        """The second line of the refusal, whose status is that of wrong usage or of a failure."""
        command = [PROGRAMS / "qmsort", *options, *files]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertIn(done.returncode, [1, 2], done.stderr)
        _, advice = done.stderr.splitlines()
        self.assertFalse(Path(files[-1]).exists())
        return advice

    def follow(self, given, *files, choice=0):
        """Runs with the options that the refusal says to pass, and returns the output's bytes."""
        Path(files[-1]).unlink(missing_ok=True)
        given = re.findall(r"(--[\w-]+)( [^-]\S*)?", given)
        advice = self.advice(
            "".join(f"{name}{value} " for name, value in given).split(), files
        )
        offered = re.findall(r"pass ((?:--[\w-]+ [\w:]+ ?)+)", advice)[choice].split()
        replaced = set(offered).union(
            *(names for names in RIVALS if names & set(offered))
        )
        kept = "".join(
            f"{name}{value} " for name, value in given if name not in replaced
        )
        options = kept.split() + offered
        self.run_program("qmsort", *options, *files)
        self.run_program("qmverify", *options, "--input", *files)
        return Path(files[-1]).read_bytes()

    def test_a_forgotten_type(self):
        count = 100_001
        for name, array in [
            ("tok.npy", RNG.integers(0, 50257, count, "<u2")),
            ("ids.bin", RNG.integers(0, 10**9, count, "<u4")),
            ("ids.npy", RNG.integers(0, 10**9, count, "<i8")),
            ("x.bin", RNG.normal(size=count)),
            ("x.bin", RNG.normal(size=count).astype("<f4")),
            ("x.bin", RNG.normal(size=count).astype("<f2")),
            ("x.bin", RNG.normal(size=count).astype(">f8")),
            ("x.bin", RNG.normal(0, 900, count).astype("<i2")),
            ("x.bin", RNG.integers(-999, 10**6, count).astype(">i8")),
            ("odd.bin", RNG.integers(-(2**31), 2**31, count, "<i4")),
        ]:
            with self.subTest(f"{name} of {array.dtype}"):
                array.tofile(name)
                found = np.frombuffer(self.follow("", name, "out"), array.dtype)
                np.testing.assert_array_equal(found, np.sort(array))

    def test_a_fortran_record(self):
        for marker, code in [("<i4", "<f8"), ("<i8", "<f8"), (">i4", ">f8")]:
            array = RNG.normal(size=100_000).astype(code)
            ordered = np.sort(array)
            Path("in").write_bytes(sequential(array, marker=marker))
            self.assertEqual(
                self.follow("--type f64", "in", "out"),
                sequential(ordered, marker=marker),
            )
            self.assertEqual(
                self.follow("--type f64 --unique", "in", "out"), ordered.tobytes()
            )
            self.follow("--type f64", "in", "out.npy")
            self.assert_same(np.load("out.npy"), ordered)

    def test_fortran_records(self):
        rows = RNG.normal(size=(500, 3))
        Path("in").write_bytes(sequential(*rows))
        found = self.follow("--record-size 24 --key 8:f64", "in", "out")
        self.assertEqual(found, sequential(*rows[np.argsort(rows[:, 1])]))

    def test_lines_of_one_length(self):
        lines = np.array(
            [b"%03d %03d\n" % tuple(edge) for edge in RNG.integers(0, 999, (900, 2))]
        )
        lines.tofile("in")
        found = self.follow("--record-size 8 --key 0:u32 --key 4:u32", "in", "out")
        self.assertEqual(found, np.sort(lines).tobytes())

    def test_a_header_that_cannot_be_kept(self):
        array = RNG.integers(0, 99, 900, "<u4")
        Path("in").write_bytes(b"count" + array.tobytes())
        found = self.follow("--type u32 --header 5 --unique", "in", "out")
        self.assertEqual(found, np.unique(array).tobytes())
        self.follow("--type u32 --header 5", "in", "out.npy")
        self.assert_same(np.load("out.npy"), np.sort(array))

    def test_a_dtype_that_says_nothing(self):
        singles = RNG.normal(size=900).astype("<f4").view("<u4") >> 16 << 16
        halves = (singles >> 16).astype("<u2").view("V2")
        order = np.argsort(singles.view("<f4"), kind="stable")
        save(halves)
        self.follow("", "in.npy", "out.npy")
        self.assert_same(np.load("out.npy"), halves[order])
        self.follow("", "in.npy", "out.npy", choice=1)
        self.assert_same(np.load("out.npy"), np.sort(halves))
        table = np.rec.fromarrays([np.arange(900), halves], names="id,weight")
        save(table)
        self.follow("--key weight", "in.npy", "out.npy")
        self.assert_same(np.load("out.npy")["id"], order)

    def test_options_that_contradict_a_header(self):
        array = RNG.integers(0, 99, 900, "<u4")
        save(array)
        advice = self.advice(["--record-size", "8", "-k", "0:u32"], ["in.npy", "none"])
        size = re.search(r"pass (--record-size \d+)", advice)[1].split()
        self.assert_same(self.sort(*size, "-k", "0:u32"), np.sort(array))

    def test_one_row(self):
        for length in [50, 50_000]:
            row = RNG.normal(size=(1, length))
            save(row)
            self.follow("", "in.npy", "out.npy")
            self.assert_same(np.load("out.npy"), np.sort(row))

    def test_an_edge_list_of_two_rows(self):
        rows = RNG.integers(0, 30, (9000, 2))
        save(np.ascontiguousarray(rows.T))
        self.follow("", "in.npy", "out.npy")
        self.assert_same(np.load("out.npy"), rows[np.lexsort(rows.T[::-1])].T)


if __name__ == "__main__":
    unittest.main()
