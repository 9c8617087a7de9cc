"""T5-small in compjax and in `transformers`, on GeoQuery's template split.

For decoding, the pretrained model translates the test questions into German. That is a task which
it knows, so both libraries write the same answers, whose lengths vary as in real use.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

MODEL, DATASET = "google-t5/t5-small", "geoquery-template"
BATCH_SIZE, RANK, LIMIT = 16, 16, 64
Work = Callable[[], object]


def _texts(part: str) -> tuple[list[str], list[str]]:
    from compjax.datasets.named import benchmarks

    lines = getattr(benchmarks.benchmark(DATASET), part)
    return [" ".join(x) for x, _ in lines], [" ".join(y) for _, y in lines]


def _questions() -> list[str]:
    return [
        f"translate English to German: {x}" for x in sorted(_texts("generalization")[0], key=len)
    ]


def _our_training(seeds: range, steps: int, lora: int | None = None, vmapped: bool = False) -> Work:
    import jax

    import compjax
    from compjax.keys import seed_data
    from compjax.runner import build
    from compjax.runner.execution import devices

    compjax.setup(cpu_devices=1 if vmapped else None)
    config = compjax.meta_config(learner="pretrained", model=MODEL, dataset=DATASET, lora=lora)
    experiment: Any = build.prepare(config, compjax.ops.choose_kernels(), {}).experiment
    experiment = experiment.replace(dev=None)
    batch = devices.SeedBatch.plan(len(seeds), len(seeds))
    placed = batch.place([experiment], batch.share(devices.common([experiment])))
    states = [batch.program(devices.init)(placed, batch.stack(list(map(seed_data, seeds))))]

    def train() -> None:
        advanced, _ = batch.program(devices.advance, steps)(placed, states.pop())
        states.append(jax.block_until_ready(advanced))

    return train


def _our_decoding(seeds: range, steps: int) -> Work:
    import jax

    import compjax
    from compjax.meta.training import TEST_GROUP
    from compjax.ops.batching import even_size
    from compjax.runner.execution import devices

    compjax.setup()
    model, weights, tokenizer, *_ = compjax.pretrained.load_t5(MODEL)
    questions, batch = _questions(), devices.SeedBatch.plan(len(seeds), None)
    # A run also decodes groups of this size, and fills up the last one with repeats.
    size = even_size(len(questions), TEST_GROUP)
    questions += questions[-1:] * (-len(questions) % size)
    groups = jax.tree.map(lambda x: x.reshape(-1, size, x.shape[1]), tokenizer.rows(questions))

    def decode(arrays: Any) -> Any:
        weights, groups = arrays
        return jax.lax.map(lambda x: compjax.pretrained.greedy(model, weights, x, LIMIT), groups)

    placed = batch.stack([(weights, groups)])
    program = jax.jit(
        batch.on_devices(lambda _, arrays: devices.map_over(decode, arrays)),
        compiler_options=devices.compiler_options(batch.mesh.size, jax.default_backend()),
    )
    return lambda: jax.block_until_ready(program(None, placed))


def _their_model(threads: int) -> tuple[Any, Callable[[list[str]], Any]]:
    import torch
    import transformers

    torch.set_num_threads(threads)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    model = transformers.T5ForConditionalGeneration.from_pretrained(MODEL).to(device)
    return model, lambda texts: tokenizer(texts, padding=True, return_tensors="pt").to(device)


def _their_training(seeds: range, steps: int, threads: int) -> Work:
    import torch

    model, encode = _their_model(threads)
    sources, targets = _texts("train")
    order = np.argsort(encode(targets).attention_mask.sum(dim=1).cpu().numpy(), kind="stable")
    # The batches are spread evenly over the sorted lines, so their mean length is that of all.
    middles = ((np.arange(steps) + 0.5) * len(order) / steps).astype(int)
    batches = []
    for lines in (order[x - BATCH_SIZE // 2 : x + BATCH_SIZE // 2] for x in middles):
        labels = encode([targets[x] for x in lines]).input_ids
        inputs = encode([sources[x] for x in lines])
        batches.append({**inputs, "labels": labels.masked_fill(labels == 0, -100)})
    optimizer = torch.optim.Adam(model.train().parameters(), 1e-3, fused=True)

    def train() -> None:
        for _, batch in itertools.product(seeds, batches):
            model(**batch).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        model.shared.weight[0, 0].item()  # This waits for a GPU.

    return train


def _their_decoding(seeds: range, steps: int, threads: int, batch: int) -> Work:
    import torch

    (model, encode), questions = _their_model(threads), _questions()
    batches = [encode(questions[x : x + batch]) for x in range(0, len(questions), batch)]

    @torch.inference_mode()
    def decode() -> None:
        for _, inputs in itertools.product(seeds, batches):
            model.generate(**inputs, max_new_tokens=LIMIT, do_sample=False).cpu()

    return decode


_WORKS: dict[str, Callable[..., Work]] = {
    "our training": _our_training,
    "our decoding": _our_decoding,
    "their training": _their_training,
    "their decoding": _their_decoding,
}


def prepare(work: str, seeds: range, steps: int, **options: Any) -> Work:
    """Returns a function that takes `steps` steps, or decodes the test set, for each seed."""
    return _WORKS[work](seeds, steps, **options)


def device_memory() -> None:
    """The memory of an accelerator is not measured here."""
