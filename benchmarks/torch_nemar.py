"""NeMAR's published networks and step in plain PyTorch, as a yardstick for speed."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from torch_in2i import Game, Generator, Network, PatchGan


class FieldNetwork(Network):
    """The supplement's residual U-Net."""

    def forward(self, x: Tensor) -> Tensor:
        def conv(x: Tensor, name: str, filters: int, kernel: int = 3) -> Tensor:
            return functional.leaky_relu(self.conv(x, name, filters, kernel), 0.2)

        skips, width = [], self.width
        for stage in range(7):
            skips.append(
                self.blocks(
                    conv(x, f"down{stage}", width if stage else width // 2), f"down{stage}", 1
                )
            )
            x = functional.max_pool2d(skips[-1], 2)
        x = conv(self.blocks(conv(x, "widen", 2 * width, 1), "bottom", 3), "narrow", width, 1)
        for stage, skip in reversed(list(enumerate(skips))):
            larger = functional.interpolate(x, skip.shape[2:], mode="bilinear")
            x = conv(torch.cat([larger, skip], 1), f"up{stage}", skip.shape[1])
        return self.conv(
            conv(self.blocks(x, "refine", 1), "refine", width // 2, 1), "offsets", 2, 3
        )


class Nemar(Game):
    """Both flows, one conditional discriminator, and edge-aware smoothness."""

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.generators = nn.ModuleDict(
            {"field": FieldNetwork(width), "translator": Generator([1], (0, 9, 0, 0), width)}
        )
        self.judges = nn.ModuleDict({"pair": PatchGan(width)})

    def generator_terms(self, *images: Tensor) -> tuple[Tensor, dict[str, Tensor], list[Tensor]]:
        (moving, fixed), (field, translator) = images, self.generators.values()
        offsets = field(torch.cat(images, 1)).float()
        identity = functional.affine_grid(
            torch.eye(2, 3, device=moving.device)[None], moving.shape, False
        )
        grid = identity.float() + offsets.permute(0, 2, 3, 1)
        warped = functional.grid_sample(moving, grid, align_corners=False)
        fakes = [
            translator(warped)[0][0],
            functional.grid_sample(translator(moving)[0][0], grid, align_corners=False),
        ]
        loss = torch.zeros((), device=moving.device)
        for shift in ((1, 0), (0, 1), (1, 1), (1, -1)):
            weight = (warped - warped.roll(shift, (2, 3))).detach().abs().neg().exp().mean(1, True)
            loss = loss + 200 * (weight * (offsets - offsets.roll(shift, (2, 3))).abs()).mean()
        for fake in fakes:
            loss = loss + 100 * functional.l1_loss(fake, fixed) + self._loss(moving, fake, -1)
        return loss, {}, fakes

    def judge_terms(self, images: Sequence[Tensor], fakes: Sequence[Tensor]) -> dict[str, Tensor]:
        on_fakes = sum(self._loss(images[0], fake, 1) for fake in fakes)
        return {"discriminator": (self._loss(images[0], images[1], -1) + on_fakes) / 2}

    def _loss(self, moving: Tensor, other: Tensor, sign: int) -> Tensor:
        return functional.softplus(sign * self.judges["pair"](torch.cat([moving, other], 1))).mean()
