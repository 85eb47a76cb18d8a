"""The transport's cache repository does not depend on git's default object format."""

import pytest

from afleet.ledger.transports.git import GitTransport


@pytest.mark.parametrize(("fleet_format", "default_format"), [("sha1", "sha256"), ("sha256", "sha1")])
def test_transport_uses_the_object_format_of_the_fleet_repo(
    new_machine, monkeypatch, fleet_format, default_format
):
    machine = new_machine("laptop")
    remote = machine.home / "remote.git"
    for arguments in ([machine.repo], ["--bare", remote]):
        machine.run_git("init", "-q", f"--object-format={fleet_format}", *arguments, cwd=machine.home)
    monkeypatch.setenv("GIT_DEFAULT_HASH", default_format)
    # A cache that an older afleet created in the default format.
    machine.write("reader/carrier/made-for", str(machine.repo))
    cache = machine.home / "reader/carrier/.git"
    machine.run_git("init", "-q", "--bare", f"--object-format={default_format}", cache)

    (machine.home / "writer").mkdir()
    with GitTransport(f"{machine.home}/writer", str(machine.repo), str(remote), False) as transport:
        transport.publish("aa", transport.publish("aa", "", [b"first"]), [b"second"])
        assert transport.claim("message", b"writer") == b"writer"
    with GitTransport(f"{machine.home}/reader", str(machine.repo), str(remote), False) as transport:
        [stream] = transport.fetch({})
        assert [batch.data for batch in stream.batches] == [b"first", b"second"]
        assert transport.claim("message", b"reader") == b"writer"
