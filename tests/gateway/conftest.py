import pytest

from tests.support.servers import serving


@pytest.fixture(scope="session")
def api(smollm, embedders, reranker, tmp_path_factory):
    """`reame run --serve` on the real 135M model. Tests keep apart by their prompts."""
    settings = {
        "server_api_key": "sesame-1234",
        "server_parallel": 4,
        "server_max_concurrent_requests": 6,
        "server_max_request_size_mb": 2,
        "server_allowed_hosts": "shop.example",
        "server_allowed_origins": "https://shop.example",
        "concierge_embedding_model": embedders["minilm-multilingual"][1],
        "concierge_rerank_model": reranker,
        "logging_level": "debug",
    }
    with serving(smollm, tmp_path_factory.mktemp("home"), **settings) as server:
        yield server
