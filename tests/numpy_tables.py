"""Tables of .npy files against numpy's stable sort. numpy.rs runs this in an empty folder."""

import json
import shutil
import unittest
from pathlib import Path

import numpy as np
from numpy_stage import Shell, lots

NUMBERS = [
    order + code
    for order in "<>"
    for code in ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
]
PADDED = {
    "names": ["b", "a"],
    "formats": [">i2", ("<f4", 2)],
    "offsets": [1, 4],
    "itemsize": 14,
}
OTHERS = ["?", "S1", "S11", "<c8", "<c16", PADDED, [("x", "u1"), ("y", [("z", ">f8")])]]


def keys_of(rng, count, shape=()):
    """Numbers with ties, or with few."""
    spread = rng.choice([3, 100, 30_000])
    return rng.integers(-spread, spread, (count, *shape)).astype(rng.choice(NUMBERS))


def payload(rng, count):
    codes = NUMBERS + OTHERS
    dtype = np.dtype(codes[rng.integers(len(codes))])
    shape = (count, *[(), (), (3,), (1,), (2, 3), (0,)][rng.integers(6)])
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    return np.frombuffer(
        rng.bytes(int(np.prod(shape)) * dtype.itemsize), dtype
    ).reshape(shape)


def random_table(rng):
    count = rng.choice([0, 1, 2, 700, 30_000, 120_000])
    table = {f"c{it}": payload(rng, count) for it in range(rng.integers(1, 6))}
    return table | {"id": keys_of(rng, count), "pos": keys_of(rng, count, (3,))}


def random_order(rng, table, group=""):
    """Options, and the rows that they leave, in order."""
    keys = {"id": table["id"], "pos[2]": table["pos"][:, 2]}
    names = list(rng.permutation(list(keys))[: rng.integers(1, 3)])
    mode = rng.choice(["", "", "-r", "-u", "--shuffle"])
    if mode == "--shuffle":
        options = (
            f"--shuffle --seed 5 -k '{group}id'" if group else "--shuffle --seed 5"
        )
        return options, np.argsort(lots(5, len(table["id"])))
    ranks = np.array([np.unique(keys[it], return_inverse=True)[1] for it in names])
    order = np.lexsort(-ranks[::-1] if mode == "-r" else ranks[::-1])
    if mode == "-u" and len(order):
        order = order[np.append(True, np.diff(ranks[:, order]).any(axis=0))]
    return " ".join([mode, *(f"-k '{group}{it}'" for it in names)]), order


def random_launch(rng):
    launcher = rng.choice(
        ["", "", *(f"mpirun --oversubscribe -n {it}" for it in (2, 3))]
    )
    return f"{launcher} qmsort {rng.choice(['', '-S 4M', '-S 4M --rounds 2'])}"


class Tables(Shell):
    def refused(self, line, *phrases, status=1):
        before = set(Path().iterdir())
        text = self.shell(f"qmsort {line}", status).stderr.decode()
        self.assertEqual(len(text.splitlines()), 2, text)
        for phrase in phrases:
            self.assertIn(phrase, text)
        self.assertEqual(set(Path().iterdir()), before)


class Arrays(Tables):
    def save(self, table):
        for name, column in table.items():
            np.save(name, column)
        return " ".join(f"{name}.npy" for name in table)

    def test_columns(self):
        for seed in range(12):
            with self.subTest(seed=seed):
                rng = np.random.default_rng(seed)
                table = random_table(rng)
                files = self.save(
                    {
                        it: np.array(table[it], order=rng.choice(["C", "F"]))
                        for it in table
                    }
                )
                options, order = random_order(rng, table)
                shutil.rmtree("out", ignore_errors=True)
                job = f"--columns {options} --report report.json -o out/ {files}"
                done = self.shell(f"{random_launch(rng)} {job}")
                for name, column in table.items():
                    self.assert_same(np.load(f"out/{name}.npy"), column[order])
                self.assertEqual(len(list(Path("out").iterdir())), len(table))
                self.assertIn(", ".join(table), done.stderr.decode())
                self.assertEqual(
                    json.loads(Path("report.json").read_text())["columns"], [*table]
                )
                self.shell(f"qmverify --columns {options} --input {files} out")

    def test_shards_stored_by_column(self):
        for seed in range(8):
            with self.subTest(seed=seed):
                rng = np.random.default_rng(seed)
                shape = [(2,), (5,), (3, 4), (40,)][seed % 4]
                axis, mode = (
                    int(seed % 4 < 2 and rng.integers(2)),
                    rng.choice(["", "-u"]),
                )
                rows = keys_of(rng, rng.choice([5, 900, 60_000]), shape)
                cuts = np.sort(rng.integers(2, len(rows), rng.integers(3)))
                files = ""
                for number, shard in enumerate(np.split(rows, cuts)):
                    # Later shards may also have their records in one piece.
                    shard = np.array(
                        shard, order=rng.choice(["F", "C"]) if number else "F"
                    )
                    files += " " + self.save(
                        {f"in{number}": shard.T if axis else shard}
                    )
                flat = rows.reshape(len(rows), -1)
                expected = (
                    np.unique(rows, axis=0) if mode else rows[np.lexsort(flat.T[::-1])]
                )
                options = f"--axis {axis} {mode}"
                self.shell(f"{random_launch(rng)} {options} -o out.npy {files}")
                found = np.load("out.npy").T if axis else np.load("out.npy")
                self.assert_same(found, expected.astype(rows.dtype))
                self.assertTrue(found.flags.f_contiguous)
                self.shell(f"qmverify {options} --input {files} out.npy")
                self.shell(f"qmverify {options} out.npy")

    def test_other_outputs_of_an_array_stored_by_column(self):
        rows = np.random.default_rng(1).integers(0, 9, (5000, 3))
        np.save("in", np.asfortranarray(rows))
        order = np.argsort(rows[:, 1], kind="stable")
        self.assert_same(self.sort("--argsort", "-k", "1"), order)
        self.assert_same(self.sort("--count")["value"], np.unique(rows, axis=0))
        self.shell("qmsort -k 1 in.npy - > out.npy; qmsort -k 1 in.npy in.npy")
        self.assert_same(np.load("out.npy"), rows[order])
        self.assert_same(np.load("in.npy"), rows[order])

    def test_qmverify_finds_a_torn_row(self):
        ids = np.random.default_rng(1).permutation(9000)
        files = self.save({"id": ids, "mass": ids / 2})
        self.shell(f"rm -rf out; qmsort --columns -k id -o out {files}")
        self.shell("qmverify --columns -k id out")
        good = np.load("out/mass.npy")
        for bad in [np.roll(good, 1), good[:-1], good.astype("f4"), ids / 2]:
            np.save("out/mass", bad)
            self.shell(f"qmverify --columns -k id --input {files} out", 1)
        self.shell(f"cp {files} out; qmverify --columns -k id out", 1)

    def test_refusals(self):
        self.save({"id": np.arange(9), "mass": np.ones(9), "short": np.ones(8)})
        np.save("wide", np.zeros((9, 2), order="F"))
        self.shell(
            "mkdir -p sub; cp id.npy sub; head -c -1 mass.npy > cut.npy; zstd -qf wide.npy"
        )
        job = "--columns -k id -o new id.npy"
        self.refused(f"{job} short.npy", "id.npy has 9 rows, but short.npy has 8")
        self.refused(f"{job} sub/id.npy", "are both the column 'id'", status=2)
        self.refused(f"{job} mass.npy -k age", "no field 'age'", "id, mass")
        self.refused(f"{job} wide.npy -k 'wide[2]'", "no field 'wide[2]'")
        self.refused(f"{job} cut.npy", "cut.npy", "cut short")
        self.refused(f"{job} wide.npy.zst", "wide.npy.zst is a pipe or an archive")
        self.refused("wide.npy.zst new", "wide.npy.zst is a pipe or an archive")
        self.refused("--merge wide.npy new", "drop --merge", status=2)
        self.refused(f"{job} --count", "cannot go with --count", status=2)
        self.refused("--columns -k id id.npy mass.npy", "mass.npy is no folder")
        self.refused("--columns -o sub mass.npy", "sub holds id.npy")
        self.refused("--columns -o sub sub/id.npy", "which the output replaces")


if __name__ == "__main__":
    unittest.main()
