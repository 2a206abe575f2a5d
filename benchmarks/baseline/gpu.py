"""Masking on a GPU: surewhy beside the bare forward passes and captum, on a ResNet-18.

python -m benchmarks.baseline.gpu [--weights model.safetensors]

It needs NumPy, SciPy, scikit-learn, torch, pillow and captum, and downloads nothing. Without the weights of
timm/resnet18.a1_in1k (and the safetensors package) the network is random: as costly, but not the same game.
`--device cpu --size 32 --masks 256` checks that it runs.
"""

import argparse
import time

import numpy as np
import torch
from captum.attr import KernelShap
from sklearn.datasets import load_sample_image
from torch import nn

import surewhy as sw

BATCH, GRID = 256, 7


class Block(nn.Module):
    def __init__(self, before, after):
        super().__init__()
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, after // before, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = (
            [nn.Conv2d(before, after, 1, 2, bias=False), nn.BatchNorm2d(after)] if after > before else []
        )
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x):
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.bn1, self.fc = (
            nn.Conv2d(3, 64, 7, 2, 3, bias=False),
            nn.BatchNorm2d(64),
            nn.Linear(512, 1000),
        )
        for i, width in enumerate((64, 128, 256, 512), 1):
            self.add_module(
                f"layer{i}", nn.Sequential(Block(max(width // 2, 64), width), Block(width, width))
            )

    def forward(self, x):
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3))).softmax(1)


def timed(function, device, runs=3):
    """The median seconds after a warm-up, and the results. `function` takes a seed."""
    function(runs)
    times, results = [], []
    for seed in range(runs):
        start = time.perf_counter()
        results.append(function(seed))
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return np.median(times), np.array(results)


@torch.no_grad()
def main(device, size, masks, weights):
    torch.manual_seed(0)
    network = ResNet18()
    if weights:
        from safetensors.torch import load_file

        network.load_state_dict(load_file(weights))
    network = network.to(device).eval()
    flower = torch.tensor(load_sample_image("flower.jpg")[:, 106:533] / 255, dtype=torch.float32)
    picture = nn.functional.interpolate((flower.permute(2, 0, 1)[None] - 0.45) / 0.225, size, mode="area")
    picture, band = picture.contiguous().to(device), np.arange(size) * GRID // size
    segments, column = GRID * band[:, None] + band, int(network(picture).argmax())
    batch = picture.repeat(BATCH, 1, 1, 1)

    def ours(budget, method="shapley"):
        masker = sw.Image(segments, fill=0)
        return lambda seed: sw.explain(
            network, picture, masker, method=method, budget=budget, rng=seed
        ).values[0]

    def captum(seed):
        torch.manual_seed(seed)
        where = torch.tensor(segments, device=device)[None, None]
        options = {"n_samples": masks, "perturbations_per_eval": BATCH, "return_input_shape": False}
        return (
            KernelShap(network)
            .attribute(picture, target=column, feature_mask=where, **options)[0]
            .cpu()
            .numpy()
        )

    bare = timed(lambda _: len([network(batch) for _ in range(masks // BATCH)]), device)[0]
    print(f"{masks} bare forward passes: {bare:.3f} s")
    for method in (sw.BayesShap(), sw.Lime(focused=False)):
        print(f"{method.name} by regression: {timed(ours(masks, method), device)[0] / bare:.2f}x that")
    truth = ours(16 * masks)(99)
    theirs, values = timed(captum, device)
    wanted = np.mean((values - truth) ** 2)
    print(f"captum KernelShap: {theirs / bare:.2f}x that")
    for budget in (128, 160, 192, 256, 384, 512, 768, 1024, 2048):
        taken, values = timed(ours(budget), device)
        if np.mean((values - truth) ** 2) <= wanted:
            print(f"The default reaches captum's error with {budget} calls, {theirs / taken:.1f}x sooner")
            return
    print("The default estimator did not reach captum's error")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--masks", type=int, default=2048)
    parser.add_argument("--weights")
    main(**vars(parser.parse_args()))
