"""A plan that uses the saved stat signatures equals one that reads every file."""

import base64
import contextlib
import json
import os
import random
from pathlib import Path
from types import SimpleNamespace

import pytest

from afleet.pack.converge import digest_cache, plan, service, slots, step
from afleet.pack.converge.disk_state import TIMESTAMP_TICK_NS
from afleet.pack.converge.messages import make_file_target
from afleet.pack.converge.receipt import ReceiptStore, get_history_name
from afleet.pack.errors import AfleetError

NAMES = ("a", "b", "c", "d", "e", "f")


class Killed(BaseException):
    pass


class CoarseClock:
    """Gives every change between two `advance` calls the same timestamps, whatever the kernel's tick is."""

    def __init__(self, marker_path, monkeypatch):
        self.marker_path = marker_path
        self.now_ns = 10**18 + 1
        self.change_times = {}
        replacements = {
            "stat": lambda path: self.convert_status(os.stat(path)),
            "fstat": lambda descriptor: self.convert_status(os.fstat(descriptor)),
        }
        for module in (digest_cache, step):
            monkeypatch.setattr(module, "os", SimpleNamespace(**vars(os) | replacements))
        monkeypatch.setattr(digest_cache, "time", SimpleNamespace(time_ns=lambda: self.now_ns))

    def convert_status(self, status):
        change_time_ns = self.change_times.setdefault((status.st_ino, status.st_ctime_ns), self.now_ns)
        fields = {name: getattr(status, name) for name in ("st_dev", "st_ino", "st_size", "st_mode")}
        return SimpleNamespace(**fields, st_ctime_ns=change_time_ns, st_mtime_ns=0)

    def advance(self):
        self.marker_path.touch()
        start_ns = self.marker_path.stat().st_ctime_ns
        while self.marker_path.stat().st_ctime_ns == start_ns:  # the real clock must also tick
            self.marker_path.touch()
        self.now_ns += 3 * TIMESTAMP_TICK_NS


class Host:
    def __init__(self, home, monkeypatch):
        self.home = home
        self.monkeypatch = monkeypatch
        self.state_directory = str(home / "state")
        self.cache_path = Path(self.state_directory + digest_cache.CACHE_FILE)
        self.clock = CoarseClock(home / "clock", monkeypatch)
        self.sources = dict.fromkeys(NAMES, (b"0", 0o644))
        self.shared_targets = {}

    def build_request(self, **options):
        targets, blobs = dict(self.shared_targets), {}
        for name, (data, mode) in self.sources.items():
            digest, targets[str(self.home / name)] = make_file_target(data, mode, name)
            blobs[digest] = base64.b64encode(data).decode()
        bundle = {"machine": "laptop", "state": self.state_directory, "pack": "", "python": ""}
        bundle |= {"targets": targets, "excludes": {}}
        return {"bundle": bundle, "origin": {"commit": None, "dirty": True}, "blobs": blobs, **options}

    def deploy(self, **options):
        return service.handle_request(self.build_request(apply=True, **options))

    def list_read_names(self, **options):
        """Return the names of the files that a dry run reads."""
        names, read_file_state = [], plan.read_file_state
        with self.monkeypatch.context() as patch:
            patch.setattr(
                plan,
                "read_file_state",
                lambda path, cache: names.append(Path(path).name) or read_file_state(path, cache),
            )
            service.handle_request(self.build_request(**options))
        return names

    def check_plans_equal(self, request):
        def compute_plan():
            run = service.Convergence(request)
            return run.execute(), run.steps

        with contextlib.suppress(AfleetError):  # a rollback without an earlier deploy
            cached_plan = compute_plan()
            with self.monkeypatch.context() as patch:
                patch.setattr(digest_cache, "CACHE_FILE", "/missing")
                assert cached_plan == compute_plan()

    def deploy_until_rename(self, rename_count):
        remaining, replace = iter(range(rename_count)), os.replace

        def replace_or_kill(source, destination):
            if next(remaining, None) is None:
                raise Killed
            replace(source, destination)

        with self.monkeypatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(os, "replace", replace_or_kill)
            self.deploy()

    def run_random_action(self, generator):
        name, other_name = generator.sample(NAMES, 2)
        path = self.home / name
        data = generator.choice([b"0", b"1", b"2", b"longer"])
        mode = generator.choice([0o644, 0o600, 0o755])

        def replace_with_symlink():
            destination = self.home / f"{name}.linked"
            destination.write_bytes(data)
            path.unlink(missing_ok=True)
            path.symlink_to(destination)

        def edit_around_deploy():
            path.write_bytes(self.sources.get(name, (data,))[0])
            self.sources[other_name] = (generator.randbytes(1), mode)
            self.deploy()
            path.write_bytes(data)

        def damage_cache():
            content = bytearray(self.cache_path.read_bytes())
            content[generator.randrange(len(content))] = generator.randrange(256)
            self.cache_path.write_bytes(content[: generator.choice([len(content), len(content) // 2 + 1])])

        actions = [
            lambda: path.write_bytes(data),
            lambda: path.chmod(mode),
            path.unlink,
            lambda: path.rename(self.home / other_name),
            replace_with_symlink,
            edit_around_deploy,
            damage_cache,
            lambda: self.sources.update({name: (data, mode)}),
            lambda: self.sources.pop(name, None),
            lambda: self.deploy_until_rename(generator.randrange(7)),
            lambda: service.handle_request(self.build_rollback_request(apply=True)),
            lambda: self.deploy(force=True),
            self.deploy,
            self.deploy,
        ]
        with contextlib.suppress(FileNotFoundError, AfleetError):
            generator.choice(actions)()

    def build_rollback_request(self, apply):
        return service.make_undo_request("rollback", self.state_directory, apply=apply, force=False)


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return Host(tmp_path, monkeypatch)


@pytest.mark.parametrize("seed", os.environ.get("AFLEET_TEST_SEEDS", "1,2,3,4").split(","))
def test_cached_plan_equals_uncached_plan(host, seed):
    generator = random.Random(seed)
    (host.home / "a").write_text("original")
    skipped_count = 0
    for _ in range(80):
        host.run_random_action(generator)
        if generator.random() < 0.5:
            host.clock.advance()
        host.check_plans_equal(host.build_request(unattended=generator.random() < 0.3))
        host.check_plans_equal(host.build_rollback_request(apply=False))
        skipped_count += len(host.sources.keys() - host.list_read_names())
    assert skipped_count > 20


def test_plan_reads_only_changed_files_and_dry_run_stores_nothing(host):
    host.deploy()
    assert host.list_read_names() == list(NAMES)
    host.clock.advance()
    assert host.list_read_names() == list(NAMES)
    assert not host.cache_path.exists()

    host.sources["a"] = (b"1", 0o644)
    host.deploy()
    (host.home / "c").write_bytes(b"2")
    assert host.list_read_names() == ["a", "c"]
    assert host.list_read_names(force=True) == list(NAMES)


@pytest.mark.parametrize("change_time_ns", [10**18, 10**18 + TIMESTAMP_TICK_NS])
def test_signature_with_coarse_timestamp_is_never_stable(change_time_ns):
    assert not digest_cache.is_signature_stable(SimpleNamespace(st_ctime_ns=change_time_ns))
    assert digest_cache.is_signature_stable(SimpleNamespace(st_ctime_ns=change_time_ns + 1))


def test_nested_key_does_not_alter_the_recorded_original(host):
    path = host.home / "settings.json"
    path.write_text('{"outer": {"own": 1}}')
    for key_path in (["outer"], ["outer", "inner"]):
        records = {slots.make_key_slot(key_path): {"value": 2, "source": "settings.json"}}
        host.shared_targets = {str(path): {"format": "json", "slots": records}}
        host.deploy()
    assert json.loads(path.read_text()) == {"outer": {"own": 1, "inner": 2}}
    history = ReceiptStore(host.state_directory).load(get_history_name(1))
    [record] = history["targets"][str(path)]["slots"].values()
    assert record["original"] == {"own": 1}
