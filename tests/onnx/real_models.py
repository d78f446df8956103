"""Real models against the CPU provider. They are downloaded, so only `--models` runs these."""

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from support import assert_agrees
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"


def test_minilm():
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()

    def feeds(*texts):
        encoded = tokenizer.encode_batch(list(texts))
        fields = {
            "input_ids": "ids",
            "attention_mask": "attention_mask",
            "token_type_ids": "type_ids",
        }
        return {
            name: np.array([getattr(it, field) for it in encoded]) for name, field in fields.items()
        }

    short = [feeds("A cat sleeps."), feeds("A dog barks."), feeds("The sun rose.")]
    padded = feeds("Yes.", "A tensor is a view of a buffer that lives on a device.")
    assert_agrees(hf_hub_download(MINILM, "onnx/model.onnx"), *short, padded)


def test_resnet_18(tmp_path):
    network, path = (
        timm.create_model("resnet18.a1_in1k", pretrained=True).eval(),
        tmp_path / "r.onnx",
    )
    torch.manual_seed(1)
    images = torch.randn(3, 3, 224, 224)
    axes = {"images": {0: "batch"}}
    torch.onnx.export(
        network, (images,), path, input_names=["images"], dynamic_axes=axes, dynamo=False
    )
    assert_agrees(str(path), *({"images": part.numpy()} for part in images.split(2)))
