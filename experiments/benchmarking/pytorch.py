"""Both methods in PyTorch, computing the same functions as compjax, as a baseline for speed.

To make the baseline fair, data is tokenized once, LSTMs take packed sequences, support commands are
encoded once, padding is trimmed, Adam is fused and images are channels-last.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import compjax
from compjax.datasets import mnist
from compjax.datasets.named import scan_splits
from compjax.datasets.text import pairs

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Step = Callable[[], Tensor]


class Reader(nn.Module):
    """An embedding followed by an LSTM, like `ops.TokenLSTM`."""

    def __init__(
        self, vocabulary: int, width: int, layers: int, dropout: float, bidirectional: bool
    ) -> None:
        super().__init__()
        self.embedding, self.dropout = nn.Embedding(vocabulary, width), nn.Dropout(dropout)
        between = dropout if layers > 1 else 0
        self.lstm = nn.LSTM(width, width, layers, dropout=between, bidirectional=bidirectional)

    def forward(
        self, tokens: Tensor, lengths: Tensor, initial: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        packed = pack_padded_sequence(tokens, lengths, batch_first=True, enforce_sorted=False)
        packed = packed._replace(data=self.dropout(self.embedding(packed.data)))
        state = None if initial is None else (initial.repeat(self.lstm.num_layers, 1, 1),) * 2
        output, (final, _) = self.lstm(packed, state)
        steps = pad_packed_sequence(output, batch_first=True)[0]
        if self.lstm.bidirectional:
            return sum(steps.chunk(2, dim=-1)), final[-2] + final[-1]
        return steps, final[-1]


class MetaSeq2Seq(nn.Module):
    """The meta seq2seq model of Lake (2019)."""

    def __init__(
        self, words: int, tokens: int, width: int = 200, layers: int = 2, dropout: float = 0.5
    ) -> None:
        super().__init__()
        self.command_encoder = Reader(words, width, layers, dropout, True)
        self.target_encoder = Reader(tokens, width, layers, dropout, True)
        self.decoder = Reader(tokens, width, layers, dropout, False)
        self.context, self.attention = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.output = nn.Linear(width, tokens)

    def forward(
        self, commands: Tensor, widths: Tensor, targets: Tensor, lengths: Tensor, support: int
    ) -> Tensor:
        """Returns the loss of an episode whose first `support` examples are its support."""
        steps, final = self.command_encoder(commands, widths)
        values = self.target_encoder(targets[:support], lengths[:support])[1]
        scale = 1 / math.sqrt(steps.shape[-1])
        read = (steps @ final[:support].T * scale).softmax(-1) @ values
        contexts = self.context(torch.cat([steps, read], -1)).tanh()
        last = contexts[torch.arange(len(contexts)), widths - 1]
        states = self.decoder(functional.pad(targets, (1, -1)), lengths, last)[0]
        padding = (torch.arange(contexts.shape[1]) >= widths[:, None]).to(DEVICE)
        scores = (states @ contexts.mT * scale).masked_fill(padding[:, None], -math.inf)
        real = (torch.arange(states.shape[1]) < lengths[:, None]).to(DEVICE)
        features = torch.cat([states, scores.softmax(-1) @ contexts], -1)[real]
        logits = self.output(self.attention(features).tanh())
        return functional.cross_entropy(logits, targets[:, : real.shape[1]][real])


def meta_training(seed: int, micro_batch: int | None, preset: str = "paper") -> Step:
    """Returns a training step for row A, which permutes all four verbs and their actions."""
    sides = list(zip(*scan_splits.load("addprim_jump").train, strict=True))
    vocabularies = [pairs.vocabulary(side) for side in sides]
    data = list(map(pairs.encode, sides, vocabularies))
    verbs = [
        [i for w, i in pairs.word_ids(v).items() if w in scan_splits.VERBS] for v in vocabularies
    ]
    config, (words, tokens) = compjax.meta_config(preset=preset), map(len, vocabularies)
    model = MetaSeq2Seq(words + 1, tokens + 1, config.width, config.layers, config.dropout).to(
        DEVICE
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    rng = np.random.default_rng(seed)

    def step() -> Tensor:
        orders = rng.permutation(4), rng.permutation(4)
        while np.array_equal(*orders):  # Equal orders would keep the true meanings.
            orders = rng.permutation(4), rng.permutation(4)
        lines, episode = rng.integers(len(sides[0]), size=40), []
        for (tokens, lengths), ids, order in zip(data, verbs, orders, strict=True):
            names = np.arange(tokens.max() + 1)
            names[ids] = np.array(ids)[order]
            episode += [torch.tensor(names[tokens[lines]], device=DEVICE)]
            episode += [torch.tensor(lengths[lines]).long()]
        optimizer.zero_grad()
        loss = model(*episode, 20)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 50)
        optimizer.step()
        return loss.detach()

    return step


class Overlap(nn.Module):
    """The transfer method's extractors, predictors and decoders for the task overlap."""

    def __init__(self) -> None:
        super().__init__()
        self.extractors = nn.ModuleList(
            nn.Sequential(
                *(nn.Conv2d(1, 32, 3), nn.ReLU(True), nn.MaxPool2d(2)),
                *(nn.Conv2d(32, 64, 3), nn.ReLU(True), nn.Flatten(), nn.Linear(7744, 32)),
            )
            for _ in range(2)
        )
        self.predictors = nn.ModuleList(nn.Linear(32, 10) for _ in range(2))
        self.decoders = nn.ModuleList(
            nn.Sequential(
                *(nn.Linear(32, 1568), nn.ReLU(True), nn.Unflatten(1, (32, 7, 7))),
                *(nn.ConvTranspose2d(32, 64, 3, 2, 1, 1), nn.ReLU(True)),
                *(nn.ConvTranspose2d(64, 32, 3, 2, 1, 1), nn.ReLU(True)),
                nn.ConvTranspose2d(32, 1, 3, 1, 1),
            )
            for _ in range(2)
        )
        self.to(DEVICE, memory_format=torch.channels_last)

    def extract(self, x: Tensor) -> Tensor:
        return torch.stack([extractor(x) for extractor in self.extractors])

    def error(self, latents: Tensor, x: Tensor) -> Tensor:
        image = sum(decoder(z) for decoder, z in zip(self.decoders, latents, strict=True)) / 2
        return (image - x).flatten(1).norm(dim=1)


def _overlap_batches(seed: int, size: int = 500) -> Callable[[], tuple[Tensor, Tensor]]:
    train = mnist().train
    pixels, labels = (torch.tensor(part, device=DEVICE) for part in train)
    rng, odd = np.random.default_rng(seed), train.labels % 2 == 1
    halves = np.flatnonzero(odd), np.flatnonzero(~odd)

    def batch() -> tuple[Tensor, Tensor]:
        index = torch.tensor(np.hstack([rng.choice(half, (2, size // 2)) for half in halves]))
        first, second = pixels[index, :, :, 0] / 255
        return ((first + second.mT) / 2)[:, None], labels[index].long()

    return batch


def overlap_training(seed: int, micro_batch: int | None, preset: str = "paper") -> Step:
    """Returns a training step for the task overlap."""
    whole = compjax.transfer_config(preset=preset).batch_size
    model, batch, size = Overlap(), _overlap_batches(seed, whole), micro_batch or whole
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)

    def step() -> Tensor:
        images, labels = batch()
        optimizer.zero_grad()
        for x, y in zip(images.split(size), labels.split(size, dim=1), strict=True):
            latents = model.extract(x)
            noisy = latents + torch.randn_like(latents)
            loss = model.error(noisy, x).sum() + 0.3 * latents.square().mean(-1).sum()
            for predictor, z, label in zip(model.predictors, noisy, y, strict=True):
                loss = loss + functional.cross_entropy(predictor(z), label, reduction="sum")
            (loss / whole).backward()
        optimizer.step()
        return loss.detach()

    return step


def overlap_search(seed: int, micro_batch: int | None) -> Step:
    """Returns a step of the latent search for the task overlap."""
    model, batch, size = Overlap().requires_grad_(False), _overlap_batches(seed), micro_batch or 500
    memory, pieces = model.extract(batch()[0]), batch()[0].split(size)
    latents = [model.extract(x).requires_grad_() for x in pieces]
    optimizer = torch.optim.Adam(latents, 0.3, fused=True)

    def step() -> Tensor:
        optimizer.zero_grad()
        for x, z in zip(pieces, latents, strict=True):
            nearest = torch.cdist(z.detach(), memory).argmin(-1, keepdim=True)
            distance = (z - memory.take_along_dim(nearest, 1)).square().mean(-1).sum()
            loss = model.error(z, x).sum() + 0.03 * distance
            loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def prepare(
    work: str, seeds: range, steps: int, threads: int, micro_batch: int | None, tf32: bool = False
) -> Callable[[], float]:
    """Returns a function that advances each seed by `steps` steps, one seed after another."""
    torch.set_num_threads(threads)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True
    work, *preset = work.split("_at_")
    make: Any = {f.__name__: f for f in (meta_training, overlap_training, overlap_search)}[work]
    trainings = [make(seed, micro_batch, *preset) for seed in seeds]

    def advance() -> float:
        """Sums the losses, because reading them waits for the device to finish."""
        return float(sum([step() for step in trainings for _ in range(steps)]))

    return advance


def device_memory() -> int | None:
    return torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else None
