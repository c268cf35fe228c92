"""Corpora as people keep them. The clips are silent, so they never reach the model; their lengths tell them apart."""

import hashlib
import io
import json
import os
import random
import tarfile
import wave

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X"


def wav(seconds=0.25):
    data = io.BytesIO()
    with wave.open(data, "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(2 * round(seconds * 16_000)))
    return data.getvalue()


def tar(members, compression=""):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=f"w:{compression}") as file:
        for name, content in members.items() if isinstance(members, dict) else members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            file.addfile(member, io.BytesIO(content))
    return data.getvalue()


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def parquet(row_group_size=None, **columns):
    data = io.BytesIO()
    pq.write_table(pa.table(columns), data, row_group_size=row_group_size)
    return data.getvalue()


def column(rows, name):
    return {id_: row[name] for id_, row in rows.items()}


@pytest.fixture
def make(tmp_path):
    """Writes files, given by their paths under the folder in which `run` runs."""

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content)

    return write


@pytest.fixture
def run(transcribe, read_rows, tmp_path):
    """Returns the rows by id, and the finished process."""

    def call(*args, status=0, out="out"):
        result = transcribe(*args, "-o", out, "--json", status=status, cwd=tmp_path)
        rows = read_rows(tmp_path / out)
        assert len({row["id"] for row in rows}) == len(rows)
        return {row["id"]: row for row in rows}, result

    return call


@pytest.fixture
def refusal(transcribe, tmp_path):
    """The message of a call that must be refused with nothing written."""

    def call(*args):
        result = transcribe(*args, "-o", "out", status=2, cwd=tmp_path)
        assert not (tmp_path / "out").exists()
        return result.stderr

    return call


class TestFilesAndFolders:
    def test_ids_are_relative_to_the_folder_and_transcripts_lie_beside(self, make, run):
        make({"in/a.wav": wav(), "in/a.txt": b"\xef\xbb\xbfOne.\r\n", "in/deep/er/B.WAV": wav()})
        make({"in/s.tar": tar({"k.wav": wav()})})
        rows, result = run("in/")
        assert column(rows, "reference") == {"a.wav": "One.", "deep/er/B.WAV": None, "s.tar/k": None}
        assert result.summary["skipped_files"] == 0

    @pytest.mark.parametrize("form", ["in", "in.tar"])
    def test_what_is_not_audio_is_skipped_and_counted(self, make, run, form):
        files = {"a.wav": wav(), "._a.wav": APPLE_DOUBLE, ".DS_Store": b"\0\0\0\1Bud1", "README": b"Clips."}
        make({"in.tar": tar(files), **{f"in/{name}": content for name, content in files.items()}})
        rows, result = run(form)
        assert (len(rows), result.summary["skipped_files"]) == (1, 3)

    def test_a_named_file_is_tried_whatever_it_is_called(self, make, run):
        make({"in/recording": wav(), "in/take [1].dat": wav(), "in/notes.md": b"Not audio."})
        rows, _ = run("in/recording", "in/take [1].dat", "in/notes.md", status=3)
        assert column(rows, "duration") == {"recording": 0.25, "take [1].dat": 0.25, "notes.md": None}

    def test_links_are_followed_but_not_in_circles(self, make, run, tmp_path):
        make({"in/real/a.wav": wav(), "elsewhere/b.wav": wav(), "beside.wav": wav()})
        links = {"in/alias": "real", "in/real/up": "..", "in/top": "..", "in/far": "../elsewhere", "in/c.wav": "gone"}
        for link, target in links.items():
            (tmp_path / link).symlink_to(target)
        rows, _ = run("in", status=3)
        assert column(rows, "duration") == {"real/a.wav": 0.25, "far/b.wav": 0.25, "c.wav": None}

    @pytest.mark.parametrize("out", ["in/out", "in"])
    def test_output_inside_the_input_is_not_input(self, make, run, out):
        make({"in/a.wav": wav()})
        run("in", out=out)
        rows, result = run("in", out=out)
        assert (list(rows), result.summary["rows_done_prior"], result.summary["skipped_files"]) == (["a.wav"], 1, 0)

    def test_names_and_transcripts_that_are_not_utf8_give_valid_rows(self, make, run):
        files = {b"caf\xe9.wav": wav(), b"caf\xe8.wav": b"", b"caf\xe9.txt": b"caf\xe9", "café.wav".encode(): wav()}
        make({os.fsdecode(b"in/" + name): content for name, content in files.items()})
        rows, result = run("in", status=3)
        assert column(rows, "reference") == {"caf\\xe9.wav": None, "caf\\xe8.wav": None, "café.wav": None}
        assert "is not UTF-8" in result.stderr

    def test_an_input_named_twice_is_a_duplicate(self, make, run, tmp_path):
        make({"in/a.wav": wav()})
        rows, result = run("in", "./in/a.wav", tmp_path / "in/a.wav")
        assert (list(rows), result.summary["rows_deduped"]) == (["a.wav"], 2)

    @pytest.mark.parametrize("name", ["", "a.wav"])
    def test_another_input_with_the_names_of_finished_rows_is_not_skipped_silently(self, make, run, name):
        make({"day1/a.wav": wav(1), "day2/a.wav": wav(2)})
        run(f"day1/{name}")
        assert "warning" not in run(f"./day1/{name}")[1].stderr
        warning = run(f"day2/{name}")[1].stderr
        assert 'already holds the id "a.wav"' in warning
        assert "day2" in warning

    def test_two_files_with_one_name_are_refused_and_the_advice_works(self, make, run, refusal):
        make({"a/x.wav": wav(), "b/x.wav": wav()})
        assert 'would share the id "x.wav"' in refusal("a/x.wav", "b/x.wav")
        assert list(run("{a,b}")[0]) == ["a/x.wav", "b/x.wav"]

    @pytest.mark.parametrize(
        ("pattern", "ids"),
        [
            ("in/*.wav", ["08.wav", "09.wav", "10.wav"]),
            ("in/{08..09}.wav", ["08.wav", "09.wav"]),
            ("in/**/1?.wav", ["10.wav", "[x]/deep/11.wav"]),
            ("in/[x]/*/*.{wav,flac}", ["deep/11.wav"]),
            ("i*/**/*", ["in/08.wav", "in/09.wav", "in/10.wav", "in/[x]/deep/11.wav"]),
        ],
    )
    def test_a_pattern_gives_ids_relative_to_its_fixed_prefix(self, make, run, pattern, ids):
        make({f"in/{name}.wav": wav() for name in ["08", "09", "10", "[x]/deep/11"]})
        make({"in/._08.wav": APPLE_DOUBLE, "in/README": b""})
        assert list(run(pattern)[0]) == ids

    @pytest.mark.parametrize(
        ("args", "message"),
        [
            (["a0.wav", "gone.wav"], "gone.wav does not exist"),
            (["a{0..3}.wav"], "3 of the files that a{0..3}.wav names do not exist"),
            (["*.mp3"], "no file matches *.mp3"),
            (["notes"], "notes holds no audio"),
            (["notes.tar"], "notes.tar holds no audio"),
            (["blank.jsonl"], "blank.jsonl holds no audio"),
            (["lists"], "To read a manifest, name it"),
            (["scheme://place/a.wav"], "is neither a local file nor"),
            (["/dev/null"], "is a pipe or a device"),
            (["a0.wav", "--id-column", "id"], "--id-column is for manifests"),
        ],
    )
    def test_a_missing_or_empty_input_is_refused(self, make, refusal, args, message):
        make({"a0.wav": wav(), "notes/README": b"", "notes.tar": tar({"a.txt": b"a"}), "blank.jsonl": b"\n"})
        make({"lists/m.jsonl": lines({"audio_filepath": "../a0.wav"})})
        assert message in refusal(*args)


class TestTars:
    @pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
    def test_side_data_is_joined_wherever_it_lies(self, make, run, compression):
        name = f"s.tar.{compression}".rstrip(".")
        members = {
            "./far.txt": b"First\n",
            "d/语音.wav": wav(0.5),
            "a.1.wav": wav(1),
            "a.2.wav": wav(2),
            "w.mic.WAV": wav(3),
            "./far.wav": wav(4),
            "a.2.txt": b"Second",
            "w.json": b'{"speaker": 7, "text": "Third"}',
            "d/语音.txt": "你好".encode(),
            "stray.txt": b"Nobody's",
        }
        make({name: tar(members, compression)})
        rows, result = run(name)
        assert {id_.removeprefix(f"{name}/"): (row["duration"], row["reference"]) for id_, row in rows.items()} == {
            "d/语音": (0.5, "你好"),
            "a.1": (1, None),
            "a.2": (2, "Second"),
            "w": (3, "Third"),
            "far": (4, "First"),
        }
        assert "stray.txt" in result.stderr

    def test_a_cut_tar_keeps_earlier_rows_and_a_whole_copy_mends_it(self, make, run, transcribe, tmp_path):
        whole = tar({"a.wav": wav(1), "b.wav": wav(1), "c.wav": wav(1)})
        make({"0.tar": whole[: len(whole) // 2], "1.tar": tar({"d.wav": wav(1)})})
        rows, _ = run("{0..1}.tar", status=3)
        assert column(rows, "duration") == {"0.tar/a": 1, "0.tar/b": None, "1.tar/d": 1}
        assert "0.tar is cut or damaged in the middle of b.wav" in rows["0.tar/b"]["error"]
        make({"0.tar": whole})
        retry = transcribe("{0..1}.tar", "-o", "out", "--retry-errors", "--json", cwd=tmp_path)
        assert retry.summary["rows_processed"] == 2

    def test_a_cut_compressed_tar_keeps_earlier_rows(self, make, run):
        filler = random.Random(1).randbytes(400_000)
        make({"s.tgz": tar({"a.wav": wav(), "big.npy": filler, "b.wav": wav()}, "gz")[:300_000]})
        rows, _ = run("s.tgz", status=3)
        assert column(rows, "duration") == {"s.tgz/a": 0.25, "s.tgz": None}
        assert "in the middle of big.npy" in rows["s.tgz"]["error"]

    def test_members_with_one_key_never_share_an_id(self, make, run):
        make({"s.tar": tar([("a.wav", wav(1)), ("a.flac", wav(2)), ("a.wav", wav(3))])})
        rows, _ = run("s.tar", status=3)
        assert column(rows, "duration") == {"s.tar/a": 1, "s.tar/a.flac": 2, "s.tar/a.wav:3": None}
        assert "more than once" in rows["s.tar/a.wav:3"]["error"]

    def test_a_hard_link_is_read_and_a_symbolic_one_is_reported(self, make, run, tmp_path):
        make({"in/a.wav": wav()})
        (tmp_path / "in/b.wav").hardlink_to(tmp_path / "in/a.wav")
        (tmp_path / "in/c.wav").symlink_to("/somewhere/c.wav")
        with tarfile.open(tmp_path / "s.tar", "w") as file:
            file.add(tmp_path / "in", ".")
        rows, _ = run("s.tar", status=3)
        assert column(rows, "duration") == {"s.tar/a": 0.25, "s.tar/b": 0.25, "s.tar/c": None}

    def test_tars_are_dealt_whole_if_there_are_enough_and_else_by_id(self, make, run):
        make({f"in/{shard}.tar": tar({f"{key}.wav": wav() for key in "abcd"}) for shard in range(3)})
        assert list(run("in", "--shard", "1/2", out="two")[0]) == [f"1.tar/{key}" for key in "abcd"]
        ids = [f"{shard}.tar/{key}" for shard in range(3) for key in "abcd"]
        ours = [id_ for id_ in ids if int.from_bytes(hashlib.sha1(id_.encode()).digest()[:8]) % 4 == 1]
        assert list(run("in", "--shard", "1/4", out="four")[0]) == ours

    def test_a_shard_with_no_rows_finishes(self, make, run):
        make({"a": wav()})  # the id "a" falls in shard 5 of 7
        assert run("a", "--shard", "0/7")[0] == {}

    def test_an_inventory_counts_and_names_its_missing_shards(self, make, run, refusal, tmp_path):
        make({f"c/{name}/audio.tar": tar({"k.wav": wav()}) for name in "ab"})
        make({"c/all.parquet": parquet(shard_dir=["a", "gone", str(tmp_path / "c/b"), "a/"])})
        make({"c/none.parquet": parquet(shard_dir=["gone"])})
        assert "1 of the 1 shards" in refusal("c/none.parquet")
        rows, result = run("c/all.parquet", status=3)
        assert column(rows, "duration") == {"a/audio.tar/k": 0.25, "b/audio.tar/k": 0.25, "gone/audio.tar": None}
        assert "1 of the 3 shards" in result.stderr
        assert "missing: gone/audio.tar" in result.stderr


class TestManifests:
    @pytest.fixture(autouse=True)
    def recording(self, make):
        make({"c/a.wav": wav(3)})

    def test_ids_are_the_path_as_written_and_the_offset(self, make, run, tmp_path):
        absolute = str(tmp_path / "c/a.wav")
        rows = [
            {"audio_filepath": "a.wav", "duration": 3, "text": "Whole"},
            {"audio_filepath": "a.wav", "offset": 0, "duration": 0.5, "text": ""},
            {"audio_filepath": "./a.wav", "offset": 1.001, "duration": 1},
            {"audio_filepath": absolute, "offset": 2},
        ]
        make({"c/m.json": lines(*rows)})
        rows, _ = run("c/m.json")
        assert column(rows, "duration") == {"a.wav": 3, "a.wav#0": 0.5, "./a.wav#1001": 1, f"{absolute}#2000": 1}
        assert (rows["a.wav"]["reference"], rows["a.wav#0"]["reference"]) == ("Whole", None)

    @pytest.mark.parametrize(("duration", "heard"), [(1.5, 1.5), (2.5, 3), (9, 3), (0, 3), (-1, 3)])
    def test_a_duration_with_no_offset_cuts_with_a_warning_unless_it_only_describes(self, make, run, duration, heard):
        make({"c/m.jsonl": lines({"audio_filepath": "a.wav", "duration": duration})})
        rows, result = run("c/m.jsonl")
        assert column(rows, "duration") == {"a.wav": heard}
        assert ("longer than its duration" in result.stderr) == (heard < 3)

    @pytest.mark.parametrize(
        "text",
        [
            '\ufeff{"audio_filepath": "a.wav", "offset": 1, "duration": 0.5, "text": "Hi"}\r\n',
            '\n  \r\n{"audio_filepath": "a.wav", "offset": 1, "duration": 0.5, "text": "Hi"}\r\r',
            '{"Audio_Filepath": "a.wav", "OFFSET": " 1.0", "Duration ": "5e-1", "Text": "Hi", "snr": NaN}',
        ],
    )
    def test_a_manifest_as_people_save_it_reads_like_a_clean_one(self, make, run, text):
        make({"c/m.jsonl": text.encode()})
        [row] = run("c/m.jsonl")[0].values()
        assert (row["id"], row["duration"], row["reference"]) == ("a.wav#1000", 0.5, "Hi")

    def test_a_bad_line_is_an_error_row_with_its_number(self, make, run):
        bad = b'{"audio_filepath": "a.w\n\n[]\n{"text": "x"}\n{"audio_filepath": "a.wav", "offset": "1,5"}\n'
        make({"c/m.jsonl": bad + lines({"audio_filepath": "gone.wav"}, {"audio_filepath": "a.wav"})})
        errors = column(run("c/m.jsonl", status=3)[0], "error")
        assert errors.pop("a.wav") is None
        assert "No such file" in errors.pop("gone.wav")
        assert errors == {
            "m.jsonl:1": "line 1 of m.jsonl: it is not one whole JSON object",
            "m.jsonl:3": "line 3 of m.jsonl: it is not one whole JSON object",
            "m.jsonl:4": "line 4 of m.jsonl: it has no audio_filepath",
            "m.jsonl:5": "line 5 of m.jsonl: its offset is 1,5, but must be seconds from 0, such as 12.5",
        }

    def test_a_repeated_line_is_a_duplicate_but_another_stretch_at_one_offset_is_reported(self, make, run):
        make({"c/m.jsonl": lines(*({"audio_filepath": "a.wav", "offset": 1, "duration": d} for d in [1, 1, 2]))})
        rows, result = run("c/m.jsonl", status=3)
        assert (column(rows, "duration"), result.summary["rows_deduped"]) == ({"a.wav#1000": 1, "m.jsonl:3": None}, 1)
        assert "--id-column" in rows["m.jsonl:3"]["error"]

    def test_two_manifests_that_spell_different_files_alike_need_an_id_column(self, make, run):
        make({"d/a.wav": wav(1)})
        make({f"{name}/m.jsonl": lines({"audio_filepath": "a.wav", "utt": i}) for i, name in enumerate("cd")})
        assert run("c/m.jsonl", "d/m.jsonl", status=3)[1].summary["rows_failed"] == 1
        assert column(run("c/m.jsonl", "d/m.jsonl", "--id-column", "utt", out="ids")[0], "duration") == {"0": 3, "1": 1}

    @pytest.mark.parametrize(
        ("content", "flags", "message"),
        [
            (json.dumps([{"audio_filepath": "a.wav"}], indent=1).encode(), [], "one JSON array"),
            (json.dumps({"audio_filepath": "a.wav"}, indent=1).encode(), [], "span several lines"),
            ('{"audio_filepath": "a.wav"}\n'.encode("utf-16"), [], "save it as UTF-8"),
            (lines({"clip": "a.wav", "n": 1}), [], "Its keys are: clip, n. Name the right one with --audio-column"),
            (lines({"audio_filepath": "a.wav"}), ["--id-column", "utt"], 'has no key "utt"'),
        ],
    )
    def test_a_file_that_is_no_manifest_is_refused_with_the_cause(self, make, refusal, content, flags, message):
        make({"c/m.json": content})
        assert message in refusal("c/m.json", *flags)


class TestParquet:
    def test_ids_hash_the_audio_and_the_transcript(self, make, run):
        def expected(audio, sentence):
            prefix = 'bytes-v1:[["audio", "bytes"]]\n' if audio["bytes"] else ""
            hashed = {**audio, "bytes": audio["bytes"] and hashlib.sha1(audio["bytes"]).hexdigest()}
            text = prefix + json.dumps({"audio": hashed, "sentence": sentence}, sort_keys=True, ensure_ascii=False)
            return hashlib.sha1(text.encode()).hexdigest()[:16]

        audio = [{"bytes": wav(1), "path": "x.wav"}, {"bytes": wav(2), "path": None}, {"bytes": None, "path": "b.wav"}]
        sentences = ['Héllo "you"', None, "Three"]
        make({"c/t.parquet": parquet(path=["/old"] * 3, sentence=sentences, audio=audio), "c/b.wav": wav(3)})
        rows, _ = run("c/t.parquet")
        assert {id_: (row["duration"], row["reference"]) for id_, row in rows.items()} == {
            expected(audio[i], sentences[i]): (i + 1, sentences[i]) for i in range(3)
        }

    def test_a_downloaded_dataset_is_read_across_files_and_row_groups(self, make, run):
        for start in [0, 30]:
            numbers = range(start, start + 30)
            audio = [{"bytes": wav((n + 1) / 100), "path": None} for n in numbers]
            texts = pa.array([f"word {n % 2}" for n in numbers]).dictionary_encode()
            make({f"d/data/{start}.parquet": parquet(row_group_size=13, n=numbers, speech=audio, Transcription=texts)})
        make({"d/README.md": b"", "d/.gitattributes": b"", "d/speakers.parquet": parquet(name=["x"])})
        rows, result = run("d", "--id-column", "n")
        assert column(rows, "duration") == {str(n): pytest.approx((n + 1) / 100) for n in range(60)}
        assert (rows["41"]["reference"], result.summary["skipped_files"]) == ("word 1", 3)

    def test_rows_with_no_audio_no_id_or_a_taken_id_are_error_rows(self, make, run):
        audio = [{"bytes": wav(1), "path": None}, None, {"bytes": wav(1), "path": None}, {"bytes": wav(2), "path": ""}]
        make({"t.parquet": parquet(id=["a", "b", None, "a"], audio=audio)})
        errors = column(run("t.parquet", "--id-column", "id", status=3)[0], "error")
        assert errors["a"] is None
        assert "its audio is null" in errors["t.parquet:2"]
        assert "null or empty" in errors["t.parquet:3"]
        assert 'has the id "a"' in errors["t.parquet:4"]

    def test_a_cut_file_is_an_error_row_and_the_others_finish(self, make, run):
        whole = parquet(id=["a"], audio=[wav()])
        make({"0.parquet": whole[:-20], "1.parquet": whole})
        rows, _ = run("*.parquet", "--id-column", "id", status=3)
        assert column(rows, "duration") == {"0.parquet": None, "a": 0.25}

    def test_columns_can_be_named_and_a_wrong_name_lists_them(self, make, run, refusal):
        make({"t.parquet": parquet(clip=["a.wav"], said=["Hi"], n=[1]), "a.wav": wav()})
        assert "no column of audio. Its columns are: clip, said, n" in refusal("t.parquet")
        assert 'no column "sayd"' in refusal("t.parquet", "--audio-column", "clip", "--reference-column", "sayd")
        assert "neither encoded audio" in refusal("t.parquet", "--audio-column", "n")
        [row] = run("t.parquet", "--audio-column", "clip", "--reference-column", "said")[0].values()
        assert (row["duration"], row["reference"]) == (0.25, "Hi")


class TestMendedInputs:
    """Error rows that are known by a place, which no success can supersede."""

    LINE = lines({"audio_filepath": "a.wav"})
    SHARD = tar({"a.wav": wav(), "filler.npy": bytes(9000), "b.wav": wav()})
    TABLE = parquet(audio=[wav()])

    @pytest.mark.parametrize(
        ("name", "broken", "mended", "place"),
        [
            ("m.jsonl", {"m.jsonl": LINE + b"{"}, {"m.jsonl": LINE + lines({"audio_filepath": "b.wav"})}, "m.jsonl:2"),
            ("m.jsonl", {"m.jsonl": LINE + b"{"}, {"m.jsonl": LINE}, "m.jsonl:2"),
            ("s.tar", {"s.tar": SHARD[:12_000]}, {"s.tar": SHARD}, "s.tar"),
            ("t.parquet", {"t.parquet": TABLE[:-20]}, {"t.parquet": TABLE}, "t.parquet"),
            (
                "all.parquet",
                {"all.parquet": parquet(shard_dir=["x", "y"]), "x/audio.tar": SHARD},
                {"y/audio.tar": SHARD},
                "y/audio.tar",
            ),
        ],
        ids=["mended line", "deleted line", "cut tar", "cut table", "missing shard"],
    )
    def test_retry_errors_withdraws_them_once_the_fault_is_gone(
        self, make, transcribe, headrace, tmp_path, name, broken, mended, place
    ):
        def failed_after(*flags, status):
            transcribe(name, "-o", "out", *flags, status=status, cwd=tmp_path)
            return [group["example_id"] for group in headrace("status", tmp_path / "out", "--json").summary["errors"]]

        make({"a.wav": wav(), "b.wav": wav(), **broken})
        assert failed_after(status=3) == [place]
        assert failed_after("--retry-errors", status=3) == [place]
        make(mended)
        assert failed_after("--retry-errors", status=0) == []

    def test_a_run_that_did_not_read_the_place_withdraws_nothing(self, make, transcribe, headrace, tmp_path):
        make({"a.wav": wav(), "m.jsonl": self.LINE + b"{", "other.jsonl": self.LINE})
        transcribe("m.jsonl", "-o", "out", status=3, cwd=tmp_path)
        for args in (["other.jsonl"], ["m.jsonl", "--limit", 1], *(["m.jsonl", "--shard", f"{r}/2"] for r in (0, 1))):
            transcribe(*args, "-o", "out", "--retry-errors", status=None, cwd=tmp_path)
            assert headrace("status", tmp_path / "out", "--json").summary["rows_failed"] == 1, args
