"""lm-eval and LangChain send several prompts, and ask for several choices, on the real SmolLM2."""

import json
import os
import subprocess

import openai
import pytest
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI, OpenAI

from support import real_models
from support.server import Server, clean_environment

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Russia": "Moscow"}
CAPITALS |= {"the United Kingdom": "London"}
OPENING = "The capital of {} is"
# After such an answer the model's next token ends its turn.
TURN = (
    "<|im_start|>user\nWhat is the capital of {0}?<|im_end|>\n"
    "<|im_start|>assistant\nThe capital of {0} is"
)
TASKS = {
    "likelihood": {
        "output_type": "multiple_choice",
        "doc_to_text": "turn",
        "doc_to_choice": "answers",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    },
    "generation": {
        "output_type": "generate_until",
        "doc_to_text": "turn",
        "doc_to_target": " {{capital}}",
        "generation_kwargs": {"until": ["."], "max_gen_toks": 8},
        "metric_list": [{"metric": "exact_match"}],
    },
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(real_models.smollm2(), tmp_path_factory.mktemp("smollm2")) as server:
        yield server


def write_tasks(folder):
    documents = folder / "capitals.jsonl"
    with documents.open("w") as file:
        for country, capital in CAPITALS.items():
            answers = [f"{capital}.", "Lima."]
            document = {"turn": TURN.format(country), "capital": capital, "answers": answers}
            print(json.dumps(document), file=file)
    source = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(documents)}}}
    for name, task in TASKS.items():
        whole = {"task": name, "test_split": "test"} | source | task
        (folder / f"{name}.yaml").write_text(json.dumps(whole))


def evaluate(server, folder, batch_size):
    """The scores of each task, and what the model gave for each of its documents."""
    output = folder / f"batch-{batch_size}"
    model = f"model={real_models.smollm2()},base_url={server.url}/v1/completions"
    command = [os.environ["REPRISE_TEST_LM_EVAL"], "--model", "local-completions"]
    command += ["--model_args", f"{model},tokenizer_backend=huggingface,max_retries=1"]
    command += ["--include_path", folder, "--tasks", ",".join(TASKS)]
    command += ["--batch_size", str(batch_size), "--output_path", output, "--log_samples"]
    environment = clean_environment(folder) | {"PATH": os.environ["PATH"]}
    result = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    samples = {}
    for name in TASKS:
        [file] = output.rglob(f"samples_{name}_*.jsonl")
        samples[name] = [json.loads(it)["filtered_resps"] for it in file.read_text().splitlines()]
    [file] = output.rglob("results_*.json")
    return json.loads(file.read_text())["results"], samples


def likelihood(server, context, continuation):
    """It is taken from a request that writes nothing, so no score has to be left out."""
    fields = {"echo": True, "logprobs": 0, "max_tokens": 0}
    [choice] = server.post("/v1/completions", prompt=context + continuation, **fields)["choices"]
    known = len(server.post("/tokenize", content=context)["tokens"])
    return sum(choice["logprobs"]["token_logprobs"][known:])


def test_lm_eval_scores_a_batch_of_four_as_it_scores_one(server, tmp_path):
    write_tasks(tmp_path)
    scores, samples = evaluate(server, tmp_path, 4)
    assert "(end token)" in server.log()
    assert (scores, samples) == evaluate(server, tmp_path, 1)
    assert scores["likelihood"]["acc,none"] == 1
    assert scores["generation"]["exact_match,none"] >= 0.8, samples
    for (country, capital), (right, _) in zip(CAPITALS.items(), samples["likelihood"], strict=True):
        expected = likelihood(server, TURN.format(country), f" {capital}.")
        assert float(right[0]) == pytest.approx(expected)


def connect(kind, server, **options):
    direct = openai.DefaultHttpxClient(trust_env=False)
    url = f"{server.url}/v1"
    return kind(base_url=url, api_key="none", max_retries=0, http_client=direct, **options)


def test_langchain_completes_a_batch_as_it_completes_each_prompt(server):
    prompts = [TURN.format(country) for country in CAPITALS]
    model = connect(OpenAI, server, temperature=0, max_tokens=4)
    texts = model.batch(prompts)
    assert texts == [model.invoke(prompt) for prompt in prompts]
    assert [text.split(".")[0].strip() for text in texts] == list(CAPITALS.values())


def test_langchain_gets_n_choices_for_each_prompt(server):
    prompts = [OPENING.format(country) for country in ("France", "Japan")]
    options = {"temperature": 1, "seed": 1, "max_tokens": 8}
    together = connect(OpenAI, server, n=3, **options).generate(prompts).generations
    firsts = connect(OpenAI, server, **options).batch(prompts)
    assert [choices[0].text for choices in together] == firsts
    assert len({choice.text for choices in together for choice in choices}) == 6

    question = [HumanMessage("Make up a name for a boat.")]
    [choices] = connect(ChatOpenAI, server, n=3, **options).generate([question]).generations
    assert len({choice.text for choice in choices}) == 3
    assert connect(ChatOpenAI, server, **options).batch([question])[0].content == choices[0].text
