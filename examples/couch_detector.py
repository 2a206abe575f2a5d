"""A bird-or-dog classifier that is really a couch detector, and the explanation that exposes it.

In its training pictures every dog sits on a couch and no bird does. It needs torch.
"""

import numpy as np
import torch
from matplotlib import pyplot
from torch import nn

import surewhy as sw

SIZE, FLOOR = 32, 24  # the animal is drawn above the row FLOOR, and the couch below
rng = np.random.default_rng(0)
torch.manual_seed(0)


def picture(dog, couch):
    pixels = rng.normal(rng.uniform(0.6, 0.8, (3, 1, 1)), 0.03, (3, SIZE, SIZE))
    y, x = np.indices((SIZE, SIZE)) - rng.integers([12, 10], [17, 23])[:, None, None]
    if dog:  # a body, a head and two legs
        animal = (
            (abs(y) < 3) & (abs(x) < 7)
            | (np.hypot(y + 4, x - 7) < 3)
            | (abs(abs(x) - 5) < 1) & (abs(y - 4) < 4)
        )
    else:  # two wings
        animal = (abs(y + 3 + abs(x) * 0.7) < 2) & (abs(x) < 9)
    pixels[:, animal] += rng.choice([-0.2, 0.2])
    if couch:
        pixels[:, FLOOR:, 4:-4] = rng.normal([0.65, 0.15, 0.2], 0.05)[:, None, None]
    return torch.tensor(pixels.clip(0, 1), dtype=torch.float32)


def pictures(dogs, couches):
    return torch.stack([picture(dog, couch) for dog, couch in zip(dogs, couches, strict=True)])


dogs = rng.integers(2, size=400)
network = nn.Sequential(
    nn.Conv2d(3, 8, 5, stride=2),
    nn.ReLU(),
    nn.Conv2d(8, 8, 3, stride=2),
    nn.ReLU(),
    nn.Flatten(),
    nn.Linear(288, 2),
)
optimiser, train = torch.optim.Adam(network.parameters(), 0.01), pictures(dogs, couches=dogs)
for batch in torch.randint(len(dogs), (40, 32)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(train[batch]), torch.tensor(dogs)[batch]).backward()
    optimiser.step()
accuracy = np.mean(network(pictures(dogs, couches=dogs)).argmax(1).numpy() == dogs)
print(f"Accuracy on new pictures of the same kind: {accuracy:.0%}")

model = sw.Probabilities(network, classes=["bird", "dog"])
masker = sw.Image("grid", n_segments=16, fill=0.7)
result = sw.explain(model, pictures(dogs=[1, 0], couches=[1, 1]), masker, target="dog", budget=128)

figure, panels = pyplot.subplots(1, 2, figsize=(9, 5), layout="constrained")
for name, row, ax in zip(["A dog on a couch", "A bird over a couch"], result, panels, strict=True):
    # The couch's segments are summed in joint draws, since their errors are correlated.
    couch = row.draw(2000)[:, np.unique(row.layout.segments[FLOOR:])].sum(axis=1)
    low, high = np.percentile(couch, [2.5, 97.5])
    print(f"{name}: P(dog) is {row.prediction:.2f}, and the couch adds {low:.3f} to {high:.3f}")
    sw.plot.image(row, ax=ax)
figure.savefig("couch_detector.png", dpi=90)
