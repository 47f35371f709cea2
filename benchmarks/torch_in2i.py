"""The published In2I networks and step in plain PyTorch, as the yardstick and as a cross-check.

It is written to be fast too: no pass is repeated, and discriminators take no gradient from the
generators' loss. Module names are those of our layers, so weights can be copied by name.
"""

import random
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Network(nn.Module):
    """Creates each convolution when it is first used."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width, self.convs = width, nn.ModuleDict()

    def conv(
        self,
        x: Tensor,
        name: str,
        filters: int,
        kernel: int,
        stride: int = 1,
        reflect: bool = False,
    ) -> Tensor:
        if name not in self.convs:
            mode = "reflect" if reflect else "zeros"
            self.convs[name] = nn.Conv2d(
                x.shape[1],
                filters,
                kernel,
                stride,
                (kernel - 1) // 2,
                padding_mode=mode,
                device=x.device,
            )
        return self.convs[name](x)

    def blocks(self, x: Tensor, name: str, count: int) -> Tensor:
        for index in range(count):
            y = norm(self.conv(x, f"{name}_block{index}_a", x.shape[1], 3, reflect=True)).relu()
            x = x + norm(self.conv(y, f"{name}_block{index}_b", x.shape[1], 3, reflect=True))
        return x


def norm(x: Tensor) -> Tensor:
    return functional.instance_norm(x)


class Generator(Network):
    """Branches, fusion, encoder, latent code, decoder and heads."""

    def __init__(self, outputs: Sequence[int], counts: Sequence[int], width: int = 64) -> None:
        super().__init__(width)
        self.outputs, self.counts = outputs, counts

    def forward(self, *images: Tensor) -> tuple[list[Tensor], Tensor]:
        in_branch, in_encoder, in_decoder, in_head = self.counts
        branches = [
            self.blocks(self.stem(x, f"branch{i}"), f"branch{i}", in_branch)
            for i, x in enumerate(images)
        ]
        x = branches[0]
        if len(branches) > 1:
            x = norm(self.conv(torch.cat(branches, 1), "fusion", 4 * self.width, 3)).relu()
        latent = self.blocks(x, "encoder", in_encoder)
        x = self.blocks(latent, "decoder", in_decoder)
        return [
            self.head(self.blocks(x, f"head{i}", in_head), f"head{i}", n)
            for i, n in enumerate(self.outputs)
        ], latent

    def stem(self, x: Tensor, name: str) -> Tensor:
        x = norm(self.conv(x, f"{name}_stem", self.width, 7, reflect=True)).relu()
        for index in (1, 2):
            x = norm(self.conv(x, f"{name}_down{index}", self.width << index, 3, 2)).relu()
        return x

    def head(self, x: Tensor, name: str, channels: int) -> Tensor:
        for up in (f"{name}_up1", f"{name}_up2"):
            if up not in self.convs:
                self.convs[up] = nn.ConvTranspose2d(
                    x.shape[1], x.shape[1] // 2, 3, 2, 1, 1, device=x.device
                )
            x = norm(self.convs[up](x)).relu()
        return self.conv(x, f"{name}_out", channels, 7, reflect=True).tanh()


class PatchGan(Network):
    """The 70x70 discriminator."""

    def forward(self, x: Tensor) -> Tensor:
        x = functional.leaky_relu(self.conv(x, "conv0", self.width, 4, 2), 0.2)
        for index, stride in ((1, 2), (2, 2), (3, 1)):
            x = functional.leaky_relu(
                norm(self.conv(x, f"conv{index}", self.width << index, 4, stride)), 0.2
            )
        return self.conv(x, "score", 1, 4).float()


class Game(nn.Module):
    """Two players with their Adam steps. Subclasses give the losses."""

    generators: nn.ModuleDict
    judges: nn.ModuleDict

    def generator_terms(self, *images: Tensor) -> tuple[Tensor, dict[str, Tensor], list[Tensor]]:
        raise NotImplementedError

    def judge_terms(self, images: Sequence[Tensor], fakes: Sequence[Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def recall(self, fakes: list[Tensor]) -> list[Tensor]:
        return fakes

    def stepper(
        self, images: Sequence[Tensor], bfloat16: bool, channels_last: bool, compiled: bool
    ) -> Any:
        """A function that makes one training step on `images`."""
        with torch.no_grad():
            self.generator_terms(*images)
        if channels_last:
            self.to(memory_format=torch.channels_last)
            images = [image.contiguous(memory_format=torch.channels_last) for image in images]
        own, theirs = (
            torch.optim.Adam(p.parameters(), 2e-4, (0.5, 0.999), fused=True)
            for p in (self.generators, self.judges)
        )
        generate = torch.compile(self.generator_terms, disable=not compiled)
        judge = torch.compile(self.judge_terms, disable=not compiled)

        def step() -> float:
            self.zero_grad()
            self.judges.requires_grad_(False)
            with torch.autocast(images[0].device.type, torch.bfloat16, bfloat16):
                loss, _, fakes = generate(*images)
            loss.backward()
            own.step()
            self.judges.requires_grad_(True)
            with torch.autocast(images[0].device.type, torch.bfloat16, bfloat16):
                terms = judge(images, self.recall([fake.detach() for fake in fakes]))
            torch.stack(list(terms.values())).sum().backward()
            theirs.step()
            return float(loss.detach())

        return step


class In2I(Game):
    """Grey and NIR to RGB, and back."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.generators = nn.ModuleDict(
            {
                "there": Generator([3], (4, 3, 0, 2), width),
                "back": Generator([1, 1], (4, 0, 3, 2), width),
            }
        )
        self.judges = nn.ModuleDict({name: PatchGan(width) for name in ("grey", "nir", "rgb")})
        self.pool: list[list[Tensor]] = []

    def generator_terms(self, *images: Tensor) -> tuple[Tensor, dict[str, Tensor], list[Tensor]]:
        there, back = self.generators.values()
        fake_target, source_code = there(*images[:2])
        fake_sources, target_code = back(images[2])
        cycled_sources, fake_target_code = back(*fake_target)
        cycled_target, fake_sources_code = there(*fake_sources)
        fakes, cycled = [*fake_sources, *fake_target], [*cycled_sources, *cycled_target]
        terms = {
            "latent_source": functional.l1_loss(source_code, fake_target_code),
            "latent_target": functional.l1_loss(target_code, fake_sources_code),
        }
        for (name, judge), real, fake, again in zip(
            self.judges.items(), images, fakes, cycled, strict=True
        ):
            terms[f"cycle_{name}"] = functional.l1_loss(again, real)
            terms[f"adversarial_{name}"] = (judge(fake) - 1).square().mean()
        weighted = [
            value * (10 if name.startswith("cycle") else 1) for name, value in terms.items()
        ]
        return torch.stack(weighted).sum(), terms, fakes

    def judge_terms(self, images: Sequence[Tensor], fakes: Sequence[Tensor]) -> dict[str, Tensor]:
        return {
            f"discriminator_{name}": (
                (judge(real) - 1).square().mean() + judge(fake).square().mean()
            )
            / 2
            for (name, judge), real, fake in zip(self.judges.items(), images, fakes, strict=True)
        }

    def recall(self, fakes: list[Tensor]) -> list[Tensor]:
        if len(self.pool) < 50:
            self.pool.append(fakes)
        elif random.random() < 0.5:
            slot = random.randrange(50)
            fakes, self.pool[slot] = self.pool[slot], fakes
        return fakes
