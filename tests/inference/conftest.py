import pytest

import modsed_cli


@pytest.fixture(scope="module")
def run(trained):
    return modsed_cli.load("good", project=trained)
