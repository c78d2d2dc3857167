"""Cutting a log to what matters."""

import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from channels.github.logs import MAX_BYTES, LogCutter
from tests.payloads.job_logs import JOB_LOGS
from tests.support.wire import sample_path

STAMP = b"2024-07-08T16:56:59.8649160Z "
FAILED = b"##[error]Process completed with exit code 1.\n"


def cut(log, size=16384):
    cutter = LogCutter()
    for start in range(0, len(log), size):
        cutter.feed(log[start : start + size])
    return cutter.excerpt()


@pytest.mark.parametrize("size", [997, 1 << 20])
@pytest.mark.parametrize(
    ("name", "kind", "key", "also"),
    [
        ("two failed steps", "network", "did not answer", "cannot stat 'prices.csv'"),
        ("wrapped exception", "test", "the basket is empty", "test_mean_price"),
        ("compiler", "build", "was not declared", "basket.cpp:52"),
        ("image", "network", "shop:0.0 not found", "Docker pull failed"),
        # The rest are published ones.
        (
            "full_job_two_errors",
            "network",
            "Read timed out",
            "mv: cannot stat 'td_results.json'",
        ),
        (
            "pytest_failure_excerpt",
            "test",
            "RuntimeError: Subtraction",
            "test_cauchy_kstest_cpu_bfloat16",
        ),
        ("compile_error_excerpt", "build", "no matching function", "kineto_metadata.cpp:128"),
        (
            "docker_pull_excerpt",
            "network",
            "manifest for python:3.14t not found",
            "Docker pull failed",
        ),
    ],
)
def test_whole_logs(name, kind, key, also, size):
    log = JOB_LOGS.get(name) or sample_path(f"github/logs/{name}.log").read_bytes()
    excerpt = cut(log, size)
    assert (excerpt.kind, key in excerpt.key_line) == (kind, True)
    assert key in excerpt.text
    assert also in excerpt.text
    assert len(excerpt.text.encode()) <= MAX_BYTES


@pytest.mark.parametrize(
    ("output", "kind", "key", "file"),
    [
        ("src/a.py:3:1: F401 `os` imported but unused\nFound 1 error.", "lint", "F401", "src/a.py"),
        ("##[error]src/a.ts(3,5): error TS2322: Type is wrong", "build", "TS2322", "src/a.ts"),
        (
            "error[E0308]: mismatched types\n --> src/main.rs:4:5\nerror: could not compile",
            "build",
            "E0308",
            "src/main.rs",
        ),
        (
            "--- FAIL: TestAdd (0.00s)\n    add_test.go:9: got 3\nFAIL",
            "test",
            "TestAdd",
            "add_test.go",
        ),
        (
            "E   assert 1 == 2\nFAILED tests/test_a.py::test_b - assert 1 == 2",
            "test",
            "assert 1",
            "tests/test_a.py",
        ),
        ("npm error code ECONNRESET", "network", "ECONNRESET", None),
        (
            "##[error]The job has exceeded the maximum execution time of 6h",
            "timeout",
            "maximum",
            None,
        ),
    ],
)
def test_other_tools(output, kind, key, file):
    excerpt = cut(
        b"\xef\xbb\xbf##[group]Run ./ci\r\n"
        + output.replace("\n", "\r\n").encode()
        + b"\r\n"
        + FAILED
    )
    assert (excerpt.kind, key in excerpt.key_line) == (kind, True)
    assert file is None or file in excerpt.files


@pytest.mark.parametrize(
    "filler", [STAMP + b"compiling one more module\n", b"x"], ids=["lines", "one line"]
)
def test_a_100_mb_log_is_cut_in_constant_memory(filler):
    block, cutter = filler * (250_000 // len(filler)), LogCutter()
    tracemalloc.start()
    for number in range(400):
        cutter.feed(block + (b"\nValueError: the real cause\n" if number == 200 else b""))
    cutter.feed(b"\n" + FAILED)
    excerpt, (_, peak) = cutter.excerpt(), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert excerpt.key_line == "ValueError: the real cause"
    assert peak < 3_000_000


@settings(max_examples=60)
@given(
    st.lists(
        st.binary(max_size=80)
        | st.sampled_from([FAILED, b"##[group]Run x", b"Error: " + "错".encode() * 900])
    )
)
def test_any_log_gives_a_bounded_excerpt_with_its_compile_error(lines):
    excerpt = cut(b"\n".join([*lines, b"##[group]Run make", b"a.c:1:2: error: boom", FAILED]), 61)
    assert len(excerpt.text.encode()) <= MAX_BYTES
    assert "a.c:1:2: error: boom" in excerpt.text


CAUSES = [
    "a.c:1:2: error: boom",
    "error[E0308]: mismatched types",
    "src/a.ts(3,5): error TS2322: 类型不对",
    "src/a.py:3:1: F401 `os` imported but unused",
    "E   assert 1 == 2",
    "KeyError: 'user'",
    "java.lang.IllegalStateException: closed",
    "panic: index out of range",
    "fatal: repository not found",
    "npm error code E404",
]
HARMLESS = [
    "compiling 模块 😀",
    "gcc -Wall -Werror -c part.c",
    "tests/test_errors.py::test_raises_an_exception PASSED",
    "+ echo 'error: it did not work'",
    '\x1b[36;1mecho "##[error]no token"\x1b[0m',
    "",
]
# Long enough to put the cause on either side of a block's end.
stretches = st.lists(st.tuples(st.sampled_from(HARMLESS), st.integers(1, 1500)), max_size=2).map(
    lambda runs: [line for line, times in runs for _ in range(times)]
)


@settings(max_examples=80)
@given(
    st.sampled_from(CAUSES),
    stretches,
    stretches,
    st.sampled_from([b"", STAMP]),
    st.sampled_from([b"\n", b"\r\n"]),
    st.sampled_from(["{}", "\x1b[31m{}\x1b[0m"]),
    st.integers(500, 300_000),
)
def test_the_cause_is_found_wherever_it_is_and_however_the_log_arrives(
    cause, before, after, stamp, newline, colour, size
):
    lines = [
        *("##[group]Run ./setup", "b.c:9:9: error: of a step that passed"),
        *("##[group]Run ./ci", *before, colour.format(cause), *after, FAILED.decode().strip()),
        *("Post job cleanup.", "OSError: of the clean-up"),
    ]
    excerpt = cut(b"".join(stamp + line.encode() + newline for line in lines), size)
    assert excerpt.key_line == cause
    shown = set(excerpt.text.split("\n")) - {"[step] Run ./ci", "…", 'echo "##[error]no token"'}
    assert cause in shown and shown <= {cause, *lines[2:-2]}, "only whole lines of the failed step"
