"""Logs of failed GitHub Actions jobs, each with its cause far from its end."""

_FAILED = "##[error]Process completed with exit code 1."
_CLEAN_UP = ["Post job cleanup.", *["[command]/usr/bin/git config --local --unset-all x"] * 200]


def _step(script, *output):
    return [f"##[group]Run {script}", f"\x1b[36;1m{script}\x1b[0m", "##[endgroup]", *output]


def _log(*lines):
    stamped = (f"2026-03-01T09:00:00.1234567Z {line}\n" for line in (*lines, *_CLEAN_UP))
    return ("\ufeff" + "".join(stamped)).encode()


JOB_LOGS = {
    "two failed steps": _log(
        *_step(
            "./fetch-prices",
            *[f"fetched page {number} of the price list" for number in range(4000)],
            "Traceback (most recent call last):",
            '  File "prices/fetch.py", line 40, in page',
            "ConnectionError: prices.example.com did not answer",
            _FAILED,
        ),
        *_step("cp prices.csv out/", "cp: cannot stat 'prices.csv'", _FAILED),
    ),
    "wrapped exception": _log(
        *_step(
            "pytest -v",
            *[f"tests/test_errors.py::test_error_{number} PASSED" for number in range(900)],
            "ZeroDivisionError: the basket is empty",
            "The above exception was the direct cause of the following exception:",
            "Exception: case 3 went wrong",
            "FAILED tests/test_basket.py::test_mean_price",
            *["writing a coverage report"] * 100,
            _FAILED,
        )
    ),
    "compiler": _log(
        *_step(
            "make",
            "g++ -Werror -c src/basket.cpp " + "-Iinclude/part " * 400,
            "src/basket.cpp:52:9: error: 'total' was not declared in this scope",
            *[f"include/sum.h:{number}:1: note: candidate {number}" for number in range(60)],
            "src/basket.cpp:90:1: error: expected a declaration",
            "make: *** [basket.o] Error 1",
            _FAILED,
        )
    ),
    "image": _log(
        *[
            "[command]/usr/bin/docker pull shop:0.0",
            "Error response from daemon: manifest for shop:0.0 not found",
            "##[warning]Docker pull failed with exit code 1, and will be tried again",
        ]
        * 3,
        "##[error]Docker pull failed with exit code 1",
    ),
}
