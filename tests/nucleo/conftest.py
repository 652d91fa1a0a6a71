import pytest

from reame.models import library


@pytest.fixture(scope="session")
def smollm_nuc(smollm):
    library.convert(str(smollm), smollm.with_suffix(".nuc"), None)
    return smollm.with_suffix(".nuc")
