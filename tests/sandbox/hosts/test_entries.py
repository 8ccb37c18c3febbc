"""What entries mean. Nothing here resolves a name or opens a connection."""

import sys

import pytest

from agent_runtime_kit import AgentTask, PermissionProfile, UnsupportedTaskInputError, get_runtime
from agent_runtime_kit._sandbox.hosts.entries import (
    Entry,
    checked_hosts,
    may_lead_to,
    parse_entries,
)
from agent_runtime_kit._values.errors import FieldError


def checked(*hosts, **profile):
    return checked_hosts(PermissionProfile(allowed_hosts=hosts, **profile))


def test_entries_get_one_spelling():
    given = ["Index.Test.", "index.test", "*.A.test:08443", "[2001:DB8:0::1]", "LOCALHOST:5432"]
    assert checked(*given) == ("index.test", "*.a.test:8443", "[2001:db8::1]", "localhost:5432")


@pytest.mark.parametrize(
    ("entry", "way_out"),
    [
        *((url, "one host") for url in ("https://a.test", "a.test/x", "u@a.test", "10.0.0.0/8")),
        *((wild, "network=True") for wild in ("*", "*:443", "a.*.test", "*a.test", "*.*.test")),
        *((wild, "one by one") for wild in ("*.10.0.0.1", "*.localhost:8000")),
        *((bad, "example.com") for bad in ("", "*.", ".a.test", "a..test", "a.test,b.test", "a b")),
        *((bad, "example.com") for bad in ("a.test\n", "a.test:", "a.test:x", "::1", "[a.test]")),
        *((number, "example.com") for number in ("2130706433", "0x7f.1", "127.1", "010.0.0.1")),
        *((port, "1 to 65535") for port in ("a.test:0", "a.test:65536")),
        *((own, "Write localhost") for own in ("[::1]:5432", "0.0.0.0:5432", "127.0.0.2:5432")),
        ("a.localhost:8000", "Write localhost"),
        ("localhost", "localhost:5432"),
        ("localhost:443", "higher port"),
        ("bücher.test", "xn--"),
    ],
)
def test_an_entry_that_cannot_mean_what_it_says_is_refused(entry, way_out):
    with pytest.raises(FieldError) as refusal:
        checked(entry)
    assert repr(entry) in refusal.value.reason
    assert way_out in refusal.value.reason


@pytest.mark.anyio
@pytest.mark.parametrize("profile", [{"network": True}, {"mode": "strict"}], ids=str)
async def test_a_profile_that_contradicts_its_hosts_is_refused_before_the_run(profile):
    task = AgentTask("Go", permissions=PermissionProfile(allowed_hosts=["a.test"], **profile))
    async with get_runtime("fake") as runtime:
        with pytest.raises(UnsupportedTaskInputError, match="allowed_hosts"):
            await runtime.run(task)


def test_macos_refuses_hosts_and_nothing_else(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert checked() == ()
    with pytest.raises(FieldError, match="needs Linux"):
        checked("a.test")


@pytest.mark.parametrize(
    ("asked", "allowed", "within"),
    [
        ("a.test:443", "a.test", True),
        ("a.test:22", "a.test", False),
        ("a.test", "a.test:443", False),
        ("a.test", "a.test:443 *.test:80", True),
        ("b.a.test", "a.test", False),
        ("c.b.a.test", "*.a.test", True),
        ("a.test", "*.a.test", False),
        ("ba.test", "*.a.test", False),
        ("b.a.test.c.test", "*.a.test", False),
        ("*.a.test", "*.a.test", True),
        ("*.b.a.test", "*.a.test", True),
        ("*.a.test", "*.b.a.test a.test b.a.test", False),
        ("127.0.0.1:5432", "localhost:5432", True),
        ("localhost:5432", "127.0.0.1:5432", False),
        ("localhost:5433", "localhost:5432", False),
    ],
)
def test_what_entries_cover(asked, allowed, within):
    assert Entry.parse(asked).is_within(parse_entries(allowed.split())) is within


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1"),
        *("169.254.1.1", "fe80::1", "fe80::1%eth0", "fd00:ec2::254", "100.100.100.200"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::169.254.1.1", "2002:7f00:1::"),
    ],
)
def test_a_name_may_not_lead_to_a_local_address(address):
    assert not may_lead_to(address, 8000, parse_entries(["a.test:8000", "localhost:8001"]))


@pytest.mark.parametrize(
    "address",
    ["192.0.2.1", "10.0.0.1", "2001:db8::1", "64:ff9b::192.0.2.1", "::1", "169.254.1.1"],
)
def test_a_name_may_lead_to_any_other_or_to_a_listed_one(address):
    assert may_lead_to(address, 8000, parse_entries(["localhost:8000", "169.254.1.1:8000"]))
