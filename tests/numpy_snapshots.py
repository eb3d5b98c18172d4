"""HDF5 tables against h5py and numpy's stable sort. numpy.rs runs this in an empty folder."""

import json
import unittest
from pathlib import Path

import h5py
import numpy as np
from numpy_tables import Tables, random_launch, random_order, random_table

USER_BLOCK = b"made by a test"


def random_storage(rng, column):
    if 0 in column.shape or rng.random() < 0.4:
        return {}
    chunks = (
        min(len(column), rng.choice([97, 5000])),
        *(max(it - 1, 1) for it in column.shape[1:]),
    )
    filters = {"compression": "gzip", "shuffle": True, "fletcher32": True}
    return {"chunks": chunks} | {
        it: filters[it] for it in filters if rng.random() < 0.5
    }


def furnish(file, group):
    """Adds what a real file may hold besides its table."""
    header = file.create_group("Header", track_order=True)
    for number in range(20):
        header.attrs[f"z{-number}"] = np.arange(number, dtype=">i2")
    header.attrs["text"], header.attrs["émpty"] = "größe", h5py.Empty("f4")
    file.attrs["names"], file["scalar"], file["strings"] = ["a", "bc"], 1.5, ["x", "yz"]
    file.create_dataset("other/deep/id", data=np.arange(5000)[::-1], compression="gzip")
    file["type"] = np.dtype([("a", "u1"), ("b", "f8")])
    file.create_dataset("typed", (3,), file["type"]).attrs["unit"] = np.bytes_("kg")
    file["soft"], file["dangling"] = h5py.SoftLink(group.name), h5py.SoftLink("/no")
    file["far"], file["other/loop"] = h5py.ExternalLink("no.h5", "/x"), file["other"]
    file["other/again"], group["twin"] = file["other/deep/id"], group["id"]
    group["axes"] = [b"x", b"y", b"z"]
    group["axes"].make_scale("axes")
    group["pos"].dims[1].attach_scale(group["axes"])
    group.attrs["count"], group["id"].attrs["unit"] = 7, "none"
    header.attrs["key"] = group["id"].ref
    header.attrs["some"] = file["other/deep/id"].regionref[5:9]
    file.create_dataset(
        "pointers", data=[header.ref, h5py.Reference()], dtype=h5py.ref_dtype
    )


def plain(file, value):
    """A value that can be compared, with references as what they lead to."""
    if isinstance(value, h5py.RegionReference):
        return file[value][value].tolist()
    if isinstance(value, h5py.Reference):
        return sorted(file[value].attrs) if value else None
    if isinstance(value, np.ndarray | np.void) and value.dtype.hasobject:
        return [plain(file, it) for it in value]
    if isinstance(value, np.ndarray | np.generic):
        names = value.dtype.names
        data = [plain(file, value[it]) for it in names] if names else value.tobytes()
        return (value.dtype, value.shape, data)
    return value


def described(file, replaced=None, path="/", seen=None):
    """All that can be reached from `path`. `replaced` gives other values for some datasets."""
    replaced, seen = replaced or {}, {} if seen is None else seen
    link = file.get(path, getlink=True) if path != "/" else h5py.HardLink()
    if not isinstance(link, h5py.HardLink):
        return repr(link)
    it = file[path]
    if seen.setdefault(it, path) != path:
        return f"again {seen[it]}"
    if isinstance(it, h5py.Group):
        paths = [f"{path.rstrip('/')}/{name}" for name in it]
        content = [(name, described(file, replaced, name, seen)) for name in paths]
    elif isinstance(it, h5py.Dataset):
        is_replaced = it in replaced
        content = plain(file, replaced[it] if is_replaced else it[()])
    else:
        content = it.dtype
    return [(name, plain(file, value)) for name, value in it.attrs.items()], content


class Snapshots(Tables):
    def write(self, rng, path, table, group, **options):
        with h5py.File(path, "w", **options) as file:
            for name, column in table.items():
                file.create_dataset(
                    group + name, data=column, **random_storage(rng, column)
                )
            furnish(file, file[group])
        with open(path, "r+b") as file:
            file.write(USER_BLOCK if options.get("userblock_size") else b"")

    def test_one_file(self):
        for seed in range(12):
            with self.subTest(seed=seed):
                rng = np.random.default_rng(seed)
                table, group = (
                    random_table(rng),
                    rng.choice(["/", "PartType1/", "/a/b c/"]),
                )
                if group == "/" and len(table["id"]) == 2:
                    group = "Pair/"
                # The newest format is the newest that Debian's HDF5 reads.
                libver = [("earliest", "v110"), ("v108", "v110"), ("v110", "v110")][
                    seed % 3
                ]
                user_bytes = int(rng.choice([0, 512, 1 << 16]))
                how = {
                    "libver": libver,
                    "userblock_size": user_bytes,
                    "track_order": seed % 2,
                }
                self.write(rng, "in.dat", table, group, **how)
                options, order = random_order(rng, table, group)
                done = self.shell(f"{random_launch(rng)} {options} in.dat out.h5")
                self.assertIn(", ".join(sorted(table)), done.stderr.decode())
                with h5py.File("in.dat") as old, h5py.File("out.h5") as new:
                    datasets = [old[group + name] for name in table]
                    replaced = {it: it[()][order] for it in datasets}
                    self.assertTrue(described(new) == described(old, replaced))
                    self.assertEqual(new.userblock_size, user_bytes)
                self.assertEqual(
                    Path("out.h5").read_bytes().startswith(USER_BLOCK), user_bytes > 0
                )
                self.shell(
                    f"qmverify {options} --input in.dat out.h5; h5dump -H out.h5"
                )

    def test_several_files(self):
        for seed in range(4):
            with self.subTest(seed=seed):
                rng = np.random.default_rng(seed)
                table = random_table(rng)
                cut = len(table["id"]) // 5
                self.write(rng, "s.0.h5", {it: table[it][:cut] for it in table}, "G/")
                with h5py.File("s.1.h5", "w") as file:
                    file["Header"] = 1
                self.write(rng, "s.2.h5", {it: table[it][cut:] for it in table}, "G/")
                options, order = random_order(rng, table, "G/")
                self.shell(f"{random_launch(rng)} {options} -o out.h5 s.?.h5")
                with h5py.File("out.h5") as file:
                    self.assertEqual(
                        (list(file), list(file["G"])), (["G"], sorted([*table, "twin"]))
                    )
                    self.assertEqual(file["G/id"].attrs["unit"], "none")
                    self.assertEqual(len(file["G/pos"].dims[1]), 0)
                    for name, column in table.items():
                        self.assert_same(file["G"][name][()], column[order])
                self.shell(
                    f"qmverify {options} --input s.?.h5 out.h5; h5dump -H out.h5"
                )

    def test_other_outputs_and_a_torn_row(self):
        ids = np.random.default_rng(1).integers(0, 999, 5000)
        order = np.argsort(ids, kind="stable")
        with h5py.File("in.h5", "w") as file:
            file["G/id"], file["G/it's \\"] = ids, np.arange(5000)
            file["G/alias"] = h5py.SoftLink("id")
            file.create_dataset("G/unwritten", (5000,), "f4", fillvalue=2.5)
        with h5py.File("in.h5", "r+", libver=("v108", "v110")) as file:
            file.create_group("late").attrs["large"] = np.arange(30_000)
        self.shell(
            "qmsort -k G/alias --argsort in.h5 order.npy; qmsort -k G/id in.h5 rows.npy"
        )
        self.assert_same(np.load("order.npy"), order)
        self.assert_same(np.load("rows.npy")["it's \\"], order)
        self.shell(
            "cp in.h5 out.h5; qmsort -k G/id out.h5 out.h5; qmverify -k G/id out.h5"
        )
        with h5py.File("out.h5", "r+") as file:
            self.assert_same(file["G/unwritten"][()], np.full(5000, 2.5, "f4"))
            self.assertEqual(file["G/unwritten"].fillvalue, 2.5)
            file["G/it's \\"][[10, 4000]] = order[[4000, 10]]
        self.shell("qmverify -k G/id --input in.h5 out.h5", 1)
        self.shell("qmverify -k G/id in.h5", 1)


class Refusals(Tables):
    def create(self, path="in.h5", **options):
        file = h5py.File(path, "w", **options)
        file["G/id"], file["G/short"], file["H/id"] = (
            np.arange(9),
            np.arange(8),
            np.arange(9),
        )
        return file

    def test_datasets(self):
        layout = h5py.VirtualLayout((9,), "i8")
        layout[:] = h5py.VirtualSource(".", "H/id", (9,))
        for why, add in {
            "vary in length": lambda it: it.create_dataset(
                "x", (9,), h5py.string_dtype()
            ),
            "holds references": lambda it: it.create_dataset("x", (9,), h5py.ref_dtype),
            "filter 32000": lambda it: it.create_dataset(
                "x", (9,), "i8", compression="lzf"
            ),
            "virtual": lambda it: it.create_virtual_dataset("x", layout),
            "other files": lambda it: it.create_dataset(
                "x", (9,), "i8", external="x.bin"
            ),
            "belongs to": lambda it: it.update(x=it.file["H/id"]),
            "another group": lambda it: it.update(x=h5py.SoftLink("/H/id")),
        }.items():
            with self.create() as file:
                add(file["G"])
            self.refused("-k G/id in.h5 new", "/G/x in in.h5 cannot be reordered", why)
            self.shell("qmsort -k G/short in.h5 out.h5")

    def test_what_cannot_be_copied_or_joined(self):
        with self.create() as file:
            file.create_dataset("text", data=["a", "bc"], compression="lzf")
        self.refused(
            "-k G/id in.h5 new", "/text in in.h5 cannot be copied", "filter 32000"
        )
        with self.create() as file:
            file[b"caf\xe9"] = 1
        self.refused("-k G/id in.h5 new", "is not UTF-8")
        for path, gas in [("in.h5", 0), ("two.h5", 1)]:
            with self.create(path) as file:
                file.create_dataset(
                    "G/kind", (9,), h5py.enum_dtype({"gas": gas, "star": 1 - gas})
                )
        self.refused("-k G/id -o new in.h5 two.h5", "differ in the dataset kind")
        self.shell("qmverify -k G/id --input in.h5 two.h5", 1)

    def test_tiny_chunks_and_many_references_fit_the_budget(self):
        with h5py.File("in.h5", "w") as file:
            file["id"] = np.arange(40_000)
            file.create_dataset("pos", data=np.ones((40_000, 3)), chunks=(1, 3))
            file.create_dataset(
                "wide", (20_000,), [("to", h5py.ref_dtype), ("data", "V4000")]
            )
        self.shell("qmsort -k id -S 32M --report report.json in.h5 out.h5")
        report = json.loads(Path("report.json").read_text())
        self.assertLess(report["per_rank"][0]["peak_rss_bytes"], 64 << 20)

    def test_keys(self):
        self.create().close()
        for options in [
            "",
            "-t u64",
            "--shuffle",
            "-k G/ID",
            "-k id",
            "-k No/id",
            "-k G",
        ]:
            self.refused(f"{options} in.h5 new", "G/id, G/short, H/id")
        self.refused("-k G/id -k H/id in.h5 new", "two groups", status=2)
        self.refused(
            "-k G/id -k G/short in.h5 new", "/G/id has 9 rows, but short has 8"
        )
        self.refused("-k G/id --count in.h5 new", "ends in .npy", status=2)

    def test_files(self):
        for libver in ["earliest", ("v110", "v110")]:
            with self.create(libver=libver) as file:
                file.flush()
                self.refused("-k G/id in.h5 new", "in.h5 is open for writing")
            self.shell("head -c -1 in.h5 > cut.h5; gzip -kf in.h5; echo 1234567 > raw")
            self.refused("-k G/id cut.h5 new", "cut.h5 is cut short")
        self.refused("-k G/id in.h5.gz new", "in.h5.gz is a pipe or an archive")
        self.refused("-k G/id -o new in.h5 raw", "but raw is not")
        with self.create("two.h5") as file:
            file["G/more"] = np.ones(9)
        self.refused("-k G/id -o new in.h5 two.h5", "differ in the dataset more")
        with self.create(libver=("v110", "v110"), locking=False) as file:
            file.flush()
            self.refused("-k G/id in.h5 new", "in.h5 is open for writing")

    def test_a_chunk_beyond_the_budget(self):
        with h5py.File("in.h5", "w") as file:
            file.create_dataset(
                "id", data=np.arange(1 << 20), chunks=1 << 20, compression=1
            )
        self.refused("-k id -S 32M in.h5 new", "pass -S 160M", status=2)
        self.shell("qmsort -k id -S 160M in.h5 out.h5")


if __name__ == "__main__":
    unittest.main()
