import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import surewhy as sw
from surewhy.cli.main import main
from surewhy.models.remote.openai import completion_request, sentence_scores
from tests.oracles import Recorder, assert_covers, exact_shapley
from tests.servers import Reply, serving

torch, tr = pytest.importorskip("torch"), pytest.importorskip("transformers")

PASSAGES = [f"Record {j} was filed." for j in range(60)]
ANSWER = "Dr. Lee saw <b>it</b>. Then he left. Goodbye!"
SYSTEM, QUESTION = {"role": "system", "content": "Be brief."}, "What happened?"
TEMPLATE = "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"


def chat(content):
    return [SYSTEM, {"role": "user", "content": content}]


def scores(text):
    """The first sentence needs both of two passages, the second either of two, and the third none."""
    has = [passage in text for passage in PASSAGES]
    return [-9.0 + 8 * (has[3] and has[41]), -6.0 + 5 * (has[7] or has[20]), -2.0 - sum(has) / 100]


def model(inputs):
    return [scores(one["messages"][-1]["content"]) for one in inputs]


def cited(result):
    return [sorted(one.index for one in result.sources(i)) for i in range(len(result))]


@pytest.mark.parametrize(
    "content", [QUESTION, "See: {sources}\n" + QUESTION, f"See: {' '.join(PASSAGES[::-1])}\n{QUESTION}"]
)
def test_each_sentence_gets_its_sources_from_one_set_of_calls(content):
    recorder = Recorder(model)
    result = sw.cite(recorder, chat(content), sources=PASSAGES, answer=ANSWER)
    assert cited(result) == [[3, 41], [7, 20], []]
    assert result.sentences == ("Dr. Lee saw <b>it</b>.", "Then he left.", "Goodbye!")
    assert recorder.n_inputs == result.n_evaluations <= 128
    assert [one.value for one in result.sources(0)] == pytest.approx([4, 4], abs=0.05)
    for system, user in (one["messages"] for batch in recorder.batches for one in batch):
        assert system == SYSTEM
        assert re.sub(r"Record \d+ was filed.|See:", "", user["content"]).strip() == QUESTION


def test_a_question_in_parts_that_begins_like_a_passage():
    passages = ["The Zorb company was founded by Ilsa Brandt in 1990.", "It makes kettles."]
    parts = [{"type": "text", "text": text} for text in ("Fill in:", "The Zorb company was founded by ___")]
    recorder = Recorder(lambda inputs: [-1 / len(str(one)) for one in inputs])
    result = sw.cite(recorder, chat(parts), passages, "Ilsa")
    assert result.question == "Fill in: The Zorb company was founded by ___"
    assert recorder.batches[0][0]["messages"][1]["content"].startswith(
        "\n\n".join([*passages, "Fill in:\nThe"])
    )


def test_a_dry_run_needs_no_model():
    cost = sw.dry_run(sw.cite, "a name", QUESTION, sources=PASSAGES, answer=ANSWER, budget=40)
    assert (
        cost.least <= sw.cite(model, QUESTION, PASSAGES, ANSWER, budget=40).n_evaluations <= cost.likely + 2
    )


def test_a_result_is_saved_and_shown_with_its_text_escaped(tmp_path):
    named = {f"<i>{j}": passage for j, passage in enumerate(PASSAGES)}
    sw.cite(model, [*chat(QUESTION), {"role": "assistant", "content": ANSWER}], named).save(tmp_path / "c")
    result = sw.load(tmp_path / "c")
    assert "[41] <i>41: Record 41 was filed." in str(result)
    assert "No passage stands out" in str(result[2:])
    for page in (result._repr_html_(), sw.report(result, tmp_path / "c.html").read_text("utf-8")):
        assert "&lt;b&gt;it" in page and "&lt;i&gt;41" in page and "<b>it" not in page
    frame = result.to_frame()
    assert frame[frame.cited].groupby("row").source.apply(sorted).tolist() == [[3, 41], [7, 20]]
    assert set(result.ranking(1)[:2]) == {7, 20}


def test_a_few_passages_all_get_intervals_that_hold():
    def game(x):
        return -np.logaddexp(0, 4 - 5 * x[:, 0] * x[:, 1] - 3 * x[:, 2] - x @ np.sin(np.arange(10)) / 2)

    def scorer(inputs):
        return game(
            np.array([[p in one["messages"][0]["content"] for p in PASSAGES[:10]] for one in inputs]) * 1.0
        )

    truth = exact_shapley(game, np.ones(10), np.zeros((1, 10)))
    rows = [sw.cite(scorer, QUESTION, PASSAGES[:10], "Yes.", rng=seed)[0] for seed in range(40)]
    assert rows[0].feature_names == tuple(PASSAGES[:10])
    assert_covers(np.array([(row.low <= truth) & (truth <= row.high) for row in rows]), high=1)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"messages": chat(PASSAGES[0] + PASSAGES[1])}, "no copy of passage 2"),
        (
            {
                "messages": chat(r"It \"starts\" with these words, and on"),
                "sources": ['It "starts" with these words, and on'],
            },
            "no copy",
        ),
        ({"messages": chat("{sources}{sources}")}, "2 times"),
        ({"messages": [("user", "Hi")]}, "Message 0"),
        ({"messages": chat([{"type": "image_url"}])}, "only text"),
        ({"messages": [SYSTEM]}, "no question"),
        ({"sources": []}, "sources is empty"),
        ({"sources": ["a", None]}, "Passage 1 of sources is None"),
        ({"answer": " "}, "answer is blank"),
        ({"answer": "One sentence."}, r"must give one log-probability"),
        ({"budget": 5}, "least budget"),
        ({"language_model": 3}, "language_model must be"),
    ],
)
def test_bad_input(changed, message):
    usual = {"language_model": model, "messages": QUESTION, "sources": PASSAGES[:3], "answer": ANSWER}
    with pytest.raises((ValueError, TypeError), match=message):
        sw.cite(**usual | changed)


@pytest.fixture(scope="module")
def tokenizer():
    loaded = tr.AutoTokenizer.from_pretrained("distilbert/distilgpt2", add_bos_token=True)
    loaded.chat_template = TEMPLATE
    return loaded


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    return tr.LlamaForCausalLM(tr.LlamaConfig(**sizes, vocab_size=50_257, initializer_range=0.5)).eval()


def token_scores(network, tokens):
    with torch.no_grad():
        logs = network(torch.tensor([tokens])).logits[0, :-1].log_softmax(1)
    return [None, *logs[range(len(logs)), tokens[1:]].tolist()]


LOCAL = {
    "messages": chat("See: {sources} Why?"),
    "sources": PASSAGES[:3],
    "answer": "Él dijo 好。 So it is 😀",
}


def test_a_causal_model_reads_the_shared_prefix_once(network, tokenizer):
    lengths = []
    hook = network.register_forward_pre_hook(
        lambda _, args, given: lengths.append(given["input_ids"].shape[1]), with_kwargs=True
    )
    result = sw.cite(network, **LOCAL, tokenizer=tokenizer)
    hook.remove()
    prompt = (
        "system: Be brief.<|endoftext|>user: See: "
        + "\n\n".join(PASSAGES[:3])
        + " Why?<|endoftext|>assistant:"
    )
    before, first, whole = (
        tokenizer(prompt + end)["input_ids"] for end in ("", " Él dijo 好。", " " + LOCAL["answer"])
    )
    own = token_scores(network, whole)
    expected = [sum(own[len(before) : len(first)]), sum(own[len(first) :])]
    assert [row.prediction for row in result] == pytest.approx(expected, abs=1e-3)
    assert lengths[0] > 8
    assert max(lengths[1:]) == len(whole) - 1 - lengths[0]


def test_an_encoder_decoder(tokenizer):
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 50_257}
    network = tr.T5ForConditionalGeneration(tr.T5Config(**sizes, decoder_start_token_id=0)).eval()
    (row,) = sw.cite((network, tokenizer), "Why?", ["One.", "Two."], "So it is")
    prompt = tokenizer("One.\n\nTwo.\n\nWhy?", return_tensors="pt")["input_ids"]
    labels = tokenizer("So it is", add_special_tokens=False, return_tensors="pt")["input_ids"]
    assert row.prediction == pytest.approx(-3 * network(prompt, labels=labels).loss.item(), rel=1e-5)


@pytest.mark.parametrize("as_chat", [False, True])
def test_a_server_gives_what_the_local_model_does(network, tokenizer, as_chat, tmp_path):
    def answer(request):
        body = request.body
        assert (request.path, body["model"]) == ("/v1" + "/chat" * as_chat + "/completions", "tiny")
        if len(server.received) == 4:
            return Reply(status=429, headers={"Retry-After": 0})
        if as_chat:
            unclosed = {name: body[name] for name in ("add_generation_prompt", "continue_final_message")}
            text = tokenizer.apply_chat_template(body["messages"], tokenize=False, **unclosed)
        tokens = tokenizer(text if as_chat else body["prompt"], add_special_tokens=not as_chat)["input_ids"]
        texts, own = [tokenizer.decode([token]) for token in tokens], token_scores(network, tokens)
        if as_chat:
            entries = [
                {token: {"logprob": score, "decoded_token": text}}
                for token, score, text in zip(tokens, own, texts, strict=True)
            ]
            return {"prompt_logprobs": [None, *entries[1:]]}
        echoed = {"tokens": [*texts, " more"], "token_logprobs": [*own, -1.0]}
        return {"choices": [{"logprobs": echoed}], "usage": {"completion_tokens": 1}}

    with serving(answer) as server:
        remote = sw.Remote(server.url + "/v1", cache=tmp_path / "calls.db", concurrency=1)
        served = sw.cite(remote, **LOCAL, tokenizer=None if as_chat else tokenizer, model_name="tiny")
    for ours, theirs in zip(sw.cite(network, **LOCAL, tokenizer=tokenizer), served, strict=True):
        np.testing.assert_allclose(
            [ours.prediction, *ours.values], [theirs.prediction, *theirs.values], atol=1e-3
        )


@pytest.mark.parametrize(
    "tokens",
    [
        ["Q", ":", "\ufffd", "\ufffd", "a", ".", " \ufffd", "\ufffd", "b"],
        ["Q", ":", "bytes:\\xc3", "bytes:\\xa9", "a", ".", "bytes: \\xc3", "bytes:\\xa9", "b"],
        ["Q", ":", "", "é", "a", ".", "", " é", "b"],
        ["Q", ":", "<0xC3>", "<0xA9>", "a", ".", "\u2581", "é", "b"],
    ],
)
def test_every_byte_of_a_split_character_counts_for_its_sentence(tokens):
    echoed = {"tokens": tokens, "token_logprobs": [None, -50.0, *[-1.0] * 7]}
    found = sentence_scores(
        completion_request("Q:éa. éb", ["éa.", " éb"], None), {"choices": [{"logprobs": echoed}]}
    )
    assert found == ([-5, -2] if "\u2581" in tokens else [-4, -3])


@pytest.mark.parametrize(
    ("echoed", "message"),
    [
        (None, "no log-probabilities"),
        ({"tokens": ["Hi"], "token_logprobs": [-1]}, "do not end with the answer"),
    ],
)
def test_a_server_that_does_not_echo_is_refused(echoed, message, tokenizer):
    with serving(lambda _: {"choices": [{"logprobs": echoed}]}) as server:
        with pytest.raises(sw.RemoteError, match=message):
            sw.cite(server.url + "/v1/completions", **LOCAL, tokenizer=tokenizer)
        with pytest.raises(sw.InputError, match=r"surewhy\.cite"):
            sw.explain(sw.Remote(server.url + "/v1/completions"), "a text")


def test_the_command_line(network, tokenizer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network.save_pretrained("tiny")
    tokenizer.save_pretrained("tiny")
    (tmp_path / "chat.json").write_text(json.dumps(LOCAL))
    for line in ("cite tiny chat.json -o c.surewhy -o c.csv", "report c.surewhy -o c.html"):
        run = CliRunner().invoke(main, line.split())
        assert run.exit_code == 0, run.output
    np.testing.assert_allclose(
        sw.load("c.surewhy")[1].values, sw.cite(network, **LOCAL, tokenizer=tokenizer)[1].values, atol=1e-4
    )
    assert all("So it is" in (tmp_path / name).read_text("utf-8") for name in ("c.csv", "c.html"))
    (tmp_path / "chat.json").write_text("[]")
    assert "one JSON object" in CliRunner().invoke(main, ["cite", "tiny", "chat.json"]).output
