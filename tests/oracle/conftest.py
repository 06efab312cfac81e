import pytest


@pytest.fixture
def report(request, capsys):
    """Prints a test's figures, whether it passes or not."""

    def write(figures):
        with capsys.disabled():
            print(f"\n{request.node.name}: {figures}", end=" ")

    return write
