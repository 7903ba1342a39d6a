import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A story's steps build on each other, so the first that fails ends it, and shows the hosts' logs."""
    operator = item.funcargs.get("operator")
    if step := getattr(operator, "failed_step", None):
        pytest.fail(f"{step} has failed before this step", pytrace=False)
    try:
        return (yield)
    except BaseException:
        if operator:
            operator.failed_step = item.name
            operator.print_journals()
        raise
