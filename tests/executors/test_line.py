"""A worker's calls, against what a server or a proxy in front of it may send."""

import asyncio
import gc
import ssl
import subprocess
import tracemalloc
from contextlib import closing

import pytest
import uvloop

from tradewind.executors.line import Line, NoAnswerError, RefusedError

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def calls(site, *replies, tls=None, timeout=30):
    """What each call gives. Every connection is closed after one reply, as an idle one would be."""
    waiting = list(replies)

    async def answer(reader, writer):
        with closing(writer):
            await reader.readuntil(b"\r\n\r\nbody")
            if (reply := waiting.pop(0)) is None:
                await reader.read()
            else:
                writer.write(reply)

    async def main():
        async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
            url = f"http{'s' * bool(tls)}://127.0.0.1:{server.sockets[0].getsockname()[1]}/execution"
            with closing(Line(site.store.settings, url, timeout)) as line:
                return [await line.call("updates", b"body") for _ in replies]

    return asyncio.run(main())


def test_a_reply_may_be_chunked_and_a_closed_connection_is_opened_again(site):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n"
    assert calls(site, chunked, OK) == [b"abc", b"ok"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"HTTP/1.1 404 Not Found\r\nContent-Length: 5\r\n\r\nproxy", "answered 404: proxy"),
        (OK[:-1], "closed the connection"),
        (b"SSH-2.0-OpenSSH\r\n", "does not answer"),
        (None, "timed out"),
    ],
)
def test_what_is_not_the_sites_whole_answer_counts_as_none(site, reply, cause):
    with pytest.raises(NoAnswerError, match=cause):
        calls(site, reply, timeout=30 if reply else 0.05)


def test_the_sites_refusal_keeps_its_status(site):
    with pytest.raises(RefusedError) as refused:
        calls(site, b'HTTP/1.1 401 No\r\nContent-Length: 14\r\n\r\n{"detail":"a"}')
    assert refused.value.status == 401


@pytest.mark.parametrize("trusted", [True, False])
def test_a_self_signed_certificate_is_accepted_only_if_it_is_the_sites(site, tmp_path, trusted):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    name = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(["openssl", "req", "-x509", "-nodes", *name, "-keyout", key, "-out", cert], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(cert, key)
    if trusted:
        site.configure(api__ssl_cert=cert)
        assert calls(site, OK, tls=tls) == [b"ok"]
    else:
        with pytest.raises(NoAnswerError, match="CERTIFICATE_VERIFY_FAILED"):
            calls(site, OK, tls=tls)


def test_a_reply_is_freed_without_waiting_for_the_garbage_collector(site):
    size = 1_000_000
    replies = [b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + bytes(size)] * 8
    gc.disable()
    tracemalloc.start()
    try:
        calls(site, *replies)
        assert tracemalloc.get_traced_memory()[0] < 4 * size
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_call_does_not_wait_behind_the_rest_of_a_body_that_was_refused(site):
    replies, writers = [b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n", OK], []

    async def answer(reader, writer):
        writers.append(writer)
        await reader.readuntil(b"\r\n\r\n")
        writer.write(replies.pop(0))

    async def main():
        async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            try:
                with closing(Line(site.store.settings, url, 5)) as line:
                    with pytest.raises(RefusedError, match="answered 413"):
                        await line.call("updates", bytes(20_000_000))
                    return await line.call("updates", b"body")
            finally:
                for writer in writers:
                    writer.close()

    assert uvloop.run(main()) == b"ok"
