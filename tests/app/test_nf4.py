"""NF4 against bitsandbytes."""

import pytest
import torch
from adapters import dequantized, load_in_nf4, save_in_nf4, with_values_of
from published import assert_same_logits, edit_json, load, load_adapter
from safetensors.torch import load_file
from support import sets, summary
from transformers import AutoConfig, AutoModelForCausalLM

pytest.importorskip("bitsandbytes")


def train(project, base, *more, **settings):
    settings = {"model.pretrained": str(base), "lora.rank": 4, "train.steps": 10} | settings
    project.run("run", "a.toml", *sets(settings), *more)
    return project.run_dir / "model"


def ties_of(matrix):
    """The weights that lie halfway between two levels, to the last two bits of fp32."""
    from bitsandbytes.functional import get_4bit_type

    levels, blocks = get_4bit_type("nf4", device="cpu").double(), matrix.double().reshape(-1, 64)
    scaled = (blocks / blocks.abs().amax(1, keepdim=True)).reshape(matrix.shape)
    halfway = (levels[1:] + levels[:-1]) / 2
    return sum(scaled.isclose(point, rtol=2**-21, atol=0) for point in halfway) > 0


def assert_equal_values(project, model, quantized, source=None):
    """With a source, its ties are left out."""
    project.run("export", model, "--out=merged", "--dtype=fp32")
    found = load(project.path / "merged")
    as_linear = torch.t if found.config.model_type == "gpt2" else torch.clone
    for name, expected in dequantized(quantized).items():
        values = as_linear(found.get_parameter(name).data)
        if source:
            values = values.where(~ties_of(as_linear(source.get_parameter(name).data)), expected)
        # The last bit of their mean of the absmaxes depends on the device, and can tip one block in
        # some 50,000 to the next code. A smaller matrix has no such allowance.
        differs = ~values.isclose(expected, rtol=1e-6, atol=0)
        assert differs.reshape(-1, 64).any(1).sum() <= values.numel() // 64 // 10_000, name
        torch.testing.assert_close(values, expected, rtol=1e-2, atol=0)


@pytest.mark.parametrize("kind", ["gpt2", "llama3", "large"])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_our_values_are_theirs(project, published, kind, device):
    base = published("smollm2" if kind == "large" else kind)
    if kind == "large":  # several nested blocks, and more than is quantized at once
        config = AutoConfig.from_pretrained(base, intermediate_size=140_000, num_hidden_layers=1)
        torch.manual_seed(1)
        AutoModelForCausalLM.from_config(config).save_pretrained(project.path / "large")
        for file in base.glob("tokenizer*"):
            project.write(f"large/{file.name}", file.read_bytes())
        base = project.path / "large"
    settings = {"model.quantize": "nf4", "train.batch_size": 1, "evaluate.sample_tokens": 0}
    ours = train(project, base, "--lr=0", **settings | {"train.steps": 1})
    # Their CUDA kernel divides by an approximate reciprocal, so there a tie can go either way.
    source = load(base) if device == "cuda" else None
    assert_equal_values(project, ours, load_in_nf4(base, device), source)


def test_an_adapter_is_merged_into_the_base_that_it_was_trained_on(project, published):
    base = published("smollm2")
    ours = train(project, base, **{"model.quantize": "nf4"})
    theirs = load_adapter(ours, with_values_of(load_in_nf4(base), base))
    assert_same_logits(ours, theirs)
    project.run("export", ours, "--out=merged")
    assert_same_logits(project.path / "merged", theirs)


def test_going_on_from_an_adapter_keeps_what_it_has_learned(project, published):
    base = published("smollm2")
    train(project, base, **{"model.quantize": "nf4"})
    learned = summary(project.run_dir)["metrics"]["validation.loss"]
    for name, rank in {"continued": 4, "merged": 8}.items():
        train(project, "runs/a", f"--name={name}", "--lr=0", **{"lora.rank": rank})
        metrics = summary(project.path / "runs" / name)["metrics"]
        assert metrics["validation.loss"] == pytest.approx(learned, rel=1e-6)
    other = ["run", "a.toml", *sets({"model.quantize": "nf4", "lora.rank": 8, "train.steps": 10})]
    assert "would round away" in project.refused(
        *other, "--name=b", "--set=model.pretrained=runs/a"
    )
    assert "lora.rank" in project.refused(*other, f"--set=model.pretrained={base}")
    project.run(*other, f"--set=model.pretrained={base}", "--restart")


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("gpt2", {}),
        ("smollm2", {"bnb_4bit_use_double_quant": False}),
        ("smollm2", {"bnb_4bit_quant_storage": torch.bfloat16}),
        ("llama3", {"llm_int8_skip_modules": ["lm_head", "k_proj", "model.layers.1.mlp"]}),
    ],
)
def test_folders_that_they_have_quantized(project, published, kind, options):
    folder = project.path / "quantized"
    theirs = save_in_nf4(published(kind), folder, **options)
    plain = with_values_of(theirs, published(kind))
    assert_same_logits(folder, plain)
    assert_equal_values(project, folder, theirs)
    assert "quantization_config" not in (project.path / "merged/config.json").read_text()
    ours = train(project, folder)
    assert_same_logits(ours, load_adapter(ours, plain))
    assert all("lora_" in name for name in load_file(ours / "adapter_model.safetensors"))


def test_other_quantizations_are_refused(project, published):
    folder = project.path / "quantized"
    save_in_nf4(published("smollm2"), folder)
    edit_json(
        folder / "config.json",
        lambda config: config["quantization_config"].update(bnb_4bit_quant_type="fp4"),
    )
    assert "only bitsandbytes' 4-bit NF4" in project.refused("generate", folder)
