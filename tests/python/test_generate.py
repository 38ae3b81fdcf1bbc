"""`ingot.generate`, on tiny checkpoints with seeded weights, beside `transformers`."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import ingot
from operator_checks import make_model
from outside import run

PROGRAM = (sys.executable, "-m", "ingot")
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}{% endfor %}{% if add_generation_prompt %}<a>{% endif %}"
)
PROMPTS = ["Why is the sky blue?", "Héllo", "a somewhat longer prompt than the others"]


def save(net, folder):
    """With a token for each byte, so that a character may take several."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    bytewise = tokenizers.Tokenizer(tokenizers.models.BPE({letter: k for k, letter in enumerate(alphabet)}, []))
    bytewise.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bytewise.decoder = tokenizers.decoders.ByteLevel()
    text = transformers.PreTrainedTokenizerFast(tokenizer_object=bytewise, eos_token="<end>")
    text.chat_template = None if net.config.is_encoder_decoder else TEMPLATE
    text.save_pretrained(folder)
    net.eval().save_pretrained(folder)
    return folder, net, text


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=257, hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, max_position_embeddings=80, initializer_range=0.3, eos_token_id=256,
    )  # fmt: skip
    return save(transformers.LlamaForCausalLM(config), tmp_path_factory.mktemp("a llama"))


@pytest.fixture(scope="module")
def generator(llama, device):
    return ingot.Generator(llama[0], device=device, precision="fp32", effort=0)


def greedy(net, ids, count):
    made = net.generate(torch.tensor([ids]), max_new_tokens=count, do_sample=False)[0].tolist()
    return [token for token in made[1 if net.config.is_encoder_decoder else len(ids) :] if token != 256]


def test_tokens_and_text_are_those_of_transformers(llama, generator):
    _, net, text = llama
    assert list(generator.generate([5, 6, 7], max_tokens=20)) == greedy(net, [5, 6, 7], 20)
    messages = [{"role": "user", "content": PROMPTS[0]}]
    expected = text.decode(greedy(net, text.encode(f"<user>{PROMPTS[0]}<a>"), 30))
    assert "".join(generator.generate(PROMPTS[0], max_tokens=30)) == expected
    assert "".join(generator.generate(messages, max_tokens=30)) == expected
    plain = text.decode(greedy(net, text.encode(PROMPTS[0]), 30))
    assert "".join(generator.generate(PROMPTS[0], max_tokens=30, chat=False)) == plain
    assert not any(plan["specialized"] or plan["copied_state"] for plan in generator.engine.describe()["plans"])


def test_each_row_of_a_batch_gets_what_it_would_alone(generator):
    rows = zip(*generator.generate(PROMPTS, max_tokens=12), strict=True)
    assert list(map("".join, rows)) == ["".join(generator.generate(prompt, max_tokens=12)) for prompt in PROMPTS]


def test_a_row_ends_at_its_stop_token_and_the_others_go_on(generator):
    first, second = (list(generator.generate(ids, max_tokens=8)) for ids in ([5, 6, 7], [2, 3]))
    stop = next(token for token in first[1:] if token not in (first[0], *second))
    kept = first[: first.index(stop)]
    steps = list(generator.generate([[5, 6, 7], [2, 3]], max_tokens=8, stop=[stop]))
    assert [step[0] for step in steps] == kept + [None] * (8 - len(kept))
    assert [step[1] for step in steps] == second


def test_answers_can_be_read_in_turns(generator):
    both = zip(generator.generate([1], max_tokens=6), generator.generate([2], max_tokens=6), strict=True)
    assert list(map(list, both)) == list(generator.generate([[1], [2]], max_tokens=6))


def test_the_positions_bound_the_prompt_and_the_answer(generator):
    with pytest.raises(ingot.Error, match="fits the model's 80 positions, found 81 tokens"):
        generator.generate([1] * 81)
    assert len(list(generator.generate([1] * 78, stop=[]))) == 3


def test_an_encoder_decoder_gives_the_tokens_of_transformers(device, tmp_path):
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=257, d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=4, initializer_factor=3.0,
        decoder_start_token_id=0, eos_token_id=256, tie_word_embeddings=False,
    )  # fmt: skip
    folder, net, _ = save(transformers.T5ForConditionalGeneration(config), tmp_path)
    prompts = [[9, 8, 7, 6, 5], [4, 3]]
    steps = ingot.generate(folder, prompts, max_tokens=10, device=device, precision="fp32", effort=0)
    expected = [greedy(net, ids, 10) for ids in prompts]
    assert len({*expected[0], *expected[1]}) > 2
    assert list(map(list, zip(*steps, strict=True))) == expected


def test_a_checkpoint_is_exported_once_and_the_program_prints_the_answer(llama, monkeypatch):
    expected = "".join(ingot.generate(llama[0], PROMPTS[0], max_tokens=9, device="cpu"))
    monkeypatch.setattr(torch.onnx, "export", None)
    assert "".join(ingot.generate(llama[0], PROMPTS[0], max_tokens=9, device="cpu")) == expected
    command = [*PROGRAM, "generate", llama[0], "--prompt", PROMPTS[0], "--max-tokens", "9", "--device", "cpu"]
    assert subprocess.check_output(command).decode() == expected + "\n"
    failed = subprocess.run([*command, "--top-p", "2"], capture_output=True, text=True)
    assert (failed.returncode, failed.stderr) == (
        1,
        "ingot: error: expected a top_p above 0 and at most 1, found 2.0\n",
    )


ODDS = np.array([0.05, 0.5, 0, 0.3, 0.15])


@pytest.fixture(scope="module")
def dice(device):
    """A decoder that takes one token at a time, and whose logits never change."""
    model = make_model(
        """(int32[batch,1] ids, float[batch,past] past) => (float[batch,5] scores, float[batch,?] present) {
          new = Cast <to = 1> (ids)  present = Concat <axis = 1> (past, new)  none = Sub (new, new)
          scores = Add (none, logits) }""",
        logits=np.log(ODDS + 1e-40).astype(np.float32),
    )
    return ingot.build(model, device=device, state="auto", effort=0)


@pytest.mark.parametrize(
    ("options", "odds"),
    [
        ({}, [0, 1, 0, 0, 0]),
        ({"temperature": 1}, ODDS),
        ({"temperature": 0.5}, ODDS**2),
        ({"temperature": 1e-50}, [0, 1, 0, 0, 0]),
        ({"top_k": 3}, [0, 0.5, 0, 0.3, 0.15]),
        ({"top_k": 99}, ODDS),
        ({"top_p": 0.6}, [0, 0.5, 0, 0.3, 0]),
        ({"top_k": 2, "top_p": 0.6}, [0, 1, 0, 0, 0]),
    ],
)
def test_draws_follow_the_odds(dice, options, odds):
    drawn = list(ingot.generate(dice, [1, 2], max_tokens=1500, seed=1, **options))
    shares = np.bincount(drawn, minlength=5) / len(drawn)
    np.testing.assert_allclose(shares, np.divide(odds, sum(odds)), atol=0.04)
    assert not shares[np.equal(odds, 0)].any()


def test_a_seed_repeats_the_draws(dice):
    def draws(seed):
        return list(ingot.generate(dice, [[1], [1, 2]], max_tokens=30, temperature=1, seed=seed))

    assert draws(7) == draws(7) != draws(8)
    assert any(first != second for first, second in draws(7))


def test_the_program_takes_an_engine_and_token_ids(dice, tmp_path):
    dice.save(tmp_path / "dice.ingot")
    assert run(*PROGRAM, "generate", tmp_path / "dice.ingot", "--tokens", "3, 4", "--max-tokens", "2").split() == [
        "1",
        "1",
    ]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ("text", {}, "has no tokenizer"),
        ([], {}, "at least one token"),
        ([[1], []], {}, "at least one token"),
        ([-1], {}, "ids of 0 or more"),
        (np.float32([1.5]), {}, "text, chat messages or token ids"),
        ([1], {"temperature": float("nan")}, "a temperature of 0 or more"),
        ([1], {"top_k": 0}, "a top_k of 1 or more"),
        ([1], {"max_tokens": -1}, "a max_tokens of 0 or more"),
    ],
)
def test_a_bad_request_is_refused_before_the_first_token(dice, prompt, options, message):
    with pytest.raises(ingot.Error, match=message):
        ingot.generate(dice, prompt, **options)


def test_a_bad_model_is_named(tmp_path):
    stateless = ingot.build(make_model("(int64[1,1] x) => (int64[1,1] y) { y = Neg (x) }"), device="cpu")
    with pytest.raises(ingot.Error, match="state='auto'"):
        ingot.generate(stateless, [1])
    with pytest.raises(ingot.Error, match="expected a folder, an engine, or a model on the hub"):
        ingot.generate(tmp_path / "missing", "text")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "no such"}))
    with pytest.raises(ingot.Error, match="has no ONNX decoder, and its checkpoint cannot be exported"):
        ingot.generate(tmp_path, "text")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "google/flan-t5-small", "openai/whisper-tiny"])
def test_pretrained_models_give_the_greedy_tokens_of_transformers(name):
    if "whisper" in name:
        net = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
        sound = np.sin(np.arange(48000) ** 1.3 / 300) * np.sin(np.arange(48000) / 900)
        prompt = transformers.AutoFeatureExtractor.from_pretrained(name)(sound, sampling_rate=16000).input_features[0]
        made = net.generate(torch.tensor(prompt[None]), max_new_tokens=24)[0]
    else:
        kind = transformers.AutoModelForSeq2SeqLM if "t5" in name else transformers.AutoModelForCausalLM
        net, prompt = kind.from_pretrained(name, dtype=torch.float32), "Translate to German: The sky is blue today."
        ids = transformers.AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt").input_ids
        made = net.generate(ids, max_new_tokens=24)[0, 0 if "t5" in name else ids.shape[1] :]
    expected = transformers.AutoTokenizer.from_pretrained(name).decode(made, skip_special_tokens=True)
    assert "".join(ingot.generate(name, prompt, max_tokens=24, chat=False, device="cpu")) == expected != ""
