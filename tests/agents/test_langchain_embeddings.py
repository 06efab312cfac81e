"""LangChain's OpenAIEmbeddings on the real all-MiniLM-L6-v2."""

import numpy as np
import openai
import pytest
import tiktoken
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import OpenAIEmbeddings

from support import real_models
from support.server import Server
from support.tiny_bert import embed

DOCUMENTS = [
    "The ferry to the island leaves at nine and at four.",
    "Knead the dough, and let it rise overnight.",
    "A forgotten password can be reset from the sign-in page.",
    # A chunk of a thousand characters, which has more tokens than the model's max_seq_length.
    ("for (int i = 0; i < n; ++i) total += prices[i] * counts[i];\n" * 17)[:1000],
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(real_models.minilm(), tmp_path_factory.mktemp("server")) as started:
        yield started


def connect(server, **options):
    direct = openai.DefaultHttpxClient(trust_env=False)
    return OpenAIEmbeddings(
        base_url=f"{server.url}/v1", api_key="none", max_retries=0, http_client=direct, **options
    )


def test_documents_are_found(server):
    model = connect(server, check_embedding_ctx_length=False, chunk_size=3)
    assert np.array_equal(np.float32(model.embed_documents(DOCUMENTS)), embed(server, DOCUMENTS))
    store = InMemoryVectorStore.from_texts(DOCUMENTS, model)
    questions = ["When does the boat go?", "baking bread", "I cannot log in", "a loop in C"]
    assert [store.similarity_search(it, k=1)[0].page_content for it in questions] == DOCUMENTS


def test_ids_of_another_vocabulary_are_refused_with_the_way_out(server, monkeypatch):
    """By default it sends tiktoken's ids. That would download its vocabulary, so this has one of
    bytes, whose ids are all within the model's."""
    ranks = {bytes([byte]): byte for byte in range(256)}
    encoding = tiktoken.Encoding(
        "bytes", pat_str=r"\S+|\s+", mergeable_ranks=ranks, special_tokens={}
    )
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda _: encoding)
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        connect(server).embed_documents(DOCUMENTS[:3])
