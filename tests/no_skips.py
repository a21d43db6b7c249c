"""A pytest plug-in. With WARMLINE_TEST_NO_SKIPS, as in CI, a test that would be skipped fails."""

import os

import pytest


def fail_if_skipped(report):
    # Other projects' files are no part of a clone, so CI may lack them.
    lacks_outside_files = "WARMLINE_TEST_OUTSIDE" in str(report.longrepr)
    if report.skipped and "WARMLINE_TEST_NO_SKIPS" in os.environ and not lacks_outside_files:
        report.outcome = "failed"
        report.longrepr = f"would be skipped: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))
