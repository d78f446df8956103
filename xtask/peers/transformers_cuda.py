"""Times the encoders of `transformers` on CUDA, from tokens on the host to embeddings there."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from protocol import report
from transformers import AutoConfig, AutoModel
from whole_runs import Pace, model_parser
from workload import Workload

DEVICE = "cuda"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


def run_seconds(config: dict[str, Any], workload: Workload) -> Iterator[float]:
    # Embeddings do not use BERT's pooler, so Lanefold has none.
    extras = {"add_pooling_layer": False} if config["model_type"] == "bert" else {}
    with torch.device(DEVICE):
        model = AutoModel.from_config(
            AutoConfig.for_model(**config), dtype=DTYPES[workload.dtype], **extras
        ).eval()
    ids = torch.randint(config["vocab_size"], workload.shape)

    def seconds() -> float:
        started = time.perf_counter()
        hidden = model(input_ids=ids.to(DEVICE)).last_hidden_state
        torch.nn.functional.normalize(hidden.mean(1).float()).cpu()
        return time.perf_counter() - started

    # The first run loads the kernels.
    seconds()
    while True:
        yield seconds()


def main() -> None:
    args = model_parser(__doc__).parse_args()

    def microseconds(workload: Workload) -> float:
        runs = run_seconds(args.configs[workload.options["model"]], workload)
        seconds = Pace.of(args.quick).median(runs)
        assert seconds is not None, "the runs are endless"
        return seconds * 1e6

    with torch.inference_mode():
        report(args.names, microseconds)


if __name__ == "__main__":
    main()
